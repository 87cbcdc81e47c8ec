// Turns typed arguments into the words of a command. Only what a client would mangle without a word is checked here,
// such as an object that would be sent as "[object Object]". Ranges and limits are the server's to judge.
import type { Bytes } from "../codec.js";
import type { Call } from "../connections/session.js";
import { type Duration, fromMillis, millis } from "../duration.js";

export type Word = Bytes | number;

export function word(value: Word): Bytes {
  if (typeof value === "string" || Buffer.isBuffer(value)) return value;
  if (typeof value === "number") return String(value);
  throw new TypeError(`expected a string, a Buffer or a number, not ${value === null ? "null" : typeof value}`);
}

export const duration = (value: Duration): string => fromMillis(millis(value));

/** One value or several, as a list. */
export const several = <T>(value: T | readonly T[]): readonly T[] => (Array.isArray(value) ? value : [value as T]);

/** A list after its length. */
export function counted(list: readonly Word[]): Word[] {
  if (!Array.isArray(list)) throw new TypeError(`expected an array, not ${typeof list}`);
  return [list.length, ...list];
}

/** A `PATTERN` command, routed by `route`. */
export function call(name: string, route: Bytes | undefined, words: readonly Word[], once = false): Call {
  return { name: `PATTERN.${name}`, route, args: words.map(word), once };
}

/** For each option, the words that it becomes. The type makes sure that none is left out. */
export type Syntax<Options> = { [Name in keyof Options]-?: (value: NonNullable<Options[Name]>) => readonly Word[] };

/** Refuses a misspelt option, which would otherwise be ignored. */
export function checkNames(given: object, known: readonly string[]): void {
  for (const name in given) {
    if (!known.includes(name)) throw new TypeError(`unknown option "${name}": expected one of ${known.join(", ")}`);
  }
}

/** Makes the function that writes a command's options. */
export function syntax<Options extends object>(parts: Syntax<Options>): (options: Options) => Word[] {
  const names = Object.keys(parts);
  return (options) => {
    checkNames(options, names);
    let words: Word[] = [];
    for (const name in options) {
      const given = options[name];
      // Null goes on, to be refused: a token that is null must not turn into a call without one.
      if (given !== undefined) words = words.concat(parts[name](given as NonNullable<typeof given>));
    }
    return words;
  };
}

export const flag = (keyword: string) => (on: boolean) => (on ? [keyword] : []);
export const value = (keyword: string) => (given: Word) => [keyword, given];
export const time = (keyword: string) => (given: Duration) => [keyword, duration(given)];
export const choice = (keyword: string) => (given: string) => [keyword, given.toUpperCase()];
/** An empty list is the same as none. */
export const list = (keyword: string) => (given: readonly Word[]) => (given.length ? [keyword, ...counted(given)] : []);
/** Null, which a loop over pages starts with, is the same as none. */
export const cursor = (given: string) => (given ? ["CURSOR", given] : []);
/** For an option that something else takes care of. */
export const elsewhere = (): Word[] => [];

export const WAITS = { wait: elsewhere, signal: elsewhere };
