import asyncio
import pickle
import time

import pytest
import redis

from conftest import Awaited
from redis_patterns import Busy, LoadPaused

only = pytest.mark.only


def cache(env, ttl="5m", **options):
    return Awaited(env.patterns.cache(ttl, **options))


def fail(*_):
    raise ZeroDivisionError


async def test_a_herd_makes_one_load(env):
    loads = []

    @env.patterns.cache("5m").function(lambda sku, currency="EUR": f"price:{sku}:{currency}")
    @env.fn
    async def price(sku, currency="EUR"):
        loads.append(sku)
        await env.sleep(0.05)
        return {"sku": sku, "currency": currency}

    async def read(*args, **kwargs):
        return await env.runtime.resolve(price(*args, **kwargs))

    assert await env.gather(read(42) for _ in range(150)) == [{"sku": 42, "currency": "EUR"}] * 150
    assert (await read(42, currency="USD"))["currency"] == "USD"
    await env.p.cache_del("price:42:EUR")
    await read(42)
    assert loads == [42] * 3


async def test_a_miss_and_a_hit_give_the_same_value(env):
    for key, options, value, expected in [
        ("none", {}, None, None),
        ("json", {}, {1: ("é",)}, {"1": ["é"]}),
        ("binary", {"codec": pickle}, {1: b"\xff"}, {1: b"\xff"}),
    ]:
        assert await cache(env, **options).get(key, lambda value=value: value) == expected
        assert await cache(env, **options).get(key, fail) == expected


async def test_a_failing_database_gets_about_one_load_a_second(env):
    loads, prices = [], cache(env, stale="1m")
    await prices.get("k", lambda: "old")
    await env.p.cache_del("k", stale="1m")
    started = time.monotonic()
    for _ in range(500):
        assert await prices.get("k", lambda: loads.append(1) or fail()) == "old"
    assert 1 <= len(loads) <= 1 + (time.monotonic() - started)


async def test_a_failure_with_no_old_value_is_raised_and_frees_the_key(env):
    for options in ({}, {"fallback": "1h"}):
        with pytest.raises(ZeroDivisionError):
            await cache(env, wait=0, **options).get("k", fail)
    with pytest.raises(TypeError, match="JSON"):
        await cache(env, wait=0).get("k", object)
    with pytest.raises(redis.ResponseError, match="ttl"):
        await cache(env, "soon", wait=0).get("k", lambda: 1)
    assert await cache(env, wait=0).get("k", lambda: 2) == 2


async def test_retry_after_pauses_loads(env):
    with pytest.raises(ZeroDivisionError):
        await cache(env, retry_after="1m").get("k", fail)
    with pytest.raises(LoadPaused):
        await cache(env).get("k", lambda: 1)


async def test_a_fallback_is_served_only_when_the_load_fails(env):
    prices = cache(env, "10ms", fallback="1h")
    await prices.get("k", lambda: "first")
    await env.sleep(0.02)
    assert await prices.get("k", lambda: "second") == "second"
    await env.sleep(0.02)
    assert await prices.get("k", fail) == "second"


@only("resp3")
async def test_a_caller_with_no_connection_to_wait_on_gets_the_fallback_too(env):
    env.connect(max_connections=1)
    await env.p.cache_set("k", "7", "1ms", fallback="1h")
    await env.until(lambda: env.admin.execute_command("PATTERN.CACHEGET", "k", "LEASE", "10m")[0] == "miss")
    assert await cache(env, wait="20ms").get("k", fail) == 7


async def test_a_load_that_outlasts_the_wait_raises_busy(env):
    await env.p.cache_get("a")
    with pytest.raises(Busy):
        await cache(env, wait="20ms").get("a", fail)
    with pytest.raises(Busy):
        await cache(env, wait="20ms").page("ab", str, lambda ids: dict.fromkeys(ids, 1))
    assert await cache(env).get("b", fail) == 1


async def test_an_invalidation_during_a_load_wins(env):
    async def load():
        await env.p.cache_del_tag("{t}tag")
        return "outdated"

    assert await cache(env).get("{t}k", env.fn(load), tags=["{t}tag"]) == "outdated"
    assert await cache(env).get("{t}k", lambda: "new", tags="{t}tag") == "new"


async def test_a_page_loads_only_what_is_missing_in_any_slot(env):
    loads = []

    def load(ids):
        loads.append(sorted(ids))
        return {id: id * 10 for id in ids if id != 4}

    async def page(ids):
        return await cache(env).page(ids, lambda id: f"{{item:{id}}}", load, tags=lambda id: f"{{item:{id}}}:tag")

    assert await page([]) == []
    assert await page([1, 2]) == [10, 20]
    assert await page([4, 3, 2, 3, 1]) == [None, 30, 20, 30, 10]
    await env.p.cache_del_tag("{item:2}:tag")
    assert await page([1, 2, 3, 4]) == [10, 20, 30, None]
    assert loads == [[1, 2], [3, 4], [2]]


async def test_overlapping_pages_load_each_value_once(env):
    loaded = []

    async def load(ids):
        loaded.extend(ids)
        await env.sleep(0.02)
        return {id: -id for id in ids}

    pages = [list(range(start, start + 10))[:: 1 if start % 2 else -1] for start in range(20)]
    results = await env.gather(cache(env).page(ids, str, env.fn(load)) for ids in pages)
    assert results == [[-id for id in ids] for ids in pages]
    assert sorted(loaded) == list(range(29))


@only("resp3")
async def test_a_page_may_exceed_what_one_command_takes(env):
    assert await cache(env).page(range(2100), str, lambda ids: {id: id for id in ids}) == list(range(2100))
    assert env.calls("pattern.cachemget") == 3


async def test_a_page_that_fails_keeps_no_token(env):
    await env.redis.set("b", "plain")
    with pytest.raises(redis.ResponseError, match="WRONGTYPE"):
        await cache(env).page("abc", str, fail)
    with pytest.raises(KeyError, match="other ids"):
        await cache(env).page([1, 2], str, lambda ids: {str(id): id for id in ids})
    assert await cache(env, wait=0).page("ac12", str, lambda ids: dict.fromkeys(ids, 0)) == [0] * 4


@only("resp3")
async def test_reads_go_on_while_the_server_refuses_writes(env):
    await cache(env).get("warm", lambda: "cached")
    env.admin.config_set("min-replicas-to-write", 1)
    try:
        assert await cache(env).get("cold", lambda: "loaded") == "loaded"
        assert await cache(env).page(["warm", "cold"], str, lambda _: {"cold": "again"}) == ["cached", "again"]
    finally:
        env.admin.config_set("min-replicas-to-write", 0)


@only("asyncio")
async def test_a_cancelled_load_passes_to_a_waiter(env):
    began = []
    first = env.start(cache(env, lease="10m").get("k", lambda: began.append(1) or asyncio.sleep(60)))
    await env.until(lambda: began)
    second = env.start(cache(env).get("k", lambda: "second"))
    await env.until_blocked(1)
    first.cancel()
    assert await second() == "second"


@only("threads", "resp3")
async def test_an_async_loader_is_refused_on_a_blocking_client(env):
    with pytest.raises(TypeError, match="AsyncPatterns"):
        await cache(env).get("k", lambda: asyncio.sleep(0))
