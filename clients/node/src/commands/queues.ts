import type { Bytes } from "../codec.js";
import type { Session, WaitOptions } from "../connections/session.js";
import type { Duration } from "../duration.js";
import { fields, isOne, type Read, textOrNull } from "./replies.js";
import {
  call,
  counted,
  cursor,
  duration,
  flag,
  list,
  several,
  syntax,
  time,
  value,
  WAITS,
  type Word,
} from "./words.js";

interface RunOptions {
  priority?: number;
  tries?: number;
  backoff?: Duration;
  group?: string;
}

export interface PushManyOptions extends RunOptions {
  delay?: Duration;
  maxLen?: number;
  sequence?: string;
}

export interface PushOptions extends PushManyOptions {
  /** While a job with this id is queued, the push adds no other. So it is sent again after a lost reply. */
  id?: string;
  replace?: boolean;
}

export interface PopAnyOptions extends WaitOptions {
  lease?: Duration;
  count?: number;
}

export interface PopOptions extends PopAnyOptions {
  /** The tokens of finished jobs. */
  ack?: readonly string[];
}

export type RepeatOptions = RunOptions &
  ({ every: Duration; cron?: never; zone?: never } | { cron: string; zone?: string; every?: never });

export interface QueueSettings {
  paused?: boolean;
  concurrency?: number;
  groupConcurrency?: number;
  rate?: { limit: number; window: Duration } | 0;
}

export interface PageOptions {
  count?: number;
  /** From the page before. Null, like none, starts at the beginning. */
  cursor?: string | null;
}

export interface Delivery<Value> {
  id: string;
  payload: Value;
  token: string;
  attempt: number;
}

export interface JobInfo<Value> {
  id: string;
  state: "ready" | "delayed" | "leased" | "dead";
  payload: Value;
  priority: number;
  attempts: number;
  tries: number;
  dueMs: number;
  ageMs: number;
  group: string | null;
  sequence: string | null;
  reason: string | null;
}

export type RepeatInfo<Value> = Pick<JobInfo<Value>, "id" | "payload" | "priority" | "tries" | "dueMs" | "group"> & {
  everyMs: number | null;
  cron: string | null;
  zone: string | null;
};

type Listed<Value, Which> = Which extends "repeats" ? RepeatInfo<Value> : JobInfo<Value>;
type Row = [id: Buffer, payload: Buffer, token: Buffer, attempt: unknown];

const RUN = { priority: value("PRIORITY"), tries: value("TRIES"), backoff: time("BACKOFF"), group: value("GROUP") };
const PUSH = { ...RUN, delay: time("DELAY"), maxLen: value("MAXLEN"), sequence: value("SEQUENCE") };
const POP = { ...WAITS, lease: time("LEASE"), count: value("COUNT") };

const pushManyOptions = syntax<PushManyOptions>(PUSH);
const pushOptions = syntax<PushOptions>({ ...PUSH, id: value("ID"), replace: flag("REPLACE") });
const popAnyOptions = syntax<PopAnyOptions>(POP);
const popOptions = syntax<PopOptions>({ ...POP, ack: list("ACK") });
const deadOptions = syntax<{ count?: number }>({ count: POP.count });
const pageOptions = syntax<PageOptions>({ count: POP.count, cursor });
const editOptions = syntax<Pick<PushOptions, "delay" | "priority">>({ delay: PUSH.delay, priority: RUN.priority });
const runOptions = syntax<RunOptions>(RUN);
const scheduleOptions = syntax<{ every?: Duration; cron?: string; zone?: string }>({
  every: time("EVERY"),
  cron: value("CRON"),
  zone: value("ZONE"),
});
const settingsOptions = syntax<QueueSettings>({
  paused: (paused) => ["PAUSED", paused ? "YES" : "NO"],
  concurrency: value("CONCURRENCY"),
  groupConcurrency: value("GROUPCONCURRENCY"),
  rate: (rate) => (rate === 0 ? ["RATE", 0, 0] : ["RATE", rate.limit, duration(rate.window)]),
});

