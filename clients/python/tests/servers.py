"""Throwaway servers on loopback, for the tests and the benchmarks."""

import contextlib
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

HOST = "127.0.0.1"
ROOT = Path(__file__).resolve().parents[3]
PROGRAM = os.environ.get("REDIS_SERVER") or "redis-server"
MODULE = Path(os.environ.get("PATTERN_MODULE") or ROOT / "target/release/libredis_patterns.so").resolve()


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def until(is_so: Callable[[], object], seconds: float = 20) -> None:
    deadline = time.monotonic() + seconds
    while not is_so():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


class Server:
    def __init__(self, folder: Path, *options: str) -> None:
        self.port, self.bus_port, self._folder, self._options = free_port(), free_port(), folder, options
        self.url = f"redis://{HOST}:{self.port}"
        self.admin = redis.Redis(HOST, self.port, protocol=2, decode_responses=True, retry=Retry(NoBackoff(), 0))

    def start(self) -> None:
        log = self._folder / "log"
        log.write_text("")
        words = [PROGRAM, "--bind", HOST, "--port", str(self.port), "--cluster-port", str(self.bus_port), "--save", ""]
        words += ["--dir", str(self._folder), "--logfile", str(log), "--loadmodule", str(MODULE), *self._options]
        self._process = subprocess.Popen(words)
        until(lambda: "Ready to accept" in log.read_text() or self._process.poll() is not None)
        assert self._process.poll() is None, log.read_text()

    def stop(self) -> None:
        self.admin.close()
        self._process.terminate()
        self._process.wait()


@contextlib.contextmanager
def server(*options: str) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        started = Server(Path(folder), *options)
        try:
            started.start()
            yield started
        finally:
            started.stop()


@contextlib.contextmanager
def sentinel(primary: Server) -> Iterator[int]:
    """Gives the port of a Sentinel that watches `primary` under the name "main"."""
    with tempfile.TemporaryDirectory() as folder:
        port, config, log = free_port(), Path(folder, "sentinel.conf"), Path(folder, "log")
        log.write_text("")
        config.write_text(f'bind {HOST}\nport {port}\nlogfile "{log}"\nsentinel monitor main {HOST} {primary.port} 1\n')
        with subprocess.Popen([PROGRAM, config, "--sentinel"]) as process:
            try:
                until(lambda: "+monitor" in log.read_text())
                yield port
            finally:
                process.terminate()


@contextlib.contextmanager
def cluster() -> Iterator[list[Server]]:
    with contextlib.ExitStack() as stack:
        nodes = [stack.enter_context(server("--cluster-enabled", "yes")) for _ in range(3)]
        for index, node in enumerate(nodes):
            slots = index * 16384 // 3, (index + 1) * 16384 // 3 - 1
            node.admin.cluster("SET-CONFIG-EPOCH", index + 1)
            node.admin.cluster("ADDSLOTSRANGE", *slots)
            for earlier in nodes[:index]:
                node.admin.cluster("MEET", HOST, earlier.port, earlier.bus_port)
        until(lambda: all(node.admin.cluster("INFO")["cluster_state"] == "ok" for node in nodes))
        yield nodes
