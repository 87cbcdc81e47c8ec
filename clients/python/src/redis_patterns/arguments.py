"""Python values as the words of a command."""

import math
import re
from collections.abc import Iterable
from datetime import timedelta
from typing import TypeAlias

Text: TypeAlias = str | bytes
Duration: TypeAlias = float | timedelta | str
"""Seconds, a timedelta, or text with a unit, such as "250ms" or "5m"."""
Word: TypeAlias = str | bytes | int | float

_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)(ms|s|m|h|d)?", re.IGNORECASE)


def duration(value: Duration) -> str:
    """A bare number stays bare, so that the server can refuse milliseconds that were meant as seconds."""
    if isinstance(value, timedelta):
        return f"{math.ceil(value / timedelta(milliseconds=1))}ms"
    return str(value)


def seconds(name: str, value: Duration) -> float:
    """Reads a lease or a wait by the server's rules, for the timers that run on this side."""
    match = _DURATION.fullmatch(duration(value))
    if not match or match[2] == "M":
        raise ValueError(f"invalid {name} {value!r}: expected seconds, a timedelta or a unit of ms, s, m, h or d")
    if not match[2] and float(match[1]) >= 1000:
        raise ValueError(f"invalid {name} {value!r}: a bare number of 1000 or more needs a unit, such as ms or s")
    return float(match[1]) * _SECONDS_IN[(match[2] or "s").lower()]


def patience(wait: Duration) -> float:
    """A wait in seconds. It may be endless, and `deadline - now` may have fallen below zero."""
    if isinstance(wait, timedelta):
        return max(wait.total_seconds(), 0)
    if isinstance(wait, int | float) and (wait <= 0 or wait == math.inf):
        return max(wait, 0)
    return seconds("wait", wait)


def options(**given: Word | None) -> list[Word]:
    return [word for name, value in given.items() if value is not None for word in (name, value)]


def durations(**given: Duration | None) -> list[Word]:
    return [word for name, value in given.items() if value is not None for word in (name, duration(value))]


def flags(**given: bool) -> list[Word]:
    return [name for name, is_set in given.items() if is_set]


def many(items: Text | Iterable[Text]) -> list[Text]:
    """One string is one item, and not a list of its letters."""
    return [items] if isinstance(items, str | bytes) else list(items)


def counted(name: str, items: Text | Iterable[Text]) -> list[Word]:
    """An option that takes a count and a list. It is left out if the list is empty."""
    listed = many(items)
    return [name, len(listed), *listed] if listed else []


def raw(value: Text) -> bytes:
    """The inverse of `replies.text`, so a name that isn't UTF-8 survives a round trip."""
    return value.encode(errors="surrogateescape") if isinstance(value, str) else value


def remaining(left: float) -> Duration:
    """Seconds that were worked out and not typed, as a wait. They get a unit, since they may be 1000 or more."""
    return f"{left}s" if 0 < left < math.inf else left
