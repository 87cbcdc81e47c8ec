import asyncio
import time

import fastapi
import flask
import flask_limiter
import httpx
import limits
import limits.aio.strategies
import pytest
import redis
import slowapi
from limits.storage import storage_from_string

import redis_patterns.limits  # noqa: F401
import servers
from conftest import Awaited

strategies = pytest.mark.parametrize("strategy", limits.strategies.STRATEGIES)
# No test runs into the end of so long a window.
LIMIT = "3 per 5 years"


def uri(server, scheme="redis+patterns"):
    return server.url.replace("redis", scheme)


@strategies
def test_flask_limiter(server, strategy):
    app = flask.Flask(__name__)
    limiter = flask_limiter.Limiter(
        lambda: flask.request.args["user"], app=app, storage_uri=uri(server), strategy=strategy, headers_enabled=True
    )
    app.get("/")(limiter.limit(LIMIT)(lambda: "hello"))
    replies = [app.test_client().get(f"/?user={user}") for user in "aaaab"]
    assert [reply.status_code for reply in replies] == [200, 200, 200, 429, 200]
    assert [reply.headers["X-RateLimit-Remaining"] for reply in replies] == list("21002")
    assert int(replies[3].headers["Retry-After"]) > 60
    kinds = {server.admin.type(key) for key in server.admin.scan_iter()}
    assert kinds == {"string" if strategy == "fixed-window" else "pat-limit"}


@strategies
def test_slowapi(server, strategy):
    app = fastapi.FastAPI()
    app.state.limiter = slowapi.Limiter(lambda: "all", storage_uri=uri(server), strategy=strategy, headers_enabled=True)
    app.add_exception_handler(slowapi.errors.RateLimitExceeded, slowapi._rate_limit_exceeded_handler)

    @app.get("/")
    @app.state.limiter.limit(LIMIT)
    def hello(request: fastapi.Request, response: fastapi.Response):
        return "hello"

    async def burst():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://app") as client:
            return await asyncio.gather(*(client.get("/") for _ in range(20)))

    replies = asyncio.run(burst())
    assert sorted(reply.status_code for reply in replies) == [200] * 3 + [429] * 17
    assert {reply.headers["X-RateLimit-Remaining"] for reply in replies if reply.is_error} == {"0"}


@strategies
async def test_costs_statistics_and_clearing(env, strategy):
    scheme = ("async+" if env.is_async else "") + ("redis+cluster+patterns" if env.nodes[1:] else "redis+patterns")
    storage = storage_from_string(uri(env.nodes[0], scheme), key_prefix="[odd]*")
    limiter = Awaited((limits.aio if env.is_async else limits).strategies.STRATEGIES[strategy](storage))
    limit = limits.parse(LIMIT)
    await env.redis.set("o:bystander", 1)
    assert await Awaited(storage).check() and (await limiter.get_window_stats(limit, "a")).remaining == 3
    assert await limiter.hit(limit, "a", cost=2) and await limiter.hit(limit, "b")
    assert await limiter.test(limit, "a") and not await limiter.test(limit, "a", cost=2)
    reset_time, remaining = await limiter.get_window_stats(limit, "a")
    assert remaining == 1 and time.time() < reset_time <= time.time() + limit.get_expiry()
    assert not await limiter.hit(limit, "a", cost=2)
    await limiter.clear(limit, "a")
    assert await limiter.hit(limit, "a", cost=3)
    assert await Awaited(storage).reset() == 2 and await env.redis.exists("o:bystander")


def test_a_fixed_window_starts_at_its_first_hit(server):
    storage = storage_from_string(uri(server))
    assert [storage.incr("k", 86400), storage.incr("k", 5, amount=2)] == [1, 3]
    assert storage.get_expiry("k") - time.time() == pytest.approx(86400, abs=30)


def test_the_previous_window_counts_as_limits_rounds_it(server):
    limiter = limits.strategies.SlidingWindowCounterRateLimiter(storage_from_string(uri(server)))
    limit = limits.parse("2 per second")
    assert limiter.hit(limit, cost=2)
    # Part of the previous window still counts here. Rounded up, it would leave no room.
    servers.until(lambda: limiter.test(limit))
    time.sleep(0.002)
    assert limiter.hit(limit)


def test_an_outage_is_reported_the_way_limits_expects():
    with servers.server() as own:
        storage = storage_from_string("redis+patterns://", client=own.admin, wrap_exceptions=True)
        assert storage.incr("k", 60) == 1
    assert not storage.check()
    with pytest.raises(limits.errors.StorageError) as raised:
        storage.acquire_entry("k", 1, 60)
    assert isinstance(raised.value.storage_error, redis.ConnectionError)
