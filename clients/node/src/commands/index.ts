import type { Session } from "../connections/session.js";
import { boardCommands } from "./boards.js";
import { cacheCommands } from "./cache.js";
import { feedCommands } from "./feeds.js";
import { idempotencyCommands } from "./idempotency.js";
import { leaseCommands } from "./leases.js";
import { limitCommands } from "./limits.js";
import { lockCommands } from "./locks.js";
import { operationCommands } from "./operations.js";
import { queueCommands } from "./queues.js";
import type { Read } from "./replies.js";
import { topicCommands } from "./topics.js";

/** A typed call for each command. */
export function commands<Value>(session: Session, read: Read<Value>) {
  return {
    ...limitCommands(session),
    ...leaseCommands(session),
    ...lockCommands(session),
    ...cacheCommands(session, read),
    ...idempotencyCommands(session, read),
    ...queueCommands(session, read),
    ...topicCommands(session, read),
    ...feedCommands(session, read),
    ...boardCommands(session, read),
    ...operationCommands(session),
  };
}

export type Commands<Value> = ReturnType<typeof commands<Value>>;

/** What a flow is built on. */
export interface Core {
  session: Session;
  commands: Commands<Buffer>;
}
