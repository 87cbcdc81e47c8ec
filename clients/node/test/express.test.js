import assert from "node:assert/strict";
import { once } from "node:events";
import express from "express";
import { rateLimit } from "express-rate-limit";
import { PatternStore } from "redis-patterns/express-rate-limit";
import { MAIN, ONE, test, times, until } from "./kit.js";
import { HOST } from "./servers.js";

const { deepEqual: same, equal, ok } = assert;

/** Serves `/<status>` behind a limiter. */
async function serve(patterns, options, body) {
  const store = new PatternStore(patterns, { prefix: "rl:" });
  const limiter = rateLimit({ windowMs: 3_600_000, limit: 3, standardHeaders: "draft-7", store, ...options });
  const app = express().get("/:status", limiter, (request, response) => response.sendStatus(+request.params.status));
  const server = app.listen(0, HOST);
  await once(server, "listening");
  const get = (status = 200) => fetch(`http://${HOST}:${server.address().port}/${status}`);
  const statuses = async (...wanted) => {
    const got = [];
    for (const status of wanted) got.push((await get(status)).status);
    return got;
  };
  const used = async () => (await limiter.getKey(HOST))?.totalHits ?? 0;
  try {
    await body({ get, statuses, used, limiter });
  } finally {
    server.close().closeAllConnections();
  }
}

test("parallel requests get exactly the limit, and refusals spend nothing", MAIN, ({ patterns }) =>
  serve(patterns, {}, async ({ get, used, limiter }) => {
    equal((await get()).headers.get("ratelimit"), "limit=3, remaining=2, reset=3600");
    const responses = await Promise.all(times(20, () => get()));
    equal(responses.filter(({ ok }) => ok).length, 2);
    const retryAfter = Number(responses.find(({ status }) => status === 429).headers.get("retry-after"));
    ok(retryAfter > 3500 && retryAfter <= 3600);
    equal(await used(), 3);
    await limiter.resetKey(HOST);
    equal((await get()).status, 200);
  }),
);

test("skipping failed requests refunds them, but not a refusal", ONE, ({ patterns }) =>
  serve(patterns, { skipFailedRequests: true }, async ({ statuses, used }) => {
    same(await statuses(200, 500), [200, 500]);
    await until(async () => (await used()) === 1);
    same(await statuses(...times(8, () => 200)), [200, 200, ...times(6, () => 429)]);
    equal(await used(), 3);
  }),
);

test(
  "skipping successful requests counts only failures, even if a refusal looks like a success",
  ONE,
  ({ patterns }) => {
    const handler = (_, response) => response.sendStatus(204);
    return serve(patterns, { skipSuccessfulRequests: true, handler }, async ({ statuses, used }) => {
      same(await statuses(401, 200), [401, 200]);
      await until(async () => (await used()) === 1);
      same(await statuses(401, 401, 401, 401, 200), [401, 401, 204, 204, 204]);
    });
  },
);

test("a limit may be a function, or 0", ONE, async ({ patterns }) => {
  await serve(patterns, { limit: () => 2, windowMs: 3650 * 86_400_000 }, async ({ statuses }) => {
    same(await statuses(200, 200, 200), [200, 200, 429]);
  });
  await serve(patterns, { limit: 0, validate: { limit: false } }, async ({ get }) => {
    const { status, headers } = await get();
    same([status, headers.get("retry-after")], [429, "3600"]);
  });
});
