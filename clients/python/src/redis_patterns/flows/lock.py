"""A lock as a context."""

import time
from collections.abc import AsyncIterator, Iterable
from contextvars import ContextVar
from dataclasses import dataclass

from .._link import Link, is_interruption
from .._modes import Modal, Mode, dual_context
from ..arguments import Duration, Text, Word, many, patience, raw, remaining, seconds
from ..commands import awaitable
from ..commands.leases import new_token
from ..errors import Busy, LeaseLost
from ..replies import Grant, text
from .common import tidy_up
from .lease import Lease


@dataclass(frozen=True)
class _Request:
    keys: list[str]
    ttl: Duration
    owner: Text | None
    shared: bool
    permits: int | None

    @property
    def name(self) -> str:
        return ", ".join(self.keys)

    def covers(self, inner: "_Request") -> bool:
        is_exclusive = not self.shared and self.permits in (None, 1)
        is_alike = (self.shared, self.permits) == (inner.shared, inner.permits)
        return set(inner.keys) <= set(self.keys) and (is_exclusive or is_alike)


class HeldLock(Lease):
    fence: int
    """Send it with each write, and have your storage refuse one below the highest that it has seen."""
    token: str

    def __init__(self, link: Link, request: _Request, grant: Grant) -> None:
        self.token, self.fence = grant
        self._request, self._shares, self._caller, self._depth = request, link.shares, link.runtime.caller(), 0
        calls, keys, ttl = awaitable(link), request.keys, request.ttl

        async def extend() -> bool:
            if len(keys) == 1:
                return await calls.extend(keys[0], grant.token, ttl)
            return await calls.extend_all(keys, grant.token, ttl)

        super().__init__(link.runtime, request.name, seconds("ttl", ttl), extend)


# Re-entry needs the same context and the same thread or task. A child task inherits the context,
# and a pool's thread goes on to serve other requests, so neither test is enough alone.
_held: ContextVar[tuple[HeldLock, ...]] = ContextVar("redis_patterns.held", default=())


def _held_already(link: Link, request: _Request) -> HeldLock | None:
    for held in _held.get():
        is_ours = held._depth and held._shares is link.shares and held._caller == link.runtime.caller()
        if is_ours and not set(request.keys).isdisjoint(held._request.keys):
            if not held._request.covers(request):
                raise RuntimeError(f"this caller holds {held._request.name!r}, and can't add keys or change its mode")
            held.check()
            return held
    return None


async def _release(link: Link, keys: list[str], token: str) -> bool:
    """False if the server says that the lock was no longer ours."""
    words: list[Word] = ["PATTERN.RELEASE", keys[0]] if len(keys) == 1 else ["PATTERN.RELEASEALL", len(keys), *keys]
    try:
        return bool(await link.send_once(keys[0], *words, token) == len(keys))
    except Exception as error:
        if not is_interruption(error):
            raise
    # The first may have arrived, so a 0 from this one means nothing.
    await link.send(*words, token)
    return True


async def _acquire(link: Link, request: _Request, wait: Duration) -> HeldLock:
    calls, keys, token = awaitable(link), request.keys, new_token()
    deadline = time.monotonic() + patience(wait)

    async def ask() -> Grant | None:
        wait = remaining(deadline - time.monotonic())
        ttl, owner, shared, permits = request.ttl, request.owner, request.shared, request.permits
        if len(keys) == 1:
            return await calls.acquire(
                keys[0], ttl, wait=wait, token=token, owner=owner, shared=shared, permits=permits
            )
        return await calls.acquire_all(keys, ttl, wait=wait, token=token, owner=owner, shared=shared, permits=permits)

    try:
        # The server doesn't wait behind a plain `SET NX` lock, so that takes polling.
        while not (grant := await ask()) and time.monotonic() < deadline:
            await link.runtime.sleep(0.05)
    except Exception:
        raise
    except BaseException:
        # The caller was interrupted, perhaps with the grant on its way.
        await tidy_up(link, f"release {request.name!r}", _release(link, keys, token))
        raise
    if not grant:
        raise Busy(f"the lock {request.name!r} is taken")
    return HeldLock(link, request, grant)


class Locks(Modal[Mode]):
    @dual_context
    async def lock(
        self,
        key: Text | Iterable[Text],
        ttl: Duration = 30,
        *,
        wait: Duration = 30,
        owner: Text | None = None,
        shared: bool = False,
        permits: int | None = None,
    ) -> AsyncIterator[HeldLock]:
        """Holds one lock, or all of several, for the length of a `with` block.

        The lease is renewed meanwhile, so `ttl` is only how long a crashed holder blocks the others.
        Raises `Busy` if `wait` runs out, and `LeaseLost` at the end of a block that outlived its lock.
        """
        link = self._link
        seconds("ttl", ttl)
        request = _Request(sorted({text(raw(name)) for name in many(key)}), ttl, owner, shared, permits)
        if not (held := _held_already(link, request)):
            held = await _acquire(link, request, wait)
            _held.set((*(other for other in _held.get() if other._depth), held))
        held._depth += 1
        was_ours = None
        try:
            yield held
        finally:
            held._depth -= 1
            if not held._depth:
                held._end()
                was_ours = await tidy_up(link, f"release {request.name!r}", _release(link, request.keys, held.token))
        if held.lost or was_ours is False:
            raise LeaseLost(f"the lock {request.name!r} was lost before its block ended")
