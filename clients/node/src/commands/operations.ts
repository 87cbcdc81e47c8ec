import type { Session } from "../connections/session.js";
import { fields } from "./replies.js";
import type { KeyState, LimitState, LockState, QueueState } from "./states.js";
import { call, elsewhere, syntax, value, type Word } from "./words.js";

export interface ListOptions {
  /** A glob, matched after the client's `keyPrefix`. */
  match?: string;
  top?: number;
}

export interface AuditOptions extends ListOptions {
  depth?: number;
}

export interface AuditReport {
  keys: number;
  bytes: number;
  prefixes: { prefix: string; keys: number; bytes: number; no_ttl: number; biggest: string }[];
  findings: { id: string; message: string }[];
}

export interface StateOf {
  locks: LockState;
  queues: QueueState;
  limits: LimitState;
}

const LIST = { match: elsewhere, top: value("TOP") };
const listOptions = syntax<ListOptions>(LIST);
const auditOptions = syntax<AuditOptions>({ ...LIST, depth: value("DEPTH") });

export function operationCommands(session: Session) {
  function scan(command: string, words: Word[], { match = "*" }: ListOptions): Promise<unknown[]> {
    // Latin-1 keeps every byte of the prefix as it is.
    const prefix = Buffer.from(session.driver.prefix).toString("latin1");
    const glob = Buffer.concat([Buffer.from(prefix.replace(/[\\*?[\]]/g, "\\$&"), "latin1"), Buffer.from(match)]);
    return session.scan(call(command, undefined, [...words, "MATCH", glob]));
  }

  return {
    /** Gives null for a missing key. */
    async inspect(key: string): Promise<KeyState | null> {
      const name = session.key(key);
      const reply = await session.send(call("INSPECT", name, [name]));
      return reply === null ? null : fields<KeyState>(reply);
    },

    /** In a cluster, gives the top keys of one primary after another. */
    async list<Kind extends keyof StateOf>(
      kind: Kind,
      options: ListOptions = {},
    ): Promise<{ key: string; state: StateOf[Kind] }[]> {
      const replies = await scan("LIST", [kind.toUpperCase(), ...listOptions(options)], options);
      const rows = (replies as [Buffer, unknown][][]).flat();
      return rows.map(([key, map]) => ({ key: session.withoutPrefix(key), state: fields(map) }));
    },

    /** Gives a report for each primary. */
    async audit(options: AuditOptions = {}): Promise<AuditReport[]> {
      const replies = await scan("AUDIT", [...auditOptions(options), "FORMAT", "JSON"], options);
      return replies.map((reply) => JSON.parse(String(reply)) as AuditReport);
    },

    /** Gives the lines of a report for each primary. */
    async auditText(options: AuditOptions = {}): Promise<string[][]> {
      const replies = await scan("AUDIT", [...auditOptions(options), "FORMAT", "TEXT"], options);
      return (replies as Buffer[][]).map((lines) => lines.map(String));
    },

    /** The server's own `UNLINK`, as for ending a lockout. Gives whether there was a key. */
    async unlink(key: string): Promise<boolean> {
      const route = session.key(key);
      return Number(await session.send({ name: "UNLINK", route, args: [route] })) > 0;
    },
  };
}
