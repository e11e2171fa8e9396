//! Secrets pass unchanged between scripts, and appear nowhere else.

mod keys;
mod masking;
mod rotation;

use crate::support::*;

const SECRET: &str = "s3cr3t/va+lue&9";
const PASSWORD: &str = "correct-horse-77";

/// Scripts return a secret's length to show that they got the real value and not `[secret]`.
const SCRIPTS: &str = r#"
local uses = { secrets = { "TOKEN" }, tools = { "length", "guarded" }, exec = { "sh" } }

tool "length" { description = "d", params = { text = t.string() }, run = function(args) return #args.text end }

tool "guarded" { description = "d", params = { text = t.string() }, approval = { by = "p" }, run = function(args)
  return #args.text
end }

tool "login" { description = "d", params = { password = t.string():secret():max(20) }, uses = uses, run = function(args, ctx)
  ctx.log("with " .. args.password)
  return ctx.tools.length { text = args.password }
end }

tool "leaky" { description = "d", uses = uses, run = function(_, ctx)
  local token = ctx.secrets.TOKEN
  print(token)
  ctx.log(url.encode(token))
  ctx.progress(1, 2, token)
  ctx.store.set("kept", { token })
  return { [token] = base64.encode(token), length = ctx.tools.length { text = ctx.store.get("kept")[1] } }
end }

tool "crashes" { description = "d", uses = uses, run = function(_, ctx)
  ctx.exec { "sh", "-c", "echo $0 >&2; false", ctx.secrets.TOKEN }
end }

flow "carries" { description = "d", params = { password = t.string():secret() }, uses = uses, run = function(args, job)
  local token = job.step("fetch", function(ctx) return ctx.secrets.TOKEN end)
  job.approve("go", { by = "p", show = { token, args.password } })
  local length = job.step("use " .. token, function(ctx) return ctx.tools.guarded { text = token .. args.password } end)
  return { length, token }
end }"#;

/// `TOKEN` is [`SECRET`], and `ben` can approve.
fn hub_with_secrets() -> TestHub {
    let hub = TestHub::new(&[(".env", &format!("TOKEN='{SECRET}'")), ("tools/a.lua", SCRIPTS)]);
    hub.ok("grant ben p");
    hub
}
