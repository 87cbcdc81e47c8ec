"""Cache-aside in which one caller loads, and the others wait for its value."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from client import Command, connect


def cached(command: Command, key: str, load: Callable[[], str]) -> str:
    reply: tuple[str, str | None, str | None] = command("PATTERN.CACHEGET", key, "WAIT", "3s")
    status, value, token = reply
    if token is None:
        if value is None:
            raise TimeoutError(f"{key} is {status}: another caller is still loading it")
        return value
    try:
        loaded = load()
    except Exception:
        # The next caller may try at once. Meanwhile an old value is better than none.
        command("PATTERN.RELEASE", key, token)
        if value is None:
            raise
        return value
    command("PATTERN.CACHESET", key, loaded, "5m", "STALE", "1m", "TOKEN", token)
    return loaded


def main() -> None:
    command = connect()
    database = {"price": "10"}

    def load() -> str:
        print("loading")
        time.sleep(0.1)
        return database["price"]

    with ThreadPoolExecutor(20) as pool:
        print("20 readers got", *set(pool.map(lambda _: cached(command, "price:42", load), range(20))))
    # Write to the database first, then invalidate.
    database["price"] = "12"
    command("PATTERN.CACHEDEL", "price:42")
    print("after the update:", cached(command, "price:42", load))


if __name__ == "__main__":
    main()
