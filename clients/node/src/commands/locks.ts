import { randomUUID } from "node:crypto";
import type { Session, WaitOptions } from "../connections/session.js";
import type { Duration } from "../duration.js";
import { call, counted, duration, flag, syntax, value, WAITS, type Word } from "./words.js";
import { isOne } from "./replies.js";

export interface LockOptions extends WaitOptions {
  /** Default: a new one, which makes the call safe to send again. */
  token?: string;
  owner?: string;
  shared?: boolean;
  permits?: number;
}

export interface Grant {
  token: string;
  fence: number;
}

const lockOptions = syntax<LockOptions>({
  ...WAITS,
  token: value("TOKEN"),
  owner: value("OWNER"),
  shared: flag("SHARED"),
  permits: value("PERMITS"),
});

export function lockCommands(session: Session) {
  const names = (keys: readonly string[]) => keys.map((key) => session.key(key));

  async function take(command: string, keys: readonly string[], head: Word[], options: LockOptions) {
    const { token = randomUUID() } = options;
    const request = call(command, names(keys)[0], [...head, ...lockOptions({ ...options, token })]);
    const reply = await session.sendOrWait<unknown[] | null>(request, keys, options, (grant) => grant !== null);
    return reply && { token, fence: Number(reply[1]) };
  }

  return {
    /** Gives null if the lock is taken. `withLock` also keeps and releases it. */
    async lock(key: string, ttl: Duration, options: LockOptions = {}): Promise<Grant | null> {
      return take("LOCK", [key], [session.key(key), duration(ttl)], options);
    },

    /** Takes every lock or none. */
    async lockAll(keys: readonly string[], ttl: Duration, options: LockOptions = {}): Promise<Grant | null> {
      return take("LOCKALL", keys, [...counted(names(keys)), duration(ttl)], options);
    },

    async extendAll(keys: readonly string[], token: string, ttl: Duration): Promise<boolean> {
      const all = names(keys);
      return isOne(await session.send(call("EXTENDALL", all[0], [...counted(all), token, duration(ttl)])));
    },

    /** Gives how many locks were released. */
    async releaseAll(keys: readonly string[], token: string): Promise<number> {
      const all = names(keys);
      return Number(await session.send(call("RELEASEALL", all[0], [...counted(all), token])));
    },
  };
}
