// A call that waits blocks its connection, so it never waits on the user's client. It waits in the first of these
// places that has room, and so no number of waiters can hold up a release, or a waiter on another key:
//
// - in the server, on a connection from the pool;
// - here, asking again every so often, if the pool is full;
// - here, in order and at no cost, behind `PER_LINE` others that wait for the same thing.
import { fromMillis } from "../duration.js";
import type { Request } from "./driver.js";
import type { Pool } from "./pool.js";
import { LATE, race } from "./race.js";

/** Enough that the server has the next waiter at hand, and few enough that one hot key can't use up the pool. */
const PER_LINE = 16;
const POLL_MS = 50;
/** A connection that is silent for this long past its `WAIT` is taken to be dead. */
const GRACE_MS = 5000;
/** A longer wait is made of several. */
const LONGEST_WAIT_MS = 12 * 3_600_000;

export interface Waiter {
  request: Request;
  /** Equal for calls that the server would put in one line. */
  line: string;
  deadline: number;
  signal: AbortSignal;
  isServed(reply: unknown): boolean;
  /** Sends the request on the user's client, with no `WAIT`. */
  tryNow(): Promise<unknown>;
}

interface Line {
  active: number;
  behind: Set<() => void>;
}

export class Waiting {
  readonly #lines = new Map<string, Line>();

  constructor(private readonly pool: Pool) {}

  /** Gives the reply that served the waiter, or else the last one. */
  async wait(waiter: Waiter): Promise<unknown> {
    const line = this.#lines.get(waiter.line) ?? { active: 0, behind: new Set() };
    this.#lines.set(waiter.line, line);
    let admit = (): void => undefined;
    try {
      if (line.active < PER_LINE) line.active++;
      else {
        const turn = new Promise<void>((resolve) => line.behind.add((admit = resolve)));
        while (line.behind.has(admit) && left(waiter) > 0) await race(turn, left(waiter), waiter.signal);
      }
      return await this.#ask(waiter);
    } finally {
      // One who was still behind has no place to pass on.
      if (!line.behind.delete(admit)) this.#passOn(waiter.line, line);
    }
  }

  #passOn(name: string, line: Line): void {
    const [next] = line.behind;
    if (next) {
      line.behind.delete(next);
      next();
    } else if (--line.active === 0) this.#lines.delete(name);
  }

  async #ask(waiter: Waiter): Promise<unknown> {
    for (;;) {
      const parked = left(waiter) > 0 ? await this.#park(waiter) : undefined;
      waiter.signal.throwIfAborted();
      const reply = parked ? parked.reply : await waiter.tryNow();
      if (waiter.isServed(reply) || left(waiter) <= 0) return reply;
      if (!parked) await race(new Promise(() => undefined), Math.min(POLL_MS, left(waiter)), waiter.signal);
    }
  }

  /**
   * Gives nothing if there is no connection, or after any error: a broken connection, a key that moved, a failover.
   * The try on the user's client that follows gets any error that lasts.
   */
  async #park(waiter: Waiter): Promise<{ reply: unknown } | undefined> {
    const { request, signal } = waiter;
    const taking = this.pool.take();
    const connection = await race(taking, left(waiter), signal).catch((): typeof LATE => LATE);
    if (connection === LATE) {
      void taking.then((late) => late && this.pool.discard(late));
      return undefined;
    }
    if (!connection) return undefined;
    const ms = Math.max(1, Math.min(left(waiter), LONGEST_WAIT_MS));
    const sent = connection.send({ ...request, args: [...request.args, "WAIT", fromMillis(ms)] });
    const reply = await race(sent, ms + GRACE_MS, signal).catch(() => LATE);
    if (reply === LATE) {
      this.pool.discard(connection);
      return undefined;
    }
    this.pool.giveBack(connection);
    return { reply };
  }
}

const left = (waiter: Waiter): number => waiter.deadline - performance.now();
