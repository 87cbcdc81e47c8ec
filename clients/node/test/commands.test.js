import assert from "node:assert/strict";
import { Session } from "../dist/connections/session.js";
import { EVERY, ONE, PREFIX, test, until } from "./kit.js";

const { deepEqual: same, equal, ok, rejects } = assert;
const pick = (object, ...names) => names.map((name) => object[name]);

/** Between them, these use every keyword of every command. */
const TOURS = {
  async "rate limits"(p) {
    const minute = { limit: 10, window: "1m" };
    const first = await p.rateLimit("{a}r", { ...minute, cost: 8 }, { receipt: true });
    same(pick(first, "allowed", "remaining", "retryAfterMs", "index"), [true, 2, 0, 0]);
    equal((await p.rateLimit("{a}r", { ...minute, cost: 8 }, { peek: true })).allowed, false);
    equal(await p.refund("{a}r", 3, { receipt: first.receipt }), 3);
    same(pick((await p.inspect("{a}r")).counts[0], "algo", "windowMs", "used"), ["sliding", 60_000, 5]);
    ok((await p.rateLimit("{a}r", { ...minute, cost: 9 }, { force: true })).allowed);
    ok((await p.rateLimit("{a}r", minute, { reserve: "5m" })).retryAfterMs > 0);
    const mixed = [
      { limit: 100, window: "1mo", algo: "fixed" },
      { limit: 50, window: "1h", algo: "approx", penalty: "1m" },
      { limit: 40, window: "1h", algo: "gcra", burst: 3 },
      minute,
    ];
    same(pick(await p.rateLimit("mixed", mixed, { zone: "Europe/Paris" }), "index", "remaining"), [2, 2]);
    const keyed = mixed.map((limit, index) => ({ ...limit, key: `{b}${index}`, cost: index === 3 ? 9 : 1 }));
    const all = await p.rateLimitAll(keyed, { zone: "Asia/Tokyo", receipt: true });
    same([all.index, all.remaining, typeof all.receipt], [3, 1, "string"]);
    equal((await p.rateLimitAll(keyed, { peek: true })).allowed, false);
    ok((await p.rateLimitAll([{ ...minute, key: "{b}3", cost: 9 }], { force: true })).allowed);
  },

  async locks(p) {
    const { token, fence } = await p.lock("{a}l", "1m", { owner: "me" });
    equal(await p.lock("{a}l", "1m", { wait: "100ms", shared: true }), null);
    same(pick((await p.inspect("{a}l")).holders[0], "owner", "fence"), ["me", fence]);
    ok(await p.extend("{a}l", token, "1h"));
    ok((await p.leaseTtl("{a}l", token)) > 60_000);
    equal(await p.lockAll(["{a}m", "{a}l"], "1m", { wait: "100ms", shared: true }), null);
    same([await p.release("{a}l", token), await p.release("{a}l", token)], [true, false]);
    equal((await p.lock("{b}s", "1m", { permits: 2, token: "mine" })).token, "mine");
    const both = await p.lockAll(["{b}s", "{b}t"], "1m", { permits: 2, owner: "us" });
    ok(await p.extendAll(["{b}s", "{b}t"], both.token, "1m"));
    equal(await p.releaseAll(["{b}s", "{b}t"], both.token), 2);
  },

  async cache(p) {
    const { status, token } = await p.cacheGet("{a}c", { lease: "1m" });
    equal(status, "miss");
    same(await p.cacheGet("{a}c", { wait: "100ms" }), { status: "busy", value: null, token: null });
    equal((await p.cacheMGet(["{a}c"], { wait: "100ms", lease: "1m" }))[0].status, "busy");
    ok(await p.cacheSet("{a}c", "", "1h", { token, stale: "1m", jitter: 0, fallback: "1h", tags: ["{a}tag"] }));
    const [hit, miss] = await p.cacheMGet(["{a}c", "{a}d"]);
    same([hit, miss.status], [{ status: "hit", value: "", token: null }, "miss"]);
    same(
      (await p.cachePeek(["{a}c", "{a}d"])).map((row) => row && row.value),
      ["", null],
    );
    await p.cacheDelTag("{a}tag");
    same(await p.cachePeek(["{a}c"]), [null]);
    const bytes = Buffer.from([0, 255, 13, 10]);
    await p.cacheSet("{b}c", bytes, "1h");
    same((await p.bytes.cacheGet("{b}c")).value, bytes);
    ok(await p.cacheDel("{b}c", { stale: "1m" }));
    equal((await p.cacheGet("{b}c")).status, "refresh");
  },

  async idempotency(p) {
    const { status, token } = await p.idemBegin("i", { lease: "1m", keep: "1h", fingerprint: "f" });
    equal(status, "new");
    equal((await p.idemBegin("i", { wait: "100ms" })).status, "busy");
    ok(await p.idemCommit("i", token, "é"));
    same(await p.idemBegin("i"), { status: "done", result: "é", token: null });
    await rejects(p.idemBegin("i", { fingerprint: "g" }), { name: "ServerError", code: "MISMATCH" });
  },

  async queues(p) {
    const run = { priority: 3, tries: 2, backoff: "1h", group: "g" };
    const push = { ...run, maxLen: 9, sequence: "s", delay: "1h" };
    equal(await p.queuePush("{a}q", "old", { ...push, id: "j" }), "j");
    equal(await p.queuePush("{a}q", "same", { id: "j" }), null);
    await p.queuePush("{a}q", "42", { ...push, id: "j", replace: true });
    const ids = await p.queuePushMany("{a}q", ["x", "y"], push);
    const job = await p.queueJob("{a}q", "j");
    same(pick(job, "state", "payload", "tries", "group", "reason"), ["delayed", "42", 2, "g", null]);
    const page = await p.queueList("{a}q", "delayed", { count: 2, cursor: null });
    const rest = await p.queueList("{a}q", "delayed", { cursor: page.cursor });
    same(
      [...page.items, ...rest.items].map(({ id }) => id),
      ["j", ...ids],
    );
    equal(await p.queueCancel("{a}q", ids), 2);
    same(await p.queuePop("{a}q", { wait: "100ms" }), []);
    equal(await p.queuePopAny(["{a}none", "{a}q"], { wait: "100ms" }), null);
    ok(await p.queueEdit("{a}q", "j", { delay: "0s", priority: 1 }));
    equal((await p.queueList("{a}q", "ready")).items[0].priority, 1);
    const any = await p.queuePopAny(["{a}none", "{a}q"], { count: 2, lease: "1m" });
    same([any.key, ...pick(any.jobs[0], "id", "payload", "attempt")], ["{a}q", "j", "42", 1]);
    equal((await p.queueList("{a}q", "leased")).items.length, 1);
    const pop = async () => (await p.queuePop("{a}q", { count: 2, lease: "1m" }))[0].token;
    ok(await p.release("{a}q", any.jobs[0].token, { untried: true }));
    ok(await p.release("{a}q", await pop(), { final: true, reason: "why" }));
    equal((await p.queueList("{a}q", "dead")).items[0].reason, "why");
    same(await p.queueDead("{a}q", "list", { count: 1 }), [{ id: "j", payload: "42", attempts: 1 }]);
    equal((await p.queueDead("{a}q", "retry")).length, 1);
    ok(await p.release("{a}q", await pop(), { retryAfter: "0s" }));
    same(await p.queuePop("{a}q", { ack: [await pop()] }), []);
    same([await p.queueDead("{a}q", "purge"), await p.queueJob("{a}q", "j")], [[], null]);
    await p.queuePush("{a}q", "z");
    equal(await p.queueAck("{a}q", await pop()), 1);
  },

  async "schedules and settings"(p) {
    const run = { priority: 3, tries: 2, backoff: "1h", group: "g" };
    ok((await p.queueRepeat("q", "often", "x", { ...run, every: "1h" })) <= 3_600_000);
    ok((await p.queueRepeat("q", "daily", "y", { cron: "0 9 * * *", zone: "Europe/Paris" })) > 0);
    same((await p.queueList("q", "repeats")).items.map(({ id }) => id).sort(), ["daily", "often"]);
    await p.queuePush("q", "z");
    await p.queueConfig("q", { paused: true, concurrency: 2, groupConcurrency: 1, rate: { limit: 5, window: "1s" } });
    same(await p.queuePop("q"), []);
    same(pick(await p.inspect("q"), "type", "ready", "repeats", "concurrency"), ["queue", 1, 2, 2]);
    await p.queueConfig("q", { paused: false, rate: 0 });
    same(pick(await p.inspect("q"), "paused", "rateLimit"), [0, 0]);
    equal((await p.queuePop("q")).length, 1);
  },

  async topics(p) {
    const id = await p.publish("{a}t", 10, "message", { channel: "news" });
    same(await p.replay("{a}t", "0", { count: 5 }), { gap: false, messages: [{ id, message: "message" }] });
    const options = { count: 2, retryAfter: "1m", dead: { key: "{a}dead", tries: 2 }, from: "start" };
    same((await p.consume("{a}t", "g", "c", options)).messages, [{ id, message: "message", attempt: 1 }]);
    same(await p.consume("{a}t", "g", "c", { ack: [id], seen: id, wait: "100ms" }), { gap: false, messages: [] });
    equal(await p.topicAck("{a}t", "g", [id]), 0);
    same((await p.consume("{a}t", "late", "c", { from: "now" })).messages, []);
  },

  async feeds(p) {
    const members = ({ items }) => items.map(({ member }) => member);
    const at = (Date.now() - 60_000) * 1000;
    equal(await p.feedPush("{a}f", 9, "one", { ttl: "1h", maxAge: "1h", at, nx: true }), 1);
    equal(await p.feedPush("{a}g", 9, "none", { xx: true }), 0);
    equal(await p.feedFanout(["{a}f", "{a}g"], 9, "two", { ttl: "1h", maxAge: "1h", at: at + 1, nx: true }), 2);
    equal(await p.feedFanout(["{a}g", "{a}h"], 9, "three", { xx: true }), 1);
    const page = await p.feedRead("{a}f", 1, { oldest: true, since: at - 1, maxAge: "1h" });
    same(page.items, [{ member: "one", stamp: at }]);
    same(members(await p.feedRead("{a}f", 5, { oldest: true, cursor: page.cursor })), ["two"]);
    const merged = await p.feedMerge(["{a}f", "{a}g"], 2, { oldest: true, since: at - 1, maxAge: "1h" });
    same(members(merged), ["one", "two"]);
    same(members(await p.feedMerge(["{a}f", "{a}g"], 2, { oldest: true, cursor: merged.cursor })), ["three"]);
  },

  async boards(p) {
    same(await p.boardAdd("b", 1.5, "x", { mode: "set", ttl: "1h" }), { rank: 1, score: 1.5, size: 1 });
    equal((await p.boardAdd("b", 1, "x", { mode: "incr" })).score, 2.5);
    equal((await p.boardAdd("b", -Infinity, "y", { mode: "best" })).score, -Infinity);
    same(await p.boardRead("b", 1, { offset: 1 }), [{ rank: 2, member: "y", score: -Infinity }]);
    equal((await p.boardRead("b", 1, { around: "y" }))[0].member, "y");
    const order = { lowWins: true, firstWins: true };
    for (const member of ["z", "a"]) await p.boardAdd("laps", 60, member, order);
    equal((await p.boardAdd("laps", 61, "cut", { ...order, cap: 2 })).rank, null);
    same(await p.boardRead("laps", 5, { ...order, members: ["a"] }), [{ rank: 2, member: "a", score: 60 }]);
  },

  async operations(p) {
    for (const key of ["{a}held", "{b}held"]) await p.lock(key, "1m");
    await p.queuePush("jobs", "x");
    await p.rateLimit("spent", { limit: 1, window: "1m" });
    await p.rateLimit("spent", { limit: 1, window: "1m" });
    same((await p.list("locks", { match: "*held", top: 5 })).map(({ key }) => key).sort(), ["{a}held", "{b}held"]);
    equal((await p.list("queues", { match: "jobs" }))[0].state.ready, 1);
    equal((await p.list("limits", { match: "spent" }))[0].state.refused, 1);
    const reports = await p.audit({ match: "*held", depth: 2, top: 5 });
    equal(
      reports.reduce((sum, { keys }) => sum + keys, 0),
      2,
    );
    assert.match((await p.auditText())[0][0], /^Keys: /);
    same([await p.unlink("jobs"), await p.inspect("jobs")], [true, null]);
  },
};

