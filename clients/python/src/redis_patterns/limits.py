"""A storage for the `limits` package, and so for Flask-Limiter and slowapi. Importing this registers its schemes."""

import re
import time
from typing import Any, TypeVar

import limits.aio.storage
import limits.storage
import redis
import redis.asyncio
from limits.storage.base import TimestampedSlidingWindow

from ._drivers import AsyncDriver, BlockingDriver
from ._link import Link
from ._runtime import Flow
from .arguments import Word
from .commands import awaitable

T = TypeVar("T")

_PREFIX = "pattern-limits"
_ERRORS = (redis.RedisError, redis.exceptions.RedisClusterException)
_SCHEMES = ["redis+patterns", "rediss+patterns", "redis+cluster+patterns", "rediss+cluster+patterns"]
# The server rounds the previous window's share up, and `limits` rounds it down. Counting in thousandths,
# with 999 to spare, gives the answers that `limits` expects.
_PARTS = 1000


def _connect(library: Any, uri: str, options: dict[str, Any]) -> Any:
    if client := options.pop("client", None):
        return client
    if pool := options.pop("connection_pool", None):
        return library.Redis(connection_pool=pool, **options)
    scheme, _, rest = uri.removeprefix("async+").partition("://")
    kind = library.RedisCluster if "+cluster" in scheme else library.Redis
    return kind.from_url(f"{scheme.partition('+')[0]}://{rest}", **options)


class _Counts:
    """The storage's methods, once for both of its forms."""

    def __init__(self, link: Link, client: Any, prefix: str) -> None:
        self._link, self._calls, self._client, self._prefix = link, awaitable(link), client, f"{prefix}:"

    async def _count(self, key: str, algo: str) -> dict[str, int]:
        state = await self._calls.inspect(self._prefix + key)
        unused = {"used": 0, "previous": 0, "age_ms": 0}
        return next((count for count in (state["counts"] if state else ()) if count["algo"] == algo), unused)

    async def _send_all(self, *commands: list[Word]) -> list[Any]:
        replies = await self._link.send_all(commands)
        for reply in replies:
            if isinstance(reply, Exception):
                raise reply
        return replies

    def _counter(self, key: str) -> str:
        """A fixed window of `limits` starts at its first hit, and FIXED follows the clock. So it is a plain counter."""
        return f"{self._prefix}counter:{key}"

    async def incr(self, key: str, expiry: int, amount: int) -> int:
        # Every hit sets the expiry if there is none, so a broken connection can't leave a counter for ever.
        counter = self._counter(key)
        count, _ = await self._send_all(["INCRBY", counter, amount], ["EXPIRE", counter, expiry, "NX"])
        return int(count)

    async def get(self, key: str) -> int:
        return int(await self._link.send("GET", self._counter(key)) or 0)

    async def get_expiry(self, key: str) -> float:
        return max(int(await self._link.send("PTTL", self._counter(key))), 0) / 1000 + time.time()

    async def acquire_entry(self, key: str, limit: int, expiry: int, amount: int) -> bool:
        return bool(await self._calls.rate_limit(self._prefix + key, (limit, expiry), cost=amount))

    async def get_moving_window(self, key: str) -> tuple[float, int]:
        count = await self._count(key, "sliding")
        return time.time() - count["age_ms"] / 1000, count["used"]

    async def acquire_sliding_window_entry(self, key: str, limit: int, expiry: int, amount: int) -> bool:
        parts = (limit + 1) * _PARTS - 1
        return bool(
            await self._calls.rate_limit(self._prefix + key, (parts, expiry), algo="approx", cost=amount * _PARTS)
        )

    async def get_sliding_window(self, key: str, expiry: int) -> tuple[int, float, int, float]:
        count = await self._count(key, "approx")
        previous, current = count["previous"] // _PARTS, (count["used"] - count["previous"]) // _PARTS
        left = expiry - count["age_ms"] / 1000
        return previous, left if previous else 0, current, left + expiry if current else 0

    async def clear(self, key: str) -> None:
        await self._send_all(["UNLINK", self._prefix + key], ["UNLINK", self._counter(key)])

    async def check(self) -> bool:
        """Also fails on a server that is up without the module."""
        try:
            await self._calls.inspect(self._prefix)
        except _ERRORS:
            return False
        return True

    async def reset(self) -> int:
        keys = self._client.scan_iter(match=re.sub(r"[][*?\\]", r"\\\g<0>", self._prefix) + "*", count=1000)
        names = [key async for key in keys] if hasattr(keys, "__aiter__") else list(keys)
        return sum(await self._send_all(*(["UNLINK", name] for name in names)))


