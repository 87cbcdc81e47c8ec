// Starts servers on loopback, for the tests and the benchmark.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Redis } from "ioredis";

export const HOST = "127.0.0.1";
const SERVER = process.env.REDIS_SERVER || "redis-server";
const MODULE = resolve(
  process.env.PATTERN_MODULE || join(import.meta.dirname, "../../../target/release/libredis_patterns.so"),
);

// A signal would otherwise skip the exit handlers, which end the servers.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));

/** Polls until `check` gives something true. @param {() => unknown} check */
export async function until(check) {
  const deadline = performance.now() + 20_000;
  while (!(await check())) {
    if (performance.now() > deadline) throw new Error(`never came true: ${check}`);
    await sleep(5);
  }
}

async function freePort() {
  const probe = createServer().listen(0, HOST);
  await once(probe, "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (probe.address());
  await once(probe.close(), "close");
  return port;
}

/**
 * @param {string[]} settings
 * @returns {Promise<{ port: number, admin: Redis, stop(): Promise<void> }>}
 */
export async function startServer(...settings) {
  const [port, dir] = [await freePort(), mkdtempSync(join(tmpdir(), "patterns-node-"))];
  const words = ["--port", `${port}`, "--bind", HOST, "--dir", dir, "--save", "", "--loadmodule", MODULE, ...settings];
  const child = spawn(SERVER, words, { stdio: ["ignore", "pipe", "inherit"] });
  const kill = () => {
    child.kill("SIGKILL");
    rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
  };
  process.on("exit", kill);
  let log = "";
  child.stdout.on("data", (text) => (log += text));
  await until(() => child.exitCode !== null || log.includes("Ready to accept"));
  const stop = async () => {
    process.off("exit", kill);
    kill();
  };
  if (child.exitCode !== null) {
    await stop();
    // Another process can take the port between the probe and the start.
    if (log.includes(`${port}: bind: Address already in use`)) return startServer(...settings);
    throw new Error(`the server did not start:\n${log}`);
  }
  const admin = new Redis({ host: HOST, port, protocol: 2 });
  return { port, admin, stop: () => (admin.disconnect(), stop()) };
}

/** Two primaries, with half of the slots each. */
export async function startCluster() {
  /** @param {number} first */
  const startNode = async (first) => {
    const bus = await freePort();
    const node = await startServer("--cluster-enabled", "yes", "--cluster-port", `${bus}`);
    await node.admin.call("CLUSTER", "ADDSLOTSRANGE", first, first + 8191);
    return { ...node, bus };
  };
  const [one, other] = [await startNode(0), await startNode(8192)];
  await one.admin.call("CLUSTER", "MEET", HOST, other.port, other.bus);
  for (const { admin } of [one, other]) await until(async () => (await admin.cluster("INFO")).includes("state:ok"));
  return [one, other];
}

/** A figure from `INFO`, or 0. @param {{ admin: Redis }} server @param {string} name */
export async function info({ admin }, name) {
  return Number(new RegExp(`^${name}:(?:\\w+=)?([\\d.]+)`, "m").exec(await admin.info("everything"))?.[1] ?? 0);
}
