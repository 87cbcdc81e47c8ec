// Runs a test with each client, protocol and kind of server.
import assert from "node:assert/strict";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { after, describe, it } from "node:test";
import { Cluster, Redis } from "ioredis";
import { createClient, createCluster } from "redis";
import { createPatterns as onIoredis } from "redis-patterns/ioredis";
import { createPatterns as onNodeRedis } from "redis-patterns/node-redis";
import { HOST, info, startCluster, startServer, until } from "./servers.js";

export { until };

/** With a character that is special in a glob. */
export const PREFIX = "app[1]:";

const ioredis = (options) => async (port, extra) => {
  const client = new Redis({ host: HOST, port, keyPrefix: PREFIX, ...options, ...extra });
  return [client, onIoredis, () => client.disconnect()];
};
const ioredisCluster = (protocol) => async (port) => {
  const client = new Cluster([{ host: HOST, port }], { keyPrefix: PREFIX, redisOptions: { protocol } });
  return [client, onIoredis, () => client.disconnect()];
};
const started = async (client) => {
  await client.on("error", () => {}).connect();
  return [client, onNodeRedis, () => client.isOpen && client.destroy()];
};
const nodeRedis = (RESP) => (port, extra) =>
  started(createClient({ RESP, keyPrefix: PREFIX, ...extra, socket: { host: HOST, port, ...extra?.socket } }));
const nodeRedisCluster = (RESP) => (port) =>
  started(createCluster({ RESP, keyPrefix: PREFIX, rootNodes: [{ socket: { host: HOST, port } }] }));

const CLIENTS = {
  ioredis: ioredis({}),
  "node-redis": nodeRedis(3),
  "ioredis cluster": ioredisCluster(3),
  "node-redis cluster": nodeRedisCluster(3),
  "ioredis RESP2 with stringNumbers": ioredis({ protocol: 2, stringNumbers: true }),
  "ioredis with RESP3 maps": ioredis({ replyMapping: "resp3" }),
  "node-redis RESP2": nodeRedis(2),
  "ioredis cluster RESP2": ioredisCluster(2),
  "node-redis cluster RESP2": nodeRedisCluster(2),
};

export const EVERY = Object.keys(CLIENTS);
export const MAIN = EVERY.slice(0, 4);
export const SINGLE = EVERY.slice(0, 2);
export const ONE = EVERY.slice(0, 1);

let single, cluster;
after(async () => {
  for (const node of [await single, await cluster].flat()) await node?.stop();
});

/** A promise with its `open` function. */
export function gate() {
  let open;
  return Object.assign(new Promise((resolve) => (open = resolve)), { open });
}

export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** Passes bytes to a server, and can lose a reply or go silent. */
async function startProxy(port) {
  const sockets = new Set();
  const proxy = {
    /** The next command with this text runs, but its connection breaks in place of the reply. */
    loseReplyTo: undefined,
    silent: false,
    cut: () => sockets.forEach((socket) => socket.destroy()),
  };
  const server = createServer((near) => {
    const far = connect(port, HOST);
    let doomed = false;
    near.on("data", (bytes) => {
      if (proxy.loseReplyTo && bytes.includes(proxy.loseReplyTo)) [doomed, proxy.loseReplyTo] = [true, undefined];
      if (!proxy.silent) far.write(bytes);
    });
    far.on("data", (bytes) => (doomed ? near.destroy() : near.write(bytes)));
    for (const socket of [near, far]) {
      sockets.add(socket.setNoDelay());
      socket.on("error", () => {}).on("close", () => [near, far].forEach((each) => each.destroy()));
    }
  });
  await once(server.listen(0, HOST), "listening");
  return Object.assign(proxy, { port: server.address().port, stop: () => (proxy.cut(), server.close()) });
}

/** A test fails if it leaves an error in `errors`, where `onError` puts them. */
export function test(title, clients, body) {
  describe(title, () => {
    for (const name of clients) it(name, () => run(name, body));
  });
}

async function run(name, body) {
  const nodes = name.includes("cluster") ? await (cluster ??= startCluster()) : [await (single ??= startServer())];
  for (const { admin } of nodes) await Promise.all([admin.flushall(), admin.config("RESETSTAT")]);
  const [errors, cleanUps] = [[], []];
  const stat = async (field) => (await Promise.all(nodes.map((node) => info(node, field)))).reduce((a, b) => a + b);
  // RESETSTAT leaves the module's counters alone.
  const ackedBefore = await stat("pattern_jobs_acknowledged");
  const acked = (count) => until(async () => (await stat("pattern_jobs_acknowledged")) === ackedBefore + count);
  const waiters = (count) => until(async () => (await stat("pattern_waiters")) === count);

  /** Another process's view, with its own client. */
  async function another({ port = nodes[0].port, client: settings, ...options } = {}) {
    const [client, createPatterns, end] = await CLIENTS[name](port, settings);
    client.on("error", () => {});
    const patterns = createPatterns(client, { onError: (error) => errors.push(error), ...options });
    cleanUps.unshift(() => patterns.close(), end);
    await patterns.inspect("connected");
    return { patterns, client };
  }

  async function proxied(options) {
    const proxy = await startProxy(nodes[0].port);
    cleanUps.unshift(proxy.stop);
    return { proxy, ...(await another({ port: proxy.port, ...options })) };
  }

  try {
    const calls = (command) => stat(`cmdstat_pattern.${command}`);
    const tools = { another, proxied, stat, calls, acked, waiters };
    await body({ ...(await another()), ...tools, name, nodes, admin: nodes[0].admin, errors });
  } finally {
    for (const cleanUp of cleanUps) await cleanUp();
  }
  assert.deepEqual(errors, []);
  assert.equal(await stat("errorstat_MOVED"), 0, "a call went to the wrong node");
}
