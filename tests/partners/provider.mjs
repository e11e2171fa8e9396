// A certified OpenID Connect provider with its built-in sign-in page, which takes any password.
import { createRequire } from "node:module";

// `require` finds the packages through NODE_PATH, which `import` does not.
const { default: Provider } = createRequire(import.meta.url)("oidc-provider");

const { port, secret, hub, groups } = JSON.parse(process.argv[2]);

function findAccount(_context, name) {
  const claims = { sub: name, email: `${name}@shop.example`, email_verified: true, groups: groups[name] ?? [] };
  return { accountId: name, claims: () => claims };
}

new Provider(`http://localhost:${port}`, {
  clients: [{ client_id: "hub", client_secret: secret, redirect_uris: [`${hub}/auth/callback`] }],
  claims: { email: ["email", "email_verified"], groups: ["groups"] },
  pkce: { required: () => true },
  findAccount,
}).listen(port, "127.0.0.1");
