"""A test that takes `env` is a coroutine, and runs on threads and on asyncio, in RESP2, RESP3 and a cluster."""

import asyncio
import contextlib
import inspect
import time

import pytest
import redis
import redis.asyncio

import servers
from redis_patterns import AsyncPatterns, Patterns
from redis_patterns._runtime import TASKS, THREADS
from relay import Relay


class Awaited:
    """Lets a test await the methods of a blocking object too."""

    def __init__(self, target):
        self.target = target

    def __getattr__(self, name):
        async def call(*args, **kwargs):
            return await TASKS.resolve(getattr(self.target, name)(*args, **kwargs))

        return call


class Env:
    def __init__(self, mode, setup, nodes):
        self.is_async, self._setup, self.nodes = mode == "asyncio", setup, nodes
        self.runtime = TASKS if self.is_async else THREADS
        self.sleep, self.admin = self.runtime.sleep, nodes[0].admin
        self._clients, self._pumps = [], []

    def connect(self, port=None, **options):
        """Replaces the client: `redis` is redis-py's, `patterns` wraps it, and `p` is that with all calls awaited."""
        library = redis.asyncio if self.is_async else redis
        kind = library.RedisCluster if self._setup == "cluster" else library.Redis
        is_resp2 = self._setup == "resp2"
        options = {"protocol": 2 if is_resp2 else 3, "decode_responses": is_resp2} | options
        self.use(kind(host=servers.HOST, port=port or self.nodes[0].port, **options))

    def use(self, client):
        self._clients.append(client)
        self.patterns = (AsyncPatterns if self.is_async else Patterns)(client)
        self.redis, self.p = Awaited(client), Awaited(self.patterns)

    def fn(self, function):
        """An `async def` of the test's, as a user of this mode would write it."""
        return function if self.is_async else lambda *args, **kwargs: THREADS.finish(function(*args, **kwargs))

    @contextlib.asynccontextmanager
    async def lock(self, *args, **kwargs):
        if self.is_async:
            async with self.patterns.lock(*args, **kwargs) as held:
                yield held
        else:
            with self.patterns.lock(*args, **kwargs) as held:
                yield held

    def start(self, flow):
        """Runs a flow in the background. Returns a function that awaits its result."""
        outcome = self.runtime.mailbox()

        async def run():
            try:
                outcome.put((await flow, None))
            except BaseException as error:
                outcome.put((None, error))

        async def result():
            value, error = await outcome.get(30)
            if error:
                raise error
            return value

        result.cancel = self.runtime.spawn(run()).cancel
        return result

    def run(self, pump):
        self._pumps.append(pump)
        return self.start(Awaited(pump).run())

    async def gather(self, flows):
        return [await result() for result in [self.start(flow) for flow in flows]]

    async def until(self, is_so):
        deadline = time.monotonic() + 20
        while not await TASKS.resolve(is_so()):
            assert time.monotonic() < deadline, "timed out"
            await self.sleep(0.005)

    async def until_blocked(self, clients):
        await self.until(lambda: sum(node.admin.info("clients")["blocked_clients"] for node in self.nodes) == clients)

    def calls(self, command):
        stats = [node.admin.info("commandstats") for node in self.nodes]
        return sum(row["calls"] for stat in stats for name, row in stat.items() if name.lower() == f"cmdstat_{command}")

    async def close(self):
        for pump in self._pumps:
            pump.stop()
        for client in self._clients:
            await client.aclose() if self.is_async else client.close()


def pytest_generate_tests(metafunc):
    if "env" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("only")
        only = set(only.args if only else ())
        modes, setups = ["threads", "asyncio"], ["resp2", "resp3", "cluster"]
        modes, setups = ([name for name in names if name in only] or names for names in (modes, setups))
        metafunc.parametrize("env", [f"{mode}-{setup}" for mode in modes for setup in setups], indirect=True)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(pyfuncitem.obj).parameters}
    env = arguments["env"]

    async def run():
        env.connect()
        try:
            await pyfuncitem.obj(**arguments)
        finally:
            await env.close()

    (asyncio.run if env.is_async else THREADS.finish)(run())
    return True


@pytest.fixture(scope="session")
def shared_server():
    with servers.server() as server:
        yield server


@pytest.fixture(scope="session")
def shared_cluster():
    with servers.cluster() as nodes:
        yield nodes


def _cleared(node):
    node.admin.flushall()
    node.admin.config_resetstat()
    return node


@pytest.fixture
def server(shared_server):
    return _cleared(shared_server)


@pytest.fixture
def cluster(shared_cluster):
    return [_cleared(node) for node in shared_cluster]


@pytest.fixture
def env(request):
    mode, setup = request.param.split("-")
    nodes = request.getfixturevalue("cluster") if setup == "cluster" else [request.getfixturevalue("server")]
    return Env(mode, setup, nodes)


@pytest.fixture
def relay(server):
    with contextlib.closing(Relay(server.port)) as relay:
        yield relay
