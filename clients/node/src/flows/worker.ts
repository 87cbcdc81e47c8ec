import { inspect } from "node:util";
import { type Codec, codecs } from "../codec.js";
import type { Core } from "../commands/index.js";
import type { Delivery } from "../commands/queues.js";
import { checkNames } from "../commands/words.js";
import type { Running } from "../connections/session.js";
import { type Duration, millis } from "../duration.js";
import { Heartbeat } from "./heartbeat.js";
import { Pump, type Source, TAKE_WAIT } from "./pump.js";

export interface WorkerOptions<T> {
  /** How many jobs run at once. Default 1. */
  concurrency?: number;
  /** How long a job stays with a process that dies. The job may take longer. Default 30 s. */
  lease?: Duration;
  /** Default: text. */
  codec?: Codec<T>;
}

export interface Job<T> {
  id: string;
  payload: T;
  /** From 1. */
  attempt: number;
  /** Aborts when the lease is lost, and another worker may get the job. */
  readonly signal: AbortSignal;
}

/** Throw this from a handler to choose what becomes of the job. Any other error means the usual backoff. */
export class JobError extends Error {
  override name = "JobError";
  readonly final?: boolean;
  readonly retryAfter?: Duration;

  /** `final` makes the job a dead letter now. `retryAfter` replaces its backoff. */
  constructor(message: string, options: ErrorOptions & { final?: boolean; retryAfter?: Duration } = {}) {
    super(message, options);
    if (options.retryAfter !== undefined) millis(options.retryAfter);
    this.final = options.final;
    this.retryAfter = options.retryAfter;
  }
}

export function workerFlow({ session, commands }: Core) {
  /** Runs `handle` for each job of a queue. A job is acknowledged when it returns, and retried if it throws. */
  return function worker<T = string>(
    key: string,
    handle: (job: Job<T>) => unknown,
    options: WorkerOptions<T> = {},
  ): Running {
    checkNames(options, ["concurrency", "lease", "codec"]);
    const { concurrency = 1, lease = "30s", codec = codecs.text() as Codec<unknown> as Codec<T> } = options;
    // The loop would only report these, and the handler's would cost every job its tries.
    session.key(key);
    millis(lease);
    if (typeof handle !== "function") throw new TypeError("a worker's handler must be a function");

    async function run({ id, payload, token, attempt }: Delivery<Buffer>): Promise<string | undefined> {
      const heartbeat = new Heartbeat(key, lease, () => commands.extend(key, token, lease), session.report);
      try {
        await handle({
          id,
          payload: codec.decode(payload),
          attempt,
          get signal() {
            return heartbeat.signal;
          },
        });
        // Even after a lost lease, since a late acknowledgement counts if nobody else has had the job.
        return token;
      } catch (cause) {
        const { final, retryAfter }: Partial<JobError> = cause instanceof JobError ? cause : {};
        const reason = cause instanceof Error ? String(cause) : inspect(cause);
        session.report(new Error(`job ${JSON.stringify(id)} of ${JSON.stringify(key)} failed`, { cause }));
        await commands.release(key, token, { final, retryAfter, reason }).catch(session.report);
        return undefined;
      } finally {
        heartbeat.stop();
      }
    }

    const source: Source<Delivery<Buffer>> = {
      take: (count, ack) => commands.queuePop(key, { count, ack, lease, wait: TAKE_WAIT }),
      run,
      ack: (tokens) => commands.queueAck(key, tokens),
      giveBack: ({ token }) => commands.release(key, token, { untried: true }),
    };
    return new Pump(session, source, concurrency);
  };
}
