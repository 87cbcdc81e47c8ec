import json
from typing import Any, Literal

from .._modes import Modal, Mode, dual
from ..arguments import Text, options
from ..replies import described, text


class OperationCommands(Modal[Mode]):
    @dual
    async def inspect(self, key: Text) -> dict[str, Any] | None:
        reply = await self._link.send("PATTERN.INSPECT", key)
        return described(reply) if reply else None

    @dual
    async def list_keys(
        self, kind: Literal["locks", "queues", "limits"], *, match: Text | None = None, top: int | None = None
    ) -> dict[str, dict[str, Any]]:
        """`PATTERN.LIST`: each key with what `inspect` gives. In a cluster, it has the `top` of each primary."""
        replies = await self._link.send_to_primaries("PATTERN.LIST", kind, *options(MATCH=match, TOP=top))
        return {text(key): described(fields) for reply in replies for key, fields in reply}

    @dual
    async def audit(
        self, *, match: Text | None = None, depth: int | None = None, top: int | None = None
    ) -> list[dict[str, Any]]:
        """The JSON report of each primary."""
        words = options(MATCH=match, DEPTH=depth, TOP=top, FORMAT="JSON")
        return [json.loads(reply) for reply in await self._link.send_to_primaries("PATTERN.AUDIT", *words)]
