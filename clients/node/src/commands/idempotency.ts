import { randomUUID } from "node:crypto";
import type { Bytes } from "../codec.js";
import type { Session, WaitOptions } from "../connections/session.js";
import type { Duration } from "../duration.js";
import { isOne, type Read, textOrNull } from "./replies.js";
import { call, syntax, time, value, WAITS } from "./words.js";

export interface IdemBeginOptions extends WaitOptions {
  lease?: Duration;
  keep?: Duration;
  fingerprint?: Bytes;
  /** Default: a new one, which makes the call safe to send again. */
  token?: string;
}

export type Begun<Value> =
  | { status: "new" | "takeover"; result: null; token: string }
  | { status: "done"; result: Value; token: null }
  | { status: "busy"; result: null; token: null };

type Row = [status: Buffer, result: Buffer | null, token: Buffer | null];

const beginOptions = syntax<IdemBeginOptions>({
  ...WAITS,
  lease: time("LEASE"),
  keep: time("KEEP"),
  fingerprint: value("FINGERPRINT"),
  token: value("TOKEN"),
});

export const idempotencyCommands = <Value>(session: Session, read: Read<Value>) => ({
  /** `idempotent` has the whole flow. */
  async idemBegin(key: string, options: IdemBeginOptions = {}): Promise<Begun<Value>> {
    const name = session.key(key);
    const { token = randomUUID() } = options;
    const request = call("IDEMBEGIN", name, [name, ...beginOptions({ ...options, token })]);
    const row = await session.sendOrWait<Row>(request, [key], options, ([status]) => String(status) !== "busy");
    return { status: String(row[0]), result: row[1] && read(row[1]), token: textOrNull(row[2]) } as Begun<Value>;
  },

  /** Gives false if another caller has taken over. */
  async idemCommit(key: string, token: string, result: Bytes): Promise<boolean> {
    const name = session.key(key);
    return isOne(await session.send(call("IDEMCOMMIT", name, [name, token, result])));
  },
});
