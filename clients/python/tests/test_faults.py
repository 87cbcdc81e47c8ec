"""Lost replies, restarts Sentinel and moving slots."""

import pytest
import redis
import redis.asyncio

import servers
from conftest import Awaited

only = pytest.mark.only


@only("resp3")
@pytest.mark.parametrize("command", [b"PATTERN.LOCK", b"PATTERN.RELEASE"])
async def test_a_lock_survives_a_lost_reply(env, relay, command):
    env.connect(relay.port)
    relay.lose_reply_to = command
    async with env.lock("k", 600, wait=5):
        pass
    assert relay.lose_reply_to is None and not env.admin.exists("k")


@only("resp3")
@pytest.mark.parametrize("command", [b"PATTERN.IDEMBEGIN", b"PATTERN.IDEMCOMMIT"])
async def test_an_idempotent_handler_survives_a_lost_reply(env, relay, command):
    env.connect(relay.port)
    relay.lose_reply_to, takeovers = command, []
    once = Awaited(env.patterns.idempotent(wait=5))
    for _ in range(2):
        assert await once.run("k", None, lambda attempt: takeovers.append(attempt.takeover) or 7) == 7
    assert relay.lose_reply_to is None and takeovers == [False]


@only("resp3")
async def test_a_call_that_would_count_twice_is_never_resent(env, relay):
    env.connect(relay.port)
    for command, call in {
        "ratelimit": lambda: env.p.rate_limit("r", (9, 60)),
        "ratelimitall": lambda: env.p.rate_limit_all(("r", 9, 60)),
        "refund": lambda: env.p.refund("r", 1),
        "queuepush": lambda: env.p.queue_push("q", "job"),
        "queuepushmany": lambda: env.p.queue_push_many("q", ["job"]),
        "queuedead": lambda: env.p.queue_dead("q", "purge"),
        "publish": lambda: env.p.publish("t", 9, "message"),
        "boardadd": lambda: env.p.board_add("b", 1, "ann", mode="incr"),
    }.items():
        relay.lose_reply_to = b"PATTERN."
        with pytest.raises(redis.ConnectionError):
            await call()
        assert env.calls(f"pattern.{command}") == 1


@only("resp3")
async def test_a_push_with_an_id_is_resent_and_queued_once(env, relay):
    env.connect(relay.port)
    relay.lose_reply_to = b"PATTERN.QUEUEPUSH"
    await env.p.queue_push("q", "job", id="1")
    assert env.calls("pattern.queuepush") == 2 and (await env.p.inspect("q"))["ready"] == 1


@only("resp3", "cluster")
async def test_a_connection_that_the_server_closed_while_idle_fails_no_call(env):
    await env.p.rate_limit("r", (9, 60))
    for node in env.nodes:
        node.admin.client_kill_filter(_type="normal", skipme=True)
    await env.sleep(0.05)
    assert (await env.p.rate_limit("r", (9, 60))).remaining == 7


@only("resp3")
async def test_a_lock_a_worker_and_a_subscription_outlast_a_restart(env):
    with servers.server("--appendonly", "yes") as own:
        env.connect(own.port)
        done = []
        worker = env.patterns.worker("q", lambda job: done.append(job.payload))
        ended = env.run(worker)
        subscription = Awaited(await env.p.subscribe("t"))
        message = env.start(subscription.get(30))
        async with env.lock("k"):
            await env.until(lambda: own.admin.info("clients")["blocked_clients"] == 2)
            own.stop()
            await env.sleep(0.1)
            own.start()
        await env.p.queue_push("q", "after")
        await env.p.publish("t", 9, "after")
        assert (await message()).body == b"after"
        await env.until(lambda: done == [b"after"])
        worker.stop()
        await ended()
        assert own.admin.keys() == ["t"]


@only("cluster")
async def test_a_waiter_and_a_holder_follow_their_slot(env):
    async def wait_for_it():
        async with env.lock("k") as held:
            return held.fence

    async with env.lock("k") as first:
        waiter = env.start(wait_for_it())
        await env.until_blocked(1)
        source = next(node for node in env.nodes if node.admin.dbsize())
        target = next(node for node in env.nodes if node is not source)
        slot, new_owner = source.admin.cluster("KEYSLOT", "k"), target.admin.cluster("MYID")
        target.admin.cluster("SETSLOT", slot, "IMPORTING", source.admin.cluster("MYID"))
        source.admin.cluster("SETSLOT", slot, "MIGRATING", new_owner)
        source.admin.migrate(servers.HOST, target.port, "k", 0, 5000)
        assert await env.p.rate_limit("{k}r", (1, 60))
        for node in [target, *env.nodes]:
            node.admin.cluster("SETSLOT", slot, "NODE", new_owner)
        await env.until(lambda: target.admin.info("clients")["blocked_clients"] == 1)
    assert await waiter() > first.fence


@only("resp3")
async def test_a_client_from_sentinel_waits_and_counts(env):
    with servers.sentinel(env.nodes[0]) as port:
        env.use((redis.asyncio if env.is_async else redis).Sentinel([(servers.HOST, port)]).master_for("main"))
        async with env.lock("k"):
            waiter = env.start(env.p.acquire("k", 60, wait=30))
            await env.until_blocked(1)
        assert await waiter() and await env.p.rate_limit("r", (1, 60))
