import type { Driver, Subscriber } from "./driver.js";

type Listener = () => void;

/** Shares one pub/sub connection among all subscriptions. It is open only while there are some. */
export class Channels {
  readonly #channels = new Map<string, Set<Listener>>();
  #subscriber?: Subscriber;
  /** Changes are made one at a time, so that an unsubscribe can't overtake the subscribe that follows it. */
  #changes: Promise<unknown> = Promise.resolve();

  constructor(private readonly driver: Driver) {}

  /** `listener` is called after each message, and after a reconnect, when some may have been missed. */
  listen(channel: string, listener: Listener): Promise<void> {
    return this.#inTurn(async () => {
      this.#subscriber ??= await this.driver.connectSubscriber({
        onMessage: (name) => this.#notify(name),
        onReconnect: () => this.#channels.forEach((_, name) => this.#notify(name)),
      });
      if (!this.#channels.has(channel)) await this.#subscriber.subscribe(channel);
      this.#channels.set(channel, (this.#channels.get(channel) ?? new Set<Listener>()).add(listener));
    });
  }

  forget(channel: string, listener: Listener): Promise<void> {
    return this.#inTurn(async () => {
      const listeners = this.#channels.get(channel);
      if (!listeners?.delete(listener) || listeners.size > 0) return;
      this.#channels.delete(channel);
      // If this fails, the cost is some messages that nobody listens to.
      if (this.#channels.size > 0) await this.#subscriber?.unsubscribe(channel).catch(() => undefined);
    });
  }

  #notify(channel: string): void {
    this.#channels.get(channel)?.forEach((listener) => listener());
  }

  #inTurn(change: () => Promise<void>): Promise<void> {
    const changed = this.#changes.then(change).finally(() => {
      if (this.#channels.size > 0) return;
      this.#subscriber?.close();
      this.#subscriber = undefined;
    });
    this.#changes = changed.catch(() => undefined);
    return changed;
  }
}
