"""The loop behind a queue's worker and a topic's consumer."""

import inspect
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Generic, TypeVar

from .._link import Link, is_interruption, is_write_refused
from .._modes import Modal, Mode, dual
from .._runtime import Background
from ..arguments import Duration, seconds
from .common import log, tidy_up
from .lease import Lease

Item = TypeVar("Item")

# A fetch is never broken off, since its reply may hold work. So this is also how long a stop can take when idle.
_WAIT_SECONDS = 1
_RETRY_SECONDS = 0.25
_MOST_IN_A_CALL = 1000


class Pump(Modal[Mode], Generic[Mode, Item], ABC):
    """Fetches as many items as it has room to run, and acknowledges the finished ones in the same call."""

    def __init__(
        self,
        link: Link,
        is_blocking: bool,
        handle: Callable[[Any], object],
        concurrency: int,
        lease_seconds: float,
        grace: Duration,
    ) -> None:
        super().__init__(link, is_blocking)
        if concurrency < 1:
            raise ValueError(f"invalid concurrency {concurrency!r}: expected at least 1")
        if is_blocking and inspect.iscoroutinefunction(handle):
            raise TypeError("an async handler needs AsyncPatterns")
        self._handle, self._concurrency, self._lease_seconds = handle, concurrency, lease_seconds
        self._runtime, self._grace = link.runtime, seconds("grace", grace)
        self._inbox, self._room_made = link.runtime.mailbox(), link.runtime.mailbox()
        self._runners: list[Background] = []
        self._has_run = self._is_stopping = self._is_abandoning = False
        self._failure: Exception | None = None
        # The mutex guards all below it.
        self._mutex = threading.Lock()
        self._running: set[Lease] = set()
        self._finished: list[Item] = []
        self._idle_runners = 0
        self._awaits_room = self._is_flushing = False
        # While no fetch is about to go out, a runner sends its acknowledgement itself.
        self._runners_flush = False

    @abstractmethod
    async def _fetch(self, count: int, finished: list[Item], wait: float) -> Sequence[Item]: ...

    @abstractmethod
    async def _ack(self, finished: list[Item]) -> None: ...

    @abstractmethod
    def _extend(self, item: Item) -> Awaitable[bool]: ...

    @abstractmethod
    def _name(self, item: Item) -> str: ...

    @abstractmethod
    def _for_handler(self, item: Item, lease: Lease) -> object: ...

    @abstractmethod
    async def _fail(self, item: Item, error: BaseException) -> None: ...

    @abstractmethod
    async def _give_back(self, item: Item) -> None:
        """Passes on an item that this process won't finish, through no fault of the item."""

    def stop(self) -> None:
        """Makes `run` return once the work in hand is done. It is safe in a signal handler and from any thread."""
        self._is_stopping = True

    @dual
    async def run(self) -> None:
        """Works until `stop`, Ctrl-C or cancellation, and then gives running handlers `grace` to finish.

        It outlasts an outage, and raises an error that waiting can't cure, such as `WRONGTYPE` or `NOPERM`.
        """
        if self._has_run:
            raise RuntimeError("run() works once: make a new worker or consumer, or raise its concurrency")
        self._has_run = True
        # The loop runs elsewhere, so that an interruption lands here and not in the middle of a fetch.
        loop = self._runtime.spawn(self._loop())
        try:
            await loop.join()
        finally:
            self.stop()
            await loop.join()
        if self._failure:
            raise self._failure

    async def _loop(self) -> None:
        has_backlog = False
        try:
            while not self._is_stopping:
                has_backlog = await self._step(has_backlog)
        except Exception as error:
            self._failure = error
        finally:
            await self._shut_down()

    async def _step(self, has_backlog: bool) -> bool:
        """Returns whether more work is likely to be ready."""
        with self._mutex:
            room = min(self._concurrency - len(self._running), _MOST_IN_A_CALL)
            self._awaits_room, self._runners_flush = not room, bool(room) and not has_backlog
            finished = self._take_finished() if room else []
        if not room:
            await self._room_made.get(_WAIT_SECONDS)
            return has_backlog
        try:
            if len(finished) > _MOST_IN_A_CALL:
                await self._ack_in_batches(finished)
                finished = []
            items = await self._fetch(room, finished, 0 if has_backlog else _WAIT_SECONDS)
        except Exception as error:
            with self._mutex:
                self._finished += finished
            if not is_interruption(error) and not is_write_refused(error):
                raise
            log.warning("Could not fetch work, and will try again: %r", error)
            await self._runtime.sleep(_RETRY_SECONDS)
            return False
        self._runners_flush = False
        for item in items:
            if self._is_stopping:
                await tidy_up(self._link, f"give back {self._name(item)}", self._give_back(item))
            else:
                self._start(item)
        return len(items) == room

    def _start(self, item: Item) -> None:
        lease = Lease(self._runtime, self._name(item), self._lease_seconds, lambda: self._extend(item))
        with self._mutex:
            self._running.add(lease)
            needs_runner = not self._idle_runners
            self._idle_runners -= not needs_runner
        self._inbox.put((item, lease))
        if needs_runner:
            self._runners.append(self._runtime.spawn(self._runner()))

    async def _runner(self) -> None:
        """A thread or task that runs one item after another, so that a handler's thread-local state is reused."""
        while work := await self._inbox.get():
            item, lease = work
            is_done = await self._attempt(item, lease)
            with self._mutex:
                self._running.remove(lease)
                self._finished += [item] if is_done else []
                if self._awaits_room:
                    self._awaits_room = False
                    self._room_made.put(True)
                should_flush = self._runners_flush
                self._idle_runners += not should_flush
            if should_flush:
                await self._flush()
                with self._mutex:
                    self._idle_runners += 1

    async def _attempt(self, item: Item, lease: Lease) -> bool:
        try:
            await self._runtime.resolve(self._handle(self._for_handler(item, lease)))
        except BaseException as error:
            # Even a cancellation or `sys.exit` in a handler ends only its item.
            lease._end()
            ending = self._give_back(item) if self._is_abandoning else self._fail(item, error)
            await tidy_up(self._link, f"release {self._name(item)}", ending)
            return False
        lease._end()
        return True

    def _take_finished(self) -> list[Item]:
        finished, self._finished = self._finished, []
        return finished

    async def _ack_in_batches(self, finished: list[Item]) -> None:
        for start in range(0, len(finished), _MOST_IN_A_CALL):
            await self._ack(finished[start : start + _MOST_IN_A_CALL])

    async def _flush(self) -> None:
        """One caller at a time sends acknowledgements, and takes along those that come meanwhile."""
        with self._mutex:
            if self._is_flushing:
                return
            finished = self._take_finished()
            self._is_flushing = bool(finished)
        while finished:
            unsent = []
            try:
                await self._ack_in_batches(finished)
            except Exception as error:
                log.warning("Could not acknowledge finished work: %r", error)
                unsent = finished
            with self._mutex:
                self._finished += unsent
                finished = [] if unsent else self._take_finished()
                self._is_flushing = bool(finished)

    async def _shut_down(self) -> None:
        deadline = time.monotonic() + self._grace
        with self._mutex:
            self._runners_flush = True
        for _ in self._runners:
            self._inbox.put(None)
        await self._flush()
        await self._join_runners(deadline)
        with self._mutex:
            overdue = list(self._running)
        if overdue:
            log.warning("Abandoning %d handlers that outlasted the grace period", len(overdue))
            self._is_abandoning = True
            for lease in overdue:
                lease._end(is_lost=True)
            for runner in self._runners:
                runner.cancel()
        await self._join_runners(time.monotonic() + _WAIT_SECONDS)
        await self._flush()

    async def _join_runners(self, deadline: float) -> None:
        for runner in self._runners:
            await runner.join(max(deadline - time.monotonic(), 0))