export function queueCommands<Value>(session: Session, read: Read<Value>) {
  function send(command: string, key: string, words: readonly Word[], once = false): Promise<unknown> {
    const name = session.key(key);
    return session.send(call(command, name, [name, ...words], once));
  }

  const delivery = ([id, payload, token, attempt]: Row): Delivery<Value> => ({
    id: id.toString(),
    payload: read(payload),
    token: token.toString(),
    attempt: Number(attempt),
  });

  return {
    /** Gives the job's id, or null if a job with this `id` is queued already. */
    async queuePush(key: string, payload: Bytes, options: PushOptions = {}): Promise<string | null> {
      return textOrNull(await send("QUEUEPUSH", key, [payload, ...pushOptions(options)], options.id === undefined));
    },

    /** Gives the jobs' ids. */
    async queuePushMany(key: string, payloads: readonly Bytes[], options: PushManyOptions = {}): Promise<string[]> {
      const words = [...counted(payloads), ...pushManyOptions(options)];
      return payloads.length === 0 ? [] : ((await send("QUEUEPUSHMANY", key, words, true)) as Buffer[]).map(String);
    },

    /** `worker` has the whole flow. */
    async queuePop(key: string, options: PopOptions = {}): Promise<Delivery<Value>[]> {
      const name = session.key(key);
      const request = call("QUEUEPOP", name, [name, ...popOptions(options)]);
      return (await session.sendOrWait<Row[]>(request, [key], options, (rows) => rows.length > 0)).map(delivery);
    },

    /** Pops from the first of the queues that has a job. */
    async queuePopAny(
      keys: readonly string[],
      options: PopAnyOptions = {},
    ): Promise<{ key: string; jobs: Delivery<Value>[] } | null> {
      const names = keys.map((key) => session.key(key));
      const request = call("QUEUEPOPANY", names[0], [...counted(names), ...popAnyOptions(options)]);
      const reply = await session.sendOrWait<[Buffer, Row[]] | null>(request, keys, options, (found) => found !== null);
      return reply && { key: session.withoutPrefix(reply[0]), jobs: reply[1].map(delivery) };
    },

    /** Gives how many jobs were finished. */
    async queueAck(key: string, tokens: string | readonly string[]): Promise<number> {
      return several(tokens).length === 0 ? 0 : Number(await send("QUEUEACK", key, several(tokens)));
    },

    async queueDead(
      key: string,
      action: "list" | "retry" | "purge",
      options: { count?: number } = {},
    ): Promise<{ id: string; payload: Value; attempts: number }[]> {
      const words = [action.toUpperCase(), ...deadOptions(options)];
      const rows = (await send("QUEUEDEAD", key, words, action !== "list")) as [Buffer, Buffer, unknown][];
      return rows.map(([id, payload, made]) => ({ id: String(id), payload: read(payload), attempts: Number(made) }));
    },

    async queueJob(key: string, id: string): Promise<JobInfo<Value> | null> {
      const reply = await send("QUEUEJOB", key, [id]);
      return reply === null ? null : fields(reply, read);
    },

    /** Only a null cursor ends the list. */
    async queueList<Which extends JobInfo<Value>["state"] | "repeats">(
      key: string,
      which: Which,
      options: PageOptions = {},
    ): Promise<{ cursor: string | null; items: Listed<Value, Which>[] }> {
      const words = [which.toUpperCase(), ...pageOptions(options)];
      const [next, maps] = (await send("QUEUELIST", key, words)) as [unknown, unknown[]];
      return { cursor: textOrNull(next), items: maps.map((map) => fields(map, read)) };
    },

    async queueEdit(key: string, id: string, changes: Pick<PushOptions, "delay" | "priority">): Promise<boolean> {
      return isOne(await send("QUEUEEDIT", key, [id, ...editOptions(changes)]));
    },

    /** Gives how many jobs and schedules were removed. */
    async queueCancel(key: string, ids: string | readonly string[]): Promise<number> {
      return several(ids).length === 0 ? 0 : Number(await send("QUEUECANCEL", key, several(ids)));
    },

    /** Creates or changes a schedule, and gives the milliseconds until its next run. */
    async queueRepeat(key: string, id: string, payload: Bytes, options: RepeatOptions): Promise<number> {
      const { every, cron, zone, ...run } = options;
      const words = [id, payload, ...scheduleOptions({ every, cron, zone }), ...runOptions(run)];
      return Number(await send("QUEUEREPEAT", key, words));
    },

    /** Changes only the settings that are given. 0 removes a bound. */
    async queueConfig(key: string, settings: QueueSettings): Promise<void> {
      await send("QUEUECONFIG", key, settingsOptions(settings));
    },
  };
}
