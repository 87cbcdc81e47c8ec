"""A topic's two kinds of reader: a group's consumer, and a live subscription."""

import math
import secrets
import socket
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias, overload

from redis.exceptions import ResponseError

from .._link import Link, is_interruption
from .._modes import Async, Blocking, Modal, Mode, dual
from .._runtime import Flow
from ..arguments import Duration, Text, Word, patience, raw, seconds
from ..commands import awaitable
from ..replies import Batch, Message, batch, pairs, text
from .common import log
from .lease import Lease
from .pump import Pump

OnGap: TypeAlias = Callable[[], object] | None

# A topic that is deleted wakes no reader, so each looks again this often.
_LONGEST_WAIT_SECONDS = 10
_RETRY_SECONDS = 0.25


async def _report_gap(link: Link, topic: Text, on_gap: OnGap) -> None:
    if on_gap:
        await link.runtime.resolve(on_gap())
    else:
        log.error("Messages of %r were removed before they were read", topic)


@dataclass(frozen=True)
class _Membership:
    topic: Text
    group: Text
    name: Text
    retry_after: Duration
    tries: int | None
    dead: Text | None
    start: Literal["start", "now"] | None
    on_gap: OnGap


class Consumer(Pump[Mode, Message]):
    def __init__(
        self,
        link: Link,
        is_blocking: bool,
        member: _Membership,
        handle: Callable[[Message], object],
        concurrency: int,
        grace: Duration,
    ) -> None:
        super().__init__(link, is_blocking, handle, concurrency, seconds("retry_after", member.retry_after), grace)
        self._calls, self._member = awaitable(link), member
        self._seen: str | None = None

    async def _fetch(self, count: int, finished: list[Message], wait: float) -> list[Message]:
        member = self._member
        gap, messages = await self._calls.consume(
            member.topic,
            member.group,
            member.name,
            count=count,
            wait=wait,
            retry_after=member.retry_after,
            tries=member.tries,
            dead=member.dead,
            start=member.start,
            ack=[message.id for message in finished],
            seen=self._seen,
        )
        if gap:
            # Otherwise a lost topic would be reported on every call until its next message.
            self._seen = None
            await _report_gap(self._link, member.topic, member.on_gap)
        if messages:
            self._seen = messages[-1].id
        return messages

    async def _ack(self, finished: list[Message]) -> None:
        await self._calls.consume_ack(self._member.topic, self._member.group, [message.id for message in finished])

    async def _claim(self, id: str, *options: Word) -> bool:
        """Claims a message again, which resets its idle time, unless another consumer has it by now."""
        send, topic, group, name = self._link.send, self._member.topic, self._member.group, self._member.name
        if not await send("XPENDING", topic, group, id, id, 1, name, parse_detail=True):
            return False
        return bool(await send("XCLAIM", topic, group, name, 0, id, *options, "JUSTID", parse_justid=True))

    async def _extend(self, item: Message) -> bool:
        return await self._claim(item.id)

    def _name(self, item: Message) -> str:
        return f"message {item.id} of {self._member.topic!r}"

    def _for_handler(self, item: Message, lease: Lease) -> Message:
        return item

    async def _fail(self, item: Message, error: BaseException) -> None:
        log.error("Attempt %d at %s failed", item.attempt, self._name(item), exc_info=error)

    async def _give_back(self, item: Message) -> None:
        """Makes the message overdue at once, and takes back the delivery that was counted."""
        await self._claim(item.id, "TIME", 0, "RETRYCOUNT", item.attempt - 1)


