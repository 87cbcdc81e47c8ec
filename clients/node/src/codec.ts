export type Bytes = string | Buffer;

/** How a flow turns your values into bytes and back. */
export interface Codec<T> {
  encode(value: T): Bytes;
  decode(stored: Buffer): T;
}

export const codecs = {
  text: (): Codec<string> => ({ encode: (value) => value, decode: (stored) => stored.toString() }),

  bytes: (): Codec<Buffer> => ({ encode: (value) => value, decode: (stored) => stored }),

  /** JSON has no `undefined`, so that is stored as the empty string. */
  json: <T>(): Codec<T> => ({
    encode: (value) => JSON.stringify(value) ?? "",
    decode: (stored) => (stored.length > 0 ? JSON.parse(stored.toString()) : undefined) as T,
  }),
};

/** The bytes to store. A flow returns these decoded, so that the first caller gets just what later ones will. */
export function encode<T>(codec: Codec<T>, value: T): Buffer {
  return Buffer.from(codec.encode(value));
}
