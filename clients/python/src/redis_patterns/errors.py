"""What the flows raise, and what a job's handler raises to steer a retry. Server errors stay redis-py's."""

from redis.exceptions import RedisError

from .arguments import Duration, duration


class PatternError(RedisError):
    """The base of the errors that this package adds."""


class Busy(PatternError):
    """Another caller still had the lock, the load or the attempt when `wait` ran out."""


class LeaseLost(PatternError):
    """The lease ended before the work did, so another caller may have done the work too."""


class LoadPaused(PatternError):
    """A load failed a moment ago, there is no value to serve, and `retry_after` has not passed."""


class Mismatch(PatternError):
    """The idempotency key was first used for a different request."""


class Retry(Exception):
    """Fails the job, and brings it back `after` this long in place of its backoff."""

    def __init__(self, reason: str = "", *, after: Duration) -> None:
        super().__init__(reason)
        self.after = duration(after)


class Reject(Exception):
    """Makes the job a dead letter at once, whatever tries it has left."""
