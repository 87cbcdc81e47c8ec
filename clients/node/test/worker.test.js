import assert from "node:assert/strict";
import { once } from "node:events";
import { codecs, JobError } from "redis-patterns";
import { gate, MAIN, ONE, SINGLE, test, times, until } from "./kit.js";

const { deepEqual: same, equal, ok } = assert;

test("a worker runs each job once, within its concurrency, in batches", MAIN, async ({ patterns, calls, acked }) => {
  await patterns.queuePushMany(
    "q",
    times(1000, (n) => JSON.stringify({ n })),
  );
  const done = [];
  let [running, most] = [0, 0];
  const handle = async ({ payload }) => {
    most = Math.max(most, ++running);
    await null;
    running--;
    done.push(payload.n);
  };
  patterns.worker("q", handle, { concurrency: 50, codec: codecs.json() });
  await acked(1000);
  same([done, most], [times(1000, (n) => n), 50]);
  ok((await calls("queuepop")) + (await calls("queueack")) < 50);
});

test("a job is acknowledged while the next pop waits", SINGLE, async ({ patterns, acked, waiters, calls }) => {
  const [started, finish] = [gate(), gate()];
  patterns.worker("q", () => (started.open(), finish), { concurrency: 2 });
  await patterns.queuePush("q", "x");
  await started;
  await waiters(1);
  finish.open();
  await acked(1);
  equal(await calls("queueack"), 1);
});

test("a job that throws is retried or buried, with its reason", ONE, async ({ patterns, errors }) => {
  const runs = [];
  patterns.worker("q", ({ id, attempt }) => {
    runs.push(`${id} ${attempt}`);
    if (id === "bad") throw new JobError("no such user", { final: true });
    if (id === "later" && attempt === 1) throw new JobError("slow down", { retryAfter: "1ms" });
    if (id === "odd") throw Object.create(null);
  });
  await patterns.queuePush("q", "", { id: "bad" });
  await patterns.queuePush("q", "", { id: "later", backoff: "1h" });
  await patterns.queuePush("q", "", { id: "odd", backoff: "1ms", tries: 2 });
  await until(async () => runs.length === 5 && (await patterns.inspect("q")).dead === 2);
  same(runs.sort(), ["bad 1", "later 1", "later 2", "odd 1", "odd 2"]);
  equal((await patterns.queueJob("q", "bad")).reason, "JobError: no such user");
  equal(errors.splice(0).length, 4);
});

test("a long job keeps its lease, and hears when it is lost", ONE, async ({ patterns, calls }) => {
  const [attempts, lost] = [[], gate()];
  const handle = ({ attempt, signal }) => (attempts.push(attempt), once(signal, "abort").then(lost.open));
  await patterns.queuePush("q", "x", { backoff: "0s" });
  patterns.worker("q", handle, { lease: "900ms", concurrency: 2 });
  await until(async () => (await calls("extend")) >= 4);
  await patterns.unlink("q");
  await lost;
  same(attempts, [1]);
});

test("stopping finishes the jobs in hand, and spends no try of another", MAIN, async ({ patterns, waiters }) => {
  const [started, finish, ran] = [gate(), gate(), []];
  const worker = patterns.worker("q", ({ id }) => (ran.push(id), started.open(), finish), { concurrency: 2 });
  await patterns.queuePush("q", "", { id: "first" });
  await started;
  await waiters(1);
  const stopped = worker.stop();
  await patterns.queuePush("q", "", { id: "second", tries: 1 });
  finish.open();
  await stopped;
  const { state, attempts } = await patterns.queueJob("q", "second");
  same([ran, await patterns.queueJob("q", "first"), state, attempts], [["first"], null, "ready", 0]);
});

test("a worker outlives broken connections", SINGLE, async ({ patterns, proxied, errors, acked }) => {
  const { patterns: far, proxy } = await proxied();
  const done = new Set();
  far.worker("q", ({ payload }) => done.add(payload).size % 10 === 0 && proxy.cut(), { lease: "300ms" });
  await patterns.queuePushMany("q", times(30, String), { backoff: "0s" });
  await acked(30);
  equal(done.size, 30);
  await far.close();
  errors.length = 0;
});

test("a worker reports a lasting error, and recovers when it ends", ONE, async ({ patterns, errors }) => {
  await patterns.lock("q", "1m");
  const ran = gate();
  patterns.worker("q", ran.open);
  await until(() => errors.length > 0);
  await patterns.unlink("q");
  await patterns.queuePush("q", "x");
  await ran;
  same(new Set(errors.splice(0).map(({ code }) => code)), new Set(["WRONGTYPE"]));
});

test("a worker with bad options doesn't start", ONE, ({ patterns }) => {
  assert.throws(() => patterns.worker("q", () => {}, { concurrency: 0 }), /concurrency must be/);
  assert.throws(() => patterns.worker("q", () => {}, { lease: 30 }), /invalid duration/);
  assert.throws(() => patterns.worker("q", { concurrency: 2 }), /must be a function/);
});
