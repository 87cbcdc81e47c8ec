// Never run. `make lint` checks that what a user would write compiles, and that mistakes don't.
import { rateLimit } from "express-rate-limit";
import { Cluster, Redis } from "ioredis";
import { createClient, createCluster } from "redis";
import { PatternStore } from "redis-patterns/express-rate-limit";
import { codecs, createPatterns } from "redis-patterns/ioredis";
import { createPatterns as onNodeRedis } from "redis-patterns/node-redis";

const patterns = createPatterns(new Redis());
createPatterns(new Redis({ replyMapping: "resp3" }));
createPatterns(new Cluster([]));
onNodeRedis(createClient());
onNodeRedis(createClient({ RESP: 2 }));
onNodeRedis(createCluster({ rootNodes: [] }));
rateLimit({ store: new PatternStore(patterns, { prefix: "api:" }) });

(await patterns.cached("k", async () => 1, { ttl: "5m" })) satisfies number;
(await patterns.withLock("k", ({ fence }) => fence)) satisfies number;
(await patterns.idempotent("k", () => ({ ok: true }))) satisfies { ok: boolean };
(await patterns.bytes.queuePop("q"))[0]?.payload satisfies Buffer | undefined;
const page = await patterns.cachedPage([1], (ids) => new Map(ids.map((id) => [id, "x"])), { ttl: "5m", key: String });
page satisfies (string | undefined)[];
patterns.worker("q", ({ payload }) => payload satisfies string);
patterns.worker("q", ({ payload }) => payload.to satisfies string, { codec: codecs.json<{ to: string }>() });

const read = await patterns.cacheGet("k");
if (read.status === "hit") read.value satisfies string;

// @ts-expect-error A duration has a unit.
await patterns.lock("k", 30);
// @ts-expect-error A schedule has one of the two.
await patterns.queueRepeat("q", "id", "x", { every: "1h", cron: "* * * * *" });
// @ts-expect-error A payload is text or bytes.
await patterns.queuePush("q", { to: "me" });
