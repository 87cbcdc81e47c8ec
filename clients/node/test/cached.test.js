import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { codecs } from "redis-patterns";
import { gate, MAIN, ONE, test, times, until } from "./kit.js";

const { deepEqual: same, equal, ok, rejects } = assert;
const HOUR = { ttl: "1h" };
const down = () => Promise.reject(new Error("the database is down"));
const doubles = (ids) => new Map(ids.map((id) => [id, id * 2]));

test("a herd on a cold key makes one load", MAIN, async ({ patterns }) => {
  let loads = 0;
  const read = () => patterns.cached("k", () => sleep(20, { load: ++loads }), HOUR);
  same(
    await Promise.all(times(100, read)),
    times(100, () => ({ load: 1 })),
  );
  await patterns.cacheDel("k");
  same(await read(), { load: 2 });
});

test("empty values and bytes are cached too", ONE, async ({ patterns }) => {
  const bytes = { ...HOUR, codec: codecs.bytes() };
  for (const [key, [value, options = HOUR]] of [[undefined], [null], [""], [0], [Buffer.of(255), bytes]].entries()) {
    same(await patterns.cached(`${key}`, () => value, options), value);
    same(await patterns.cached(`${key}`, assert.fail, options), value);
  }
});

test("a stale value is served at once, and replaced in the background", ONE, async ({ patterns }) => {
  await patterns.cached("k", () => "old", HOUR);
  await patterns.cacheDel("k", { stale: "1h" });
  const loaded = gate();
  equal(await patterns.cached("k", () => loaded, HOUR), "old");
  loaded.open("new");
  await patterns.close();
  equal(await patterns.cached("k", assert.fail, HOUR), "new");
});

test("500 reads of a stale value load about once a second while loads fail", MAIN, async ({ patterns, errors }) => {
  await patterns.cached("k", () => "old", HOUR);
  await patterns.cacheDel("k", { stale: "1h" });
  const started = performance.now();
  let loads = 0;
  for (let read = 0; read < 500; read++) equal(await patterns.cached("k", () => (loads++, down()), HOUR), "old");
  ok(loads >= 1 && loads <= 1 + (performance.now() - started) / 1000, `${loads} loads`);
  await until(() => errors.length === loads);
  errors.length = 0;
});

test("a failed load reaches its caller, and can pause the next", ONE, async ({ patterns }) => {
  await rejects(patterns.cached("k", down, HOUR), /is down/);
  await rejects(patterns.cached("k", down, { ...HOUR, retryAfter: "1h" }), /is down/);
  await rejects(patterns.cached("k", assert.fail, HOUR), { name: "LoadPausedError" });
  const page = patterns.cachedPage(["free", "k"], assert.fail, { ...HOUR, key: (id) => id });
  await rejects(page, { name: "LoadPausedError" });
  equal((await patterns.cacheGet("free")).status, "miss");
});

test("a fallback is served only when the load fails", ONE, async ({ patterns, errors }) => {
  const options = { ttl: "1ms", fallback: "1h" };
  await patterns.cached("k", () => "old", options);
  await until(async () => (await patterns.cached("k", () => "new", options)) === "new");
  await until(async () => (await patterns.cached("k", down, options)) === "new" && errors.length > 0);
  await patterns.close();
  errors.length = 0;
});

test("a load that an invalidation overtakes is not stored", ONE, async ({ patterns }) => {
  const options = { ...HOUR, tags: ["tag"] };
  equal(await patterns.cached("k", () => patterns.cacheDelTag("tag").then(() => "old"), options), "old");
  equal(await patterns.cached("k", () => "new", options), "new");
});

test("a wait for another's load runs out", ONE, async ({ patterns }) => {
  await patterns.cacheGet("k", { lease: "1m" });
  await rejects(patterns.cached("k", assert.fail, { ...HOUR, wait: "50ms" }), { name: "BusyError", key: "k" });
});

test("values are loaded and served while the server refuses writes", ONE, async ({ patterns, admin }) => {
  await patterns.cached("warm", () => 1, HOUR);
  await admin.config("SET", "min-replicas-to-write", 1);
  try {
    same([await patterns.cached("warm", assert.fail, HOUR), await patterns.cached("cold", () => 2, HOUR)], [1, 2]);
  } finally {
    await admin.config("SET", "min-replicas-to-write", 0);
  }
});

test("a page loads only what is missing, in one call, whatever the slots", MAIN, async ({ patterns }) => {
  const asked = [];
  const load = (ids) => (asked.push(ids.toSorted()), doubles(ids.filter((id) => id !== 4)));
  const page = (ids) => patterns.cachedPage(ids, load, { ...HOUR, key: (id) => `item:${id}` });
  same(await page([2, 1]), [4, 2]);
  same(await page([3, 1, 4, 3, 2]), [6, 2, undefined, 6, 4]);
  same([await page([4]), await page([])], [[undefined], []]);
  same(asked, [
    [1, 2],
    [3, 4],
  ]);
});

test("pages that overlap load each id once, and don't wait for each other", MAIN, async ({ patterns }) => {
  const loaded = [];
  const load = (ids) => (loaded.push(...ids), sleep(10, doubles(ids)));
  const pages = times(20, (page) => times(10, (index) => (page * 7 + index * (page % 2 ? 1 : 29)) % 30));
  const options = { ...HOUR, lease: "1h", key: (id) => `{${id % 3}}:${id}` };
  const read = await Promise.all(pages.map((ids) => patterns.cachedPage(ids, load, options)));
  same(
    read,
    pages.map((ids) => ids.map((id) => id * 2)),
  );
  equal(loaded.length, new Set(pages.flat()).size);
});

test("a page may be longer than one call", ONE, async ({ patterns, calls }) => {
  const ids = times(2500, (id) => id);
  same(await patterns.cachedPage(ids, doubles, { ...HOUR, key: String }), [...doubles(ids).values()]);
  equal(await calls("cachemget"), 3);
});

test("a mistake in a loader or an option caches nothing", ONE, async ({ patterns }) => {
  const page = (load) => patterns.cachedPage([7], load, { ...HOUR, key: String });
  await rejects(
    page(() => [14]),
    /must give a Map/,
  );
  await rejects(
    page(() => new Map([["7", 14]])),
    /not asked for: string 7/,
  );
  await rejects(patterns.cached("7", assert.fail, { ttl: 60 }), /invalid duration/);
  await rejects(patterns.cached("7", assert.fail, { ...HOUR, stael: "1m" }), /unknown option/);
  same(await page(doubles), [14]);
});
