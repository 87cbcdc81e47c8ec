// The entry point for node-redis.
import type { Bytes } from "./codec.js";
import { type Driver, type Request, start } from "./connections/driver.js";
import { ReplyLostError } from "./errors.js";
import { assemble, type Patterns, type PatternsOptions } from "./patterns.js";

export * from "./index.js";

// The types of node-redis differ with each protocol and set of modules, so these name only the parts in use.
interface Common {
  readonly isOpen: boolean;
  duplicate(overrides?: object): unknown;
  connect(): Promise<unknown>;
  destroy(): unknown;
  on(event: string, listener: () => void): unknown;
  subscribe(channel: string, listener: () => void): Promise<unknown>;
  unsubscribe(channel: string): Promise<unknown>;
}

interface Single extends Common {
  sendCommand(args: Bytes[], options?: object): Promise<unknown>;
  clientInfo(): Promise<{ db: number }>;
}

interface Cluster extends Common {
  readonly masters: unknown[];
  nodeClient(node: never): Single | Promise<Single>;
  sendCommand(key: Bytes | undefined, isReadonly: boolean, args: Bytes[], options?: object): Promise<unknown>;
}

type Client = Single | Cluster;

interface Settings {
  keyPrefix?: Bytes;
  socket?: object;
  defaults?: { socket?: object };
}

const isCluster = (client: Client): client is Cluster => "masters" in client;

function settings(client: Client): Settings {
  const { options, _options } = client as { options?: Settings; _options?: Settings };
  return (isCluster(client) ? _options : options) ?? {};
}

/** A mapping is keyed by the byte that starts a RESP type. This one replaces any that the user has set. */
const AS_BUFFERS = { typeMapping: { ["$".charCodeAt(0)]: Buffer, ["+".charCodeAt(0)]: Buffer } };

async function send(client: Client, { name, args, route }: Request): Promise<unknown> {
  const words = [name, ...args];
  try {
    return await (isCluster(client)
      ? client.sendCommand(route, false, words, AS_BUFFERS)
      : client.sendCommand(words, AS_BUFFERS));
  } catch (cause) {
    const { message, syscall } = cause as NodeJS.ErrnoException;
    const broke = message === "Socket closed unexpectedly" || syscall === "read" || syscall === "write";
    throw broke ? new ReplyLostError(name, { cause }) : cause;
  }
}

async function duplicate(client: Client, overrides: object): Promise<[copy: Client, close: () => void]> {
  const { socket, defaults } = settings(client);
  const patient = { socketTimeout: undefined, ...overrides };
  const copy = client.duplicate({
    commandOptions: { timeout: undefined },
    clientSideCache: undefined,
    ...(isCluster(client)
      ? { minimizeConnections: true, defaults: { ...defaults, socket: { ...defaults?.socket, ...patient } } }
      : { socket: { ...socket, ...patient } }),
  }) as Client;
  const close = (): void => void (copy.isOpen && copy.destroy());
  await start(copy, close);
  return [copy, close];
}

function driver(client: Client): Driver {
  return {
    prefix: settings(client).keyPrefix ?? "",
    isCluster: isCluster(client),
    send: (request) => send(client, request),
    onEnd: (listener) => client.on(isCluster(client) ? "disconnect" : "end", listener),

    async connect() {
      // A copy doesn't follow a SELECT, and only the server can tell which database the client is in.
      const db = isCluster(client) ? undefined : (await client.clientInfo()).db;
      const [copy, close] = await duplicate(client, { reconnectStrategy: false });
      if (db !== undefined) {
        await send(copy, { name: "SELECT", args: [String(db)] }).catch((error: unknown) => {
          close();
          throw error;
        });
      }
      const primaries = (): (Single | Promise<Single>)[] =>
        isCluster(copy) ? copy.masters.map((node) => copy.nodeClient(node as never)) : [copy];
      return {
        send: (request) => send(copy, request),
        sendToPrimaries: (request) => Promise.all(primaries().map(async (node) => send(await node, request))),
        close,
      };
    },

    async connectSubscriber({ onMessage, onReconnect }) {
      const [copy, close] = await duplicate(client, {});
      copy.on("ready", onReconnect);
      return {
        subscribe: (name) => copy.subscribe(name, () => onMessage(name)),
        unsubscribe: (name) => copy.unsubscribe(name),
        close,
      };
    },
  };
}

/** Call this once for a client from `createClient` or `createCluster`, and share the result. */
export function createPatterns(client: Client, options?: PatternsOptions): Patterns {
  return assemble(driver(client), options);
}
