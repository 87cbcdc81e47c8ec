"""The ways to send a command: with the client's resends, exactly once, in a pipeline, or to wait."""

import math
import time
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import Any, TypeVar

from redis import exceptions
from redis.client import NEVER_DECODE

from ._drivers import Driver
from ._shares import shares_of
from .arguments import Duration, Text, Word, patience, raw

T = TypeVar("T")

_UNDECODED = {NEVER_DECODE: True}
_POLL_SECONDS = 0.05
_POOL_WAIT_SECONDS = 30
_LONGEST_CALL_SECONDS = 86400

_INTERRUPTIONS = (
    exceptions.ConnectionError,
    exceptions.TimeoutError,
    exceptions.AskError,
    exceptions.TryAgainError,
    exceptions.ClusterError,
    exceptions.RedisClusterException,
    exceptions.ReadOnlyError,
)


def is_interruption(error: BaseException) -> bool:
    """Whether the connection broke or the key moved, so that the same call may work in a moment."""
    if isinstance(error, exceptions.AuthenticationError):
        return False
    return isinstance(error, _INTERRUPTIONS) or has_code(error, "UNBLOCKED")


def is_write_refused(error: BaseException) -> bool:
    return isinstance(error, exceptions.OutOfMemoryError) or has_code(error, "MISCONF", "NOREPLICAS")


def has_code(error: BaseException, *codes: str) -> bool:
    return isinstance(error, exceptions.ResponseError) and str(error).partition(" ")[0] in codes


def _encoded(words: Sequence[Word]) -> list[Any]:
    # redis-py looks the command's name up, so that stays text.
    return [words[0], *(raw(word) if isinstance(word, str) else word for word in words[1:])]


class Link:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self.runtime = driver.runtime
        self.shares = shares_of(*driver.pool(), driver.runtime)

    def slot(self, key: Text) -> int:
        """Keys can be in one call if they have the same slot."""
        return self._driver.client.keyslot(raw(key)) if self._driver.is_cluster else 0

    async def send(self, *words: Word, **options: Any) -> Any:
        """For a command that may arrive twice. The client resends it as it is set up to."""
        return await self._execute(words, **options)

    async def send_once(self, key: Text, *words: Word) -> Any:
        """For a command that would take effect twice. It goes to the key's primary, and is never resent."""
        if self._driver.is_cluster:
            # Given a node, the client follows redirects and makes no retries.
            return await self._execute(words, target_nodes=await self._driver.node_for(raw(key)))
        return await self._in_turn(lambda: self._driver.exchange(None, _encoded(words), 0))

    async def send_all(self, commands: Sequence[Sequence[Word]]) -> list[Any]:
        """Like `send`, in one round trip for each node. An error takes the place of its reply."""

        async def execute() -> Any:
            pipeline = self._driver.client.pipeline(transaction=False)
            for words in commands:
                pipeline.execute_command(*_encoded(words), **_UNDECODED)
            return await self.runtime.resolve(pipeline.execute(raise_on_error=False))

        return list(await self._in_turn(execute))

    async def send_to_primaries(self, *words: Word) -> list[Any]:
        """For a scan, which has no key and may outlast the socket timeout."""

        async def execute() -> list[Any]:
            nodes = await self._driver.primaries()
            return [await self._driver.exchange(node, _encoded(words), _LONGEST_CALL_SECONDS) for node in nodes]

        return await self._in_turn(execute)

    async def send_waiting(
        self, key: Text, words: Sequence[Word], wait: Duration, is_served: Callable[[Any], object], line: Hashable = ()
    ) -> Any:
        """For a command that takes `WAIT`. `line` tells apart callers on one key who wait for different things."""
        return await self.wait(
            (key, line),
            patience(wait),
            lambda: self.send(*words),
            lambda left: self.park(key, [*words, "WAIT", f"{math.ceil(left * 1000)}ms"], left),
            is_served,
            # Only a caller whose wait runs out in the server is given a cache's fallback.
            give_up=lambda: self.send(*words, "WAIT", "1ms"),
        )

    async def park(self, key: Text, words: Sequence[Word], seconds: float) -> Any:
        """Sends a command that blocks. It outlasts the socket timeout, so that it keeps its place in line."""
        return await self._driver.exchange(await self._driver.node_for(raw(key)), _encoded(words), seconds)

    async def wait(
        self,
        line: Hashable,
        seconds: float,
        ask: Callable[[], Awaitable[T]],
        park: Callable[[float], Awaitable[T]],
        is_served: Callable[[T], object],
        give_up: Callable[[], Awaitable[T]],
    ) -> T:
        """Parks a caller in the server once there is a connection for that. `ask` is the same call with no wait."""
        if not seconds:
            return await ask()
        deadline = time.monotonic() + seconds
        with self.shares.lines.join(line) as place:
            if not place.is_admitted:
                # Others of this process are parked for the same thing, so this caller needs no polling.
                if is_served(reply := await ask()):
                    return reply
                await place.admitted_by(deadline)
            with self.shares.waits.join() as seat:
                while (left := deadline - time.monotonic()) > 0:
                    if seat.is_admitted:
                        try:
                            reply = await park(min(left, _LONGEST_CALL_SECONDS))
                            if is_served(reply) or left <= _LONGEST_CALL_SECONDS:
                                return reply
                        except Exception as error:
                            if not is_interruption(error):
                                raise
                    # After an interruption, this is also what makes the client reconnect or find the key's new node.
                    if is_served(reply := await ask()):
                        return reply
                    if seat.is_admitted:
                        await self.runtime.sleep(_POLL_SECONDS)
                    else:
                        await seat.admitted_by(min(deadline, time.monotonic() + _POLL_SECONDS))
        return await give_up()

    async def _execute(self, words: Sequence[Word], **options: Any) -> Any:
        execute = self._driver.client.execute_command
        return await self._in_turn(lambda: self.runtime.resolve(execute(*_encoded(words), **_UNDECODED, **options)))

    async def _in_turn(self, call: Callable[[], Awaitable[T]]) -> T:
        deadline = time.monotonic() + _POOL_WAIT_SECONDS
        with self.shares.calls.join() as turn:
            if not await turn.admitted_by(deadline):
                raise exceptions.TimeoutError(f"No connection came free in {_POOL_WAIT_SECONDS} s")
            while True:
                try:
                    return await call()
                except exceptions.MaxConnectionsError:
                    # The application has taken the whole pool. Nothing was sent.
                    if time.monotonic() > deadline:
                        raise
                    await self.runtime.sleep(_POLL_SECONDS / 10)
