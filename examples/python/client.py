"""Connects with redis-py, for the other examples."""

import os
from collections.abc import Callable
from typing import Any

import redis

Command = Callable[..., Any]


def connect() -> Command:
    """Returns a function that runs a command. Reads REDIS_PORT, REDIS_PROTOCOL and REDIS_CLUSTER."""
    kind = redis.RedisCluster if os.environ.get("REDIS_CLUSTER") else redis.Redis
    client = kind(
        host="127.0.0.1",
        port=int(os.environ.get("REDIS_PORT", "6379")),
        protocol=int(os.environ.get("REDIS_PROTOCOL", "3")),
        # Otherwise statuses are bytes, and b"hit" == "hit" is quietly false.
        decode_responses=True,
        # A command that outlasts this is sent again, so keep every WAIT below it.
        socket_timeout=5,
    )
    return client.execute_command
