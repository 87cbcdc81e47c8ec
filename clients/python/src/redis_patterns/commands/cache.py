from collections.abc import Iterable, Sequence
from typing import Any

from .._modes import Modal, Mode, dual
from ..arguments import Duration, Text, Word, counted, duration, durations, many, options
from ..replies import CacheEntry, Peeked, status_value_token


def cache_set_words(
    key: Text,
    value: Text,
    ttl: Duration,
    token: Text | None,
    stale: Duration | None,
    jitter: int | None,
    fallback: Duration | None,
    tags: Iterable[Text],
) -> list[Word]:
    words = options(TOKEN=token, JITTER=jitter) + durations(STALE=stale, FALLBACK=fallback) + counted("TAGS", tags)
    return ["PATTERN.CACHESET", key, value, duration(ttl), *words]


def cache_mget_words(keys: Sequence[Text], lease: Duration | None) -> list[Word]:
    return ["PATTERN.CACHEMGET", len(keys), *keys, *durations(LEASE=lease)]


def cache_entries(reply: Any) -> list[CacheEntry]:
    return [CacheEntry(*status_value_token(entry)) for entry in reply]


def _has_a_token_or_nothing_busy(reply: Any) -> bool:
    return any(token for _, _, token in reply) or all(status != b"busy" for status, _, _ in reply)


class CacheCommands(Modal[Mode]):
    @dual
    async def cache_get(self, key: Text, *, lease: Duration | None = None, wait: Duration = 0) -> CacheEntry:
        words = ["PATTERN.CACHEGET", key, *durations(LEASE=lease)]
        reply = await self._link.send_waiting(key, words, wait, lambda reply: reply[0] != b"busy")
        return CacheEntry(*status_value_token(reply))

    @dual
    async def cache_mget(
        self, keys: Iterable[Text], *, lease: Duration | None = None, wait: Duration = 0
    ) -> list[CacheEntry]:
        if not (names := many(keys)):
            return []
        words = cache_mget_words(names, lease)
        reply = await self._link.send_waiting(names[0], words, wait, _has_a_token_or_nothing_busy, tuple(names))
        return cache_entries(reply)

    @dual
    async def cache_peek(self, keys: Iterable[Text]) -> list[Peeked | None]:
        if not (names := many(keys)):
            return []
        reply = await self._link.send("PATTERN.CACHEPEEK", len(names), *names)
        return [Peeked(*entry) if entry else None for entry in reply]

    @dual
    async def cache_set(
        self,
        key: Text,
        value: Text,
        ttl: Duration,
        *,
        token: Text | None = None,
        stale: Duration | None = None,
        jitter: int | None = None,
        fallback: Duration | None = None,
        tags: Iterable[Text] = (),
    ) -> bool:
        return bool(await self._link.send(*cache_set_words(key, value, ttl, token, stale, jitter, fallback, tags)))

    @dual
    async def cache_del(self, key: Text, *, stale: Duration | None = None) -> bool:
        return bool(await self._link.send("PATTERN.CACHEDEL", key, *durations(STALE=stale)))

    @dual
    async def cache_del_tag(self, tag: Text) -> None:
        await self._link.send("PATTERN.CACHEDELTAG", tag)
