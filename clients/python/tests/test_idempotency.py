import pytest

from conftest import Awaited
from redis_patterns import Busy, LeaseLost, Mismatch

only = pytest.mark.only


async def test_concurrent_duplicates_share_one_result(env):
    once, runs = Awaited(env.patterns.idempotent()), []

    async def charge(attempt):
        runs.append(attempt.takeover)
        await env.sleep(0.05)
        return {"receipt": len(runs)}

    request = b"\xff" * 5000
    assert await env.gather(once.run("k", request, env.fn(charge)) for _ in range(120)) == [{"receipt": 1}] * 120
    with pytest.raises(Mismatch):
        await once.run("k", request + b"!", env.fn(charge))
    assert runs == [False]


async def test_the_attempt_after_a_failure_is_told_so(env):
    once = Awaited(env.patterns.idempotent(wait=0))
    with pytest.raises(ZeroDivisionError):
        await once.run("k", "", lambda _: 1 / 0)
    assert await once.run("k", "", lambda attempt: attempt.takeover) is True


@only("resp3")
async def test_slow_work_keeps_its_lease(env):
    once = Awaited(env.patterns.idempotent(lease=1, wait=0))

    async def slow(_):
        await env.sleep(1.2)
        with pytest.raises(Busy):
            await once.run("k", None, lambda _: "rival")

    assert await once.run("k", None, env.fn(slow)) is None
    assert await once.run("k", None, lambda _: "rival") is None


async def test_a_result_that_another_caller_overtook_is_not_returned(env):
    once = Awaited(env.patterns.idempotent())

    async def overtaken(_):
        await env.redis.delete("k")
        return await once.run("k", None, lambda _: "rival") + " and me"

    with pytest.raises(LeaseLost):
        await once.run("k", None, env.fn(overtaken))
    assert await once.run("k", None, lambda _: "third") == "rival"
