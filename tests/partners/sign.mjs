// Prints a signature that a sender's own library makes. test_webhooks.py passes the request as JSON.
import { createRequire } from "node:module";

// `require` finds the packages through NODE_PATH, which `import` does not.
const require = createRequire(import.meta.url);
const { scheme, secret, body, id, timestamp } = JSON.parse(process.argv[2]);

const signers = {
  github: () => require("@octokit/webhooks-methods").sign(secret, body),
  stripe: () => require("stripe").webhooks.generateTestHeaderString({ payload: body, secret, timestamp }),
  standard: () => new (require("standardwebhooks").Webhook)(secret).sign(id, new Date(timestamp * 1000), body),
};
process.stdout.write(await signers[scheme]());
