import { type Commands, commands } from "./commands/index.js";
import type { Driver } from "./connections/driver.js";
import { type PatternsOptions, Session } from "./connections/session.js";
import { cacheFlows } from "./flows/cached.js";
import { idempotentFlow } from "./flows/idempotent.js";
import { lockFlow } from "./flows/lock.js";
import { topicFlows } from "./flows/topics.js";
import { workerFlow } from "./flows/worker.js";

export type { PatternsOptions };

type Flows = ReturnType<typeof cacheFlows> & ReturnType<typeof topicFlows>;

export interface Patterns extends Commands<string>, Flows {
  /** The same typed calls, which give values, payloads and members as Buffers. */
  readonly bytes: Commands<Buffer>;
  withLock: ReturnType<typeof lockFlow>;
  idempotent: ReturnType<typeof idempotentFlow>;
  worker: ReturnType<typeof workerFlow>;
  /** Stops workers and readers, lets their work finish, and closes this package's connections. Yours stays open. */
  close(): Promise<void>;
}

export function assemble(driver: Driver, options: PatternsOptions = {}): Patterns {
  const session = new Session(driver, options);
  const core = { session, commands: commands(session, (stored) => stored) };
  return {
    ...commands(session, (stored) => stored.toString()),
    ...cacheFlows(core),
    ...topicFlows(core),
    bytes: core.commands,
    withLock: lockFlow(core),
    idempotent: idempotentFlow(core),
    worker: workerFlow(core),
    close: () => session.close(),
  };
}
