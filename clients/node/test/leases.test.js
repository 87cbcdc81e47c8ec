import assert from "node:assert/strict";
import { once } from "node:events";
import { gate, MAIN, ONE, SINGLE, test, times, until } from "./kit.js";

const { deepEqual: same, equal, ok, rejects } = assert;
const LOST = { name: "LeaseLostError" };
const BUSY = { name: "BusyError" };

test("a lock is kept past its ttl, and released after an error", SINGLE, async ({ patterns, calls }) => {
  const work = async ({ signal }) => {
    await until(async () => (await calls("extend")) >= 4);
    same([signal.aborted, await patterns.lock("k", "1s")], [false, null]);
    throw new Error("mine");
  };
  await rejects(patterns.withLock("k", work, { ttl: "900ms" }), /mine/);
  equal(await patterns.inspect("k"), null);
});

test("a lock that is taken away aborts its signal", MAIN, async ({ patterns }) => {
  const work = ({ signal }) => Promise.all([once(signal, "abort"), patterns.unlink("k")]);
  await rejects(patterns.withLock("k", work, { ttl: "600ms" }), LOST);
  await rejects(
    patterns.withLock("k", () => patterns.unlink("k")),
    LOST,
  );
});

test("a holder that is cut off learns it without the server", SINGLE, async ({ proxied }) => {
  const { patterns, proxy } = await proxied();
  const work = async ({ signal }) => {
    proxy.silent = true;
    await once(signal, "abort");
    proxy.silent = false;
    proxy.cut();
  };
  await rejects(patterns.withLock("k", work, { ttl: "300ms" }), LOST);
});

test("a holder that blocks the event loop past its lease is told", ONE, async ({ patterns }) => {
  const block = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 150);
  await rejects(patterns.withLock("k", block, { ttl: "50ms" }), LOST);
});

test("a lock is re-entered from inside, and only from inside", MAIN, async ({ patterns, calls }) => {
  const [entered, finish] = [gate(), gate()];
  const outer = patterns.withLock("k", async ({ fence }) => {
    equal(await patterns.withLock("k", (inner) => inner.fence, { shared: true }), fence);
    entered.open();
    await finish;
  });
  await entered;
  equal(await calls("lock"), 1);
  await rejects(patterns.withLock("k", assert.fail, { wait: "0s" }), BUSY);
  finish.open();
  await outer;
  await rejects(
    patterns.withLock("k", () => patterns.withLock("k", assert.fail), { shared: true }),
    /stricter mode/,
  );
});

test("a task that outlives its parent's lock is never inside without it", ONE, async ({ patterns }) => {
  const [parentDone, earlyDone] = [gate(), gate()];
  const held = async () => (await patterns.inspect("k"))?.holders[0].fence;
  let early, late;
  const fence = await patterns.withLock("k", (lock) => {
    early = patterns.withLock("k", () => parentDone.then(held));
    late = earlyDone.then(() => patterns.withLock("k", held));
    return lock.fence;
  });
  parentDone.open();
  equal(await early, fence);
  earlyDone.open();
  ok((await late) > fence);
});

test("several locks are taken together, in any order", MAIN, async ({ patterns }) => {
  let inside = 0;
  const work = async () => {
    equal(++inside, 1);
    await patterns.withLock(["{x}a", "{x}c"], async () => equal((await patterns.inspect("{x}c")).holders.length, 1));
    inside--;
  };
  await Promise.all(times(10, (n) => patterns.withLock(n % 2 ? ["{x}a", "{x}b"] : ["{x}b", "{x}a", "{x}b"], work)));
  for (const key of ["{x}a", "{x}b", "{x}c"]) ok(await patterns.lock(key, "1s"));
});

test("duplicates run once, and all get the same result", MAIN, async ({ patterns }) => {
  let runs = 0;
  const charge = () => patterns.idempotent("e", () => ({ run: ++runs, at: new Date(0) }), { fingerprint: "10" });
  same(
    await Promise.all(times(40, charge)),
    times(40, () => ({ run: 1, at: "1970-01-01T00:00:00.000Z" })),
  );
  await rejects(patterns.idempotent("e", assert.fail, { fingerprint: "99" }), { code: "MISMATCH" });
  same(
    [await patterns.idempotent("void", () => {}), await patterns.idempotent("void", assert.fail)],
    [undefined, undefined],
  );
});

test("a failed attempt is taken over, and one that was taken over can't commit", ONE, async ({ patterns }) => {
  await rejects(
    patterns.idempotent("e", () => Promise.reject(new Error("mine"))),
    /mine/,
  );
  equal(await patterns.idempotent("e", ({ takeover }) => takeover), true);
  const overtaken = async () => {
    await rejects(patterns.idempotent("f", assert.fail, { wait: "0s" }), BUSY);
    await patterns.unlink("f");
    await patterns.idempotent("f", () => "second");
    return "first";
  };
  await rejects(patterns.idempotent("f", overtaken), LOST);
  equal(await patterns.idempotent("f", assert.fail), "second");
});

test("an attempt is kept past its lease", ONE, async ({ patterns, calls }) => {
  const work = async () => {
    await until(async () => (await calls("extend")) >= 4);
    return (await patterns.idemBegin("e")).status;
  };
  equal(await patterns.idempotent("e", work, { lease: "900ms" }), "busy");
});
