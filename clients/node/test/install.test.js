import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, it } from "node:test";
import { promisify } from "node:util";
import { HOST, startServer } from "./servers.js";

const PACKAGE = join(import.meta.dirname, "..");
const scratch = mkdtempSync(join(tmpdir(), "patterns-install-"));
const server = await startServer();
after(() => server.stop().then(() => rmSync(scratch, { recursive: true })));

const run = async (cwd, program, ...words) => (await promisify(execFile)(program, words, { cwd })).stdout.trim();

// Packing compiles, so it is done on a copy, away from the files that the other tests are running.
const checkout = join(scratch, "checkout");
for (const name of ["src", "package.json", "tsconfig.json"]) {
  cpSync(join(PACKAGE, name), join(checkout, name), { recursive: true });
}
symlinkSync(join(PACKAGE, "node_modules"), join(checkout, "node_modules"));

/** Makes an application that has this package and one of the two clients, and runs a file in it. */
async function runApp(source, client, file, code) {
  const app = join(scratch, client);
  mkdirSync(app);
  writeFileSync(join(app, "package.json"), "{}");
  await run(app, "npm", "install", "--offline", "--no-audit", "--install-links", source);
  symlinkSync(join(PACKAGE, "node_modules", client), join(app, "node_modules", client));
  writeFileSync(join(app, file), code);
  return run(app, process.execPath, file);
}

// Neither program closes the package's connections: it must still end when its own client does.
const CONTEND = `Promise.all([1, 2].map((n) => patterns.withLock("k", () => new Promise((r) => setTimeout(r, 50, n)))))`;

it("installs from a tarball, and is imported beside ioredis alone", async () => {
  const tarball = join(checkout, await run(checkout, "npm", "pack", "--silent"));
  const code = `import { Redis } from "ioredis";
    import { createPatterns } from "redis-patterns/ioredis";
    const client = new Redis(${server.port}, "${HOST}");
    const patterns = createPatterns(client);
    console.log(String(await ${CONTEND}));
    await client.quit();
    setTimeout(() => console.log("still running"), 5000).unref();`;
  assert.equal(await runApp(tarball, "ioredis", "app.mjs", code), "1,2");
});

it("installs from a checkout, and is required beside node-redis alone", async () => {
  rmSync(join(checkout, "dist"), { recursive: true, force: true });
  const code = `const client = require("redis").createClient({ url: "redis://${HOST}:${server.port}" });
    const patterns = require("redis-patterns/node-redis").createPatterns(client);
    client.connect().then(() => ${CONTEND}).then(String).then(console.log).then(() => client.close());
    setTimeout(() => console.log("still running"), 5000).unref();`;
  assert.equal(await runApp(checkout, "redis", "app.cjs", code), "1,2");
});
