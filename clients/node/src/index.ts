// All that doesn't depend on the client. `createPatterns` is in "redis-patterns/ioredis" and "redis-patterns/node-redis".
export { type Bytes, type Codec, codecs } from "./codec.js";
export * from "./errors.js";
export { JobError } from "./flows/worker.js";

export type { BoardAddOptions, BoardReadOptions } from "./commands/boards.js";
export type { CacheGetOptions, CacheRead, CacheSetOptions } from "./commands/cache.js";
export type { FeedPage, FeedPushOptions, FeedReadOptions } from "./commands/feeds.js";
export type { Begun, IdemBeginOptions } from "./commands/idempotency.js";
export type { Commands } from "./commands/index.js";
export type { ReleaseOptions } from "./commands/leases.js";
export type { Algorithm, Limit, RateLimitOptions, Verdict } from "./commands/limits.js";
export type { Grant, LockOptions } from "./commands/locks.js";
export type * from "./commands/states.js";
export type { AuditOptions, AuditReport, ListOptions } from "./commands/operations.js";
export type {
  Delivery,
  JobInfo,
  PageOptions,
  PopAnyOptions,
  PopOptions,
  PushManyOptions,
  PushOptions,
  QueueSettings,
  RepeatInfo,
  RepeatOptions,
} from "./commands/queues.js";
export type { Batch, ConsumeOptions, Message } from "./commands/topics.js";
export type { Running, WaitOptions } from "./connections/session.js";
export type { Duration } from "./duration.js";
export type { CachedOptions, CachedPageOptions, LoadPage } from "./flows/cached.js";
export type { Attempt, IdempotentOptions } from "./flows/idempotent.js";
export type { HeldLock, WithLockOptions } from "./flows/lock.js";
export type { ConsumerOptions, SubscribeOptions } from "./flows/topics.js";
export type { Job, WorkerOptions } from "./flows/worker.js";
export type { Patterns, PatternsOptions } from "./patterns.js";
