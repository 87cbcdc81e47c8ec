"""What differs between redis-py's four clients: how to find a node, and how to borrow one of its connections."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import redis
import redis.asyncio

from ._runtime import TASKS, THREADS, Runtime


class Driver(ABC):
    runtime: Runtime

    def __init__(self, client: Any, single: type, cluster: type) -> None:
        if not isinstance(client, single | cluster) or hasattr(client, "execute"):
            kind = f"{type(client).__module__}.{type(client).__name__}"
            raise TypeError(f"Patterns takes a redis client and AsyncPatterns a redis.asyncio client, not {kind}")
        self.client: Any = client
        self.is_cluster = isinstance(client, cluster)

    @abstractmethod
    def pool(self) -> tuple[object, int]:
        """What owns the connections, and how many it allows to one node."""

    @abstractmethod
    async def discover(self) -> None:
        """Makes sure that a cluster's nodes are known."""

    @abstractmethod
    async def exchange(self, node: Any, words: Sequence[Any], extra: float) -> Any:
        """Sends a command exactly once, and allows its reply `extra` seconds beyond the socket timeout."""

    async def node_for(self, key: bytes) -> Any:
        await self.discover()
        return self.client.get_node_from_key(key) if self.is_cluster else None

    async def primaries(self) -> list[Any]:
        await self.discover()
        return self.client.get_primaries() if self.is_cluster else [None]


class BlockingDriver(Driver):
    runtime = THREADS

    def __init__(self, client: Any) -> None:
        super().__init__(client, redis.Redis, redis.RedisCluster)

    def _pool_of(self, node: Any) -> Any:
        return (self.client.get_redis_connection(node) if self.is_cluster else self.client).connection_pool

    def pool(self) -> tuple[object, int]:
        if self.is_cluster:
            return self.client, self._pool_of(self.client.get_default_node()).max_connections
        return self.client.connection_pool, self.client.connection_pool.max_connections

    async def discover(self) -> None:
        pass

    async def exchange(self, node: Any, words: Sequence[Any], extra: float) -> Any:
        pool = self._pool_of(node)
        connection = pool.get_connection()
        try:
            connection.send_command(*words)
            if extra:
                connection.can_read(timeout=extra)
            return connection.read_response(disable_decoding=True)
        except redis.ResponseError:
            raise
        except BaseException:
            # The reply may still come, and must not reach the connection's next user.
            connection.disconnect()
            raise
        finally:
            pool.release(connection)


def _cancellations() -> int:
    task = asyncio.current_task()
    return task.cancelling() if task else 0


class AsyncDriver(Driver):
    runtime = TASKS

    def __init__(self, client: Any) -> None:
        super().__init__(client, redis.asyncio.Redis, redis.asyncio.RedisCluster)

    def pool(self) -> tuple[object, int]:
        if self.is_cluster:
            return self.client, self.client.connection_kwargs["max_connections"]
        return self.client.connection_pool, self.client.connection_pool.max_connections

    async def discover(self) -> None:
        if self.is_cluster:
            await self.client.initialize()

    async def exchange(self, node: Any, words: Sequence[Any], extra: float) -> Any:
        pool, cancellations = node or self.client.connection_pool, _cancellations()
        connection = node.acquire_connection() if node else await pool.get_connection()
        try:
            await connection.send_command(*words)
            # redis-py writes under `wait_for`, which in Python 3.11 can swallow a cancellation.
            if _cancellations() > cancellations:
                raise asyncio.CancelledError
            if not extra or connection.socket_timeout is None:
                return await connection.read_response(disable_decoding=True)
            # When redis-py's own `timeout` runs out it answers None, as a nil reply does. So ours runs out first.
            limit = extra + connection.socket_timeout
            async with asyncio.timeout(limit):
                return await connection.read_response(disable_decoding=True, timeout=2 * limit)
        except redis.ResponseError:
            raise
        except BaseException as error:
            await connection.disconnect(nowait=True)
            if isinstance(error, TimeoutError):
                raise redis.TimeoutError("Timeout reading the reply to a command that waits") from error
            raise
        finally:
            await self.runtime.resolve(pool.release(connection))
