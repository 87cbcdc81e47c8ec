import assert from "node:assert/strict";
import { gate, MAIN, ONE, PREFIX, SINGLE, test, times, until } from "./kit.js";

const { deepEqual: same, equal, rejects } = assert;
const channel = "news";
const publish = (patterns, messages, cap = 1000) =>
  Promise.all(messages.map((message) => patterns.publish("t", cap, message, { channel })));

test("each group gets every message, and its consumers share them", MAIN, async ({ patterns }) => {
  const [billing, audit, sent] = [[], [], times(100, String)];
  times(2, () => patterns.consumer("t", "billing", ({ message }) => billing.push(message), { concurrency: 5 }));
  patterns.consumer("t", "audit", ({ message }) => audit.push(message));
  const ids = await publish(patterns, sent);
  await until(() => billing.length >= 100 && audit.length >= 100);
  await patterns.close();
  same([billing.sort((a, b) => a - b), audit], [sent, sent]);
  same([await patterns.topicAck("t", "billing", ids), await patterns.topicAck("t", "audit", ids)], [0, 0]);
});

test("a message that keeps failing goes to the dead stream", ONE, async ({ patterns, errors }) => {
  const attempts = [];
  const fail = ({ attempt }) => Promise.reject(attempts.push(attempt));
  patterns.consumer("t", "g", fail, { retryAfter: "50ms", dead: { key: "dead", tries: 2 } });
  await publish(patterns, ["poison"]);
  await until(async () => (await patterns.replay("dead", "0")).messages[0]?.message === "poison");
  same([attempts, errors.splice(0).length], [[1, 2], 2]);
});

test("a consumer hears of a loss once, before what follows it", ONE, async ({ patterns }) => {
  const [events, resume] = [[], gate()];
  await publish(patterns, ["a"]);
  patterns.consumer("t", "g", ({ message }) => (events.push(message), resume), { onGap: () => events.push("gap") });
  await until(() => events.length === 1);
  await publish(patterns, ["b", "c", "d"], 2);
  resume.open();
  await until(() => events.includes("d"));
  same(events, ["a", "gap", "c", "d"]);
});

test("a subscription catches up and goes live, in order and once", MAIN, async ({ patterns }) => {
  const [all, fresh, sent] = [[], [], times(400, String)];
  const [after] = await publish(patterns, sent.slice(0, 250));
  await patterns.subscribe("t", ({ message }) => fresh.push(message), { channel });
  await Promise.all([
    patterns.subscribe("t", ({ message }) => all.push(message), { channel, after }),
    publish(patterns, sent.slice(250)),
  ]);
  await until(() => all.length >= 399 && fresh.length >= 150);
  same([all, fresh], [sent.slice(1), sent.slice(250)]);
});

test("a subscription gets what came while it was cut off", SINGLE, async ({ patterns, proxied }) => {
  const { patterns: far, proxy } = await proxied();
  const got = [];
  await far.subscribe("t", ({ message }) => got.push(message), { channel });
  proxy.cut();
  await publish(patterns, ["missed"]);
  await until(() => got.length === 1);
  await publish(patterns, ["live"]);
  await until(() => got.length === 2);
  same(got, ["missed", "live"]);
});

test("a subscription reports a gap, and passes over a handler's error", ONE, async ({ patterns, errors }) => {
  const [after] = await publish(patterns, ["a", "b", "c", "d"], 2);
  const got = [];
  await patterns.subscribe("t", ({ message }) => Promise.reject(got.push(message)), { channel, after });
  await until(() => errors.length === 3);
  same(
    [got, errors.splice(0).map(({ name }) => name)],
    [
      ["c", "d"],
      ["GapError", "Error", "Error"],
    ],
  );
});

test("subscriptions share a connection, which closes with the last", SINGLE, async ({ patterns, admin }) => {
  const listeners = async () => (await admin.pubsub("NUMSUB", channel))[1];
  let heard = 0;
  const [last, ...others] = await Promise.all(times(20, () => patterns.subscribe("t", () => heard++, { channel })));
  equal(await listeners(), 1);
  await Promise.all(others.map((each) => each.stop()));
  await publish(patterns, ["x"]);
  await until(() => heard > 0);
  await last.stop();
  await admin.set(`${PREFIX}text`, "");
  await rejects(patterns.subscribe("text", assert.fail, { channel, after: "0" }), { code: "WRONGTYPE" });
  await until(async () => (await listeners()) === 0);
  equal(heard, 1);
});
