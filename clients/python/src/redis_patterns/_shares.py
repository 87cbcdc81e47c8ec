"""How a connection pool is shared out, so that callers who wait never leave the others without a connection."""

import os
import threading
import time
from collections import OrderedDict
from collections.abc import Hashable
from weakref import WeakKeyDictionary

from ._runtime import Mailbox, Runtime


class _Room:
    def __init__(self) -> None:
        self.inside = 0
        self.queue: OrderedDict[Ticket, Mailbox] = OrderedDict()


class Gate:
    """Admits up to `size` callers under each name, in order of arrival. A semaphore lets newcomers barge in."""

    def __init__(self, size: int, runtime: Runtime) -> None:
        self._size, self._runtime = size, runtime
        self.reset()

    def reset(self) -> None:
        self._mutex = threading.Lock()
        self._rooms: dict[Hashable, _Room] = {}

    def join(self, name: Hashable = None) -> "Ticket":
        ticket = Ticket(self, name)
        with self._mutex:
            room = self._rooms.get(name) or self._rooms.setdefault(name, _Room())
            if room.inside < self._size:
                room.inside += 1
                ticket.is_admitted = True
            else:
                ticket.bell = room.queue[ticket] = self._runtime.mailbox()
        return ticket

    def leave(self, ticket: "Ticket", name: Hashable) -> None:
        with self._mutex:
            room = self._rooms[name]
            if not ticket.is_admitted:
                del room.queue[ticket]
            elif room.queue:
                successor, bell = room.queue.popitem(last=False)
                successor.is_admitted = True
                bell.put(True)
            else:
                room.inside -= 1
            if not room.inside and not room.queue:
                del self._rooms[name]


class Ticket:
    """A place inside a gate or in its queue, which lasts until the `with` block ends."""

    bell: Mailbox

    def __init__(self, gate: Gate, name: Hashable) -> None:
        self._gate, self._name = gate, name
        self.is_admitted = False

    def __enter__(self) -> "Ticket":
        return self

    def __exit__(self, *_: object) -> None:
        self._gate.leave(self, self._name)

    async def admitted_by(self, deadline: float) -> bool:
        while not self.is_admitted and (left := deadline - time.monotonic()) > 0:
            await self.bell.get(min(left, 3600))
        return self.is_admitted


class Shares:
    """Half of a pool may wait, and a quarter may run other calls. The rest is left to the application."""

    def __init__(self, connections: int, runtime: Runtime) -> None:
        self.calls = Gate(max(connections // 4, 1), runtime)
        self.waits = Gate(connections // 2, runtime)
        # One busy key must not take every connection that may wait.
        self.lines = Gate(max(connections // 8, 1), runtime)


_by_pool: WeakKeyDictionary[object, Shares] = WeakKeyDictionary()


def shares_of(pool: object, connections: int, runtime: Runtime) -> Shares:
    """The same for every wrapper around one pool."""
    return _by_pool.setdefault(pool, Shares(connections, runtime))


def _forget_the_parents_threads() -> None:
    for shares in _by_pool.values():
        for gate in (shares.calls, shares.waits, shares.lines):
            gate.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parents_threads)
