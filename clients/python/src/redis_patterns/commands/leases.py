"""Locks, idempotency keys, and the commands that work on every lease."""

import secrets
from collections.abc import Iterable

from .._modes import Modal, Mode, dual
from ..arguments import Duration, Text, Word, duration, durations, flags, many, options, raw
from ..replies import Begun, Grant, status_value_token, text


def new_token() -> str:
    """With a token from the caller, a resent call doesn't find its own lease in the way."""
    return secrets.token_hex(16)


def _lock_options(token: Text | None, owner: Text | None, shared: bool, permits: int | None) -> list[Word]:
    return options(TOKEN=new_token() if token is None else token, OWNER=owner, PERMITS=permits) + flags(SHARED=shared)


class LeaseCommands(Modal[Mode]):
    @dual
    async def acquire(
        self,
        key: Text,
        ttl: Duration,
        *,
        wait: Duration = 0,
        token: Text | None = None,
        owner: Text | None = None,
        shared: bool = False,
        permits: int | None = None,
    ) -> Grant | None:
        """`PATTERN.LOCK` alone. `lock` adds the heartbeat and the release."""
        words = ["PATTERN.LOCK", key, duration(ttl), *_lock_options(token, owner, shared, permits)]
        reply = await self._link.send_waiting(key, words, wait, bool)
        return Grant(text(reply[0]), reply[1]) if reply else None

    @dual
    async def acquire_all(
        self,
        keys: Iterable[Text],
        ttl: Duration,
        *,
        wait: Duration = 0,
        token: Text | None = None,
        owner: Text | None = None,
        shared: bool = False,
        permits: int | None = None,
    ) -> Grant | None:
        """`PATTERN.LOCKALL`: every lock or none."""
        if not (names := many(keys)):
            raise ValueError("a lock needs at least one key")
        words = ["PATTERN.LOCKALL", len(names), *names, duration(ttl), *_lock_options(token, owner, shared, permits)]
        reply = await self._link.send_waiting(min(map(raw, names)), words, wait, bool, frozenset(names))
        return Grant(text(reply[0]), reply[1]) if reply else None

    @dual
    async def extend(self, key: Text, token: Text, ttl: Duration) -> bool:
        """After False, stop: the work may be someone else's."""
        return bool(await self._link.send("PATTERN.EXTEND", key, token, duration(ttl)))

    @dual
    async def extend_all(self, keys: Iterable[Text], token: Text, ttl: Duration) -> bool:
        names = many(keys)
        return bool(await self._link.send("PATTERN.EXTENDALL", len(names), *names, token, duration(ttl)))

    @dual
    async def release(
        self,
        key: Text,
        token: Text,
        *,
        untried: bool = False,
        final: bool = False,
        retry_after: Duration | None = None,
        reason: Text | None = None,
    ) -> bool:
        """Frees a lock, or says that a job, a load or an attempt failed."""
        words = flags(UNTRIED=untried, FINAL=final) + durations(RETRYAFTER=retry_after) + options(REASON=reason)
        return bool(await self._link.send("PATTERN.RELEASE", key, token, *words))

    @dual
    async def release_all(self, keys: Iterable[Text], token: Text) -> int:
        names = many(keys)
        return int(await self._link.send("PATTERN.RELEASEALL", len(names), *names, token))

    @dual
    async def lease_ttl(self, key: Text, token: Text) -> int:
        """Milliseconds left, or 0."""
        return int(await self._link.send("PATTERN.LEASETTL", key, token))

    @dual
    async def idem_begin(
        self,
        key: Text,
        *,
        lease: Duration | None = None,
        keep: Duration | None = None,
        fingerprint: Text | None = None,
        token: Text | None = None,
        wait: Duration = 0,
    ) -> Begun:
        words = ["PATTERN.IDEMBEGIN", key, *durations(LEASE=lease, KEEP=keep)]
        words += options(FINGERPRINT=fingerprint, TOKEN=new_token() if token is None else token)
        reply = await self._link.send_waiting(key, words, wait, lambda reply: reply[0] != b"busy")
        return Begun(*status_value_token(reply))

    @dual
    async def idem_commit(self, key: Text, token: Text, result: Text) -> bool:
        return bool(await self._link.send("PATTERN.IDEMCOMMIT", key, token, result))
