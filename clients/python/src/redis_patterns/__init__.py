"""Locks, caches, queues, topics and rate limits on the redis-patterns module. Start with `Patterns`."""

from ._modes import Async, Blocking
from .arguments import Duration
from .client import AsyncPatterns, Patterns
from .errors import Busy, LeaseLost, LoadPaused, Mismatch, PatternError, Reject, Retry
from .flows.cache import Cache
from .flows.common import Codec
from .flows.idempotency import Attempt, Idempotent
from .flows.lease import Lease
from .flows.lock import HeldLock
from .flows.topics import Consumer, Subscription
from .flows.worker import RunningJob, Worker
from .replies import (
    Batch,
    Begun,
    BoardRow,
    CacheEntry,
    DeadLetter,
    FeedItem,
    FeedPage,
    Grant,
    Job,
    JobInfo,
    Message,
    Peeked,
    QueuePage,
    Standing,
    Verdict,
)

__all__ = [
    "Async",
    "AsyncPatterns",
    "Attempt",
    "Batch",
    "Begun",
    "Blocking",
    "BoardRow",
    "Busy",
    "Cache",
    "CacheEntry",
    "Codec",
    "Consumer",
    "DeadLetter",
    "Duration",
    "FeedItem",
    "FeedPage",
    "Grant",
    "HeldLock",
    "Idempotent",
    "Job",
    "JobInfo",
    "Lease",
    "LeaseLost",
    "LoadPaused",
    "Message",
    "Mismatch",
    "PatternError",
    "Patterns",
    "Peeked",
    "QueuePage",
    "Reject",
    "Retry",
    "RunningJob",
    "Standing",
    "Subscription",
    "Verdict",
    "Worker",
]
