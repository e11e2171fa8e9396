// The official TypeScript client, given only a URL. It prints the address to open, and then what it could do.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { createRequire } from "node:module";

// `require` finds the packages through NODE_PATH, which `import` does not.
const require = createRequire(import.meta.url);
const { Client, StreamableHTTPClientTransport, UnauthorizedError } = require("@modelcontextprotocol/client");

const [url, mode] = process.argv.slice(2);
const listener = createServer((_request, response) => response.end("Done")).listen(0, "127.0.0.1");
await once(listener, "listening");
const redirectUrl = `http://127.0.0.1:${listener.address().port}/callback`;

const saved = {};
const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: "TypeScript client", redirect_uris: [redirectUrl] },
  redirectToAuthorization: (address) => console.log(address.href),
};
for (const name of ["clientInformation", "tokens", "codeVerifier", "discoveryState"]) {
  authProvider[name] = () => saved[name];
  authProvider[`save${name[0].toUpperCase()}${name.slice(1)}`] = (value) => {
    saved[name] = value;
  };
}
const newTransport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });
const newClient = () => new Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });

const callback = once(listener, "request");
const transport = newTransport();
await assert.rejects(newClient().connect(transport), UnauthorizedError);
const [request] = await callback;
await transport.finishAuth(new URL(request.url, redirectUrl).searchParams);

const client = newClient();
await client.connect(newTransport());
const { tools } = await client.listTools();

// The hub refuses this as it would an expired token.
const first = saved.tokens;
saved.tokens = { ...first, access_token: `${first.access_token}0` };
const answer = await client.callTool({ name: "books", arguments: {} }).catch((error) => error);
assert.notEqual(saved.tokens.refresh_token, first.refresh_token);

console.log(JSON.stringify({ tools: tools.map((tool) => tool.name), answer: answer.content?.[0].text ?? null }));
await client.close();
process.exit();
