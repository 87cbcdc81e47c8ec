import asyncio
import signal
import subprocess
import sys

import pytest
import redis

import servers
from redis_patterns import Patterns, Reject, Retry

only = pytest.mark.only


async def is_gone(env, *keys):
    return not await env.redis.exists(*keys)


async def test_each_job_runs_once_within_the_concurrency_and_in_few_calls(env):
    await env.p.queue_push_many("q", map(str, range(300)))
    running, most, done = set(), [], []

    async def handle(job):
        running.add(job.id)
        most.append(len(running))
        await env.until(lambda: max(most) >= 20)
        done.append(int(job.payload))
        running.remove(job.id)

    worker = env.patterns.worker("q", env.fn(handle), concurrency=20)
    ended = env.run(worker)
    await env.until(lambda: is_gone(env, "q"))
    worker.stop()
    await env.p.queue_push("q", "wakes the worker")
    await ended()
    assert sorted(done) == list(range(300)) and max(most) == 20
    assert env.calls("pattern.queuepop") + env.calls("pattern.queueack") < 300


@only("resp3", "cluster")
async def test_a_handler_steers_its_retries(env):
    errors = {b"flaky": ValueError("\ud800"), b"later": Retry(after="1h"), b"bad": Reject("no"), b"exit": SystemExit()}
    ids = {payload: await env.p.queue_push("q", payload, backoff=0) for payload in errors}
    runs = []

    def handle(job):
        runs.append((job.payload, job.attempt))
        if job.attempt == 1:
            raise errors[job.payload]

    worker = env.patterns.worker("q", handle)
    ended = env.run(worker)
    await env.until(lambda: len(runs) == 6)
    worker.stop()
    await ended()
    assert sorted(payload for payload, attempt in runs if attempt == 2) == [b"exit", b"flaky"]
    assert (await env.p.queue_job("q", ids[b"later"]))["due_ms"] > 3_000_000
    dead = await env.p.queue_job("q", ids[b"bad"])
    assert (dead["state"], dead["reason"]) == ("dead", "Reject: no")


@only("resp3")
async def test_a_long_job_keeps_its_lease_and_is_acknowledged_during_a_wait(env):
    await env.p.queue_push("q", "slow", backoff=0)
    runs = []

    async def handle(job):
        await env.sleep(1.2)
        runs.append((job.attempt, job.lease.lost))

    worker = env.patterns.worker("q", env.fn(handle), concurrency=2, lease=1)
    ended = env.run(worker)
    await env.until(lambda: runs and env.calls("pattern.queueack") == 1)
    worker.stop()
    await ended()
    assert runs == [(1, False)] and await is_gone(env, "q")


@only("resp3", "cluster")
async def test_stop_finishes_the_running_job_and_spends_no_try_of_another(env):
    await env.p.queue_push("q", "running")
    gate, began = env.runtime.mailbox(), []

    async def handle(job):
        began.append(job.payload)
        await gate.get()

    worker = env.patterns.worker("q", env.fn(handle), concurrency=2)
    ended = env.run(worker)
    await env.until(lambda: began)
    await env.until_blocked(1)
    worker.stop()
    late = await env.p.queue_push("q", "late", tries=1)
    gate.put(True)
    await ended()
    assert began == [b"running"]
    assert [(job.id, job.attempt) for job in await env.p.queue_pop("q", count=9)] == [(late, 1)]
    assert (await env.p.inspect("q"))["leased"] == 1


@only("resp3")
async def test_a_handler_that_outlasts_the_grace_is_told_and_its_job_goes_back(env):
    await env.p.queue_push("q", "stuck", tries=1)
    began = []

    async def handle(job):
        began.append(job)
        await env.until(lambda: job.lease.lost)
        job.lease.check()

    worker = env.patterns.worker("q", env.fn(handle), grace=0.05)
    ended = env.run(worker)
    await env.until(lambda: began)
    worker.stop()
    await ended()
    assert [job.attempt for job in await env.p.queue_pop("q", wait=10)] == [1]


@only("asyncio", "resp3")
async def test_cancellation_is_a_clean_stop(env):
    await env.p.queue_push("q", "job")
    began = []
    ended = env.run(env.patterns.worker("q", lambda job: began.append(job) or asyncio.sleep(0.1)))
    await env.until(lambda: began)
    ended.cancel()
    with pytest.raises(asyncio.CancelledError):
        await ended()
    assert await is_gone(env, "q")


def test_ctrl_c_is_a_clean_stop(server):
    script = f"""
import redis, redis_patterns, signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts with it ignored.
patterns = redis_patterns.Patterns(redis.Redis.from_url({server.url!r}))
patterns.queue_push("q", "job")
patterns.worker("q", lambda job: time.sleep(0.1) or print("began", flush=True) or time.sleep(0.3)).run()
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=servers.ROOT / "clients/python/src", **pipes) as process:
        try:
            assert process.stdout.readline() == b"began\n"
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=20)[1]
        finally:
            process.kill()
    assert not server.admin.exists("q")


@only("resp2", "cluster")
async def test_the_first_queue_with_a_job_goes_first(env):
    await env.p.queue_push("{t}low", "low")
    await env.p.queue_push("{t}high", "high")
    done = []
    worker = env.patterns.worker(["{t}high", "{t}low"], lambda job: done.append(job.queue))
    ended = env.run(worker)
    await env.until(lambda: len(done) == 2)
    worker.stop()
    await ended()
    assert done == ["{t}high", "{t}low"] and await is_gone(env, *done)


async def test_an_error_that_waiting_cannot_cure_is_raised(env):
    await env.redis.set("q", "plain")
    with pytest.raises(redis.ResponseError, match="WRONGTYPE"):
        await env.run(env.patterns.worker("q", print))()


def test_a_blocking_worker_refuses_an_async_handler(server):
    async def handle(job):
        pass

    with pytest.raises(TypeError, match="AsyncPatterns"):
        Patterns(redis.Redis.from_url(server.url)).worker("q", handle)
