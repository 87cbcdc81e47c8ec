// Reads replies in either protocol. Text is always a Buffer. A number can be text too, as a score is in RESP2.

/** Turns a stored value into a string, or leaves it a Buffer. */
export type Read<Value> = (stored: Buffer) => Value;

export const number = (reply: unknown): number => Number(String(reply).replace("inf", "Infinity"));

export const isOne = (reply: unknown): boolean => Number(reply) === 1;

export const textOrNull = (reply: unknown): string | null => (reply === null ? null : String(reply));

/** A map's entries. RESP2 sends them as one flat list. */
function entries(map: unknown): [string, unknown][] {
  if (!Array.isArray(map)) return Object.entries(map as object);
  return Array.from({ length: map.length / 2 }, (_, index) => [String(map[2 * index]), map[2 * index + 1]]);
}

/** A map as an object with names in camel case. In the module's maps, a list is always a list of maps. */
export function fields<Shape>(map: unknown, readPayload: Read<unknown> = String): Shape {
  const read = (name: string, field: unknown): unknown => {
    if (Buffer.isBuffer(field)) return name === "payload" ? readPayload(field) : field.toString();
    if (Array.isArray(field)) return field.map((inner) => fields(inner, readPayload));
    return field === null ? null : Number(field);
  };
  const camel = (name: string): string => name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
  return Object.fromEntries(entries(map).map(([name, field]) => [camel(name), read(name, field)])) as Shape;
}
