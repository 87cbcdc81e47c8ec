// A queue worker: wait for a job, acknowledge it when it is done, and release it when it fails.
import { type Client, connect, pattern } from "./client.js";

type Job = [id: string, payload: string, token: string, attempt: number];

const queue = { key: "mail" };

function send(payload: string, attempt: number): void {
  if (payload === "bounce" || (payload === "flaky" && attempt < 2)) throw new Error("the mail server refused");
}

/** Runs until the queue has been quiet for a second. A real worker would go on. */
async function work(client: Client): Promise<void> {
  for (;;) {
    const [job] = await pattern<Job[]>(client, "QUEUEPOP", queue, "LEASE", "30s", "WAIT", "1s");
    if (!job) return;
    const [, payload, token, attempt] = job;
    try {
      send(payload, attempt);
    } catch {
      // It comes back after its backoff, or is a dead letter if that was its last try.
      await pattern(client, "RELEASE", queue, token);
      continue;
    }
    await pattern(client, "QUEUEACK", queue, token);
    console.log(`sent ${payload} on attempt ${attempt}`);
  }
}

// A command that waits holds up everything behind it, so the worker has a connection of its own.
const [app, worker] = [connect("app:"), connect("app:")];
for (const [payload, priority] of [["digest", 0], ["flaky", 0], ["bounce", 0], ["reset", 9]] as const) {
  await pattern(app, "QUEUEPUSH", queue, payload, "PRIORITY", priority, "TRIES", 2, "BACKOFF", "50ms");
}
await work(worker);
for (const [, payload] of await pattern<string[][]>(app, "QUEUEDEAD", queue, "PURGE")) console.log(`gave up on ${payload}`);
await Promise.all([app.quit(), worker.quit()]);
