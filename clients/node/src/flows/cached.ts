// One value is a page of one. Loads have no heartbeat: a load that hangs must lose its lease, so that another caller
// can try, and a slow one can still store its value.
import { type Codec, codecs, encode } from "../codec.js";
import type { CacheRead, CacheSetOptions } from "../commands/cache.js";
import type { Core } from "../commands/index.js";
import { checkNames } from "../commands/words.js";
import { type Duration, fromMillis, millis } from "../duration.js";
import { BusyError, LoadPausedError } from "../errors.js";

export interface CachedOptions<T> extends Omit<CacheSetOptions, "token"> {
  ttl: Duration;
  /** How long a load may take before another caller tries too. Default 10 s. */
  lease?: Duration;
  /** How long to wait for another caller's load. Default 30 s. */
  wait?: Duration;
  /** How long nobody loads after a failed load. */
  retryAfter?: Duration;
  /** Default: JSON. */
  codec?: Codec<T>;
}

export interface CachedPageOptions<Id, T> extends Omit<CachedOptions<T | undefined>, "tags"> {
  key(id: Id): string;
  tags?(id: Id): readonly string[];
}

/** Loads these ids. One that is left out of the map is cached as `undefined`. */
export type LoadPage<Id, T> = (ids: Id[]) => ReadonlyMap<Id, T> | Promise<ReadonlyMap<Id, T>>;

interface Entry<Id> {
  id: Id;
  key: string;
  token?: string | null;
  stored?: Buffer;
}

const OPTIONS = ["ttl", "stale", "jitter", "fallback", "tags", "lease", "wait", "retryAfter", "codec", "key"];
const KEYS_PER_CALL = 1000;

/** The reading of one page. */
class Page<Id, T> {
  readonly #codec: Codec<T | undefined>;

  constructor(
    private readonly core: Core,
    private readonly load: LoadPage<Id, T>,
    private readonly options: CachedPageOptions<Id, T>,
  ) {
    checkNames(options, OPTIONS);
    // These are first sent after a load, when an error would have no caller to go to.
    const { ttl, stale = "0s", fallback = "0s", retryAfter = "0s" } = options;
    [ttl, stale, fallback, retryAfter].forEach(millis);
    this.#codec = options.codec ?? codecs.json();
  }

  async read(ids: readonly Id[]): Promise<(T | undefined)[]> {
    const byKey = new Map<string, Entry<Id>>();
    const entries = ids.map((id) => {
      const key = this.options.key(id);
      const entry = byKey.get(key) ?? { id, key };
      byKey.set(key, entry);
      return entry;
    });
    const deadline = performance.now() + millis(this.options.wait ?? "30s");
    let calls = this.#split([...byKey.values()]);
    while (calls[0]) {
      // A page that holds tokens never waits, or two pages could wait for each other. So of several calls, none
      // waits, and then one waits alone.
      if (calls.length > 1) await this.#round(calls);
      const [first] = (calls = unanswered(calls));
      if (!first) break;
      const left = Math.max(0, deadline - performance.now());
      const loaded = await this.#round([first], fromMillis(left));
      const [busy] = unanswered([first]).flat();
      if (busy && !loaded && performance.now() >= deadline) throw new BusyError(busy.key);
      calls = unanswered(calls);
    }
    return entries.map(({ stored }) => stored && this.#codec.decode(stored));
  }

  /** Into calls that the server will take: not too long, and in a cluster, with one hash tag. */
  #split(entries: Entry<Id>[]): Entry<Id>[][] {
    const { session } = this.core;
    const calls: Entry<Id>[][] = [];
    const filling = new Map<string, Entry<Id>[]>();
    for (const entry of entries) {
      const name = session.driver.isCluster ? String(session.key(entry.key)) : "";
      const tag = /^[^{]*\{([^}]+)\}/.exec(name)?.[1] ?? name;
      let call = filling.get(tag);
      if (!call || call.length === KEYS_PER_CALL) {
        filling.set(tag, (call = []));
        calls.push(call);
      }
      call.push(entry);
    }
    return calls;
  }

