"""Whole jobs through real libraries, on one server with an AOF. Prints a Markdown table."""

import json
import random
import secrets
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any

import limits
import redis

import redis_patterns.limits  # noqa: F401
import servers
from redis_patterns import Patterns

ROUNDS = 3


def row(job: str, rival: str, measure: str, theirs: float, ours: float) -> None:
    """Every measure is a cost, so the gain is theirs over ours."""
    print(f"| {job} | {measure} | {rival} | {theirs:.1f} | {ours:.1f} | {theirs / ours:.1f}x |", flush=True)


def on_threads(count: int, seconds: float, step: Callable[[], object]) -> int:
    """Repeats the step on each thread until time is up, and returns how many were made."""
    deadline = time.monotonic() + seconds

    def repeat(_: int) -> int:
        steps = 0
        while time.monotonic() < deadline:
            step()
            steps += 1
        return steps

    with ThreadPoolExecutor(count) as pool:
        return sum(pool.map(repeat, range(count)))


def contended_lock(client: redis.Redis) -> None:
    """Ten threads each hold one lock for 2 ms, and then spend a random 10 ms on average elsewhere."""

    def p99_wait_ms(lock: Callable[[], AbstractContextManager[Any]]) -> float:
        waits, chance = [], random.Random(1)

        def step() -> None:
            asked = time.perf_counter()
            with lock():
                waits.append(time.perf_counter() - asked)
                time.sleep(0.002)
            time.sleep(chance.expovariate(100))

        on_threads(10, 3, step)
        return statistics.quantiles(waits, n=100)[-1] * 1000

    job, patterns = "a lock that 10 threads contend for", Patterns(client)
    ours = p99_wait_ms(lambda: patterns.lock("ours", 10))
    row(job, "redis-py's `Lock`", "p99 wait, ms", p99_wait_ms(lambda: client.lock("theirs", 10)), ours)
    polling_fast = p99_wait_ms(lambda: client.lock("theirs", 10, sleep=0.001))
    row(job, "redis-py's `Lock`, polling every 1 ms", "p99 wait, ms", polling_fast, ours)


def cached_page(client: redis.Redis, server: servers.Server) -> None:
    """One caller reads 30 values, of which 3 are cold. A round trip is one read of a request by the server."""
    unlock = client.register_script("if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end")
    unlock(["lock"], ["loads the script"])
    cache = Patterns(client).cache("1h")

    def load(ids: list[int]) -> dict[int, str]:
        return dict.fromkeys(ids, "x" * 200)

    def misses(ids: list[int]) -> list[int]:
        values = client.mget([f"plain:{id}" for id in ids])
        found = {id: json.loads(value) for id, value in zip(ids, values, strict=True) if value}
        return [id for id in ids if id not in found]

    def one_by_one(ids: list[int]) -> None:
        token = secrets.token_hex(16)
        ours = [id for id in misses(ids) if client.set(f"lock:{id}", token, nx=True, ex=10)]
        for id, value in load(ours).items():
            client.set(f"plain:{id}", json.dumps(value), ex=3600)
            unlock([f"lock:{id}"], [token])

    def pipelined(ids: list[int]) -> None:
        token, cold, pipeline = secrets.token_hex(16), misses(ids), client.pipeline(transaction=False)
        for id in cold:
            pipeline.set(f"lock:{id}", token, nx=True, ex=10)
        for id, value in load([id for id, won in zip(cold, pipeline.execute(), strict=True) if won]).items():
            pipeline.set(f"plain:{id}", json.dumps(value), ex=3600)
            pipeline.evalsha(unlock.sha, 1, f"lock:{id}", token)
        pipeline.execute()

    def round_trips(read: Callable[[list[int]], object], pages: int = 500) -> float:
        server.admin.flushall()
        read(list(range(30)))
        before = server.admin.info("stats")["total_reads_processed"]
        for page in range(1, pages + 1):
            read(list(range(3 * page, 3 * page + 30)))
        return float(server.admin.info("stats")["total_reads_processed"] - before - 1) / pages

    job = "a page of 30 cached values, a tenth cold"
    ours = round_trips(lambda ids: cache.page(ids, lambda id: f"item:{id}", load))
    row(job, "`MGET`, and a `SET NX` lock for each miss", "round trips", round_trips(one_by_one), ours)
    row(job, "the same, pipelined by hand", "round trips", round_trips(pipelined), ours)


def rate_limit(client: redis.Redis, server: servers.Server) -> None:
    """50 threads spread their calls over 1,000 users, all within the limit. The rivals take turns."""
    limit = limits.parse("1000 per minute")

    def hit(scheme: str) -> Callable[[str], object]:
        storage = limits.storage.storage_from_string(server.url.replace("redis", scheme))
        limiter = limits.strategies.MovingWindowRateLimiter(storage)
        return lambda user: limiter.hit(limit, user)

    def cpu_seconds() -> float:
        info = server.admin.info("cpu")
        return float(info["used_cpu_sys"] + info["used_cpu_user"])

    def cpu_microseconds(call: Callable[[str], object]) -> float:
        before = cpu_seconds()
        calls = on_threads(50, 1.2, lambda: call(f"user:{random.randrange(1000)}"))
        return (cpu_seconds() - before) / calls * 1e6

    calls = [hit("redis+patterns"), hit("redis"), lambda user: client.set(user, 1, px=60_000)]
    _warm_up, *rounds = [[cpu_microseconds(call) for call in calls] for _ in range(ROUNDS + 1)]
    ours, lua, plain = (statistics.median(costs) for costs in zip(*rounds, strict=True))
    job = "a rate limit, 50 threads, no pipeline"
    row(job, "`limits` on its own Redis storage", "server CPU, µs", lua, ours)
    row(job, "`SET PX`", "server CPU, µs", plain, ours)


def main() -> None:
    print("| Job | Measure | Beside | Theirs | Ours | Gain |\n|---|---|---|---|---|---|")
    with servers.server("--appendonly", "yes") as server, redis.Redis.from_url(server.url) as client:
        contended_lock(client)
        cached_page(client, server)
        rate_limit(client, server)


if __name__ == "__main__":
    main()
