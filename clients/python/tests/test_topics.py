import pytest

from conftest import Awaited

only = pytest.mark.only


async def publish(env, bodies, cap=1000):
    return [await env.p.publish("{t}", cap, str(body)) for body in bodies]


async def pending(env):
    return (await env.redis.xpending("{t}", "g"))["pending"]


async def test_a_consumer_gets_messages_in_order_and_hears_of_a_gap_once(env):
    await publish(env, range(30), cap=20)
    got = []
    consumer = env.patterns.consumer(
        "{t}", "g", lambda message: got.append(int(message.body)), on_gap=lambda: got.append("gap")
    )
    await env.redis.xgroup_create("{t}", "g", "0")
    ended = env.run(consumer)
    await env.until(lambda: 29 in got)
    await env.until_blocked(1)
    consumer.stop()
    await publish(env, ["comes during the stop"])
    await ended()
    assert got == ["gap", *range(10, 30)]
    # The last message is free for another consumer at once, with no delivery spent.
    gap, [message] = await env.p.consume("{t}", "g", "other", count=9)
    assert (gap, message.body, message.attempt, await pending(env)) == (False, b"comes during the stop", 1, 1)


@only("resp3", "cluster")
async def test_a_failing_message_is_retried_and_then_buried(env):
    await publish(env, ["poison"])
    attempts = []
    consumer = env.patterns.consumer(
        "{t}", "g", lambda message: attempts.append(message.attempt) or 1 / 0, retry_after=0.1, tries=2, dead="{t}dead"
    )
    ended = env.run(consumer)
    await env.until(lambda: env.redis.xlen("{t}dead"))
    consumer.stop()
    await ended()
    assert attempts == [1, 2] and await pending(env) == 0


@only("resp3", "cluster")
async def test_a_slow_message_is_not_given_out_again(env):
    await publish(env, ["slow"])
    began, done = [], []

    async def handle(message):
        began.append(message.attempt)
        await env.sleep(1.2)
        done.append(message)

    consumer = env.patterns.consumer("{t}", "g", env.fn(handle), concurrency=2, retry_after=1)
    ended = env.run(consumer)
    await env.until(lambda: done)
    consumer.stop()
    await ended()
    assert began == [1] and await pending(env) == 0


async def test_a_subscription_catches_up_and_goes_live_with_no_loss_or_repeat(env):
    ids = await publish(env, range(120))
    subscription = await env.p.subscribe("{t}", after=ids[9], on_gap=pytest.fail)
    published = env.start(publish(env, range(120, 200)))
    got = [await anext(aiter(subscription)) if env.is_async else next(iter(subscription)) for _ in range(190)]
    assert [message.id for message in got] == ids[10:] + await published()
    assert subscription.last_id == got[-1].id and await Awaited(subscription).get("10ms") is None


async def test_a_subscription_starts_at_the_moment_of_the_call(env):
    on_nothing = Awaited(await env.p.subscribe("{t}", on_gap=pytest.fail))
    await publish(env, ["first"])
    on_something = Awaited(await env.p.subscribe("{t}", on_gap=pytest.fail))
    await publish(env, ["second"])
    assert (await on_nothing.get(0)).body == b"first" and (await on_something.get(0)).body == b"second"


async def test_a_subscription_reports_each_gap_once(env):
    ids, gaps = await publish(env, range(9), cap=1), []
    subscription = Awaited(await env.p.subscribe("{t}", after=ids[0], on_gap=lambda: gaps.append(1)))
    assert (await subscription.get(0)).body == b"8" and len(gaps) == 1
    await env.redis.delete("{t}")
    assert [await subscription.get(0), await subscription.get(0)] == [None, None] and len(gaps) == 2


@only("resp3")
async def test_there_can_be_more_subscribers_than_connections(env):
    async def read(subscription):
        return [(await subscription.get(20)).body for _ in range(3)]

    readers = [env.start(read(Awaited(await env.p.subscribe("{t}")))) for _ in range(150)]
    await env.until_blocked(12)
    await publish(env, "abc")
    assert [await reader() for reader in readers] == [[b"a", b"b", b"c"]] * 150
