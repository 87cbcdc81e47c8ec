import type { Bytes } from "../codec.js";
import type { Session, WaitOptions } from "../connections/session.js";
import type { Duration } from "../duration.js";
import { isOne, type Read } from "./replies.js";
import { call, choice, list, syntax, time, value, WAITS, word } from "./words.js";

export interface ConsumeOptions extends WaitOptions {
  count?: number;
  retryAfter?: Duration;
  /** Moves a message that has had `tries` deliveries to the stream `key`. */
  dead?: { key: string; tries: number };
  from?: "start" | "now";
  /** The ids of finished messages. */
  ack?: readonly string[];
  seen?: string;
}

export interface Message<Value> {
  id: string;
  /** Empty for an entry that was added by `XADD` with no field of this name. */
  message: Value;
}

export interface Batch<Item> {
  /** Whether messages that this reader had not finished may be gone. */
  gap: boolean;
  messages: Item[];
}

type Entry = [id: Buffer, fields: Buffer[], attempt?: unknown];
type Reply = [gap: unknown, entries: Entry[]];

const publishOptions = syntax<{ channel?: string }>({ channel: value("CHANNEL") });
const replayOptions = syntax<{ count?: number }>({ count: value("COUNT") });

export function topicCommands<Value>(session: Session, read: Read<Value>) {
  const consumeOptions = syntax<ConsumeOptions>({
    ...WAITS,
    count: value("COUNT"),
    retryAfter: time("RETRYAFTER"),
    dead: ({ key, tries }) => ["TRIES", tries, "DEAD", session.key(key)],
    from: choice("FROM"),
    ack: list("ACK"),
    seen: value("SEEN"),
  });

  function message([id, fields]: Entry): Message<Value> {
    const stored = fields.find((_, index) => index % 2 === 1 && String(fields[index - 1]) === "message");
    return { id: String(id), message: read(stored ?? Buffer.alloc(0)) };
  }

  return {
    /** Gives the message's id. A channel is not a key, so it gets no prefix. */
    async publish(key: string, cap: number, body: Bytes, options: { channel?: string } = {}): Promise<string> {
      const name = session.key(key);
      return String(await session.send(call("PUBLISH", name, [name, cap, body, ...publishOptions(options)], true)));
    },

    /** Reads what came after `lastId`, or from the beginning with "0". `subscribe` has the whole flow. */
    async replay(key: string, lastId: string, options: { count?: number } = {}): Promise<Batch<Message<Value>>> {
      const name = session.key(key);
      const request = call("REPLAY", name, [name, lastId, ...replayOptions(options)]);
      const [gap, entries] = (await session.send(request)) as Reply;
      return { gap: isOne(gap), messages: entries.map(message) };
    },

    /** `consumer` has the whole flow. */
    async consume(
      key: string,
      group: string,
      consumer: string,
      options: ConsumeOptions = {},
    ): Promise<Batch<Message<Value> & { attempt: number }>> {
      const name = session.key(key);
      const request = call("CONSUME", name, [name, group, consumer, ...consumeOptions(options)]);
      const isServed = ([gap, entries]: Reply): boolean => isOne(gap) || entries.length > 0;
      const [gap, entries] = await session.sendOrWait(request, [key, group], options, isServed);
      return { gap: isOne(gap), messages: entries.map((entry) => ({ ...message(entry), attempt: Number(entry[2]) })) };
    },

    /** The server's own `XACK`. Gives how many messages were finished. */
    async topicAck(key: string, group: string, ids: readonly string[]): Promise<number> {
      const route = session.key(key);
      if (ids.length === 0) return 0;
      return Number(await session.send({ name: "XACK", route, args: [route, group].concat(ids).map(word) }));
    },
  };
}
