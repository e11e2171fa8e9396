//! The MCP server, on stdio and over HTTP.

mod authentication;
mod elicitation;
mod http;
mod sse;
mod stdio;

use crate::support::*;

const TOOLS: &str = r#"
tool "object" {
  description = "d",
  returns = { a = t.integer() },
  annotations = { readOnlyHint = true },
  run = function()
    print "noise"
    return { a = 1 }
  end,
}
tool "picture" { description = "d", run = function() return content.list { "see", content.image "iVBORw0KGgo=" } end }
tool "fails" { description = "d", run = function() error "no" end }
tool "steps" { description = "d", run = function(_, ctx)
  ctx.progress(1, 2, "half")
  ctx.progress(2, 2)
  return "done"
end }
tool "spin" { description = "d", timeout = 600, run = function(_, ctx)
  ctx.log "spinning"
  while true do pcall(function() while true do end end) end
end }
tool "nap" { description = "d", run = function(_, ctx)
  ctx.log "napping"
  ctx.sleep(1)
  return "rested"
end }
"#;

fn hub() -> TestHub {
    TestHub::new(&[("tools/a.lua", TOOLS)])
}

/// A running server, and a token for `ana`.
fn serve(hub: &TestHub) -> (Server, String) {
    (Server::start(hub, ""), hub.ok("token create ana"))
}
