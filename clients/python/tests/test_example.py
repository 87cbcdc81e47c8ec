"""The example app under a real web server and concurrent requests."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import servers


@pytest.fixture
def port(server):
    with socket.create_server((servers.HOST, 0), backlog=1024) as listener:
        words = ["uvicorn", "--app-dir", "../example", "--fd", str(listener.fileno()), "--log-level", "warning"]
        with subprocess.Popen(
            [sys.executable, "-m", *words, "shop:app"],
            cwd=servers.ROOT / "clients/python/src",
            env=os.environ | {"REDIS_URL": server.url, "PYTHONPATH": "."},
            pass_fds=[listener.fileno()],
            stderr=subprocess.PIPE,
        ) as app:
            try:
                yield listener.getsockname()[1]
                app.send_signal(signal.SIGINT)
                assert app.communicate(timeout=20)[1] == b""
            finally:
                app.kill()


def test_350_buyers_of_100_kettles(port):
    def connect():
        return closing(http.client.HTTPConnection(servers.HOST, port, timeout=40))

    def call(path, user=None, key=None):
        with connect() as connection:
            headers = {"X-User": user or uuid.uuid4().hex, "Idempotency-Key": key or ""}
            connection.request("POST" if key else "GET", path, headers=headers)
            reply = connection.getresponse()
            return reply.status, json.loads(reply.read() or "null")

    with ThreadPoolExecutor(350) as pool:
        assert {status for status, _ in pool.map(call, ["/products"] * 100)} == {200}
        assert call("/stats")[1] == {"products loaded": 3}

        # Each buyer clicks twice.
        replies = list(pool.map(lambda n: call("/products/kettle/orders", f"user{n // 2}", "cart"), range(700)))
        assert Counter(status for status, _ in replies) == {200: 200, 409: 500}
        assert replies[::2] == replies[1::2]

        assert Counter(status for status, _ in pool.map(lambda _: call("/bought", "eager"), range(30))) == {
            200: 20,
            429: 10,
        }

    winner = f"user{[status for status, _ in replies].index(200) // 2}"
    assert call("/products/mug/orders", winner, "cart")[0] == 422
    assert call("/bought", winner)[1] == ["kettle"]
    assert call("/products")[1][0] == {"sku": "kettle", "stock": 0}
    servers.until(lambda: call("/stats")[1].get("receipts") == 100 and call("/bestsellers")[1] == {"kettle": 100})

    with connect() as connection:
        connection.request("GET", "/sales", headers={"Last-Event-ID": "0"})
        with connection.getresponse() as events:
            lines = [events.readline() for _ in range(300)]
    assert sorted(json.loads(line.removeprefix(b"data:"))["sold"] for line in lines[1::3]) == list(range(1, 101))