class Subscription(Modal[Mode]):
    """Every message after `last_id`, in order and once, across reconnects. It holds nothing between reads."""

    def __init__(self, link: Link, is_blocking: bool, topic: Text, last_id: str, on_gap: OnGap) -> None:
        super().__init__(link, is_blocking)
        self.last_id = last_id
        """The id to subscribe `after`, to go on from here."""
        self._topic, self._on_gap = topic, on_gap
        self._unread: deque[Message] = deque()
        self._gap_reported_at: str | None = None
        self._has_caught_up = False

    def __iter__(self: "Subscription[Blocking]") -> "Subscription[Blocking]":
        return self

    def __next__(self: "Subscription[Blocking]") -> Message:
        message: Message = self._link.runtime.finish(self._next())
        return message

    def __aiter__(self: "Subscription[Async]") -> "Subscription[Async]":
        return self

    def __anext__(self: "Subscription[Async]") -> Flow[Message]:
        return self._next()

    @dual
    async def get(self, wait: Duration) -> Message | None:
        """The next message, or None if none comes in time."""
        return await self._get(patience(wait))

    async def _next(self) -> Message:
        while not (message := await self._get(_LONGEST_WAIT_SECONDS)):
            pass
        return message

    async def _get(self, wait: float) -> Message | None:
        deadline = time.monotonic() + wait
        while not self._unread:
            try:
                await self._read(min(max(deadline - time.monotonic(), 0), _LONGEST_WAIT_SECONDS))
            except Exception as error:
                if not is_interruption(error):
                    raise
                log.warning("Could not read %r, and will try again: %r", self._topic, error)
                self._has_caught_up = False
                await self._link.runtime.sleep(_RETRY_SECONDS)
            if not self._unread and time.monotonic() >= deadline:
                return None
        message = self._unread.popleft()
        self.last_id = message.id
        return message

    async def _read(self, wait: float) -> None:
        link, topic = self._link, self._topic

        async def replay() -> Batch:
            # From the primary, since a replica that lags would report a gap.
            return batch(await link.send_once(topic, "PATTERN.REPLAY", topic, self.last_id))

        async def replay_when_there_is_more(left: float) -> Batch:
            block = math.ceil(left * 1000)
            await link.park(topic, ["XREAD", "COUNT", 1, "BLOCK", block, "STREAMS", topic, self.last_id], left)
            return await replay()

        wait = wait if self._has_caught_up else 0
        gap, messages = await link.wait(
            topic, wait, replay, replay_when_there_is_more, lambda got: got.messages, replay
        )
        if gap and self._gap_reported_at != self.last_id:
            await _report_gap(link, topic, self._on_gap)
            self._gap_reported_at = self.last_id
        self._has_caught_up = True
        self._unread += messages


async def _newest_id(link: Link, topic: Text) -> str:
    try:
        return text(pairs(await link.send_once(topic, "XINFO", "STREAM", topic))["last-generated-id"])
    except ResponseError as error:
        if "no such key" not in str(error):
            raise
        return "0"


class Topics(Modal[Mode]):
    def consumer(
        self,
        topic: Text,
        group: Text,
        handle: Callable[[Message], object],
        *,
        name: Text | None = None,
        concurrency: int = 1,
        retry_after: Duration = 30,
        tries: int | None = None,
        dead: Text | None = None,
        start: Literal["start", "now"] | None = None,
        on_gap: OnGap = None,
        grace: Duration = 25,
    ) -> Consumer[Mode]:
        """Call `run` on it. A message is done when `handle` returns, and returns after `retry_after` if it raises.

        `on_gap` is called when messages were removed before the group finished them. By default that is logged.
        """
        name = name or f"{socket.gethostname()}-{secrets.token_hex(4)}"
        member = _Membership(topic, group, name, retry_after, tries, dead, start, on_gap)
        return Consumer(self._link, self._is_blocking, member, handle, concurrency, grace)

    async def _subscribe(self, topic: Text, after: Text | None, on_gap: OnGap) -> Subscription[Mode]:
        last_id = await _newest_id(self._link, topic) if after is None else text(raw(after))
        return Subscription(self._link, self._is_blocking, topic, last_id, on_gap)

    @overload
    def subscribe(
        self: "Topics[Blocking]", topic: Text, *, after: Text | None = None, on_gap: OnGap = None
    ) -> Subscription[Blocking]: ...
    @overload
    def subscribe(
        self: "Topics[Async]", topic: Text, *, after: Text | None = None, on_gap: OnGap = None
    ) -> Flow[Subscription[Async]]: ...
    def subscribe(self, topic: Text, *, after: Text | None = None, on_gap: OnGap = None) -> object:
        """Iterates over the messages after an id, or from now on. "0" is the start."""
        return self._link.runtime.finish(self._subscribe(topic, after, on_gap))
