from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Literal, TypeAlias

from .._modes import Modal, Mode, dual
from ..arguments import Duration, Text, Word, duration, durations, flags, options
from ..replies import Verdict, text_or_none

Algo: TypeAlias = Literal["sliding", "fixed", "approx", "gcra"]


def _per_limit(**given: Any) -> list[Word]:
    """Options that take one value for all limits, or one for each."""
    words: list[Word] = []
    for name, value in given.items():
        if value is not None:
            values = value if isinstance(value, Sequence) and not isinstance(value, str) else [value]
            words += [name, *(duration(one) if isinstance(one, timedelta) else one for one in values)]
    return words


def _verdict(reply: Any) -> Verdict:
    allowed, remaining, retry_after_ms, reset_after_ms, index, *receipt = reply
    return Verdict(bool(allowed), remaining, retry_after_ms, reset_after_ms, index, *map(text_or_none, receipt))


class RateLimitCommands(Modal[Mode]):
    @dual
    async def rate_limit(
        self,
        key: Text,
        *limits: tuple[int, Duration],
        algo: Algo | Sequence[Algo] | None = None,
        burst: int | Sequence[int] | None = None,
        cost: int | Sequence[int] | None = None,
        penalty: Duration | Sequence[Duration] | None = None,
        peek: bool = False,
        force: bool = False,
        reserve: Duration | None = None,
        zone: str | None = None,
        receipt: bool = False,
    ) -> Verdict:
        """Spends from every `(limit, window)` on the key, or from none."""
        words: list[Word] = [word for limit, window in limits for word in (limit, duration(window))]
        words += _per_limit(ALGO=algo, BURST=burst, COST=cost, PENALTY=penalty)
        words += flags(PEEK=peek, FORCE=force, RECEIPT=receipt) + durations(RESERVE=reserve) + options(ZONE=zone)
        return _verdict(await self._link.send_once(key, "PATTERN.RATELIMIT", key, *words))

    @dual
    async def rate_limit_all(
        self,
        first: tuple[Text, int, Duration],
        /,
        *others: tuple[Text, int, Duration],
        algo: Algo | Sequence[Algo] | None = None,
        burst: int | Sequence[int] | None = None,
        cost: int | Sequence[int] | None = None,
        penalty: Duration | Sequence[Duration] | None = None,
        peek: bool = False,
        force: bool = False,
        zone: str | None = None,
        receipt: bool = False,
    ) -> Verdict:
        """Spends from every `(key, limit, window)`, or from none."""
        limits = first, *others
        words: list[Word] = [len(limits), *(key for key, _, _ in limits)]
        words += [word for _, limit, window in limits for word in (limit, duration(window))]
        words += _per_limit(ALGO=algo, BURST=burst, COST=cost, PENALTY=penalty)
        words += flags(PEEK=peek, FORCE=force, RECEIPT=receipt) + options(ZONE=zone)
        return _verdict(await self._link.send_once(first[0], "PATTERN.RATELIMITALL", *words))

    @dual
    async def refund(self, key: Text, units: int, *, receipt: Text | None = None) -> int:
        """Gives units back, and returns how many."""
        return int(await self._link.send_once(key, "PATTERN.REFUND", key, units, *options(RECEIPT=receipt)))