  async #get(entries: Entry<Id>[], wait?: Duration): Promise<[Entry<Id>, CacheRead<Buffer>["status"]][]> {
    const keys = entries.map(({ key }) => key);
    const reads = await this.core.commands.cacheMGet(keys, { lease: this.options.lease, wait });
    return entries.map((entry, index) => {
      const { status, value, token } = reads[index] as CacheRead<Buffer>;
      entry.token = token;
      entry.stored = value ?? undefined;
      return [entry, status];
    });
  }

  /** Reads, and loads what the server says to. Gives whether it had anything to load. */
  async #round(calls: Entry<Id>[][], wait?: Duration): Promise<boolean> {
    const outcomes = await Promise.allSettled(calls.map((entries) => this.#get(entries, wait)));
    const reads = outcomes.flatMap((outcome) => (outcome.status === "fulfilled" ? outcome.value : []));
    const having = (wanted: string) => reads.filter(([, status]) => status === wanted).map(([entry]) => entry);
    const [missing, ageing, [paused]] = [having("miss"), having("refresh"), having("failed")];
    const failure = outcomes.find((outcome) => outcome.status === "rejected");
    if (failure || paused) {
      await this.#release([...missing, ...ageing], { untried: true });
      throw paused ? new LoadPausedError(paused.key) : failure?.reason;
    }
    // These have a value to serve, so the caller doesn't wait for the new one.
    if (ageing.length > 0) this.core.session.detach(this.#fill(ageing.map((entry) => ({ ...entry }))));
    if (missing.length > 0) await this.#fill(missing).catch((error: unknown) => this.#fallBack(missing, error));
    return missing.length + ageing.length > 0;
  }

  async #fill(entries: Entry<Id>[]): Promise<void> {
    const { ttl, stale, jitter, fallback, retryAfter } = this.options;
    try {
      const ids = entries.map(({ id }) => id);
      const values = await this.load([...ids]);
      checkLoaded(ids, values);
      for (const entry of entries) entry.stored = encode(this.#codec, values.get(entry.id));
    } catch (error) {
      await this.#release(entries, { retryAfter });
      throw error;
    }
    await Promise.all(
      entries.map(async (entry) => {
        const { id, key, token, stored = "" } = entry;
        try {
          const tags = this.options.tags?.(id);
          if (token) await this.core.commands.cacheSet(key, stored, ttl, { token, stale, jitter, fallback, tags });
        } catch (error) {
          // The caller has its value all the same, and the next one should not wait for this lease.
          this.core.session.report(error);
          await this.#release([entry], { untried: true });
        }
      }),
    );
  }

  /** After a failed load, the server serves a value that `fallback` has kept. */
  async #fallBack(entries: Entry<Id>[], error: unknown): Promise<void> {
    if (this.options.fallback === undefined) throw error;
    for (const entry of entries) entry.token = entry.stored = undefined;
    await Promise.allSettled(this.#split(entries).map((call) => this.#get(call)));
    await this.#release(entries, { untried: true });
    if (entries.some(({ stored }) => !stored)) throw error;
    this.core.session.report(error);
  }

  async #release(entries: Entry<Id>[], options: { untried?: boolean; retryAfter?: Duration }): Promise<void> {
    const { commands, session } = this.core;
    const releases = entries.map(async ({ key, token }) => token && commands.release(key, token, options));
    await Promise.all(releases).catch(session.report);
  }
}

function unanswered<Id>(calls: Entry<Id>[][]): Entry<Id>[][] {
  return calls.map((entries) => entries.filter(({ stored }) => !stored)).filter((entries) => entries.length > 0);
}

/** A map with ids of the wrong type, such as "7" for 7, would have every row cached as missing. */
function checkLoaded<Id>(ids: Id[], values: ReadonlyMap<Id, unknown>): void {
  if (!(values instanceof Map)) throw new TypeError("a page's loader must give a Map from id to value");
  const asked = new Set(ids);
  const stranger = [...values.keys()].find((id) => !asked.has(id as Id)) as unknown;
  if (stranger !== undefined && ids.some((id) => !values.has(id))) {
    throw new TypeError(`a page's loader gave an id that it was not asked for: ${typeof stranger} ${String(stranger)}`);
  }
}

export const cacheFlows = (core: Core) => ({
  /**
   * Gives the cached value, or loads it in one caller while the others wait. A value that is getting old is served,
   * and loaded again in the background. Rejects with the loader's error, `BusyError` or `LoadPausedError`.
   */
  async cached<T>(key: string, load: () => T | Promise<T>, options: CachedOptions<T>): Promise<T> {
    const { tags = [], ...rest } = options;
    if (!Array.isArray(tags)) throw new TypeError("tags must be an array of keys");
    const loadOne = async (): Promise<Map<string, T>> => new Map([[key, await load()]]);
    const page = new Page<string, T>(core, loadOne, { ...rest, key: () => key, tags: () => tags });
    return (await page.read([key]))[0] as T;
  },

  /** `cached` for many ids, with one call of `load` for all that are missing. Gives the values in the ids' order. */
  async cachedPage<Id, T>(
    ids: readonly Id[],
    load: LoadPage<Id, T>,
    options: CachedPageOptions<Id, T>,
  ): Promise<(T | undefined)[]> {
    if (options.tags !== undefined && typeof options.tags !== "function") {
      throw new TypeError("a page's tags must be a function from an id to its tags");
    }
    return new Page(core, load, options).read(ids);
  },
});
