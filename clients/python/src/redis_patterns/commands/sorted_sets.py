"""Feeds and leaderboards."""

from collections.abc import Iterable
from typing import Any, Literal

from .._modes import Modal, Mode, dual
from ..arguments import Duration, Text, durations, flags, many, options
from ..replies import BoardRow, FeedItem, FeedPage, Standing, text, text_or_none


def _page(reply: Any) -> FeedPage:
    return FeedPage(text_or_none(reply[0]), [FeedItem(text(member), stamp) for member, stamp in reply[1]])


class SortedSetCommands(Modal[Mode]):
    @dual
    async def feed_push(
        self,
        key: Text,
        cap: int,
        member: Text,
        *,
        ttl: Duration | None = None,
        max_age: Duration | None = None,
        at: int | None = None,
        nx: bool = False,
        xx: bool = False,
    ) -> int:
        """Returns the feed's length."""
        words = durations(TTL=ttl, MAXAGE=max_age) + options(AT=at) + flags(NX=nx, XX=xx)
        return int(await self._link.send("PATTERN.FEEDPUSH", key, cap, member, *words))

    @dual
    async def feed_fanout(
        self,
        keys: Iterable[Text],
        cap: int,
        member: Text,
        *,
        ttl: Duration | None = None,
        max_age: Duration | None = None,
        at: int | None = None,
        nx: bool = False,
        xx: bool = False,
    ) -> int:
        """Returns how many feeds were written."""
        if not (names := many(keys)):
            return 0
        words = durations(TTL=ttl, MAXAGE=max_age) + options(AT=at) + flags(NX=nx, XX=xx)
        return int(await self._link.send("PATTERN.FEEDFANOUT", len(names), *names, cap, member, *words))

    @dual
    async def feed_read(
        self,
        key: Text,
        count: int,
        *,
        cursor: Text | None = None,
        since: int | None = None,
        max_age: Duration | None = None,
        oldest: bool = False,
    ) -> FeedPage:
        words = options(CURSOR=cursor, SINCE=since) + durations(MAXAGE=max_age) + flags(OLDEST=oldest)
        return _page(await self._link.send("PATTERN.FEEDREAD", key, count, *words))

    @dual
    async def feed_merge(
        self,
        keys: Iterable[Text],
        count: int,
        *,
        cursor: Text | None = None,
        since: int | None = None,
        max_age: Duration | None = None,
        oldest: bool = False,
    ) -> FeedPage:
        """A page can be short or empty. Only a cursor of None ends the read."""
        if not (names := many(keys)):
            return FeedPage(None, [])
        words = options(CURSOR=cursor, SINCE=since) + durations(MAXAGE=max_age) + flags(OLDEST=oldest)
        return _page(await self._link.send("PATTERN.FEEDMERGE", len(names), *names, count, *words))

    @dual
    async def board_add(
        self,
        key: Text,
        score: float,
        member: Text,
        *,
        mode: Literal["best", "incr", "set"] = "best",
        low_wins: bool = False,
        first_wins: bool = False,
        cap: int | None = None,
        ttl: Duration | None = None,
    ) -> Standing:
        words = ["PATTERN.BOARDADD", key, score, member, mode, *flags(LOWWINS=low_wins, FIRSTWINS=first_wins)]
        words += options(CAP=cap) + durations(TTL=ttl)
        is_a_sum = mode.lower() == "incr"
        rank, stored, size = await (self._link.send_once(key, *words) if is_a_sum else self._link.send(*words))
        return Standing(rank, float(stored), size)

    @dual
    async def board_read(
        self,
        key: Text,
        count: int,
        *,
        offset: int | None = None,
        around: Text | None = None,
        members: Iterable[Text] | None = None,
        low_wins: bool = False,
        first_wins: bool = False,
    ) -> list[BoardRow]:
        words = options(OFFSET=offset, AROUND=around) + flags(LOWWINS=low_wins, FIRSTWINS=first_wins)
        if members is not None:
            # An empty list is sent too: a user with no friends must not be shown the whole board.
            listed = many(members)
            words += ["MEMBERS", len(listed), *listed]
        reply = await self._link.send("PATTERN.BOARDREAD", key, count, *words)
        return [BoardRow(rank, text(member), float(score)) for rank, member, score in reply]
