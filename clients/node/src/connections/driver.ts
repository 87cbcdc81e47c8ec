// What this package needs from a Redis client. `ioredis.ts` and `node-redis.ts` each provide it.
import type { Bytes } from "../codec.js";

export interface Request {
  name: string;
  /** Keys have their prefix already. */
  args: Bytes[];
  /** The key that a cluster routes by. */
  route?: Bytes;
}

/**
 * Sends a request at most once, and rejects with `ReplyLostError` if the connection breaks under it.
 * Text in the reply is a `Buffer`.
 */
export type Send = (request: Request) => Promise<unknown>;

/** A connection of this package's own, on which a call may wait for as long as it likes. */
export interface Connection {
  send: Send;
  sendToPrimaries(request: Request): Promise<unknown[]>;
  close(): void;
}

/** A connection for pub/sub. It subscribes again by itself after a reconnect. */
export interface Subscriber {
  subscribe(channel: string): Promise<unknown>;
  unsubscribe(channel: string): Promise<unknown>;
  close(): void;
}

export interface SubscriberEvents {
  onMessage(channel: string): void;
  onReconnect(): void;
}

export interface Driver {
  readonly prefix: Bytes;
  readonly isCluster: boolean;
  /** Sends on the user's own client, where nothing may wait. */
  send: Send;
  connect(): Promise<Connection>;
  connectSubscriber(events: SubscriberEvents): Promise<Subscriber>;
  /** Calls back when the user's client has closed for good. */
  onEnd(listener: () => void): void;
}

/** Connects a copy of the user's client, and closes it if that fails, so that it doesn't go on trying. */
export async function start(
  copy: { on(event: "error", listener: () => void): unknown; connect(): Promise<unknown> },
  close: () => void,
): Promise<void> {
  // A failure reaches the call that it affects. An error event with no listener would end the process.
  copy.on("error", () => undefined);
  try {
    await copy.connect();
  } catch (error) {
    close();
    throw error;
  }
}
