// Times a job from push to acknowledgement, beside BullMQ, and prints a Markdown table.
//
// Both run in this process, on ioredis and one server with an AOF, with the same JSON payloads, priorities, empty
// handler and concurrency. BullMQ is set up as its guide advises for speed: a high concurrency, `addBulk` for batches,
// and no finished jobs kept. Its producer has automatic pipelining, since ours writes a tick's calls together.
import { Queue, Worker } from "bullmq";
import { Redis } from "ioredis";
import { codecs, createPatterns } from "redis-patterns/ioredis";
import { HOST, info, startServer, until } from "../test/servers.js";

const CONCURRENCY = 200;
const PRODUCERS = 50;
const BATCH = 500;
const PRIORITIES = 5;
const ROUNDS = 3;
const ROUND_MS = 1500;
/** Producers pause at this backlog, so that a round times the whole flow and not a fill followed by a drain. */
const BACKLOG = 5000;

/**
 * @typedef {{ to: string, template: string }} Mail
 * @typedef {object} Library
 * @property {(mail: Mail, priority: number) => Promise<unknown>} push
 * @property {(mails: Mail[], priority: number) => Promise<unknown>} pushMany
 * @property {() => Promise<number>} unfinished
 * @property {() => Promise<unknown>} close
 * @typedef {(handle: () => Promise<void>) => Promise<Library>} Start
 * @typedef {{ cpu: number, rate: number }} Figures
 */

const server = await startServer("--appendonly", "yes", "--auto-aof-rewrite-percentage", "0");
const address = { host: HOST, port: server.port };

/** A worker that is recovering from errors would give figures that mean nothing. @param {unknown} error */
function fail(error) {
  console.error(String(error));
  process.exit(1);
}

/** @type {Start} */
async function bullmq(handle) {
  const connection = new Redis({ ...address, enableAutoPipelining: true });
  const queue = new Queue("mail", { connection, defaultJobOptions: { removeOnComplete: true } });
  const worker = new Worker("mail", handle, { connection: address, concurrency: CONCURRENCY }).on("error", fail);
  await worker.waitUntilReady();
  return {
    push: (mail, priority) => queue.add("mail", mail, { priority }),
    pushMany: (mails, priority) => queue.addBulk(mails.map((data) => ({ name: "mail", data, opts: { priority } }))),
    unfinished: () => queue.getJobCountByTypes("active", "prioritized", "waiting", "failed"),
    close: () => Promise.all([worker.close(), queue.close()]).then(() => connection.quit()),
  };
}

/** @type {Start} */
async function ours(handle) {
  const clients = /** @type {const} */ ([new Redis(address), new Redis(address)]);
  const producer = createPatterns(clients[0]);
  const consumer = createPatterns(clients[1], { onError: fail });
  const worker = consumer.worker("mail", handle, { concurrency: CONCURRENCY, codec: codecs.json() });
  return {
    push: (mail, priority) => producer.queuePush("mail", JSON.stringify(mail), { priority }),
    pushMany: (mails, priority) =>
      producer.queuePushMany(
        "mail",
        mails.map((mail) => JSON.stringify(mail)),
        { priority },
      ),
    async unfinished() {
      const state = await producer.inspect("mail");
      return state?.type === "queue" ? state.ready + state.leased + state.delayed + state.dead : 0;
    },
    close: () => worker.stop().then(() => Promise.all(clients.map((client) => client.quit()))),
  };
}

const cpuSeconds = async () => (await info(server, "used_cpu_user")) + (await info(server, "used_cpu_sys"));

/** @param {number} number @returns {Mail} */
const mail = (number) => ({ to: `user${number}@example.com`, template: "welcome" });

/** @param {Start} start @param {boolean} inBatches @param {number} ms @returns {Promise<Figures>} */
async function round(start, inBatches, ms) {
  await server.admin.flushall();
  let [pushed, handled, calls] = [0, 0, 0];
  /** @type {(() => void)[]} */
  const paused = [];
  const library = await start(async () => {
    if (pushed - ++handled < BACKLOG / 2) while (paused.length > 0) paused.pop()?.();
  });
  const [cpuBefore, began] = [await cpuSeconds(), performance.now()];
  const produce = async () => {
    while (performance.now() - began < ms) {
      const priority = 1 + (calls++ % PRIORITIES);
      if (inBatches)
        await library.pushMany(
          Array.from({ length: BATCH }, () => mail(pushed++)),
          priority,
        );
      else await library.push(mail(pushed++), priority);
      if (pushed - handled > BACKLOG) await new Promise((resume) => paused.push(() => resume(undefined)));
    }
  };
  await Promise.all(Array.from({ length: inBatches ? 2 : PRODUCERS }, produce));
  await until(async () => handled >= pushed && (await library.unfinished()) === 0);
  const [seconds, cpu] = [(performance.now() - began) / 1000, (await cpuSeconds()) - cpuBefore];
  await library.close();
  if (handled !== pushed) throw new Error(`${pushed} jobs were pushed, but ${handled} ran`);
  return { cpu: (cpu * 1e6) / pushed, rate: pushed / seconds };
}

/** @param {Figures[]} rounds @param {keyof Figures} name */
const median = (rounds, name) => rounds.map((each) => each[name]).sort((a, b) => a - b)[rounds.length >> 1] ?? NaN;

/** @param {number} rate */
const thousands = (rate) => (Math.round(rate / 100) * 100).toLocaleString("en-US");

console.log("| Job | Measure | Beside | Theirs | Ours | Gain |\n|---|---|---|--:|--:|--:|");
for (const inBatches of [false, true]) {
  for (const start of [bullmq, ours]) await round(start, inBatches, ROUND_MS / 3);
  const [theirs, mine] = /** @type {[Figures[], Figures[]]} */ ([[], []]);
  for (let count = 0; count < ROUNDS; count++) {
    theirs.push(await round(bullmq, inBatches, ROUND_MS));
    mine.push(await round(ours, inBatches, ROUND_MS));
  }
  const job = `a job from push to ack in Node, pushed ${inBatches ? `${BATCH} at a time` : "singly"}`;
  /** @param {string} measure @param {string[]} figures @param {number} gain */
  const row = (measure, figures, gain) =>
    console.log(`| ${[job, measure, "BullMQ", ...figures, `${gain.toFixed(1)}x`].join(" | ")} |`);
  const [theirCpu, ourCpu] = [median(theirs, "cpu"), median(mine, "cpu")];
  const [theirRate, ourRate] = [median(theirs, "rate"), median(mine, "rate")];
  row("server CPU, µs", [theirCpu.toFixed(1), ourCpu.toFixed(1)], theirCpu / ourCpu);
  row("jobs a second", [thousands(theirRate), thousands(ourRate)], ourRate / theirRate);
}
await server.stop();
