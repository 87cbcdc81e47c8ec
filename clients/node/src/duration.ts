/** A time with its unit. A bare number is refused, since it means milliseconds in Node and seconds in Redis. */
export type Duration = `${number}${"ms" | "s" | "m" | "h" | "d"}`;

const UNITS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** The longest timer that this package sets. Node fires one of more than 24 days at once. */
export const LONGEST_TIMER_MS = 86_400_000;

export function millis(duration: Duration): number {
  const [, amount, unit = ""] = /^(\d*\.?\d+(?:e-\d+)?)([a-z]+)$/.exec(duration) ?? [];
  const ms = Number(amount) * (UNITS[unit] ?? NaN);
  if (Number.isNaN(ms)) {
    throw new TypeError(
      `invalid duration ${JSON.stringify(duration)}: expected a number and ms, s, m, h or d, as "30s"`,
    );
  }
  return ms;
}

/** Rounds up, so that a positive time never becomes 0. */
export const fromMillis = (ms: number): Duration => `${Math.ceil(ms)}ms`;
