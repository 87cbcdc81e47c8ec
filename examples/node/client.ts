// Connects with ioredis, and tells it where the keys of a PATTERN command are.
//
// ioredis knows no module's keys. Through `redis.call`, it would ignore `keyPrefix` for them, and
// in a cluster it would send each command to a random node and wait for the redirect.
import { Cluster, Command, Redis } from "ioredis";

export type Client = Redis | Cluster;

/** Reads REDIS_PORT, REDIS_PROTOCOL (2 or 3) and REDIS_CLUSTER. */
export function connect(keyPrefix: string): Client {
  const node = { host: "127.0.0.1", port: Number(process.env.REDIS_PORT ?? 6379) };
  const protocol = process.env.REDIS_PROTOCOL === "2" ? 2 : 3;
  return process.env.REDIS_CLUSTER
    ? new Cluster([node], { keyPrefix, redisOptions: { protocol } })
    : new Redis({ ...node, keyPrefix, protocol });
}

/** Marks an argument as a key. */
export interface Key {
  key: string;
}

export function pattern<Reply>(client: Client, name: string, ...args: (Key | string | number)[]): Promise<Reply> {
  const prefixed = ({ key }: Key): string => (client.options.keyPrefix ?? "") + key;
  const words = args.map((arg) => (typeof arg === "object" ? prefixed(arg) : arg));
  const command = new Command(`PATTERN.${name}`, words, { replyEncoding: "utf8" });
  command.getKeys = (): string[] => args.filter((arg) => typeof arg === "object").map(prefixed);
  return client.sendCommand(command) as Promise<Reply>;
}
