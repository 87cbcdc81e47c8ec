import type { Bytes } from "../codec.js";
import type { Call, Session } from "../connections/session.js";
import type { Duration } from "../duration.js";
import { type Read, textOrNull } from "./replies.js";
import { call, counted, cursor, flag, syntax, time, value } from "./words.js";

export interface FeedPushOptions {
  ttl?: Duration;
  maxAge?: Duration;
  /** A stamp, in Unix microseconds. */
  at?: number;
  nx?: boolean;
  xx?: boolean;
}

export interface FeedReadOptions {
  /** From the page before. Null, like none, starts at the beginning. */
  cursor?: string | null;
  /** A stamp, in Unix microseconds. */
  since?: number;
  maxAge?: Duration;
  oldest?: boolean;
}

export interface FeedPage<Value> {
  /** Only null ends the read: a page before the last can be short or empty. */
  cursor: string | null;
  items: { member: Value; stamp: number }[];
}

const pushOptions = syntax<FeedPushOptions>({
  ttl: time("TTL"),
  maxAge: time("MAXAGE"),
  at: value("AT"),
  nx: flag("NX"),
  xx: flag("XX"),
});
const readOptions = syntax<FeedReadOptions>({
  cursor,
  since: value("SINCE"),
  maxAge: time("MAXAGE"),
  oldest: flag("OLDEST"),
});

export function feedCommands<Value>(session: Session, read: Read<Value>) {
  async function page(request: Call): Promise<FeedPage<Value>> {
    const [next, rows] = (await session.send(request)) as [unknown, [Buffer, unknown][]];
    const items = rows.map(([member, stamp]) => ({ member: read(member), stamp: Number(stamp) }));
    return { cursor: textOrNull(next), items };
  }

  return {
    /** Gives the feed's length. */
    async feedPush(key: string, cap: number, member: Bytes, options: FeedPushOptions = {}): Promise<number> {
      const name = session.key(key);
      return Number(await session.send(call("FEEDPUSH", name, [name, cap, member, ...pushOptions(options)])));
    },

    /** Gives how many feeds were written. */
    async feedFanout(keys: readonly string[], cap: number, member: Bytes, options: FeedPushOptions = {}) {
      const names = keys.map((key) => session.key(key));
      const words = [...counted(names), cap, member, ...pushOptions(options)];
      return keys.length === 0 ? 0 : Number(await session.send(call("FEEDFANOUT", names[0], words)));
    },

    async feedRead(key: string, count: number, options: FeedReadOptions = {}): Promise<FeedPage<Value>> {
      const name = session.key(key);
      return page(call("FEEDREAD", name, [name, count, ...readOptions(options)]));
    },

    /** Reads several feeds as one. */
    async feedMerge(keys: readonly string[], count: number, options: FeedReadOptions = {}): Promise<FeedPage<Value>> {
      const names = keys.map((key) => session.key(key));
      const words = [...counted(names), count, ...readOptions(options)];
      return keys.length === 0 ? { cursor: null, items: [] } : page(call("FEEDMERGE", names[0], words));
    },
  };
}
