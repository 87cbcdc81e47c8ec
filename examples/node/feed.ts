// A timeline: fan a post out to followers, then page through it as infinite scroll would.
import { type Client, connect, pattern } from "./client.js";

type Page = [cursor: string | null, rows: [member: string, stamp: number][]];

// In a cluster the keys of one call share a slot, so followers are grouped by a hash tag.
const timeline = (user: number): string => `timeline:{${user % 2}}:${user}`;

async function post(client: Client, id: string, followers: number[]): Promise<void> {
  for (const group of [0, 1]) {
    const keys = followers.filter((user) => user % 2 === group).map((user) => ({ key: timeline(user) }));
    if (keys.length > 0) await pattern(client, "FEEDFANOUT", keys.length, ...keys, 500, id, "TTL", "30d");
  }
}

async function* pages(client: Client, user: number, size: number): AsyncGenerator<string[]> {
  let cursor: string | null = null;
  do {
    const from: string[] = cursor ? ["CURSOR", cursor] : [];
    const [next, rows]: Page = await pattern<Page>(client, "FEEDREAD", { key: timeline(user) }, size, ...from);
    yield rows.map(([member]) => member);
    cursor = next;
  } while (cursor);
}

const client = connect("app:");
for (let id = 1; id <= 5; id++) await post(client, `post:${id}`, [1, 2, 3]);
for await (const page of pages(client, 3, 2)) console.log(page.join(" "));
// A feed is a sorted set, and native commands get the same prefix.
console.log(`${await client.zcard(timeline(2))} posts`);
await client.quit();
