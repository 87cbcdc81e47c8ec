import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { type Codec, codecs } from "../codec.js";
import type { Core } from "../commands/index.js";
import type { ConsumeOptions, Message } from "../commands/topics.js";
import { checkNames } from "../commands/words.js";
import { Bell } from "../connections/race.js";
import type { Running } from "../connections/session.js";
import { millis } from "../duration.js";
import { GapError } from "../errors.js";
import { Pump, REST_MS, type Source, TAKE_WAIT } from "./pump.js";

interface ReaderOptions<T> {
  /** Called before the messages that follow a loss. Default: `onError` gets a `GapError`. */
  onGap?: () => unknown;
  /** Default: text. */
  codec?: Codec<T>;
}

export interface ConsumerOptions<T> extends ReaderOptions<T>, Pick<ConsumeOptions, "retryAfter" | "dead" | "from"> {
  /** How many messages are handled at once. Default 1. */
  concurrency?: number;
  /** Default: the host's name and a random suffix. */
  name?: string;
}

export interface SubscribeOptions<T> extends ReaderOptions<T> {
  /** The channel that `publish` is given. */
  channel: string;
  /** The last id that this reader has seen, or "0" for all that the topic has. Default: only new messages. */
  after?: string;
}

type Delivered<T> = Message<T> & { attempt: number };

/** How often a subscription reads with no word from its channel, which may have lost a message unnoticed. */
const CHECK_MS = 5000;
const PAGE = 100;

export function topicFlows({ session, commands }: Core) {
  /** What the two kinds of reader share. Neither function rejects. */
  function reader<T, Extra>(key: string, handle: (message: Message<T> & Extra) => unknown, options: ReaderOptions<T>) {
    const { onGap = () => session.report(new GapError(key)), codec = codecs.text() as Codec<unknown> } = options;
    session.key(key);
    if (typeof handle !== "function") throw new TypeError("a reader's handler must be a function");
    return {
      gap: () => Promise.resolve().then(onGap).catch(session.report),

      async deliver(entry: Message<Buffer> & Extra): Promise<string | undefined> {
        try {
          await handle({ ...entry, message: codec.decode(entry.message) as T });
          return entry.id;
        } catch (cause) {
          session.report(new Error(`message ${entry.id} of ${JSON.stringify(key)} failed`, { cause }));
          return undefined;
        }
      },
    };
  }

  async function newestId(key: string): Promise<string> {
    const route = session.key(key);
    const newest = await session.send({ name: "XREVRANGE", route, args: [route, "+", "-", "COUNT", "1"] });
    return String((newest as Buffer[][])[0]?.[0] ?? "0");
  }

  return {
    /**
     * Runs `handle` for this process's share of a group's messages. A message is acknowledged when it returns. One
     * that throws, or takes longer than `retryAfter`, is delivered again.
     */
    consumer<T = string>(
      key: string,
      group: string,
      handle: (message: Delivered<T>) => unknown,
      options: ConsumerOptions<T> = {},
    ): Running {
      checkNames(options, ["concurrency", "name", "retryAfter", "dead", "from", "onGap", "codec"]);
      const { concurrency = 1, name = `${hostname()}-${randomUUID().slice(0, 8)}`, retryAfter, dead, from } = options;
      if (retryAfter !== undefined) millis(retryAfter);
      const { gap, deliver } = reader<T, { attempt: number }>(key, handle, options);
      let seen: string | undefined;
      const source: Source<Delivered<Buffer>> = {
        async take(count, ack) {
          const asked = { count, ack, seen, retryAfter, dead, from, wait: TAKE_WAIT };
          const batch = await commands.consume(key, group, name, asked);
          // An id from before a loss would report that loss again with every call.
          seen = batch.messages.at(-1)?.id ?? (batch.gap ? undefined : seen);
          if (batch.gap) await gap();
          return batch.messages;
        },
        run: deliver,
        ack: (ids) => commands.topicAck(key, group, ids),
      };
      return new Pump(session, source, concurrency);
    },

    /**
     * Runs `handle` for each message, in order and once, and catches up after a disconnect. A message whose handler
     * throws is reported and passed over.
     */
    async subscribe<T = string>(
      key: string,
      handle: (message: Message<T>) => unknown,
      options: SubscribeOptions<T>,
    ): Promise<Running> {
      checkNames(options, ["channel", "after", "onGap", "codec"]);
      if (typeof options?.channel !== "string")
        throw new TypeError("subscribe needs the channel that publish is given");
      const { gap, deliver } = reader<T, unknown>(key, handle, options);
      // The channel only says when to read. Messages come from the topic, so there is no live stream to merge with
      // the replayed one, and a slow handler leaves its backlog in the server.
      const bell = new Bell();
      let last = options.after ?? (await newestId(key));
      let stopping = false;
      const read = () => commands.replay(key, last, { count: PAGE });

      async function follow(first: Awaited<ReturnType<typeof read>>): Promise<void> {
        let gapAfter: string | undefined;
        for (let batch: typeof first | undefined = first; !stopping;) {
          if (batch?.gap && gapAfter !== last) {
            gapAfter = last;
            await gap();
          }
          for (const entry of batch?.messages ?? []) {
            if (stopping) return;
            await deliver(entry);
            last = entry.id;
          }
          if (batch?.messages.length !== PAGE) await bell.wait(batch ? CHECK_MS : REST_MS);
          if (!stopping) batch = await read().catch((error: unknown) => void session.report(error));
        }
      }

      await session.channels.listen(options.channel, bell.ring);
      const forget = () => session.channels.forget(options.channel, bell.ring);
      // The first read is awaited, so that a bad id or a key of another type is the caller's error.
      const first = await read().catch(async (error: unknown) => {
        await forget();
        throw error;
      });
      const running: Running = {
        stop() {
          stopping = true;
          bell.ring();
          return finished;
        },
      };
      session.running.add(running);
      const finished = follow(first)
        .finally(forget)
        .finally(() => session.running.delete(running));
      return running;
    },
  };
}
