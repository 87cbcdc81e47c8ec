import { AsyncLocalStorage } from "node:async_hooks";
import { randomUUID } from "node:crypto";
import type { Core } from "../commands/index.js";
import type { LockOptions } from "../commands/locks.js";
import { several } from "../commands/words.js";
import type { Duration } from "../duration.js";
import { BusyError, KeyError, LeaseLostError, ServerError } from "../errors.js";
import { Heartbeat } from "./heartbeat.js";

export interface WithLockOptions extends Omit<LockOptions, "token"> {
  /** How long the lock outlives a process that dies. The work may take longer. Default 30 s. */
  ttl?: Duration;
  /** Default 30 s. */
  wait?: Duration;
}

export interface HeldLock {
  fence: number;
  /** Aborts when the lock is lost. */
  signal: AbortSignal;
}

/** One grant from the server. It is released when the last call that is inside it ends. */
interface Hold {
  keys: readonly string[];
  fence: number;
  /** How many holders it accepts. */
  permits: number;
  users: number;
  heartbeat: Heartbeat;
  /** Gives false if the server no longer had it. */
  release(): Promise<boolean>;
}

const permitsOf = ({ shared, permits = 1 }: WithLockOptions): number => (shared ? Infinity : permits);

export function lockFlow({ session, commands }: Core) {
  const enclosing = new AsyncLocalStorage<readonly Hold[]>();

  async function acquire(keys: readonly string[], options: WithLockOptions): Promise<Hold> {
    const { ttl = "30s", wait = "30s", ...rest } = options;
    const [key = ""] = keys;
    const token = randomUUID();
    const asked = { ...rest, wait, token };
    const calls =
      keys.length === 1
        ? {
            lock: () => commands.lock(key, ttl, asked),
            extend: () => commands.extend(key, token, ttl),
            release: () => commands.release(key, token),
          }
        : {
            lock: () => commands.lockAll(keys, ttl, asked),
            extend: () => commands.extendAll(keys, token, ttl),
            release: async () => (await commands.releaseAll(keys, token)) === keys.length,
          };
    const grant = await calls.lock().catch((error: unknown) => {
      // A grant may have been on its way. If this fails too, the lease runs out.
      if (!(error instanceof ServerError)) session.detach(calls.release().catch(() => undefined));
      throw error;
    });
    if (!grant) throw new BusyError(key);
    const heartbeat = new Heartbeat(key, ttl, calls.extend, session.report);
    return { keys, fence: grant.fence, permits: permitsOf(options), users: 0, heartbeat, release: calls.release };
  }

  /** Gives whether the lock was held to the end. */
  async function leave(hold: Hold): Promise<boolean> {
    const wasLive = hold.heartbeat.isLive;
    if (--hold.users > 0) return wasLive;
    hold.heartbeat.stop();
    const { repliesLost } = session;
    try {
      // A release that was sent twice finds the lock gone, so then only the clock can tell.
      return ((await hold.release()) || session.repliesLost > repliesLost) && wasLive;
    } catch (error) {
      session.report(error);
      return wasLive;
    }
  }

  /**
   * Runs `work` under a lock, or under several that are taken together. A call from inside `work` re-enters the locks
   * that it already has. Rejects with `BusyError` if the wait runs out, and with `LeaseLostError` if a lock was lost.
   */
  return async function withLock<T>(
    key: string | readonly string[],
    work: (lock: HeldLock) => T | Promise<T>,
    options: WithLockOptions = {},
  ): Promise<T> {
    const keys = [...new Set(several(key))];
    if (keys.length === 0) throw new TypeError("withLock needs at least one key");
    // A task that outlives the call which started it still sees that call's holds.
    const outer = (enclosing.getStore() ?? []).filter((hold) => hold.users > 0);
    const holds = outer.filter((hold) => hold.keys.some((held) => keys.includes(held)));
    for (const {
      keys: [name = ""],
      permits,
      heartbeat,
    } of holds) {
      if (!heartbeat.isLive) throw new LeaseLostError(name);
      if (permits > permitsOf(options)) throw new KeyError(name, "can't be re-entered in a stricter mode");
    }
    const missing = keys.filter((name) => !holds.some((hold) => hold.keys.includes(name)));
    for (const hold of holds) hold.users++;
    let result: T;
    let kept: boolean[];
    try {
      if (missing.length > 0) {
        const hold = await acquire(missing, options);
        hold.users++;
        holds.push(hold);
        outer.push(hold);
      }
      const fence = Math.max(...holds.map((hold) => hold.fence));
      const signal = AbortSignal.any(holds.map((hold) => hold.heartbeat.signal));
      result = await enclosing.run(outer, () => work({ fence, signal }));
    } finally {
      kept = await Promise.all(holds.map(leave));
    }
    const lost = holds[kept.indexOf(false)];
    if (lost) throw new LeaseLostError(lost.keys[0] ?? "");
    return result;
  };
}
