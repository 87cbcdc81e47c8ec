import type { Session } from "../connections/session.js";
import type { Duration } from "../duration.js";
import { isOne } from "./replies.js";
import { call, duration, flag, syntax, time, value } from "./words.js";

export interface ReleaseOptions {
  untried?: boolean;
  final?: boolean;
  retryAfter?: Duration;
  reason?: string;
}

const releaseOptions = syntax<ReleaseOptions>({
  untried: flag("UNTRIED"),
  final: flag("FINAL"),
  retryAfter: time("RETRYAFTER"),
  reason: value("REASON"),
});

export const leaseCommands = (session: Session) => ({
  /** After false, stop: the work may be someone else's. */
  async extend(key: string, token: string, ttl: Duration): Promise<boolean> {
    const name = session.key(key);
    return isOne(await session.send(call("EXTEND", name, [name, token, duration(ttl)])));
  },

  /** Frees a lock, or says that a job, a load or an attempt has failed. */
  async release(key: string, token: string, options: ReleaseOptions = {}): Promise<boolean> {
    const name = session.key(key);
    return isOne(await session.send(call("RELEASE", name, [name, token, ...releaseOptions(options)])));
  },

  /** Gives the milliseconds left, or 0. */
  async leaseTtl(key: string, token: string): Promise<number> {
    const name = session.key(key);
    return Number(await session.send(call("LEASETTL", name, [name, token])));
  },
});
