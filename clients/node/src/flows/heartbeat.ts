import { type Duration, LONGEST_TIMER_MS, millis } from "../duration.js";
import { LeaseLostError } from "../errors.js";
import { LATE, race } from "../connections/race.js";

/** Keeps a lease that has just been granted, and tells when it is lost. */
export class Heartbeat {
  readonly #ttlMs: number;
  /** Counted from when the last good extension was sent, so it is never later than the server's. */
  #deadline: number;
  #timer?: NodeJS.Timeout;
  #stopped = false;
  #lost?: LeaseLostError;
  /** Made on first use, since it costs more than a quick job does. */
  #controller?: AbortController;

  constructor(
    private readonly key: string,
    ttl: Duration,
    private readonly extend: () => Promise<boolean>,
    private readonly report: (error: unknown) => void,
  ) {
    this.#ttlMs = millis(ttl);
    this.#deadline = performance.now() + this.#ttlMs;
    this.#beatIn(this.#ttlMs / 3);
  }

  /** Aborts when the server says that the lease is gone, or when it runs out with no word from the server. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.#lost) this.#controller.abort(this.#lost);
    return this.#controller.signal;
  }

  /** Whether the lease still holds by this clock. Unlike the signal, it is right after a blocked event loop too. */
  get isLive(): boolean {
    return !this.#lost && performance.now() < this.#deadline;
  }

  stop(): void {
    this.#stopped = true;
    clearTimeout(this.#timer);
  }

  #beatIn(ms: number): void {
    this.#timer = setTimeout(() => void this.#beat(), Math.max(0, Math.min(ms, LONGEST_TIMER_MS)));
  }

  async #beat(): Promise<void> {
    const sent = performance.now();
    const outcome = await race(this.extend(), this.#deadline - sent).catch(this.report);
    if (this.#stopped) return;
    if (outcome === true) {
      this.#deadline = sent + this.#ttlMs;
      this.#beatIn(sent + this.#ttlMs / 3 - performance.now());
    } else if (outcome !== false && outcome !== LATE && this.isLive) {
      this.#beatIn(Math.min(this.#ttlMs / 10, this.#deadline - performance.now()));
    } else {
      this.#lost = new LeaseLostError(this.key);
      this.#controller?.abort(this.#lost);
    }
  }
}
