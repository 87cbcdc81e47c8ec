import type { Bytes } from "../codec.js";
import type { Session } from "../connections/session.js";
import type { Duration } from "../duration.js";
import { number, type Read } from "./replies.js";
import { call, counted, flag, syntax, time, value } from "./words.js";

/** The board doesn't store these, so pass the same on every call. */
interface Order {
  lowWins?: boolean;
  firstWins?: boolean;
}

export interface BoardAddOptions extends Order {
  /** Default `best`. */
  mode?: "best" | "incr" | "set";
  cap?: number;
  ttl?: Duration;
}

export interface BoardReadOptions extends Order {
  offset?: number;
  around?: Bytes;
  members?: readonly Bytes[];
}

const ORDER = { lowWins: flag("LOWWINS"), firstWins: flag("FIRSTWINS") };
const addOptions = syntax<BoardAddOptions>({
  ...ORDER,
  mode: (mode) => [mode.toUpperCase()],
  cap: value("CAP"),
  ttl: time("TTL"),
});
const readOptions = syntax<BoardReadOptions>({
  ...ORDER,
  offset: value("OFFSET"),
  around: value("AROUND"),
  members: (members) => ["MEMBERS", ...counted(members)],
});

export const boardCommands = <Value>(session: Session, read: Read<Value>) => ({
  /** The rank is null for a member who was cut by `cap`. */
  async boardAdd(
    key: string,
    score: number,
    member: Bytes,
    options: BoardAddOptions = {},
  ): Promise<{ rank: number | null; score: number; size: number }> {
    const name = session.key(key);
    const request = call("BOARDADD", name, [name, score, member, ...addOptions(options)], options.mode === "incr");
    const [rank, stored, size] = (await session.send(request)) as unknown[];
    return { rank: rank === null ? null : Number(rank), score: number(stored), size: Number(size) };
  },

  async boardRead(
    key: string,
    count: number,
    options: BoardReadOptions = {},
  ): Promise<{ rank: number; member: Value; score: number }[]> {
    const name = session.key(key);
    const request = call("BOARDREAD", name, [name, count, ...readOptions(options)]);
    const rows = (await session.send(request)) as [unknown, Buffer, unknown][];
    return rows.map(([rank, member, score]) => ({ rank: Number(rank), member: read(member), score: number(score) }));
  },
});
