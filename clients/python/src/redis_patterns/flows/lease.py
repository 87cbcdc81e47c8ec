"""A lease that is renewed in the background, and says when it is lost."""

import threading
import time
from collections.abc import Awaitable, Callable

from .._runtime import Runtime
from ..errors import LeaseLost
from .common import log


class Lease:
    """The right to do some work. It is lost if the server refuses to renew it, or can't be reached in time."""

    def __init__(self, runtime: Runtime, name: object, ttl: float, extend: Callable[[], Awaitable[bool]]) -> None:
        self._runtime, self._name, self._ttl, self._extend = runtime, name, ttl, extend
        self._mutex = threading.Lock()
        self._listeners: list[Callable[[], object]] = []
        self._is_lost = self._has_ended = False
        with self._mutex:
            self._hold_from(time.monotonic())

    @property
    def lost(self) -> bool:
        # The clock is read too, since a blocked event loop runs no timers.
        return self._is_lost or (not self._has_ended and time.monotonic() >= self._deadline)

    def check(self) -> None:
        """Raises `LeaseLost` if the lease is lost."""
        if self.lost:
            raise LeaseLost(f"the lease on {self._name!r} was lost")

    def on_lost(self, listener: Callable[[], object]) -> None:
        """Calls `listener`, such as an event's `set` or a task's `cancel`, once the lease is lost."""
        with self._mutex:
            if not self._is_lost:
                self._listeners.append(listener)
                return
        listener()

    def _hold_from(self, start: float) -> None:
        self._deadline = start + self._ttl
        self._cancel_timer = self._runtime.later(start + self._ttl / 3 - time.monotonic(), self._renew)

    async def _renew(self) -> None:
        with self._mutex:
            if self._has_ended:
                return
            # The call below may hang, so the deadline has a timer of its own.
            self._cancel_timer = self._runtime.later(self._deadline - time.monotonic(), self._lapse)
        while not self._has_ended:
            sent_at = time.monotonic()
            try:
                is_renewed = await self._extend()
            except Exception:
                log.warning("Could not renew the lease on %r", self._name, exc_info=True)
                await self._runtime.sleep(min(self._ttl / 10, 1))
                continue
            with self._mutex:
                if is_renewed and not self._has_ended and not self.lost:
                    self._cancel_timer()
                    self._hold_from(sent_at)
                    return
            self._end(is_lost=True)

    async def _lapse(self) -> None:
        if self.lost:
            self._end(is_lost=True)

    def _end(self, is_lost: bool = False) -> None:
        """Stops the renewals. Listeners hear only of a loss that came while the work was still going on."""
        with self._mutex:
            if self._has_ended:
                return
            self._is_lost, self._has_ended = is_lost or self.lost, True
            self._cancel_timer()
        for listener in self._listeners if is_lost else ():
            try:
                listener()
            except Exception:
                log.exception("A listener on the lease on %r failed", self._name)
