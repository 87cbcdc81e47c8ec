"""A small shop that uses most of the patterns. Dictionaries stand in for its database, so run one process.

REDIS_URL=redis://127.0.0.1:6379 uvicorn --app-dir example shop:app
"""

import asyncio
import json
import math
import os
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Annotated, Any

from fastapi import FastAPI, Header, HTTPException, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from redis.asyncio import Redis

from redis_patterns import AsyncPatterns, Attempt, Busy, Message, Mismatch, RunningJob

REQUESTS_A_MINUTE = 20

redis = Redis.from_url(os.environ.get("REDIS_URL", "redis://127.0.0.1:6379"))
patterns = AsyncPatterns(redis)
products = patterns.cache("5m", stale="1m")
purchases = patterns.idempotent(keep="3d")

stock = {"kettle": 100, "teapot": 5, "mug": 1000}
orders: dict[str, dict[str, str]] = {}
work_done = Counter[str]()
User = Annotated[str, Header(alias="X-User")]


async def send_receipt(job: RunningJob) -> None:
    await asyncio.sleep(0.01)
    work_done["receipts"] += 1


async def count_sale(message: Message) -> None:
    # A message can come twice, so this sets the total and doesn't add to it.
    sale = json.loads(message.body)
    await patterns.board_add("bestsellers", sale["sold"], sale["sku"])


@asynccontextmanager
async def background_work(_: FastAPI) -> AsyncIterator[None]:
    mailer = patterns.worker("receipts", send_receipt, concurrency=10)
    ranker = patterns.consumer("sales", "ranking", count_sale)
    async with redis, asyncio.TaskGroup() as tasks:
        tasks.create_task(mailer.run())
        tasks.create_task(ranker.run())
        yield
        mailer.stop()
        ranker.stop()


app = FastAPI(lifespan=background_work)
app.add_exception_handler(Busy, lambda *_: JSONResponse({"detail": "busy: try again"}, 503))
app.add_exception_handler(Mismatch, lambda *_: JSONResponse({"detail": "this key was used for another order"}, 422))


@app.middleware("http")
async def rate_limit(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
    # A real shop takes the user from a session, and not from a header that anyone can set.
    verdict = await patterns.rate_limit(f"rate:{request.headers.get('X-User')}", (REQUESTS_A_MINUTE, "1m"))
    seconds = math.ceil((verdict.reset_after_ms if verdict else verdict.retry_after_ms) / 1000)
    response = await proceed(request) if verdict else Response(status_code=429, headers={"Retry-After": str(seconds)})
    response.headers["RateLimit-Policy"] = f'"user";q={REQUESTS_A_MINUTE};w=60'
    response.headers["RateLimit"] = f'"user";r={verdict.remaining};t={seconds}'
    return response


def product_key(sku: str) -> str:
    return f"product:{sku}"


async def load_products(skus: list[str]) -> dict[str, dict[str, Any]]:
    work_done["products loaded"] += len(skus)
    await asyncio.sleep(0.02)
    return {sku: {"sku": sku, "stock": stock[sku]} for sku in skus if sku in stock}


@app.get("/products")
async def catalogue() -> Any:
    return await products.page(stock, product_key, load_products)


@app.post("/products/{sku}/orders")
async def buy(sku: str, user: User, idempotency_key: Annotated[str, Header()]) -> dict[str, str]:
    order = {"id": json.dumps([user, idempotency_key]), "sku": sku}
    if sku not in stock:
        raise HTTPException(404, "no such product")

    async def place(_: Attempt) -> dict[str, str]:
        async with patterns.lock(f"stock:{sku}") as held:
            # An attempt that failed further down has taken its item already.
            if order["id"] not in orders:
                left = stock[sku]
                if not left:
                    raise HTTPException(409, "sold out")
                await asyncio.sleep(0.002)
                held.check()
                stock[sku], orders[order["id"]] = left - 1, order
            sold = sum(other["sku"] == sku for other in orders.values())
        await patterns.cache_del(product_key(sku))
        await patterns.queue_push("receipts", json.dumps(order), id=order["id"])
        await patterns.feed_push(f"bought:{user}", 50, sku, ttl="30d")
        await patterns.publish("sales", 10_000, json.dumps({"sku": sku, "sold": sold}))
        return order

    return await purchases.run(f"order:{order['id']}", sku, place)


@app.get("/bought")
async def recently_bought(user: User) -> list[str]:
    return [item.member for item in (await patterns.feed_read(f"bought:{user}", 10)).items]


@app.get("/bestsellers")
async def bestsellers() -> dict[str, float]:
    return {row.member: row.score for row in await patterns.board_read("bestsellers", 10)}


@app.get("/sales")
async def live_sales(last_event_id: Annotated[str | None, Header()] = None) -> StreamingResponse:
    """Server-sent events. A browser that reconnects sends the last id that it saw, and misses nothing."""
    sales = await patterns.subscribe("sales", after=last_event_id)
    events = (f"id: {sale.id}\ndata: {sale.body.decode()}\n\n" async for sale in sales)
    return StreamingResponse(events, media_type="text/event-stream")


@app.get("/stats")
async def stats() -> dict[str, int]:
    return work_done
