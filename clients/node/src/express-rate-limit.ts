// A store for express-rate-limit.
import { AsyncLocalStorage } from "node:async_hooks";
import type { Algorithm, Limit } from "./commands/limits.js";
import { type Duration, fromMillis, millis } from "./duration.js";
import type { Patterns } from "./patterns.js";

export interface PatternStoreOptions {
  /** Starts each key. Give each limiter its own, or they would share their counts. */
  prefix: string;
  /** Default `sliding`. */
  algo?: Algorithm;
}

interface Hits {
  totalHits: number;
  resetTime: Date;
}

/** More hits than any window can have. */
const UNLIMITED = 1e12;

export class PatternStore {
  readonly prefix: string;
  readonly #algo?: Algorithm;
  #limit?: Limit & { window: Duration };
  /**
   * The middleware takes a skipped request back with `decrement(key)`, also one that was refused and so never charged.
   * Refunding that would let a client through by being refused. So each request carries the receipt of its own charge.
   */
  readonly #charge = new AsyncLocalStorage<{ key: string; receipt: string | null }>();
  #refunds = false;

  constructor(
    private readonly patterns: Patterns,
    options: PatternStoreOptions,
  ) {
    if (!options?.prefix) throw new TypeError("PatternStore needs a prefix, and each limiter needs its own");
    this.prefix = options.prefix;
    this.#algo = options.algo;
  }

  init(options: { windowMs: number; limit: unknown; skipFailedRequests: boolean; skipSuccessfulRequests: boolean }) {
    const window = fromMillis(options.windowMs);
    // A store is never told what a `limit` function gives. Then it can only count every hit, as other stores do, and
    // only a fixed window lets a client who keeps retrying through again.
    this.#limit =
      typeof options.limit === "number" && options.limit < UNLIMITED
        ? { limit: Math.floor(options.limit), window, algo: this.#algo }
        : { limit: UNLIMITED, window, algo: "fixed" };
    this.#refunds = options.skipFailedRequests || options.skipSuccessfulRequests;
  }

  async increment(key: string): Promise<Hits> {
    const limit = this.#limit;
    if (!limit) throw new Error("PatternStore must be passed to rateLimit() before it is used");
    const charge = { key, receipt: null as string | null };
    // This comes before the first await, so that it reaches the middleware's own context.
    if (this.#refunds) this.#charge.enterWith(charge);
    const verdict = await this.patterns.rateLimit(this.prefix + key, limit, { receipt: this.#refunds });
    charge.receipt = verdict.receipt;
    if (verdict.allowed) return hits(limit.limit - verdict.remaining, verdict.resetAfterMs);
    return hits(limit.limit + 1, verdict.retryAfterMs < 0 ? millis(limit.window) : verdict.retryAfterMs);
  }

  async decrement(key: string): Promise<void> {
    const charge = this.#charge.getStore();
    if (charge?.key !== key) await this.patterns.refund(this.prefix + key, 1);
    else if (charge.receipt !== null) await this.patterns.refund(this.prefix + key, 1, { receipt: charge.receipt });
  }

  async get(key: string): Promise<Hits | undefined> {
    const state = await this.patterns.inspect(this.prefix + key);
    if (state?.type !== "ratelimit") return undefined;
    const { window, algo = "sliding" } = this.#limit ?? {};
    const count = state.counts.find((each) => each.algo === algo && fromMillis(each.windowMs) === window);
    return count && hits(count.used, count.resetAfterMs);
  }

  async resetKey(key: string): Promise<void> {
    await this.patterns.unlink(this.prefix + key);
  }
}

const hits = (totalHits: number, resetMs: number): Hits => ({ totalHits, resetTime: new Date(Date.now() + resetMs) });
