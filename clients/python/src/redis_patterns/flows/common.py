"""What several flows need."""

import logging
from typing import Any, Protocol

from .._link import Link
from .._runtime import Flow
from ..arguments import Text

log = logging.getLogger("redis_patterns")


class Codec(Protocol):
    """Turns results into stored values and back. The `json` and `pickle` modules both fit."""

    def dumps(self, value: Any, /) -> Text: ...

    def loads(self, stored: bytes, /) -> Any: ...


async def tidy_up(link: Link, what: str, call: Flow[Any]) -> Any:
    """Makes a call that ends a lease. It outlives a cancellation, and a failure gives None: the lease will lapse."""

    async def logged() -> Any:
        try:
            return await call
        except Exception:
            log.warning("Could not %s", what, exc_info=True)

    return await link.runtime.shield(logged())
