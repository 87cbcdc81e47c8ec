"""The two entry points."""

import redis
import redis.asyncio

from ._drivers import AsyncDriver, BlockingDriver
from ._link import Link
from ._modes import Async, Blocking, Mode
from .commands import Commands
from .flows.cache import Caches
from .flows.idempotency import IdempotencyKeys
from .flows.lock import Locks
from .flows.topics import Topics
from .flows.worker import Workers


class _Everything(Commands[Mode], Caches[Mode], IdempotencyKeys[Mode], Locks[Mode], Topics[Mode], Workers[Mode]):
    pass


class Patterns(_Everything[Blocking]):
    """The commands and flows on your redis-py client. It opens no connection of its own, and needs no closing."""

    def __init__(self, client: redis.Redis | redis.RedisCluster) -> None:
        super().__init__(Link(BlockingDriver(client)), is_blocking=True)


class AsyncPatterns(_Everything[Async]):
    """`Patterns` for asyncio."""

    def __init__(self, client: redis.asyncio.Redis | redis.asyncio.RedisCluster) -> None:
        super().__init__(Link(AsyncDriver(client)), is_blocking=False)
