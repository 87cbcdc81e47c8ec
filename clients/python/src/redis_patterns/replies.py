"""Typed replies. Values and payloads are bytes, and names are text, whatever `decode_responses` says."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypedDict


@dataclass(frozen=True, slots=True)
class Verdict:
    """A rate limit's answer. It is true if the call is allowed."""

    allowed: bool
    remaining: int
    retry_after_ms: int
    """After a refusal, when to come back, or -1 for never. After a reservation, how long to sleep first."""
    reset_after_ms: int
    index: int
    receipt: str | None = None

    def __bool__(self) -> bool:
        return self.allowed


class Grant(NamedTuple):
    token: str
    fence: int


class CacheEntry(NamedTuple):
    status: Literal["hit", "stale", "refresh", "miss", "busy", "failed"]
    value: bytes | None
    token: str | None


class Peeked(NamedTuple):
    value: bytes
    fresh_ms: int


class Begun(NamedTuple):
    status: Literal["new", "takeover", "busy", "done"]
    result: bytes | None
    token: str | None


@dataclass(frozen=True, slots=True)
class Job:
    queue: str
    id: str
    payload: bytes
    token: str
    attempt: int


class DeadLetter(NamedTuple):
    id: str
    payload: bytes
    attempts: int


class JobInfo(TypedDict):
    id: str
    state: Literal["ready", "delayed", "leased", "dead"]
    payload: bytes
    priority: int
    attempts: int
    tries: int
    due_ms: int
    age_ms: int
    group: str | None
    sequence: str | None
    reason: str | None


class QueuePage(NamedTuple):
    cursor: str | None
    items: list[dict[str, Any]]
    """Jobs as in `JobInfo`, or schedules."""


class Message(NamedTuple):
    id: str
    fields: dict[str, bytes]
    attempt: int = 1

    @property
    def body(self) -> bytes:
        """What `publish` was given."""
        return self.fields["message"]


class Batch(NamedTuple):
    gap: bool
    messages: list[Message]


class FeedItem(NamedTuple):
    member: str
    stamp: int


class FeedPage(NamedTuple):
    cursor: str | None
    items: list[FeedItem]


class Standing(NamedTuple):
    rank: int | None
    score: float
    size: int


class BoardRow(NamedTuple):
    rank: int
    member: str
    score: float


def text(reply: bytes) -> str:
    return reply.decode(errors="surrogateescape")


def text_or_none(reply: bytes | None) -> str | None:
    return None if reply is None else text(reply)


def status_value_token(reply: Any) -> tuple[Any, bytes | None, str | None]:
    return text(reply[0]), reply[1], text_or_none(reply[2])


def pairs(reply: Any) -> dict[str, Any]:
    """A map, which RESP2 sends as a flat list."""
    items = reply.items() if isinstance(reply, dict) else zip(reply[::2], reply[1::2], strict=True)
    return {text(name): value for name, value in items}


def described(reply: Any) -> dict[str, Any]:
    """The map of a key or a job. Each list in it is a list of maps."""
    fields = pairs(reply)
    for name, value in fields.items():
        if isinstance(value, list):
            fields[name] = [described(item) for item in value]
        elif isinstance(value, bytes) and name != "payload":
            fields[name] = text(value)
    return fields


def batch(reply: Any) -> Batch:
    return Batch(bool(reply[0]), [Message(text(id), pairs(fields), *attempt) for id, fields, *attempt in reply[1]])
