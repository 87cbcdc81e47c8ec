import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { MAIN, ONE, PREFIX, SINGLE, test, times, until } from "./kit.js";

const { deepEqual: same, equal, ok, rejects } = assert;

test("200 tasks on one client all get a contended lock, one at a time", MAIN, async ({ patterns, stat }) => {
  let [inside, lastFence] = [0, 0];
  const work = async ({ fence }) => {
    equal(++inside, 1);
    ok(fence > lastFence);
    lastFence = fence;
    await sleep(5);
    return inside--;
  };
  const results = await Promise.all(times(200, () => patterns.withLock("k", work, { ttl: "10s", wait: "30s" })));
  same(
    results,
    times(200, () => 1),
  );
  ok((await stat("total_connections_received")) < 80, "waiters on one key share a few connections");
});

test("a call that need not wait opens no connection", SINGLE, async ({ patterns, stat }) => {
  const before = await stat("total_connections_received");
  await Promise.all(times(20, (n) => patterns.withLock(`k${n}`, () => n)));
  equal(await stat("total_connections_received"), before);
});

test(
  "waiters that fill the pool hold up neither a release nor another key",
  SINGLE,
  async ({ another, stat, waiters }) => {
    const { patterns } = await another({ maxConnections: 2 });
    const [hot, cold] = [await patterns.lock("hot", "1m"), await patterns.lock("cold", "1m")];
    const herd = times(30, () => patterns.withLock("hot", () => "done"));
    await waiters(2);
    const other = patterns.lock("cold", "1m", { wait: "1m" });
    await patterns.release("cold", cold.token);
    ok(await other);
    equal(await stat("pattern_waiters"), 2);
    await patterns.release("hot", hot.token);
    equal((await Promise.all(herd)).length, 30);
  },
);

test("waiters that never reach the server still time out, and leave no trace", ONE, async ({ patterns, waiters }) => {
  const { token } = await patterns.lock("k", "1m");
  same(
    await Promise.all(times(50, () => patterns.lock("k", "1m", { wait: "200ms" }))),
    times(50, () => null),
  );
  const next = patterns.lock("k", "1m", { wait: "1m" });
  await waiters(1);
  await patterns.release("k", token);
  ok(await next);
});

test("a wait outlasts the client's timeouts, with one call", SINGLE, async ({ name, another, calls }) => {
  const client = name === "ioredis" ? { commandTimeout: 500 } : { commandOptions: { timeout: 500 } };
  const { patterns } = await another({ client });
  await patterns.lock("k", "1200ms");
  ok(await patterns.lock("k", "1m", { wait: "3650d" }));
  equal(await calls("lock"), 3);
});

test("a wait is in the database that the client has selected", SINGLE, async ({ patterns, client }) => {
  await client.select(3);
  await patterns.lock("k", "1m");
  equal(await patterns.lock("k", "1m", { wait: "300ms" }), null);
});

test("an aborted wait rejects, and leaves the line", MAIN, async ({ patterns, waiters }) => {
  await patterns.lock("k", "1m");
  const controller = new AbortController();
  const waiter = patterns.withLock("k", assert.fail, { signal: controller.signal });
  await waiters(1);
  controller.abort(new Error("gone"));
  await rejects(waiter, /gone/);
  await waiters(0);
});

test(
  "a waiter goes on after its connection is killed or its key deleted",
  MAIN,
  async ({ patterns, nodes, waiters }) => {
    await patterns.lock("k", "1m");
    const waiter = patterns.lock("k", "1m", { wait: "1m" });
    await waiters(1);
    for (const { admin } of nodes) {
      const [, id] = /^id=(\d+) .* flags=b /m.exec(await admin.client("LIST")) ?? [];
      if (id) await admin.client("KILL", "ID", id);
    }
    await waiters(1);
    await patterns.unlink("k");
    ok(await waiter);
    // After TRYAGAIN, ioredis asks a random node.
    for (const { admin } of nodes) await admin.config("RESETSTAT");
  },
);

test("a waiter is served by a server that takes no more connections", SINGLE, async (kit) => {
  const { patterns, admin, errors } = kit;
  const { token } = await patterns.lock("k", "1m");
  await admin.config("SET", "maxclients", 1);
  try {
    const waiter = patterns.lock("k", "1m", { wait: "1m" });
    await until(() => errors.length > 0);
    await patterns.release("k", token);
    ok(await waiter);
  } finally {
    await admin.config("SET", "maxclients", 1000);
  }
  errors.length = 0;
});

test("closing ends the waits and the extra connections", MAIN, async ({ patterns, stat }) => {
  await patterns.lock("k", "1m");
  const before = await stat("connected_clients");
  const waiter = rejects(patterns.lock("k", "1m", { wait: "1m" }), /closed during the wait/);
  await patterns.lock("k", "1m", { wait: "100ms" });
  await patterns.close();
  await waiter;
  await until(async () => (await stat("connected_clients")) <= before);
});

test("a call that is safe to repeat survives a lost reply", SINGLE, async ({ proxied }) => {
  const { patterns, proxy } = await proxied();
  for (const command of ["PATTERN.LOCK", "PATTERN.RELEASE"]) {
    proxy.loseReplyTo = command;
    equal(await patterns.withLock("k", () => "ran", { wait: "0s" }), "ran");
    same([proxy.loseReplyTo, await patterns.inspect("k")], [undefined, null]);
  }
  for (const command of ["PATTERN.IDEMBEGIN", "PATTERN.IDEMCOMMIT"]) {
    proxy.loseReplyTo = command;
    equal(await patterns.idempotent(command.toLowerCase(), () => "ran", { wait: "0s" }), "ran");
    equal(proxy.loseReplyTo, undefined);
  }
  proxy.loseReplyTo = "PATTERN.QUEUEPUSH";
  await patterns.queuePush("q", "x", { id: "j" });
  equal((await patterns.inspect("q")).ready, 1);
});

test("a grant whose reply is lost during a wait is found again", SINGLE, async ({ proxied, waiters }) => {
  const { patterns, proxy } = await proxied();
  const { token } = await patterns.lock("k", "1m");
  proxy.loseReplyTo = "WAIT";
  const waiter = patterns.lock("k", "1h", { wait: "10s" });
  await waiters(1);
  await patterns.release("k", token);
  ok(await waiter);
});

test("a call that would count twice is never sent again", SINGLE, async ({ proxied, admin }) => {
  const { patterns: p, proxy } = await proxied();
  const calls = {
    "PATTERN.RATELIMIT": () => p.rateLimit("r", { limit: 5, window: "1m" }),
    "PATTERN.QUEUEPUSH": () => p.queuePush("q", "x"),
    "PATTERN.PUBLISH": () => p.publish("t", 5, "x"),
    "PATTERN.BOARDADD": () => p.boardAdd("b", 1, "x", { mode: "incr" }),
  };
  for (const [command, call] of Object.entries(calls)) {
    proxy.loseReplyTo = command;
    await rejects(call(), { name: "ReplyLostError" });
    await p.inspect("connected");
  }
  const counts = [(await p.inspect("r")).counts[0].used, (await p.inspect("q")).ready, await admin.xlen(`${PREFIX}t`)];
  same([...counts, (await p.boardRead("b", 1))[0].score], [1, 1, 1, 1]);
});