class PatternsStorage(
    limits.storage.Storage,
    limits.storage.MovingWindowSupport,
    limits.storage.SlidingWindowCounterSupport,
    TimestampedSlidingWindow,
):
    """`redis+patterns://host:port/db`. Options go to redis-py, or pass your own `client` or `connection_pool`."""

    STORAGE_SCHEME = _SCHEMES

    def __init__(self, uri: str, key_prefix: str = _PREFIX, wrap_exceptions: bool = False, **options: Any) -> None:
        super().__init__(uri, wrap_exceptions=wrap_exceptions)
        client = _connect(redis, uri, options)
        self._link = Link(BlockingDriver(client))
        self._counts = _Counts(self._link, client, key_prefix)

    def _finish(self, flow: Flow[T]) -> T:
        result: T = self._link.runtime.finish(flow)
        return result

    @property
    def base_exceptions(self) -> tuple[type[Exception], ...]:
        return _ERRORS

    def incr(self, key: str, expiry: int, amount: int = 1) -> int:
        return self._finish(self._counts.incr(key, expiry, amount))

    def get(self, key: str) -> int:
        return self._finish(self._counts.get(key))

    def get_expiry(self, key: str) -> float:
        return self._finish(self._counts.get_expiry(key))

    def acquire_entry(self, key: str, limit: int, expiry: int, amount: int = 1) -> bool:
        return self._finish(self._counts.acquire_entry(key, limit, expiry, amount))

    def get_moving_window(self, key: str, limit: int, expiry: int) -> tuple[float, int]:
        return self._finish(self._counts.get_moving_window(key))

    def acquire_sliding_window_entry(self, key: str, limit: int, expiry: int, amount: int = 1) -> bool:
        return self._finish(self._counts.acquire_sliding_window_entry(key, limit, expiry, amount))

    def get_sliding_window(self, key: str, expiry: int) -> tuple[int, float, int, float]:
        return self._finish(self._counts.get_sliding_window(key, expiry))

    def clear_sliding_window(self, key: str, expiry: int) -> None:
        self._finish(self._counts.clear(key))

    def clear(self, key: str) -> None:
        self._finish(self._counts.clear(key))

    def check(self) -> bool:
        return self._finish(self._counts.check())

    def reset(self) -> int:
        return self._finish(self._counts.reset())


class AsyncPatternsStorage(
    limits.aio.storage.Storage,
    limits.aio.storage.MovingWindowSupport,
    limits.aio.storage.SlidingWindowCounterSupport,
    TimestampedSlidingWindow,
):
    """`async+redis+patterns://host:port/db`, for `limits.aio`."""

    STORAGE_SCHEME = [f"async+{scheme}" for scheme in _SCHEMES]  # noqa: RUF012

    def __init__(self, uri: str, key_prefix: str = _PREFIX, wrap_exceptions: bool = False, **options: Any) -> None:
        super().__init__(uri, wrap_exceptions=wrap_exceptions)
        client = _connect(redis.asyncio, uri, options)
        self._counts = _Counts(Link(AsyncDriver(client)), client, key_prefix)

    @property
    def base_exceptions(self) -> tuple[type[Exception], ...]:
        return _ERRORS

    async def incr(self, key: str, expiry: int, amount: int = 1) -> int:
        return await self._counts.incr(key, expiry, amount)

    async def get(self, key: str) -> int:
        return await self._counts.get(key)

    async def get_expiry(self, key: str) -> float:
        return await self._counts.get_expiry(key)

    async def acquire_entry(self, key: str, limit: int, expiry: int, amount: int = 1) -> bool:
        return await self._counts.acquire_entry(key, limit, expiry, amount)

    async def get_moving_window(self, key: str, limit: int, expiry: int) -> tuple[float, int]:
        return await self._counts.get_moving_window(key)

    async def acquire_sliding_window_entry(self, key: str, limit: int, expiry: int, amount: int = 1) -> bool:
        return await self._counts.acquire_sliding_window_entry(key, limit, expiry, amount)

    async def get_sliding_window(self, key: str, expiry: int) -> tuple[int, float, int, float]:
        return await self._counts.get_sliding_window(key, expiry)

    async def clear_sliding_window(self, key: str, expiry: int) -> None:
        await self._counts.clear(key)

    async def clear(self, key: str) -> None:
        await self._counts.clear(key)

    async def check(self) -> bool:
        return await self._counts.check()

    async def reset(self) -> int:
        return await self._counts.reset()
