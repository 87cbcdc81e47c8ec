import type { Bytes } from "../codec.js";
import type { Session, WaitOptions } from "../connections/session.js";
import type { Duration } from "../duration.js";
import { isOne, type Read, textOrNull } from "./replies.js";
import { call, counted, duration, list, syntax, time, value, WAITS } from "./words.js";

export interface CacheGetOptions extends WaitOptions {
  lease?: Duration;
}

export interface CacheSetOptions {
  token?: string;
  stale?: Duration;
  /** A percentage. */
  jitter?: number;
  fallback?: Duration;
  /** Keys, in the entry's slot. */
  tags?: readonly string[];
}

export type CacheRead<Value> =
  | { status: "hit" | "stale"; value: Value; token: null }
  | { status: "refresh"; value: Value; token: string }
  /** With no token, the server is refusing writes: load, and don't store. */
  | { status: "miss"; value: null; token: string | null }
  | { status: "busy" | "failed"; value: null; token: null };

type Row = [status: Buffer, value: Buffer | null, token: Buffer | null];

const getOptions = syntax<CacheGetOptions>({ ...WAITS, lease: time("LEASE") });
const deleteOptions = syntax<{ stale?: Duration }>({ stale: time("STALE") });

const isBusy = ([status]: Row): boolean => String(status) === "busy";
/** A caller who has something to load must not wait, or two pages could wait for each other. */
const isPageServed = (rows: Row[]): boolean =>
  !rows.some(isBusy) || rows.some(([status, , token]) => token !== null || String(status) === "miss");

export function cacheCommands<Value>(session: Session, read: Read<Value>) {
  const names = (keys: readonly string[]) => keys.map((key) => session.key(key));
  const entry = ([status, stored, token]: Row) =>
    ({ status: String(status), value: stored && read(stored), token: textOrNull(token) }) as CacheRead<Value>;
  const setOptions = syntax<CacheSetOptions>({
    token: value("TOKEN"),
    stale: time("STALE"),
    jitter: value("JITTER"),
    fallback: time("FALLBACK"),
    tags: (tags) => list("TAGS")(names(tags)),
  });

  return {
    /** `cached` has the whole flow. */
    async cacheGet(key: string, options: CacheGetOptions = {}): Promise<CacheRead<Value>> {
      const name = session.key(key);
      const request = call("CACHEGET", name, [name, ...getOptions(options)]);
      return entry(await session.sendOrWait<Row>(request, [key], options, (row) => !isBusy(row)));
    },

    /** `cachedPage` has the whole flow. */
    async cacheMGet(keys: readonly string[], options: CacheGetOptions = {}): Promise<CacheRead<Value>[]> {
      if (keys.length === 0) return [];
      const all = names(keys);
      const request = call("CACHEMGET", all[0], [...counted(all), ...getOptions(options)]);
      return (await session.sendOrWait(request, keys, options, isPageServed)).map(entry);
    },

    /** Reads without taking a lease. */
    async cachePeek(keys: readonly string[]): Promise<({ value: Value; freshMs: number } | null)[]> {
      if (keys.length === 0) return [];
      const all = names(keys);
      const rows = (await session.send(call("CACHEPEEK", all[0], counted(all)))) as ([Buffer, unknown] | null)[];
      return rows.map((row) => row && { value: read(row[0]), freshMs: Number(row[1]) });
    },

    /** Gives whether the value was stored. */
    async cacheSet(key: string, stored: Bytes, ttl: Duration, options: CacheSetOptions = {}): Promise<boolean> {
      const name = session.key(key);
      return isOne(await session.send(call("CACHESET", name, [name, stored, duration(ttl), ...setOptions(options)])));
    },

    async cacheDel(key: string, options: { stale?: Duration } = {}): Promise<boolean> {
      const name = session.key(key);
      return isOne(await session.send(call("CACHEDEL", name, [name, ...deleteOptions(options)])));
    },

    /** Invalidates every entry that was stored with this tag. */
    async cacheDelTag(tag: string): Promise<void> {
      const name = session.key(tag);
      await session.send(call("CACHEDELTAG", name, [name]));
    },
  };
}
