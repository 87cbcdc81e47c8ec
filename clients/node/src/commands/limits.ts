import type { Bytes } from "../codec.js";
import type { Session } from "../connections/session.js";
import type { Duration } from "../duration.js";
import { isOne, textOrNull } from "./replies.js";
import { call, checkNames, counted, duration, flag, several, syntax, time, value, type Word } from "./words.js";

export type Algorithm = "sliding" | "fixed" | "approx" | "gcra";

export interface Limit {
  limit: number;
  /** `1w` and `1mo` are calendar windows, for `fixed`. */
  window: Duration | "1w" | "1mo";
  /** Default `sliding`. */
  algo?: Algorithm;
  burst?: number;
  /** Default 1. Limits on one key must have the same cost. */
  cost?: number;
  penalty?: Duration;
}

export interface RateLimitOptions {
  peek?: boolean;
  force?: boolean;
  reserve?: Duration;
  zone?: string;
  receipt?: boolean;
}

export interface Verdict {
  allowed: boolean;
  remaining: number;
  /** -1 if the call can never pass. With `reserve`, how long to sleep before acting. */
  retryAfterMs: number;
  resetAfterMs: number;
  /** Which of the limits these figures describe. */
  index: number;
  /** For `refund`, if `receipt` was set and something was charged. */
  receipt: string | null;
}

const SHARED = { peek: flag("PEEK"), force: flag("FORCE"), zone: value("ZONE"), receipt: flag("RECEIPT") };
const oneKeyOptions = syntax<RateLimitOptions>({ ...SHARED, reserve: time("RESERVE") });
const manyKeyOptions = syntax<Omit<RateLimitOptions, "reserve">>(SHARED);
const refundOptions = syntax<{ receipt?: string }>({ receipt: value("RECEIPT") });

const LIMIT_FIELDS = ["limit", "window", "algo", "burst", "cost", "penalty"];
const KEYED_LIMIT_FIELDS = ["key", ...LIMIT_FIELDS];

/** The pairs, and then each setting that some limit has, with a value for every limit. */
function limitWords(limits: readonly Limit[], known: string[]): Word[] {
  const words: Word[] = [];
  for (const limit of limits) {
    checkNames(limit, known);
    words.push(limit.limit, limit.window === "1w" || limit.window === "1mo" ? limit.window : duration(limit.window));
  }
  const column = (name: keyof Limit, write: (limit: Limit) => Word): void => {
    if (limits.some((limit) => limit[name] !== undefined)) words.push(name.toUpperCase(), ...limits.map(write));
  };
  column("algo", ({ algo = "sliding" }) => algo.toUpperCase());
  column("burst", ({ burst = 0 }) => burst);
  column("cost", ({ cost = 1 }) => cost);
  column("penalty", ({ penalty = "0s" }) => duration(penalty));
  return words;
}

function verdict(reply: unknown): Verdict {
  const [allowed, remaining, retryAfter, resetAfter, index, receipt = null] = reply as unknown[];
  return {
    allowed: isOne(allowed),
    remaining: Number(remaining),
    retryAfterMs: Number(retryAfter),
    resetAfterMs: Number(resetAfter),
    index: Number(index),
    receipt: textOrNull(receipt),
  };
}

export const limitCommands = (session: Session) => ({
  /** Spends from one or more limits on a key, all or nothing. */
  async rateLimit(key: string, limits: Limit | readonly Limit[], options: RateLimitOptions = {}): Promise<Verdict> {
    const name = session.key(key);
    const words = [name, ...limitWords(several(limits), LIMIT_FIELDS), ...oneKeyOptions(options)];
    return verdict(await session.send(call("RATELIMIT", name, words, !options.peek)));
  },

  /** Spends from one limit on each of several keys, all or nothing. */
  async rateLimitAll(
    limits: readonly (Limit & { key: string })[],
    options: Omit<RateLimitOptions, "reserve"> = {},
  ): Promise<Verdict> {
    const names: Bytes[] = limits.map(({ key }) => session.key(key));
    const words = [...counted(names), ...limitWords(limits, KEYED_LIMIT_FIELDS), ...manyKeyOptions(options)];
    return verdict(await session.send(call("RATELIMITALL", names[0], words, !options.peek)));
  },

  /** Gives how many units were taken back. */
  async refund(key: string, units: number, options: { receipt?: string } = {}): Promise<number> {
    const name = session.key(key);
    return Number(await session.send(call("REFUND", name, [name, units, ...refundOptions(options)], true)));
  },
});
