import { LONGEST_TIMER_MS } from "../duration.js";

/** What `race` gives when the time ran out. */
export const LATE = Symbol("late");

/** Waits for `work`, but for at most `ms`, and rejects when `signal` aborts. It leaves no timer or listener behind. */
export function race<T>(work: Promise<T>, ms: number, signal?: AbortSignal): Promise<T | typeof LATE> {
  let cleanUp: () => void;
  return new Promise<T | typeof LATE>((resolve, reject) => {
    const timer = setTimeout(resolve, Math.max(0, Math.min(ms, LONGEST_TIMER_MS)), LATE);
    const abort = (): void => reject(signal?.reason);
    cleanUp = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
    };
    signal?.addEventListener("abort", abort);
    if (signal?.aborted) abort();
    work.then(resolve, reject);
  }).finally(() => cleanUp());
}

/** Wakes a loop. A ring that comes while the loop is busy is kept for its next wait. */
export class Bell {
  #rung = false;
  #wake?: () => void;

  readonly ring = (): void => {
    this.#rung = true;
    this.#wake?.();
  };

  async wait(ms: number): Promise<void> {
    if (!this.#rung) await race(new Promise<void>((resolve) => (this.#wake = resolve)), ms);
    this.#rung = false;
  }
}
