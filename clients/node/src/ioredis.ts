// The entry point for ioredis.
import type { Socket } from "node:net";
import { type Cluster, Command, type Redis, type RedisOptions } from "ioredis";
import { type Driver, type Request, start } from "./connections/driver.js";
import { ReplyLostError } from "./errors.js";
import { assemble, type Patterns, type PatternsOptions } from "./patterns.js";

export * from "./index.js";

type Client = Redis<"legacy" | "resp3"> | Cluster<"legacy" | "resp3">;

const isCluster = (client: Client): client is Cluster<"legacy" | "resp3"> => client.isCluster;

/** ioredis knows no module's keys, and after a reconnect it sends again whatever had no reply. This fixes both. */
class SentOnce extends Command {
  replyLost = false;
  #socket?: Socket;

  constructor(private readonly request: Request) {
    super(request.name, request.args);
  }

  override getKeys(): (string | Buffer)[] {
    return this.request.route === undefined ? [] : [this.request.route];
  }

  override toWritable(socket: Socket): string | Buffer {
    // A redirect leaves the first socket open. ioredis expects a reply in any case, so a PING takes the call's place.
    this.replyLost ||= this.#socket?.destroyed === true;
    if (this.replyLost) return "*1\r\n$4\r\nPING\r\n";
    this.#socket = socket;
    // The calls of one tick share one write, and so one read and one AOF write in the server.
    if (!socket.writableCorked) {
      socket.cork();
      process.nextTick(() => socket.uncork());
    }
    return super.toWritable(socket);
  }
}

async function send(client: Client, request: Request): Promise<unknown> {
  const command = new SentOnce(request);
  try {
    const reply = await client.sendCommand(command);
    if (!command.replyLost) return reply;
  } catch (error) {
    // With `autoResendUnfulfilledCommands` off, ioredis gives up on the command by itself.
    const aborted = (error as Error).message === "Command aborted due to connection close";
    if (!command.replyLost && !aborted) throw error;
  }
  throw new ReplyLostError(request.name);
}

function duplicate(client: Client, overrides: Pick<RedisOptions, "retryStrategy" | "autoResubscribe">): Client {
  const own = { lazyConnect: true, enableOfflineQueue: true };
  const patient = { commandTimeout: undefined, socketTimeout: undefined };
  if (isCluster(client)) {
    const redisOptions = { ...client.options.redisOptions, ...patient };
    return client.duplicate([], { ...own, redisOptions });
  }
  // `options.db` doesn't follow a SELECT.
  return client.duplicate({ ...own, ...patient, ...overrides, db: client.condition?.select ?? client.options.db });
}

function driver(client: Client): Driver {
  return {
    prefix: client.options.keyPrefix ?? "",
    isCluster: client.isCluster,
    send: (request) => send(client, request),
    onEnd: (listener) => client.on("end", listener),

    async connect() {
      const copy = duplicate(client, { retryStrategy: null });
      const close = (): void => copy.disconnect();
      await start(copy, close);
      const primaries = (): Client[] => (isCluster(copy) ? copy.nodes("master") : [copy]);
      return {
        send: (request) => send(copy, request),
        sendToPrimaries: (request) => Promise.all(primaries().map((node) => send(node, request))),
        close,
      };
    },

    async connectSubscriber({ onMessage, onReconnect }) {
      const copy = duplicate(client, { autoResubscribe: true });
      const close = (): void => copy.disconnect();
      await start(copy, close);
      copy.on("messageBuffer", (channel: Buffer) => onMessage(channel.toString()));
      copy.on("ready", onReconnect);
      return { subscribe: (name) => copy.subscribe(name), unsubscribe: (name) => copy.unsubscribe(name), close };
    },
  };
}

/** Call this once for a client, and share the result. */
export function createPatterns(client: Client, options?: PatternsOptions): Patterns {
  return assemble(driver(client), options);
}
