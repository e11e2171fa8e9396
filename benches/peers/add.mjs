// The `add` tool on the official TypeScript SDK: on stdio, or over HTTP when given a port.
import { createServer } from "node:http";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const inputSchema = z.object({ a: z.number(), b: z.number() });

function buildServer() {
  const server = new McpServer({ name: "peer", version: "1" });
  server.registerTool("add", { description: "Add.", inputSchema }, ({ a, b }) => ({
    content: [{ type: "text", text: `${a + b}` }],
  }));
  return server;
}

const port = Number(process.argv[2]);
if (port) {
  const handler = createMcpHandler(buildServer, { responseMode: "json" });
  createServer(toNodeHandler(handler)).listen(port, "127.0.0.1");
} else {
  serveStdio(buildServer);
}
