// The loop that a worker and a consumer share: take as many items as there are free slots, run them, and send the
// acknowledgements of the finished ones with the next take.
import { Bell } from "../connections/race.js";
import type { Running, Session } from "../connections/session.js";
import type { Duration } from "../duration.js";

/**
 * A take is never cut short, since the server could be handing out an item at that very moment. So it waits only this
 * long, which is then also the longest that an idle loop takes to stop.
 */
export const TAKE_WAIT: Duration = "1s";
/** After an error. */
export const REST_MS = 1000;
/** Keeps one call short for the server. */
const BATCH = 1000;

export interface Source<Item> {
  take(count: number, acks: string[]): Promise<Item[]>;
  /** Gives what acknowledges the item, or nothing if it failed. Never rejects. */
  run(item: Item): Promise<string | undefined>;
  ack(acks: string[]): Promise<unknown>;
  /** Returns an item that arrived after `stop`. Without this, such an item is run. */
  giveBack?(item: Item): Promise<unknown>;
}

export class Pump<Item> implements Running {
  readonly #bell = new Bell();
  readonly #finished: Promise<void>;
  readonly #acks: string[] = [];
  /** Acknowledgements that are on their way, apart from a take. */
  #acking = Promise.resolve();
  #busy = 0;
  #taking = false;
  #gathering = false;
  #stopping = false;

  constructor(
    private readonly session: Session,
    private readonly source: Source<Item>,
    private readonly concurrency: number,
  ) {
    if (!Number.isInteger(concurrency) || concurrency < 1) {
      throw new RangeError(`concurrency must be a whole number from 1 up, not ${JSON.stringify(concurrency)}`);
    }
    session.running.add(this);
    this.#finished = this.#loop().finally(() => session.running.delete(this));
  }

  stop(): Promise<void> {
    this.#stopping = true;
    this.#bell.ring();
    return this.#finished;
  }

  async #loop(): Promise<void> {
    while (!this.#stopping) {
      if (this.#busy === this.concurrency || !(await this.#take())) {
        this.#flush();
        await this.#bell.wait(REST_MS);
      }
    }
    for (this.#flush(); this.#busy > 0; this.#flush()) await this.#bell.wait(REST_MS);
    await this.#acking;
    // One more try for any that have just failed.
    this.#flush();
    await this.#acking;
  }

  async #take(): Promise<boolean> {
    const acks = this.#acks.splice(0, BATCH);
    this.#flush();
    this.#taking = true;
    try {
      const items = await this.source.take(Math.min(this.concurrency - this.#busy, BATCH), acks);
      for (const item of items) void this.#run(item);
      return true;
    } catch (error) {
      this.#acks.push(...acks);
      this.session.report(error);
      return false;
    } finally {
      this.#taking = false;
    }
  }

  async #run(item: Item): Promise<void> {
    this.#busy++;
    if (this.#stopping && this.source.giveBack) await this.source.giveBack(item).catch(this.session.report);
    else {
      const ack = await this.source.run(item);
      if (ack !== undefined) this.#acks.push(ack);
    }
    this.#busy--;
    if (this.#gathering) return;
    // Items that end in one turn of the event loop share a call. A take that is under way may wait, and they must not.
    this.#gathering = true;
    setImmediate(() => {
      this.#gathering = false;
      if (this.#taking) this.#flush();
      else this.#bell.ring();
    });
  }

  #flush(): void {
    while (this.#acks.length > 0) {
      const acks = this.#acks.splice(0, BATCH);
      const sent = this.source.ack(acks).catch((error: unknown) => {
        this.#acks.push(...acks);
        this.session.report(error);
      });
      this.#acking = this.#acking.then(async () => void (await sent));
    }
  }
}
