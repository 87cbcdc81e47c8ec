"""WSGI middleware that limits each client address, and sets the standard headers."""

import math
from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from client import Command, connect

# Name, requests, seconds. A request must fit both.
LIMITS = [("burst", 3, 10), ("hourly", 1000, 3600)]
POLICY = ", ".join(f'"{name}";q={limit};w={window}' for name, limit, window in LIMITS)


def rate_limited(app: WSGIApplication, command: Command) -> WSGIApplication:
    pairs = [number for _, limit, window in LIMITS for number in (limit, window)]

    def limited(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        key = f"rate:{environ['REMOTE_ADDR']}"
        allowed, remaining, retry_ms, reset_ms, index = command("PATTERN.RATELIMIT", key, *pairs)
        seconds = math.ceil((reset_ms if allowed else retry_ms) / 1000)
        ours = [
            ("RateLimit-Policy", POLICY),
            ("RateLimit", f'"{LIMITS[index][0]}";r={remaining};t={seconds}'),
        ]
        if not allowed:
            start_response("429 Too Many Requests", [*ours, ("Retry-After", str(seconds))])
            return [b"Too many requests\n"]

        def with_headers(status: str, headers: list[tuple[str, str]], *rest: Any) -> Any:
            return start_response(status, headers + ours, *rest)

        return app(environ, with_headers)

    return limited


def hello(_: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    start_response("200 OK", [("Content-Type", "text/plain")])
    return [b"Hello\n"]


def show(status: str, headers: list[tuple[str, str]], *_: Any) -> Any:
    print(status, *(f"{name}: {value}" for name, value in headers if name in ("RateLimit", "Retry-After")))


if __name__ == "__main__":
    application = rate_limited(hello, connect())
    for _ in range(4):
        application({"REMOTE_ADDR": "127.0.0.1"}, show)
