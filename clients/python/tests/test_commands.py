"""The typed calls, against a real server and against the grammar that it gives in COMMAND DOCS."""

from collections import defaultdict
from datetime import timedelta

import pytest
import redis
import redis.asyncio

from redis_patterns import AsyncPatterns, JobInfo, Patterns, _link
from redis_patterns.replies import pairs, text

INTERNAL = {"PATTERN.APPLY", "PATTERN.PROBE"}
# `audit` always asks for JSON, and returns it parsed.
UNUSED = {"PATTERN.AUDIT": {"TEXT"}}
A, B, C = "{t}a", "{t}b", "{t}c"
ALGOS = ["sliding", "fixed", "approx", "gcra"]
HOUR = timedelta(hours=1)


async def rate_limits(p):
    verdict = await p.rate_limit(A, (10, HOUR), (100, "1d"), cost=8, receipt=True)
    assert verdict and (verdict.remaining, verdict.retry_after_ms, verdict.index) == (2, 0, 0)
    assert not await p.rate_limit(A, (10, HOUR), cost=8, peek=True)
    assert await p.refund(A, 3, receipt=verdict.receipt) == 3
    assert await p.rate_limit(A, (10, HOUR), cost=20, force=True)
    assert (await p.rate_limit(A, (10, HOUR), penalty=5 * HOUR, receipt=True)).receipt is None
    assert (await p.inspect(A))["penalty_ms"] > 4 * 3_600_000
    each = {"algo": ALGOS, "burst": [0, 0, 0, 2], "zone": "Europe/Paris"}
    assert (await p.rate_limit(B, *[(9, "1d")] * 4, **each)).remaining == 1
    assert [(await p.rate_limit(C, (1, 60), reserve=90)).retry_after_ms > 0 for _ in "12"] == [False, True]
    limits = [(f"{{t}}{algo}", 9, "1d") for algo in ALGOS]
    verdict = await p.rate_limit_all(*limits, **each, cost=[1, 9, 1, 1], penalty=[0, HOUR, 0, 0], receipt=True)
    assert (verdict.allowed, verdict.index, type(verdict.receipt)) == (True, 1, str)
    assert not await p.rate_limit_all((A, 10, HOUR), peek=True)
    assert await p.rate_limit_all((B, 1, 60), cost=2, force=True)
    assert list(await p.list_keys("limits", match=A, top=5)) == [A]


async def leases(p):
    grant = await p.acquire(A, 60, owner="me", wait=1, token="mine", shared=True)
    assert grant.token == "mine" and await p.acquire(A, 60, permits=1) is None
    [holder] = (await p.list_keys("locks"))[A]["holders"]
    assert (holder["owner"], holder["fence"]) == ("me", grant.fence)
    assert await p.extend(A, "mine", HOUR) and await p.lease_ttl(A, "mine") > 60_000
    assert await p.acquire_all([A, B], 60, permits=1, wait=0.0004) is None
    assert [await p.release(A, "mine"), await p.release(A, "mine")] == [True, False]
    both = await p.acquire_all([A, B], 60, owner="me", shared=True, wait=1)
    assert await p.extend_all([A, B], both.token, 60) and await p.release_all([A, B], both.token) == 2
    assert await p.idem_begin(C, lease=9, keep=HOUR, fingerprint="f", token="t", wait=1) == ("new", None, "t")
    assert await p.idem_commit(C, "t", b"\xff") and await p.idem_begin(C) == ("done", b"\xff", None)


async def cache(p):
    status, _, token = await p.cache_get(A, lease=9, wait=1)
    assert status == "miss" and await p.cache_get(A) == ("busy", None, None)
    assert await p.cache_set(A, b"\xff", HOUR, token=token, stale=9, jitter=0, fallback=9, tags=[C])
    assert [entry[:2] for entry in await p.cache_mget([A, B], lease=9, wait=1)] == [("hit", b"\xff"), ("miss", None)]
    assert await p.cache_peek([A, B]) == [(b"\xff", 1000), None]
    assert await p.cache_del(A, stale=9)
    await p.cache_del_tag(C)
    assert await p.cache_peek(A) == [None]


async def queues(p):
    how = {"priority": 2, "delay": 0, "tries": 3, "backoff": 0, "maxlen": 99, "group": "g"}
    assert await p.queue_push(A, "old", id="1", sequence="s", **how) == "1"
    assert await p.queue_push(A, "duplicate", id="1") is None
    await p.queue_push(A, b"\xff", id="1", sequence="s", replace=True, **how)
    [job] = await p.queue_pop(A, lease=9, count=5, wait=1)
    assert (job.queue, job.id, job.payload, job.attempt) == (A, "1", b"\xff", 1)
    assert await p.release(A, job.token, untried=True)
    [job] = await p.queue_pop_any([B, A], lease=9, count=5, wait=1)
    assert job.queue == A and await p.release(A, job.token, final=True, reason="why")
    info = await p.queue_job(A, "1")
    assert [info[name] for name in ("state", "payload", "group", "reason")] == ["dead", b"\xff", "g", "why"]
    assert info.keys() >= JobInfo.__annotations__.keys() and await p.queue_job(A, "2") is None
    assert await p.queue_dead(A, "list", count=1) == await p.queue_dead(A, "retry") == [("1", b"\xff", 1)]
    assert await p.queue_dead(A, "purge") == []
    assert await p.release(A, (await p.queue_pop(A))[0].token, retry_after=HOUR)
    sizes = [len((await p.queue_list(A, state)).items) for state in ("ready", "delayed", "leased", "dead")]
    assert sizes == [0, 1, 0, 0] and await p.queue_edit(A, "1", delay=0, priority=5)
    assert await p.queue_ack(A, (await p.queue_pop(A))[0].token) == 1

    ids = await p.queue_push_many(B, ["x", "y", "z"], sequence="s", **how)
    [job] = await p.queue_pop(B)
    assert [job.id for job in await p.queue_pop(B, ack=[job.token])] == [ids[1]]
    assert await p.queue_cancel(B, ids) == 1 and await p.queue_pop_any([B]) == []

    assert await p.queue_repeat(C, "a", "x", every=HOUR, priority=1, tries=2, backoff=1, group="g") <= 3_600_000
    assert await p.queue_repeat(C, "b", "x", cron="0 9 * * 1", zone="Asia/Tokyo") > 0
    first = await p.queue_list(C, "repeats", count=1)
    second = await p.queue_list(C, "repeats", cursor=first.cursor)
    assert [item["id"] for item in first.items + second.items] == ["a", "b"]
    await p.queue_push(C, "held back")
    await p.queue_config(C, paused=True, concurrency=1, group_concurrency=1, rate=(5, 1))
    assert await p.queue_pop(C) == [] and (await p.list_keys("queues"))[C]["repeats"] == 2
    await p.queue_config(C, paused=False)
    assert len(await p.queue_pop(C)) == 1


