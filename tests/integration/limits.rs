//! What keeps one caller or one script from stalling the others. `benches/` has the timings.

use crate::support::*;

#[test]
fn the_rate_limit_refuses_only_the_token_that_exceeds_it() {
    let hub = TestHub::new(&[("hub.lua", "hub 'desk' { limits = { rate = 3 } }")]);
    let server = Server::start(&hub, "");
    let ana = hub.ok("token create ana");
    let ben = hub.ok("token create ben");

    let mut responses = (0..10_000).map(|_| server.get("/api/runs/none", &ana));
    let refused = responses.find(|response| response.status == 429).expect("no request was refused");
    assert_snapshot!(text(&refused.json()["error"]), @r"
    a token may make 3 requests a second
      help: to allow more, raise the hub's `limits.rate`
    ");
    assert_eq!(refused.headers["retry-after"], "1");
    assert_eq!(server.get("/api/tools", &ben).status, 200);
    eventually("ana is served again", || server.get("/api/tools", &ana).status == 200);
}

#[test]
fn endless_calls_block_neither_a_quick_call_nor_their_own_cancellation() {
    let tools = [
        tool("endless_loop", "timeout = '10m',", "(function() while true do end end)()"),
        tool("endless_match", "timeout = '10m',", "('a'):rep(40):find(('a*'):rep(14) .. 'b')"),
        tool("quick", "", "'here'"),
    ];
    let hub = TestHub::new(&[("tools/all.lua", &tools.concat())]);
    let mut client = McpClient::new(&hub, "");
    let mut ids = Vec::new();
    for _ in 0..5 {
        ids.push(client.send("tools/call", json!({ "name": "endless_loop" })));
        ids.push(client.send("tools/call", json!({ "name": "endless_match" })));
    }
    assert_eq!(client.text("quick"), "here");

    for id in &ids {
        client.notify("notifications/cancelled", json!({ "requestId": id }));
    }
    eventually("every call is cancelled", || column(&hub.json("audit --outcome cancelled"), "tool").len() == ids.len());
}

#[test]
fn hundreds_of_calls_can_wait_in_parallel() {
    const CALLS: usize = 200;
    // No call returns until all of them have started.
    let meet = format!(
        r#"
        tool 'meet' {{ description = 'd', run = function(_, ctx)
          ctx.store.add 'started'
          while ctx.store.get 'started' < {CALLS} do ctx.sleep '200ms' end
          return 'met'
        end }}"#
    );
    let hub = TestHub::new(&[("tools/meet.lua", &meet)]);
    let mut client = McpClient::new(&hub, "");
    let ids: Vec<_> = (0..CALLS).map(|_| client.send("tools/call", json!({ "name": "meet" }))).collect();
    for id in ids {
        assert_eq!(McpClient::text_of(&client.answer(id)), "met");
    }
}

/// Some of these declarations have side effects, so a call cannot skip them to save time.
const MANY_LUA_TOOLS: &str = r#"local seen = 0
local function note() seen = seen + 1 return 'd' end
tool "a" { description = "d", run = function(args, ctx) return 'a' end }
tool 'counts' { description = note(), run = function() return seen end }
tool "b" { description = "d", run = function(args, ctx) return 'b' end }
tool 'sets' { description = (function() SET = 'yes' return 'd' end)(), run = function() end }
tool 'also' { description = note(), run = function() return SET end }
for _, n in ipairs { 'x', 'y' } do
tool(n) { description = 'd', run = function() return n end }
end
tool "fails" { description = "d", run = function(args, ctx) return error 'here' end }
"#;

#[test]
fn a_lua_tool_among_many_sees_the_effects_of_its_whole_file() {
    let hub = TestHub::new(&[("tools/many.lua", MANY_LUA_TOOLS)]);
    let mut client = McpClient::new(&hub, "");
    assert_eq!(client.text("b"), "b");
    assert_eq!(client.text("counts"), "2");
    assert_eq!(client.text("also"), "yes");
    assert_eq!(client.text("y"), "y");
}

#[test]
fn an_error_in_a_lua_tool_among_many_has_the_right_line() {
    let hub = TestHub::new(&[("tools/many.lua", MANY_LUA_TOOLS)]);
    let mut client = McpClient::new(&hub, "");
    assert_snapshot!(client.text("fails"), @r"
    here
      --> tools/many.lua:11
    ");
}

#[test]
fn a_rhai_tool_among_many_sees_its_files_constants() {
    let script = r#"const START = 10;
tool("r1", #{ description: "d", run: || START + 1 });
tool("r2", #{ description: "d", run: || START + 2 });
tool("r3", #{ description: "d", run: || START + 3 });
tool("r4", #{ description: "d", run: || START + 4 });
tool("r5", #{ description: "d", run: || START + 5 });
"#;
    let hub = TestHub::new(&[("tools/many.rhai", script)]);
    let mut client = McpClient::new(&hub, "");
    assert_eq!(client.text("r1"), "11");
    assert_eq!(client.text("r5"), "15");
}
