"""Cached values, functions and pages. One caller loads each value, and the others wait for it."""

import functools
import json
import time
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, overload

from .._link import Link, is_write_refused
from .._modes import Async, Blocking, Modal, Mode
from .._runtime import Flow
from ..arguments import Duration, Text, Word, durations, flags, many, patience, raw, remaining
from ..commands import awaitable
from ..commands.cache import cache_entries, cache_mget_words, cache_set_words
from ..errors import Busy, LoadPaused
from ..replies import CacheEntry
from .common import Codec, log, tidy_up

T = TypeVar("T")
Id = TypeVar("Id", bound=Hashable)
Function = TypeVar("Function", bound=Callable[..., Any])
AsyncFunction = TypeVar("AsyncFunction", bound=Callable[..., Awaitable[Any]])

_MOST_KEYS_IN_A_READ = 1000


@dataclass(frozen=True)
class _Policy:
    ttl: Duration
    stale: Duration | None
    fallback: Duration | None
    jitter: int | None
    lease: Duration | None
    wait: float
    retry_after: Duration | None
    codec: Codec


class _Read:
    """One read of some keys. It never waits while it holds a token, so two reads can't wait for each other."""

    def __init__(
        self,
        link: Link,
        policy: _Policy,
        load: Callable[[list[bytes]], Awaitable[list[Any]]],
        tags: Callable[[bytes], Iterable[Text]],
    ) -> None:
        self._link, self._calls, self._policy, self._load, self._tags = link, awaitable(link), policy, load, tags

    async def values(self, keys: list[bytes]) -> dict[bytes, Any]:
        found: dict[bytes, bytes] = {}
        left, should_wait = self._policy.wait, False
        while pending := [key for key in keys if key not in found]:
            started = time.monotonic()
            entries = await self._entries(pending, left, should_wait)
            # This caller's own loads don't count against its wait.
            left -= time.monotonic() - started
            found |= {key: entry.value for key, entry in entries.items() if entry.value is not None}
            ours = {key: entry for key, entry in entries.items() if entry.status in ("miss", "refresh")}
            if ours:
                found |= await self._fill(ours)
            for key, entry in entries.items():
                if entry.status == "failed":
                    raise LoadPaused(f"the last load of {key!r} failed")
                if entry.status == "busy" and left <= 0 and not ours:
                    raise Busy(f"another caller is still loading {key!r}")
            should_wait = not should_wait
        return {key: self._policy.codec.loads(stored) for key, stored in found.items()}

    async def _entries(self, keys: list[bytes], left: float, should_wait: bool) -> dict[bytes, CacheEntry]:
        """Keys that need several calls are read together without waiting, or else the first call's keys wait."""
        lease, wait = self._policy.lease, remaining(left)
        if len(keys) == 1:
            try:
                return {keys[0]: await self._calls.cache_get(keys[0], lease=lease, wait=wait)}
            except Exception as error:
                if not is_write_refused(error):
                    raise
                # What CACHEMGET answers here: load, and don't store.
                return {keys[0]: CacheEntry("miss", None, None)}
        calls = self._split(keys)
        if len(calls) == 1 or should_wait:
            return dict(zip(calls[0], await self._calls.cache_mget(calls[0], lease=lease, wait=wait), strict=True))
        replies = await self._link.send_all([cache_mget_words(call, lease) for call in calls])
        entries: dict[bytes, CacheEntry] = {}
        for call, reply in zip(calls, replies, strict=True):
            if not isinstance(reply, Exception):
                entries.update(zip(call, cache_entries(reply), strict=True))
        if failure := next((reply for reply in replies if isinstance(reply, Exception)), None):
            await self._release(entries, flags(UNTRIED=True))
            raise failure
        return entries

    def _split(self, keys: list[bytes]) -> list[list[bytes]]:
        by_slot: dict[int, list[bytes]] = {}
        for key in keys:
            by_slot.setdefault(self._link.slot(key), []).append(key)
        most = _MOST_KEYS_IN_A_READ
        return [slot[start : start + most] for slot in by_slot.values() for start in range(0, len(slot), most)]

    async def _fill(self, ours: dict[bytes, CacheEntry]) -> dict[bytes, bytes]:
        policy = self._policy
        try:
            loaded = await self._load(list(ours))
        except Exception:
            await self._release(ours, durations(RETRYAFTER=policy.retry_after))
            if (old := await self._old_values(ours)) is None:
                raise
            log.warning("Serving an old value, since the load of %r failed", next(iter(ours)), exc_info=True)
            return old
        except BaseException:
            await self._release(ours, flags(UNTRIED=True))
            raise
        try:
            values = {key: raw(policy.codec.dumps(value)) for key, value in zip(ours, loaded, strict=True)}
            lifetime = policy.stale, policy.jitter, policy.fallback
            stores = [
                cache_set_words(key, values[key], policy.ttl, entry.token, *lifetime, self._tags(key))
                for key, entry in ours.items()
                if entry.token
            ]
            # A server that is away or full costs only the store. A bad option is the caller's to hear of.
            for reply in await tidy_up(self._link, "store in the cache", self._link.send_all(stores)) or ():
                if isinstance(reply, Exception) and not is_write_refused(reply):
                    raise reply
        except Exception:
            await self._release(ours, flags(UNTRIED=True))
            raise
        return values

    async def _old_values(self, failed: dict[bytes, CacheEntry]) -> dict[bytes, bytes] | None:
        """Something to serve for each key, or None. The server gives out a fallback only after the release."""
        entries = dict(failed)
        if self._policy.fallback and (empty := [key for key, entry in failed.items() if entry.value is None]):
            again = await self._entries(empty, 0, should_wait=False)
            await self._release(again, flags(UNTRIED=True))
            entries |= again
        old = {key: entry.value for key, entry in entries.items() if entry.value is not None}
        return old if len(old) == len(failed) else None

    async def _release(self, entries: dict[bytes, CacheEntry], how: list[Word]) -> None:
        releases = [["PATTERN.RELEASE", key, entry.token, *how] for key, entry in entries.items() if entry.token]
        await tidy_up(self._link, "end a load's lease", self._link.send_all(releases))


