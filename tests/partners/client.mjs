// The official TypeScript client's side of test_clients.py.
import assert from "node:assert/strict";
import { openSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";

// `require` finds the packages through NODE_PATH, which `import` does not.
const require = createRequire(import.meta.url);
const { Client, StreamableHTTPClientTransport } = require("@modelcontextprotocol/client");
const { StdioClientTransport } = require("@modelcontextprotocol/client/stdio");

const { command, url, token, era, revision, log, tool } = JSON.parse(process.argv[2]);
const transport = url
  ? new StreamableHTTPClientTransport(new URL(`${url}/mcp`), {
      requestInit: { headers: { Authorization: `Bearer ${token}` } },
    })
  : new StdioClientTransport({ command: command[0], args: [...command.slice(1), "mcp"], stderr: openSync(log, "a") });

let announced = [];
const onChanged = (_, tools) => {
  announced = tools ?? [];
};
const client = new Client(
  { name: "test", version: "1" },
  { versionNegotiation: { mode: era }, listChanged: { tools: { onChanged } } },
);
await client.connect(transport);
assert.equal(client.getNegotiatedProtocolVersion(), revision);

const names = async () => (await client.listTools()).tools.map(({ name }) => name);
assert.ok((await names()).includes("stock_level"));
const stock = await client.callTool({ name: "stock_level", arguments: { sku: "LMP-2041", location: "north" } });
assert.deepEqual(stock.structuredContent.stock, { north: 14 });

const file = `${command[2]}/tools/fresh.lua`;
writeFileSync(file, tool);
while (!announced.some(({ name }) => name === "fresh")) await sleep(20);
const before = await names();

writeFileSync(file, "tool {{");
while (!readFileSync(log, "utf8").includes("fresh.lua does not load")) await sleep(20);
assert.deepEqual(await names(), before);
assert.equal((await client.callTool({ name: "fresh", arguments: {} })).content[0].text, "here");
await client.close();
