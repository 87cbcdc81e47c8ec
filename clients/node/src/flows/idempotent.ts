import { randomUUID } from "node:crypto";
import { type Codec, codecs, encode } from "../codec.js";
import type { IdemBeginOptions } from "../commands/idempotency.js";
import type { Core } from "../commands/index.js";
import type { Duration } from "../duration.js";
import { BusyError, LeaseLostError, ServerError } from "../errors.js";
import { Heartbeat } from "./heartbeat.js";

export interface IdempotentOptions<T> extends Omit<IdemBeginOptions, "token"> {
  /** How long an attempt outlives a process that dies. The work may take longer. Default 30 s. */
  lease?: Duration;
  /** How long a duplicate waits for the first one's result. Default 30 s. */
  wait?: Duration;
  /** Default: JSON. */
  codec?: Codec<T>;
}

export interface Attempt {
  /** An earlier attempt ended with no result, and may have done some of the work. */
  takeover: boolean;
  /** Aborts when the lease is lost. */
  signal: AbortSignal;
}

export function idempotentFlow({ session, commands }: Core) {
  /**
   * Runs `work` until it has succeeded once for this key, and gives that result to every caller. Rejects with
   * `BusyError` if the wait runs out, and with `LeaseLostError` if another caller has taken over.
   */
  return async function idempotent<T>(
    key: string,
    work: (attempt: Attempt) => T | Promise<T>,
    options: IdempotentOptions<T> = {},
  ): Promise<T> {
    const { lease = "30s", wait = "30s", codec = codecs.json<T>(), ...rest } = options;
    const token = randomUUID();
    const begun = await commands.idemBegin(key, { ...rest, lease, wait, token }).catch((error: unknown) => {
      // A grant may have been on its way. If this fails too, the lease runs out.
      if (!(error instanceof ServerError)) {
        session.detach(commands.release(key, token, { untried: true }).catch(() => undefined));
      }
      throw error;
    });
    if (begun.status === "done") return codec.decode(begun.result);
    if (begun.status === "busy") throw new BusyError(key);
    const heartbeat = new Heartbeat(key, lease, () => commands.extend(key, token, lease), session.report);
    let result: Buffer;
    try {
      result = encode(codec, await work({ takeover: begun.status === "takeover", signal: heartbeat.signal }));
    } catch (error) {
      heartbeat.stop();
      await commands.release(key, token).catch(session.report);
      throw error;
    }
    heartbeat.stop();
    if (!(await commands.idemCommit(key, token, result))) throw new LeaseLostError(key);
    return codec.decode(result);
  };
}
