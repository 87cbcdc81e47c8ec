"""What a user's type checker sees. `make lint` checks this file, and nothing runs it."""

import pickle
from typing import assert_type

from redis_patterns import AsyncPatterns, Grant, Message, Patterns


def blocking(patterns: Patterns) -> None:
    assert_type(patterns.acquire("k", 9), Grant | None)
    patterns.acquire("k", 9, permits="many")  # type: ignore[arg-type]
    with patterns.lock("k") as held:
        assert_type(held.fence, int)
    cache = patterns.cache("5m", codec=pickle)
    assert_type(cache.get("k", lambda: 1.5), float)
    assert_type(cache.page([1], str, lambda ids: {id: "name" for id in ids}), list[str | None])
    assert_type(patterns.idempotent().run("k", None, lambda attempt: attempt.takeover), bool)
    assert_type(patterns.worker("q", lambda job: job.payload).run(), None)
    for message in patterns.subscribe("t"):
        assert_type(message, Message)


async def awaited(patterns: AsyncPatterns) -> None:
    assert_type(await patterns.acquire("k", 9), Grant | None)
    patterns.acquire("k", 9)  # type: ignore[unused-coroutine]
    async with patterns.lock("k") as held:
        assert_type(held.fence, int)

    @patterns.cache("5m").function(lambda sku: f"price:{sku}")
    async def price(sku: int) -> float:
        return sku / 2

    assert_type(await price(1), float)
    assert_type(await patterns.cache("5m").get("k", lambda: price(1)), float)
    await patterns.worker("q", lambda job: price(job.attempt)).run()
    async for message in await patterns.subscribe("t"):
        assert_type(message, Message)
