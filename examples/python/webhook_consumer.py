"""Handles each webhook once, however often the sender delivers it."""

import hashlib
import uuid
from collections.abc import Callable

from redis import ResponseError

from client import Command, connect


def handle(command: Command, event_id: str, body: bytes, work: Callable[[bytes], str]) -> tuple[int, str]:
    """Returns the HTTP status and body for the sender."""
    key, fingerprint = f"webhook:{event_id}", hashlib.sha256(body).hexdigest()
    # With our own token, a call that redis-py sends twice doesn't find itself busy.
    token = uuid.uuid4().hex
    try:
        status, result, _ = command("PATTERN.IDEMBEGIN", key, "FINGERPRINT", fingerprint, "TOKEN", token, "KEEP", "3d")
    except ResponseError as error:
        if str(error).startswith("MISMATCH"):
            return 422, "this id was used for another event"
        raise
    if status == "done":
        return 200, result
    if status == "busy":
        return 409, "in progress: deliver it again later"
    # After "takeover", an earlier attempt may have done part of the work.
    try:
        result = work(body)
    except Exception:
        command("PATTERN.RELEASE", key, token)
        raise
    if not command("PATTERN.IDEMCOMMIT", key, token, result):
        return 409, "another worker took over: deliver it again later"
    return 200, result


def charge(body: bytes) -> str:
    print("charging", body.decode())
    return "charged"


if __name__ == "__main__":
    run = connect()
    for delivery in (b"10", b"10", b"99"):
        print(*handle(run, "evt_1", delivery, charge))