for (const [family, tour] of Object.entries(TOURS)) {
  test(family, EVERY, async ({ patterns, nodes }) => {
    await tour(patterns);
    for (const { admin } of nodes) for (const key of await admin.keys("*")) ok(key.startsWith(PREFIX), key);
  });
}

/** The keywords in a command's `COMMAND DOCS`, which in RESP2 is nested lists. */
function keywords(docs) {
  return docs.flatMap((part, index) => {
    if (Array.isArray(part)) return keywords(part);
    return index % 2 === 1 && docs[index - 1] === "token" ? [part] : [];
  });
}

test("the typed calls send every command and keyword that the server has", ONE, async ({ patterns, admin }) => {
  const sent = new Map();
  const monitor = await admin.monitor();
  monitor.on("monitor", (_, [name, ...words]) => sent.set(name, [...(sent.get(name) ?? []), ...words]));
  // MONITOR leaves out a command that is for administrators.
  const { scan } = Session.prototype;
  Session.prototype.scan = function (request) {
    monitor.emit("monitor", 0, [request.name, ...request.args]);
    return scan.call(this, request);
  };
  try {
    for (const tour of Object.values(TOURS)) await admin.flushall().then(() => tour(patterns));
    await admin.call("ECHO", "end");
    await until(() => sent.has("ECHO"));
  } finally {
    Session.prototype.scan = scan;
    monitor.disconnect();
  }
  const names = (await admin.call("COMMAND", "LIST", "FILTERBY", "PATTERN", "pattern.*"))
    .map((name) => name.toUpperCase())
    .filter((name) => !["PATTERN.APPLY", "PATTERN.PROBE"].includes(name));
  const used = [...sent.keys()].filter((name) => name.startsWith("PATTERN.") && !/APPLY|PROBE/.test(name));
  same(used.sort(), names.sort());
  for (const name of names) {
    const words = sent.get(name).filter((word) => /^[A-Z]{2,}$/.test(word));
    same(new Set(words), new Set(keywords(await admin.call("COMMAND", "DOCS", name))), name);
  }
});

