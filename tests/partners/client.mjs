// The test of the official TypeScript client. test_clients.py runs it, and passes its settings as JSON.
import assert from "node:assert/strict";
import { openSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";

// `require` finds the packages through NODE_PATH, which `import` does not.
const require = createRequire(import.meta.url);
const { Client, StreamableHTTPClientTransport } = require("@modelcontextprotocol/client");
const { StdioClientTransport } = require("@modelcontextprotocol/client/stdio");

const settings = JSON.parse(process.argv[2]);

function createTransport() {
  if (settings.url) {
    const headers = { Authorization: `Bearer ${settings.token}` };
    return new StreamableHTTPClientTransport(new URL(`${settings.url}/mcp`), { requestInit: { headers } });
  }
  const [command, ...args] = settings.command;
  return new StdioClientTransport({ command, args: [...args, "mcp"], stderr: openSync(settings.log, "a") });
}

async function toolNames(client) {
  const { tools } = await client.listTools();
  return tools.map((tool) => tool.name);
}

// test_clients.py sets the time limit.
async function waitUntil(condition) {
  while (!condition()) {
    await sleep(20);
  }
}

let announcedTools = [];
function onChanged(_error, tools) {
  announcedTools = tools ?? [];
}

const client = new Client(
  { name: "test", version: "1" },
  { versionNegotiation: { mode: settings.mode }, listChanged: { tools: { onChanged } } },
);
await client.connect(createTransport());
assert.equal(client.getNegotiatedProtocolVersion(), settings.protocolVersion);

// A tool is listed and can be called.
assert.ok((await toolNames(client)).includes("stock_level"));
const stock = await client.callTool({ name: "stock_level", arguments: { sku: "LMP-2041", location: "north" } });
assert.deepEqual(stock.structuredContent.stock, { north: 14 });

// A new tool is announced.
const file = `${settings.root}/tools/fresh.lua`;
writeFileSync(file, settings.newTool);
await waitUntil(() => announcedTools.some((tool) => tool.name === "fresh"));
const namesBefore = await toolNames(client);

// A file that fails to load keeps its last good version.
writeFileSync(file, "tool {{");
await waitUntil(() => readFileSync(settings.log, "utf8").includes("fresh.lua does not load"));
assert.deepEqual(await toolNames(client), namesBefore);
const result = await client.callTool({ name: "fresh", arguments: {} });
assert.equal(result.content[0].text, "here");

await client.close();
