"""Threads and asyncio behind one interface, so that each flow is written once, as a coroutine.

Under `Threads` nothing ever suspends: each `await` blocks the thread, and `finish` runs a coroutine in one step.
"""

import asyncio
import contextlib
import inspect
import os
import queue
import threading
import time
from collections.abc import Callable, Coroutine
from typing import Any, Protocol, TypeAlias, TypeVar

T = TypeVar("T")
Flow: TypeAlias = Coroutine[Any, Any, T]
Cancel: TypeAlias = Callable[[], object]


class Mailbox(Protocol):
    def put(self, item: object) -> None: ...

    async def get(self, timeout: float | None = None) -> Any:
        """The oldest item, or None if none came in time."""


class Background(Protocol):
    def cancel(self) -> None:
        """Interrupts a task. A thread can't be interrupted, and runs on."""

    async def join(self, timeout: float | None = None) -> None: ...


class Runtime(Protocol):
    def finish(self, flow: Flow[Any]) -> Any:
        """What the user gets for a flow: its result, or something to await."""

    async def resolve(self, result: Any) -> Any:
        """The outcome of a call to the user's function or to redis-py."""

    async def shield(self, flow: Flow[T]) -> T:
        """Runs the flow to its end, even if the caller is cancelled."""

    async def sleep(self, seconds: float) -> None: ...

    def mailbox(self) -> Mailbox: ...

    def spawn(self, flow: Flow[Any]) -> Background: ...

    def later(self, seconds: float, start: Callable[[], Flow[None]]) -> Cancel:
        """Spawns a flow after a delay."""

    def caller(self) -> object:
        """Something equal only within the running thread or task."""


class _ThreadMailbox(queue.SimpleQueue[object]):
    async def get(self, timeout: float | None = None) -> Any:  # type: ignore[override]
        with contextlib.suppress(queue.Empty):
            return super().get(timeout=timeout)


class _Thread:
    def __init__(self, flow: Flow[Any]) -> None:
        # Not `Thread.join`, which takes a running thread for ended once Ctrl-C has interrupted it.
        self._ended = threading.Event()
        threading.Thread(target=self._run, args=(flow,), name="redis-patterns", daemon=True).start()

    def _run(self, flow: Flow[Any]) -> None:
        try:
            THREADS.finish(flow)
        finally:
            self._ended.set()

    def cancel(self) -> None:
        pass

    async def join(self, timeout: float | None = None) -> None:
        self._ended.wait(timeout)


class _Timers:
    """One thread for all timers, since most are cancelled long before they are due."""

    def __init__(self) -> None:
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._pending: dict[object, tuple[float, Callable[[], Flow[None]]]] = {}
        self._wakes_at: float | None = None  # None while there is no thread

    def add(self, seconds: float, start: Callable[[], Flow[None]]) -> Cancel:
        timer, due = object(), time.monotonic() + seconds
        with self._changed:
            self._pending[timer] = due, start
            if self._wakes_at is None:
                _Thread(self._run())
            if self._wakes_at is None or due < self._wakes_at:
                self._wakes_at = due
                self._changed.notify()
        return lambda: self._remove(timer)

    def _remove(self, timer: object) -> None:
        with self._changed:
            self._pending.pop(timer, None)

    async def _run(self) -> None:
        with self._changed:
            try:
                while self._pending:
                    self._wakes_at = min(due for due, _ in self._pending.values())
                    self._changed.wait(self._wakes_at - time.monotonic())
                    now = time.monotonic()
                    for timer in [timer for timer, (due, _) in self._pending.items() if due <= now]:
                        _Thread(self._pending.pop(timer)[1]())
            finally:
                self._wakes_at = None


class Threads:
    def __init__(self) -> None:
        self._timers = _Timers()

    def finish(self, flow: Flow[Any]) -> Any:
        try:
            flow.send(None)
        except StopIteration as end:
            return end.value
        raise RuntimeError("a blocking flow was suspended")

    async def resolve(self, result: Any) -> Any:
        if inspect.iscoroutine(result):
            result.close()
            raise TypeError("an async function needs AsyncPatterns, since Patterns would never run it")
        return result

    async def shield(self, flow: Flow[T]) -> T:
        return await flow

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def mailbox(self) -> Mailbox:
        return _ThreadMailbox()

    def spawn(self, flow: Flow[Any]) -> Background:
        return _Thread(flow)

    def later(self, seconds: float, start: Callable[[], Flow[None]]) -> Cancel:
        return self._timers.add(seconds, start)

    def caller(self) -> object:
        # A forked child has its parent's thread, and none of its leases.
        return os.getpid(), threading.current_thread()


class _TaskMailbox:
    def __init__(self) -> None:
        self._queue = asyncio.Queue[object]()

    def put(self, item: object) -> None:
        self._queue.put_nowait(item)

    async def get(self, timeout: float | None = None) -> Any:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                return await self._queue.get()


# The event loop holds its tasks weakly.
_running: set[asyncio.Task[Any]] = set()


class _Task:
    def __init__(self, flow: Flow[Any]) -> None:
        self.task = asyncio.create_task(flow)
        _running.add(self.task)
        self.task.add_done_callback(_running.discard)

    def cancel(self) -> None:
        self.task.cancel()

    async def join(self, timeout: float | None = None) -> None:
        await asyncio.wait([self.task], timeout=timeout)


class Tasks:
    def finish(self, flow: Flow[Any]) -> Any:
        return flow

    async def resolve(self, result: Any) -> Any:
        return await result if inspect.isawaitable(result) else result

    async def shield(self, flow: Flow[T]) -> T:
        result: T = await asyncio.shield(_Task(flow).task)
        return result

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def mailbox(self) -> Mailbox:
        return _TaskMailbox()

    def spawn(self, flow: Flow[Any]) -> Background:
        return _Task(flow)

    def later(self, seconds: float, start: Callable[[], Flow[None]]) -> Cancel:
        return asyncio.get_running_loop().call_later(seconds, lambda: _Task(start())).cancel

    def caller(self) -> object:
        return asyncio.current_task()


THREADS: Runtime = Threads()
TASKS: Runtime = Tasks()