class Cache(Modal[Mode], Generic[Mode]):
    """Reads through the cache with one set of options. A result always passes through the codec, on a miss too."""

    def __init__(self, link: Link, is_blocking: bool, policy: _Policy) -> None:
        super().__init__(link, is_blocking)
        self._policy = policy

    @overload
    def get(self: "Cache[Blocking]", key: Text, load: Callable[[], T], *, tags: Iterable[Text] = ()) -> T: ...
    @overload
    def get(
        self: "Cache[Async]", key: Text, load: Callable[[], Awaitable[T]], *, tags: Iterable[Text] = ()
    ) -> Flow[T]: ...
    def get(self, key: Text, load: Callable[[], Any], *, tags: Iterable[Text] = ()) -> Any:
        """The cached value, or else what `load` returns. If `load` fails, an old value is served if there is one."""
        return self._link.runtime.finish(self._get(raw(key), load, many(tags)))

    async def _get(self, key: bytes, load: Callable[[], Any], tags: list[Text]) -> Any:
        async def load_one(_: list[bytes]) -> list[Any]:
            return [await self._link.runtime.resolve(load())]

        return (await _Read(self._link, self._policy, load_one, lambda _: tags).values([key]))[key]

    @overload
    def function(
        self: "Cache[Blocking]", key: Callable[..., Text], *, tags: Callable[..., Iterable[Text]] | None = None
    ) -> Callable[[Function], Function]: ...
    @overload
    def function(
        self: "Cache[Async]", key: Callable[..., Text], *, tags: Callable[..., Iterable[Text]] | None = None
    ) -> Callable[[AsyncFunction], AsyncFunction]: ...
    def function(self, key: Callable[..., Text], *, tags: Callable[..., Iterable[Text]] | None = None) -> Any:
        """A decorator. `key` and `tags` are called with the function's own arguments."""

        def decorate(function: Callable[..., Any]) -> Any:
            async def awaited(*args: Any, **kwargs: Any) -> Any:
                tagged = many(tags(*args, **kwargs)) if tags else []
                return await self._get(raw(key(*args, **kwargs)), lambda: function(*args, **kwargs), tagged)

            def blocking(*args: Any, **kwargs: Any) -> Any:
                return self._link.runtime.finish(awaited(*args, **kwargs))

            return functools.wraps(function)(blocking if self._is_blocking else awaited)

        return decorate

    @overload
    def page(
        self: "Cache[Blocking]",
        ids: Iterable[Id],
        key: Callable[[Id], Text],
        load: Callable[[list[Id]], Mapping[Id, T]],
        *,
        tags: Callable[[Id], Iterable[Text]] | None = None,
    ) -> list[T | None]: ...
    @overload
    def page(
        self: "Cache[Async]",
        ids: Iterable[Id],
        key: Callable[[Id], Text],
        load: Callable[[list[Id]], Awaitable[Mapping[Id, T]]],
        *,
        tags: Callable[[Id], Iterable[Text]] | None = None,
    ) -> Flow[list[T | None]]: ...
    def page(self, ids: Iterable[Any], key: Any, load: Any, *, tags: Any = None) -> Any:
        """A value for each id, in order. `load` gets the ids to load, and one that it leaves out is cached as None."""
        return self._link.runtime.finish(self._page(list(ids), key, load, tags))

    async def _page(self, ids: list[Any], key: Any, load: Any, tags: Any) -> list[Any]:
        keys = [raw(key(id)) for id in ids]
        id_of = dict(zip(keys, ids, strict=True))

        async def load_some(wanted: list[bytes]) -> list[Any]:
            asked = [id_of[name] for name in wanted]
            loaded = await self._link.runtime.resolve(load(list(asked)))
            if loaded and not any(id in loaded for id in asked):
                # Most likely "7" for 7. Caching each as missing would hide that.
                raise KeyError(f"`load` was asked for {asked[0]!r}, and returned other ids: {next(iter(loaded))!r}")
            return [loaded.get(id) for id in asked]

        read = _Read(self._link, self._policy, load_some, lambda name: tags(id_of[name]) if tags else ())
        values = await read.values(list(id_of))
        return [values[name] for name in keys]


class Caches(Modal[Mode]):
    def cache(
        self,
        ttl: Duration,
        *,
        stale: Duration | None = None,
        fallback: Duration | None = None,
        jitter: int | None = None,
        lease: Duration | None = None,
        wait: Duration = 30,
        retry_after: Duration | None = None,
        codec: Codec = json,
    ) -> Cache[Mode]:
        """`lease` is how long a load may take before another starts. `retry_after` is the pause after a failed one."""
        policy = _Policy(ttl, stale, fallback, jitter, lease, patience(wait), retry_after, codec)
        return Cache(self._link, self._is_blocking, policy)
