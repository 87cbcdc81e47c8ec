from collections.abc import Iterable
from typing import Literal

from .._modes import Modal, Mode, dual
from ..arguments import Duration, Text, counted, durations, many, options
from ..replies import Batch, batch, text


class TopicCommands(Modal[Mode]):
    @dual
    async def publish(self, key: Text, cap: int, message: Text, *, channel: Text | None = None) -> str:
        """Returns the message's id."""
        return text(await self._link.send_once(key, "PATTERN.PUBLISH", key, cap, message, *options(CHANNEL=channel)))

    @dual
    async def replay(self, key: Text, last_id: Text, *, count: int | None = None) -> Batch:
        return batch(await self._link.send("PATTERN.REPLAY", key, last_id, *options(COUNT=count)))

    @dual
    async def consume(
        self,
        key: Text,
        group: Text,
        consumer: Text,
        *,
        count: int | None = None,
        wait: Duration = 0,
        retry_after: Duration | None = None,
        tries: int | None = None,
        dead: Text | None = None,
        start: Literal["start", "now"] | None = None,
        ack: Iterable[Text] = (),
        seen: Text | None = None,
    ) -> Batch:
        """`start` is the command's `FROM`. `tries` and `dead` go together."""
        words = ["PATTERN.CONSUME", key, group, consumer, *durations(RETRYAFTER=retry_after), *counted("ACK", ack)]
        words += options(COUNT=count, TRIES=tries, DEAD=dead, FROM=start, SEEN=seen)
        return batch(await self._link.send_waiting(key, words, wait, any, group))

    @dual
    async def consume_ack(self, key: Text, group: Text, ids: Text | Iterable[Text]) -> int:
        """`XACK`. Returns how many messages this finished."""
        listed = many(ids)
        return int(await self._link.send("XACK", key, group, *listed)) if listed else 0