test("an argument that would be mangled is refused before it is sent", ONE, async ({ patterns: p, admin }) => {
  await rejects(p.lock("k", 30), /invalid duration 30: expected a number and ms/);
  await rejects(p.lock("k", "1M"), /invalid duration "1M"/);
  await rejects(p.lock("k", "1s", { wait: "-1s" }), /invalid duration/);
  await rejects(p.lock(undefined, "1s"), /a key must be a string, not undefined/);
  await rejects(p.lock("k", "1s", { wiat: "1s" }), /unknown option "wiat"/);
  await rejects(p.queuePush("k", { to: "me" }), /not object/);
  await rejects(p.queuePushMany("k", "abc"), /expected an array/);
  await rejects(p.cacheSet("k", "v", "1m", { token: null }), /not null/);
  await rejects(p.rateLimit("k", { limit: 1, window: "1s", peek: true }), /unknown option "peek"/);
  equal(await admin.dbsize(), 0);
});

test("an empty batch does nothing", ONE, async ({ patterns: p }) => {
  same([await p.queuePushMany("q", []), await p.cacheMGet([]), await p.cachePeek([])], [[], [], []]);
  same([await p.queueAck("q", []), await p.queueCancel("q", []), await p.feedFanout([], 5, "m")], [0, 0, 0]);
  same(await p.feedMerge([], 5), { cursor: null, items: [] });
});
