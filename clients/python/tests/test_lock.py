import asyncio
import math
import os
import time

import pytest
import redis

from redis_patterns import Busy, LeaseLost, Patterns

only = pytest.mark.only


async def test_200_callers_on_the_default_pool_all_get_the_lock_in_turn(env):
    inside, fences = [], []

    async def buy():
        async with env.lock("k", 10) as held:
            inside.append(held)
            assert len(inside) == 1
            fences.append(held.fence)
            # The application's own calls must find a connection too.
            await env.redis.incr("sold")
            await env.sleep(0.005)
            inside.pop()

    await env.gather(buy() for _ in range(200))
    assert len(fences) == 200 and fences == sorted(set(fences))
    assert await env.p.inspect("k") is None


@only("resp3")
async def test_waiters_on_more_keys_than_there_are_connections_starve_nobody(env):
    env.connect(max_connections=8)
    keys = [f"k{n}" for n in range(20)]
    grants = [await env.p.acquire(key, 60) for key in keys]
    waiters = [env.start(env.p.acquire(key, 60, wait=30)) for key in keys]
    await env.until_blocked(4)
    assert await env.p.acquire("free", 60, wait=30)
    # In reverse, so that the first to be served have no connection to wait on.
    for key, grant, waiter in reversed(list(zip(keys, grants, waiters, strict=True))):
        assert await env.p.release(key, grant.token)
        assert await waiter()


@only("resp3")
@pytest.mark.parametrize("pool", [{"max_connections": 1}, {"single_connection_client": True}])
async def test_one_connection_is_enough(env, pool):
    env.connect(**pool)

    async def work():
        async with env.lock("k"):
            await env.sleep(0.005)
        return True

    assert await env.gather(work() for _ in range(5)) == [True] * 5


@only("resp3", "cluster")
async def test_a_wait_outlasts_the_socket_timeout_and_keeps_its_place(env):
    grant = await env.p.acquire("k", 60)
    env.connect(socket_timeout=0.3)
    waiter = env.start(env.p.acquire("k", 60, wait=math.inf))
    await env.until_blocked(1)
    await env.sleep(0.7)
    await env.p.release("k", grant.token)
    assert await waiter()
    assert env.calls("pattern.lock") == 2


async def test_a_taken_lock_raises_busy_and_an_error_releases(env):
    await env.p.acquire("taken", 60)
    for wait in (0, -0.5, "20ms"):
        with pytest.raises(Busy):
            async with env.lock("taken", wait=wait):
                pytest.fail("entered")
    with pytest.raises(ZeroDivisionError):
        async with env.lock("k"):
            raise ZeroDivisionError
    assert await env.p.inspect("k") is None


@only("resp3")
@pytest.mark.parametrize("keys", ["k", ["a", "b"]])
async def test_the_heartbeat_outlasts_the_ttl(env, keys):
    async with env.lock(keys, 1) as held:
        await env.sleep(1.2)
        assert not held.lost and not await env.p.acquire(keys[-1], 1)


@only("resp3", "cluster")
async def test_a_lost_lock_is_signalled(env):
    signals = []
    with pytest.raises(LeaseLost, match="before its block ended"):
        async with env.lock("k", 0.6) as held:
            held.on_lost(lambda: signals.append("early"))
            await env.redis.delete("k")
            successor = await env.p.acquire("k", 60)
            await env.until(lambda: signals)
            held.on_lost(lambda: signals.append("late"))
            with pytest.raises(LeaseLost):
                held.check()
    assert signals == ["early", "late"]
    assert await env.p.release("k", successor.token)


async def test_a_loss_that_no_heartbeat_saw_is_raised_at_the_end(env):
    with pytest.raises(LeaseLost):
        async with env.lock("k"):
            await env.redis.delete("k")


@only("resp3")
async def test_a_silent_server_loses_the_lock_while_the_renewal_still_hangs(env, relay):
    env.connect(relay.port, socket_timeout=60)
    signals = []
    with pytest.raises(LeaseLost):
        async with env.lock("k", 0.3) as held:
            held.on_lost(lambda: signals.append(True))
            relay.is_silent = True
            await env.until(lambda: signals)
            relay.is_silent = False


@only("asyncio", "resp3")
async def test_a_blocked_event_loop_sees_the_loss_at_once(env):
    with pytest.raises(LeaseLost):
        async with env.lock("k", 0.05) as held:
            time.sleep(0.06)
            assert held.lost


async def test_only_the_holder_re_enters(env):
    async def child():
        async with env.lock("k", wait=0):
            pass

    async with env.lock("k") as outer:
        async with env.lock(b"k", shared=True) as inner:
            assert inner is outer
        assert (await env.p.inspect("k"))["held"] == 1
        with pytest.raises(Busy):
            await env.start(child())()
    await child()


async def test_a_request_that_would_wait_for_its_own_caller_is_refused(env):
    async with env.lock("{t}a", shared=True):
        for keys, shared in [("{t}a", False), (["{t}a", "{t}b"], True)]:
            with pytest.raises(RuntimeError, match="holds"):
                async with env.lock(keys, shared=shared):
                    pytest.fail("entered")


async def test_several_keys_in_any_order_do_not_deadlock(env):
    balances = {"{t}a": 0, "{t}b": 0}

    async def transfer(source, target):
        async with env.lock([source, target]), env.lock(source):
            before = balances[target]
            await env.sleep(0.001)
            balances[target] = before + 1

    await env.gather(transfer(*pair) for pair in [("{t}a", "{t}b"), ("{t}b", "{t}a")] * 15)
    assert balances == {"{t}a": 15, "{t}b": 15}


@only("resp3")
async def test_it_waits_for_a_plain_set_nx_lock(env):
    await env.redis.set("k", "old", px=150)
    async with env.lock("k"):
        assert (await env.p.inspect("k"))["type"] == "lock"


@only("asyncio")
async def test_cancellation_leaves_no_lock_behind(env):
    async def hold():
        async with env.lock("k", 600):
            await asyncio.sleep(60)

    # Each round cancels at a later step: while connecting, while the grant is on its way, and inside.
    for steps in range(25):
        task = asyncio.create_task(hold())
        for _ in range(steps):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task], timeout=5)
        async with env.lock("k", wait=10):
            assert task.cancelled()


@only("resp3")
@pytest.mark.parametrize("ttl", [30000, "1M", "soon", -1, math.nan])
async def test_a_doubtful_ttl_takes_no_lock(env, ttl):
    with pytest.raises(ValueError, match="invalid ttl"):
        async with env.lock("k", ttl):
            pytest.fail("entered")
    assert env.calls("pattern.lock") == 0


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_a_heartbeat_and_does_not_re_enter(server):
    patterns = Patterns(redis.Redis.from_url(server.url))
    with patterns.lock("parent"):
        if not (child := os.fork()):
            status = 1
            try:
                with pytest.raises(Busy), patterns.lock("parent", wait=0):
                    pass
                with patterns.lock("child", 0.9):
                    time.sleep(1)
                status = 0
            finally:
                os._exit(status)
        assert os.waitpid(child, 0)[1] == 0
