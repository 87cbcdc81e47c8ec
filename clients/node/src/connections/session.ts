import { setTimeout as sleep } from "node:timers/promises";
import type { Bytes } from "../codec.js";
import { type Duration, millis } from "../duration.js";
import { ReplyLostError, ServerError } from "../errors.js";
import { Channels } from "./channels.js";
import type { Driver, Request } from "./driver.js";
import { Pool } from "./pool.js";
import { Waiting } from "./waiting.js";

const TRIES = 5;
const PAUSE_MS = 25;

export interface PatternsOptions {
  /** Gets the errors that have no caller to go to, such as a job's or a background refresh's. Default: logs them. */
  onError?: (error: unknown) => void;
  /** The most connections to open for calls that wait. Waiters beyond that poll. Default 128. */
  maxConnections?: number;
}

export interface WaitOptions {
  /** How long to wait, on another connection than your client's. */
  wait?: Duration;
  /** Ends the wait, and makes the call reject. */
  signal?: AbortSignal;
}

export interface Call extends Request {
  /** A second run would take effect again, so the call is never sent again after a lost reply. */
  once?: boolean;
}

/** A worker, a consumer or a subscription. */
export interface Running {
  /** Takes no more work, and resolves when the work in hand is finished. So a handler must not await it. */
  stop(): Promise<void>;
}

/** All that the commands and flows of one client share: how to send, how to wait and what to close. */
export class Session {
  readonly channels: Channels;
  readonly running = new Set<Running>();
  /** How many replies have been lost. A call that was sent twice may answer 0 for what its first run did. */
  repliesLost = 0;
  readonly #pool: Pool;
  readonly #waiting: Waiting;
  readonly #waits = new Set<AbortController>();
  readonly #background = new Set<Promise<unknown>>();
  readonly #onError: (error: unknown) => void;

  constructor(
    readonly driver: Driver,
    { onError = (error) => console.error("redis-patterns:", error), maxConnections = 128 }: PatternsOptions,
  ) {
    this.#onError = onError;
    this.#pool = new Pool(driver, maxConnections, this.report);
    this.#waiting = new Waiting(this.#pool);
    this.channels = new Channels(driver);
    driver.onEnd(() => {
      if (this.running.size > 0) this.report(new Error("the Redis client has closed, so its workers and readers stop"));
      this.#endWaits();
      this.close().catch(this.report);
    });
  }

  /** Never throws, since its callers are in the middle of cleaning up. */
  readonly report = (error: unknown): void => {
    try {
      this.#onError(error);
    } catch (failure) {
      console.error("redis-patterns: onError threw", failure);
    }
  };

  /** The name that the server knows a key by. */
  key(key: string): Bytes {
    if (typeof key !== "string") throw new TypeError(`a key must be a string, not ${typeof key}`);
    const { prefix } = this.driver;
    return typeof prefix === "string" ? prefix + key : Buffer.concat([prefix, Buffer.from(key)]);
  }

  withoutPrefix(key: Buffer): string {
    return key.subarray(Buffer.byteLength(this.driver.prefix)).toString();
  }

  async send(call: Call): Promise<unknown> {
    for (let tries = 1; ; tries++) {
      try {
        return await this.driver.send(call);
      } catch (cause) {
        const error = classify(cause);
        const lost = error instanceof ReplyLostError;
        if (lost) this.repliesLost++;
        const mayRepeat = lost ? !call.once : error instanceof ServerError && error.code === "TRYAGAIN";
        if (!mayRepeat || tries === TRIES) throw error;
        await sleep(PAUSE_MS * 2 ** (tries - 1));
      }
    }
  }

  /** Tries on the user's client first, so that a call which need not wait needs no other connection. */
  async sendOrWait<Reply>(
    call: Call,
    line: readonly string[],
    { wait, signal }: WaitOptions,
    isServed: (reply: Reply) => boolean,
  ): Promise<Reply> {
    signal?.throwIfAborted();
    const ms = wait === undefined ? 0 : millis(wait);
    if (ms === 0) return (await this.send(call)) as Reply;
    const deadline = performance.now() + ms;
    const ending = new AbortController();
    const abort = (): void => ending.abort(signal?.reason);
    const tryNow = (): Promise<unknown> => this.send(call);
    signal?.addEventListener("abort", abort);
    this.#waits.add(ending);
    try {
      const reply = (await tryNow()) as Reply;
      if (isServed(reply)) return reply;
      ending.signal.throwIfAborted();
      const name = JSON.stringify([call.name, line]);
      const waiter = { request: call, line: name, deadline, signal: ending.signal, isServed, tryNow };
      return (await this.#waiting.wait(waiter)) as Reply;
    } finally {
      this.#waits.delete(ending);
      signal?.removeEventListener("abort", abort);
    }
  }

  /** For a scan, which has no key and blocks its connection until it ends. Gives a reply for each primary. */
  async scan(request: Request): Promise<unknown[]> {
    const connection = await this.driver.connect();
    try {
      return await connection.sendToPrimaries(request);
    } catch (error) {
      throw classify(error);
    } finally {
      connection.close();
    }
  }

  /** Lets work go on with no caller. `close` waits for it. */
  detach(work: Promise<unknown>): void {
    const tracked = work.catch(this.report).finally(() => this.#background.delete(tracked));
    this.#background.add(tracked);
  }

  async close(): Promise<void> {
    await Promise.all([...this.running].map((running) => running.stop()));
    await Promise.all(this.#background);
    this.#endWaits();
    this.#pool.closeIdle();
  }

  #endWaits(): void {
    for (const wait of this.#waits) wait.abort(new Error("the client was closed during the wait"));
  }
}

/** The two clients have their own classes for an error reply, but both keep its text, which starts with a code. */
function classify(error: unknown): unknown {
  const code = error instanceof Error && !("errno" in error) && /^([A-Z]{3,}) /.exec(error.message)?.[1];
  return code ? new ServerError(code, error) : error;
}
