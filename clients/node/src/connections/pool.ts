import type { Connection, Driver } from "./driver.js";

const IDLE_MS = 10_000;
/** After a failure to connect, as when the server is at `maxclients`. */
const REST_MS = 1000;

/** Connections for calls that wait. They are opened on demand, and closed when idle. */
export class Pool {
  readonly #idle: { connection: Connection; timer: NodeJS.Timeout }[] = [];
  #size = 0;
  #restUntil = 0;

  constructor(
    private readonly driver: Driver,
    private readonly most: number,
    private readonly report: (error: unknown) => void,
  ) {}

  /** Gives nothing if the pool is full or can't connect. It never waits for another caller's connection. */
  async take(): Promise<Connection | undefined> {
    const idle = this.#idle.pop();
    if (idle) {
      clearTimeout(idle.timer);
      return idle.connection;
    }
    if (this.#size >= this.most || performance.now() < this.#restUntil) return undefined;
    this.#size++;
    try {
      return await this.driver.connect();
    } catch (error) {
      this.#size--;
      this.#restUntil = performance.now() + REST_MS;
      this.report(error);
      return undefined;
    }
  }

  giveBack(connection: Connection): void {
    // Timers fire in the order of the list, so the one that fires is always the first entry's.
    this.#idle.push({ connection, timer: setTimeout(() => this.#closeOldest(), IDLE_MS).unref() });
  }

  discard(connection: Connection): void {
    this.#size--;
    connection.close();
  }

  closeIdle(): void {
    while (this.#idle.length > 0) this.#closeOldest();
  }

  #closeOldest(): void {
    const oldest = this.#idle.shift();
    if (!oldest) return;
    clearTimeout(oldest.timer);
    this.discard(oldest.connection);
  }
}
