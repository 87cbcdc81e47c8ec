"""Work that is done once for a key, however often it is asked for."""

import hashlib
import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar, overload

from .._link import Link, has_code
from .._modes import Async, Blocking, Modal, Mode
from .._runtime import Flow
from ..arguments import Duration, Text, raw, seconds
from ..commands import awaitable
from ..commands.leases import new_token
from ..errors import Busy, LeaseLost, Mismatch
from ..replies import Begun
from .common import Codec, tidy_up
from .lease import Lease

T = TypeVar("T")


class Attempt(Lease):
    takeover: bool = False
    """An earlier attempt ended without a result, and may have done part of the work."""


@dataclass(frozen=True)
class _Policy:
    keep: Duration | None
    lease: Duration
    wait: Duration
    codec: Codec


class Idempotent(Modal[Mode]):
    def __init__(self, link: Link, is_blocking: bool, policy: _Policy) -> None:
        super().__init__(link, is_blocking)
        self._calls, self._policy, self._lease_seconds = awaitable(link), policy, seconds("lease", policy.lease)

    @overload
    def run(self: "Idempotent[Blocking]", key: Text, request: Text | None, work: Callable[[Attempt], T]) -> T: ...
    @overload
    def run(
        self: "Idempotent[Async]", key: Text, request: Text | None, work: Callable[[Attempt], Awaitable[T]]
    ) -> Flow[T]: ...
    def run(self, key: Text, request: Text | None, work: Callable[[Attempt], Any]) -> Any:
        """The result of `work`, which runs unless the key has a result already.

        `request` is the request's content, or None not to compare it. Raises `Mismatch` if it differs from the first,
        `Busy` if another attempt outlasts `wait`, and `LeaseLost` if another caller took the work over.
        """
        return self._link.runtime.finish(self._run(key, request, work))

    async def _run(self, key: Text, request: Text | None, work: Callable[[Attempt], Any]) -> Any:
        runtime, policy, token = self._link.runtime, self._policy, new_token()
        begun = await self._begin(key, request, token)
        if begun.status == "busy":
            raise Busy(f"another attempt at {key!r} is in progress")
        if begun.result is not None:
            return policy.codec.loads(begun.result)
        attempt = Attempt(runtime, key, self._lease_seconds, lambda: self._calls.extend(key, token, policy.lease))
        attempt.takeover = begun.status == "takeover"
        try:
            result = raw(policy.codec.dumps(await runtime.resolve(work(attempt))))
        except BaseException:
            attempt._end()
            await tidy_up(self._link, f"release {key!r}", self._calls.release(key, token))
            raise
        attempt._end()
        if not await runtime.shield(self._calls.idem_commit(key, token, result)):
            raise LeaseLost(f"another caller took over {key!r}, so this result was not stored")
        return policy.codec.loads(result)

    async def _begin(self, key: Text, request: Text | None, token: str) -> Begun:
        policy = self._policy
        fingerprint = None if request is None else hashlib.sha256(raw(request)).hexdigest()
        try:
            return await self._calls.idem_begin(
                key, lease=policy.lease, keep=policy.keep, fingerprint=fingerprint, token=token, wait=policy.wait
            )
        except Exception as error:
            if has_code(error, "MISMATCH"):
                raise Mismatch(f"{key!r} was first used for a different request") from None
            raise
        except BaseException:
            # The caller was interrupted, perhaps with the attempt already its own.
            await tidy_up(self._link, f"release {key!r}", self._calls.release(key, token, untried=True))
            raise


class IdempotencyKeys(Modal[Mode]):
    def idempotent(
        self, *, keep: Duration | None = None, lease: Duration = 60, wait: Duration = 30, codec: Codec = json
    ) -> Idempotent[Mode]:
        """`keep` is how long a result is kept. `lease` is renewed during the work, and bounds only a crash."""
        return Idempotent(self._link, self._is_blocking, _Policy(keep, lease, wait, codec))
