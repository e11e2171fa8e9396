// Prints a signature that a sender's own library makes. test_webhooks.py passes the request as JSON.
import { createRequire } from "node:module";

// `require` finds the packages through NODE_PATH, which `import` does not.
const require = createRequire(import.meta.url);
const { scheme, secret, body, id, timestamp } = JSON.parse(process.argv[2]);

// This package is only for `import`.
const octokit = `${process.env.NODE_PATH}/@octokit/webhooks-methods/dist-node/index.js`;

const signers = {
  github: async () => (await import(octokit)).sign(secret, body),
  stripe: () => require("stripe").webhooks.generateTestHeaderString({ payload: body, secret, timestamp }),
  standard: () => new (require("standardwebhooks").Webhook)(secret).sign(id, new Date(timestamp * 1000), body),
};
process.stdout.write(await signers[scheme]());