async def topics(p):
    id = await p.publish(A, 9, b"\xff", channel="live")
    assert await p.replay(A, "0", count=5) == (False, [(id, {"message": b"\xff"}, 1)])
    gap, [message] = await p.consume(A, "g", "c", count=5, wait=1, retry_after=9, tries=2, dead=B, start="start")
    assert (gap, message.body) == (False, b"\xff")
    assert await p.consume(A, "g", "c", ack=[id], seen=id) == await p.consume(A, "h", "c", start="now") == (False, [])
    assert await p.consume_ack(A, "g", id) == 0


async def feeds_and_boards(p):
    assert await p.feed_push(A, 9, b"\xff", ttl=HOUR, max_age=HOUR, nx=True) == 1
    [(odd_name, stamp)] = (await p.feed_read(A, 9)).items
    assert await p.feed_push(A, 9, odd_name, at=stamp, xx=True) == 1
    assert await p.feed_fanout([A, B], 9, "2", ttl=HOUR, max_age=HOUR, nx=True) == 2
    assert await p.feed_fanout([A, C], 9, "3", at=stamp + 30_000_000, xx=True) == 1
    for read, keys in [(p.feed_read, A), (p.feed_merge, [A, B])]:
        which = {"since": stamp - 1, "max_age": HOUR, "oldest": True}
        first = await read(keys, 2, **which)
        second = await read(keys, 2, cursor=first.cursor, **which)
        assert ([item.member for item in first.items + second.items], second.cursor) == ([odd_name, "2", "3"], None)

    assert await p.board_add(C, 1.5, "ann", cap=9, ttl=HOUR) == (1, 1.5, 1)
    assert await p.board_add(C, 1.5, "ann", mode="incr") == (1, 3, 1)
    assert await p.board_add(C, 2, "bob", mode="set", low_wins=True, first_wins=True) == (1, 2, 2)
    assert await p.board_read(C, 9, offset=1) == await p.board_read(C, 9, members=["bob"]) == [(2, "bob", 2)]
    assert await p.board_read(C, 1, around="bob", low_wins=True, first_wins=True) == [(1, "bob", 2)]
    assert await p.board_read(C, 9, members=[]) == []
    assert sum(report["keys"] for report in await p.audit(match="{t}*", depth=1, top=5)) == 3


def keywords(arguments):
    for argument in map(pairs, arguments):
        if "token" in argument:
            yield text(argument["token"]).upper()
        yield from keywords(argument.get("arguments", []))


async def test_every_command_and_keyword_has_a_typed_call_that_works(env, monkeypatch):
    sent, encode = defaultdict(set), _link._encoded

    def record(words):
        sent[words[0]] |= {word.upper() for word in words if isinstance(word, str)}
        return encode(words)

    monkeypatch.setattr(_link, "_encoded", record)
    for family in (rate_limits, leases, cache, queues, topics, feeds_and_boards):
        await env.redis.flushall()
        await family(env.p)

    with redis.Redis.from_url(env.nodes[0].url, protocol=2) as client:
        client.response_callbacks.clear()
        docs = {name.upper(): pairs(doc) for name, doc in pairs(client.execute_command("COMMAND", "DOCS")).items()}
    public = {name for name in docs if name.startswith("PATTERN.")} - INTERNAL
    assert {name for name in sent if name.startswith("PATTERN.")} == public
    missing = {name: set(keywords(docs[name].get("arguments", []))) - sent[name] for name in public}
    assert {name: words for name, words in missing.items() if words} == UNUSED


async def test_an_empty_list_does_nothing(env):
    p = env.p
    assert await p.cache_mget([]) == await p.cache_peek([]) == await p.queue_push_many(A, []) == []
    assert await p.queue_ack(A, []) == await p.queue_cancel(A, []) == await p.feed_fanout([], 9, "x") == 0
    assert await p.feed_merge([], 9) == (None, [])


@pytest.mark.only("resp3")
async def test_the_server_still_refuses_a_bare_number_that_may_be_milliseconds(env):
    with pytest.raises(redis.ResponseError, match="ambiguous"):
        await env.p.queue_push(A, "job", delay=5000)
    assert await env.p.queue_push(A, "job", delay=timedelta(seconds=5000))


def test_the_wrong_kind_of_client_is_refused(server):
    blocking, awaited = redis.Redis.from_url(server.url), redis.asyncio.Redis.from_url(server.url)
    for wrapper, client in [(Patterns, awaited), (AsyncPatterns, blocking), (Patterns, blocking.pipeline())]:
        with pytest.raises(TypeError, match="client, not redis"):
            wrapper(client)
