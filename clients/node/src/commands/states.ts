// What `INSPECT` shows for each type of key.
import type { Algorithm } from "./limits.js";

export interface LimitState {
  type: "ratelimit";
  counts: { algo: Algorithm; windowMs: number; used: number; resetAfterMs: number; previous: number; ageMs: number }[];
  penaltyMs: number;
  bookedMs: number;
  refused: number;
}

export interface LockState {
  type: "lock";
  held: number;
  holders: { owner: string; fence: number; ttlMs: number; heldMs: number; permits: number | "shared" }[];
  waiters: number;
}

export interface CacheState {
  type: "cache";
  state: "fresh" | "stale" | "empty";
  bytes: number;
  freshMs: number;
  usableMs: number;
  loadMs: number;
  leaseMs: number;
  fallbackMs: number;
  pauseMs: number;
  tags: number;
  waiters: number;
}

export interface TagState {
  type: "tag";
  ttlMs: number;
}

export interface IdempotencyState {
  type: "idempotency";
  state: "in-progress" | "abandoned" | "done";
  leaseMs: number;
  ttlMs: number;
  fingerprint: string;
  resultBytes: number;
  waiters: number;
}

export interface QueueState {
  type: "queue";
  ready: number;
  delayed: number;
  leased: number;
  dead: number;
  oldestReadyMs: number;
  groups: number;
  repeats: number;
  paused: 0 | 1;
  concurrency: number;
  groupConcurrency: number;
  rateLimit: number;
  rateWindowMs: number;
  waiters: number;
}

export type KeyState = LimitState | LockState | CacheState | TagState | IdempotencyState | QueueState;
