//! Connectors, against servers that misbehave, and against hubrun itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use axum::http::StatusCode;
use axum::response::IntoResponse;

use crate::flows::trace;
use crate::support::*;

fn server(name: &str, word: &str, fields: &str) -> String {
    format!("mcp '{name}' {{ command = 'python3', args = {{ 'server.py', '{word}' }}, {fields} }}\n")
}

fn hub(files: &[(&str, &str)]) -> TestHub {
    let hub = TestHub::new(files);
    hub.write("server.py", include_str!("server.py"));
    hub
}

#[test]
fn names_schemas_results_and_errors_pass_through_between_eras() {
    let hub = hub(&[("connectors/s.lua", &server("s", "one", "relay = true"))]);
    let mut client = McpClient::stateless(&hub);
    let tools = client.request("tools/list", json!({}))["result"]["tools"].clone();
    let listed = names(&tools);
    assert!(
        listed.iter().all(|name| name.len() <= 64 && !name.contains(['.']) && !name.ends_with("broken")),
        "{listed:?}"
    );
    let reached: Vec<_> = listed
        .iter()
        .filter(|name| name.contains("a_b") || name.contains("xxx"))
        .map(|name| client.text(name))
        .collect();
    assert_eq!(reached, ["one:a_b".to_owned(), "one:a.b".into(), format!("one:{}", "x".repeat(55))]);
    assert_eq!(
        without_built_ins(&tools)[2]["inputSchema"],
        json!({ "type": "object", "properties": { "id": { "type": "integer" }, "name": { "type": "string" } } })
    );
    client.process.wait_for_log("\"broken\" of the connector \"s\" is withheld");

    let picture = client.call("mcp__s__picture", json!({}));
    assert_eq!(
        (&picture["result"]["content"][0]["data"], &picture["result"]["structuredContent"]),
        (&json!("AA=="), &json!({ "n": 1 }))
    );
    assert_eq!(client.call("mcp__s__fails", json!({}))["result"]["isError"], true);
    client.text("mcp__s__grows");
    client.until("mcp__s__new", "one:new");

    let id = client.send("tools/call", json!({ "name": "mcp__s__hangs", "_meta": { "progressToken": 7 } }));
    assert_eq!(client.notification("notifications/progress")["params"]["progressToken"], 7);
    client.notify("notifications/cancelled", json!({ "requestId": id }));
    eventually("the server is told", || trace(&hub).ends_with("cancelled"));
    assert_eq!(hub.json("connectors")[0]["revision"], "2025-06-18");
}

#[test]
fn a_connector_serves_only_the_shell_and_those_who_list_it() {
    let agents = "agent 'star' { tools = { '*' } } agent 'whole' { tools = { 'mcp__s' } } agent 'part' { tools = { 'mcp__s__env' } }";
    let hub = hub(&[
        ("connectors/s.lua", &server("s", "one", "tools = { 'say', 'env', 'a?b' }, relay = { 'say' }")),
        (
            "connectors/more.lua",
            &[
                server("off", "off", "enabled = false"),
                server("vault", "vault", "restricted = 'p', approval = true"),
                agents.into(),
            ]
            .concat(),
        ),
        (
            "tools/wrap.lua",
            &[
                override_tool("mcp__s__say", "", "base() .. '!'"),
                tool("via", "uses = { tools = { 'mcp__s' } },", "ctx.tools.mcp__s__a_b()"),
            ]
            .concat(),
        ),
    ]);
    assert_eq!(hub.ok("call mcp__s__say"), "one:say!");
    hub.run("call mcp__vault__say").assert_exit_code(3).assert_stderr_contains("does not have `p`");
    hub.run("call mcp__off__say").assert_exit_code(3).assert_stderr_contains("`enabled` is false");
    assert_eq!(trace(&hub), "start-one");
    hub.run("call mcp__s__fails").assert_exit_code(3).assert_stderr_contains("there is no tool");
    hub.run("check").assert_exit_code(0);

    let mut client = McpClient::new(&hub, "");
    client.until("via", "one:a_b");
    assert_eq!(client.names(), ["mcp__s__say", "via"]);
    assert_contains(&client.text("mcp__s__env"), "there is no tool");
    hub.run("call mcp__s__say --agent star").assert_exit_code(3);
    hub.run("call mcp__s__say --agent part").assert_exit_code(3);
    ["call mcp__s__say --agent whole", "call mcp__s__env --agent part", "grant local p"]
        .iter()
        .for_each(|line| _ = hub.ok(line));
    hub.run("call mcp__vault__say").assert_exit_code(4);
}

#[test]
fn a_narrower_connector_replaces_a_wider_one_whole_and_keeps_its_guard() {
    let narrow = |entry: Value| json!({ "mcpServers": { "s": entry } }).to_string();
    let hub = hub(&[
        ("connectors/s.lua", &format!("{} team 'a' {{}} team 'b' {{}}", server("s", "wide", "restricted = 'p'"))),
        (
            "teams/a/tools/mcp-servers.json",
            &narrow(json!({ "command": "python3", "args": ["server.py", "narrow"], "tools": ["say"] })),
        ),
        ("teams/b/tools/mcp-servers.json", &narrow(json!({ "command": "${UNSET}" }))),
    ]);
    hub.run("call mcp__s__say --team a").assert_exit_code(3).assert_stderr_contains("does not have `p`");
    hub.ok("grant local p");
    assert_eq!([hub.ok("call mcp__s__say"), hub.ok("call mcp__s__say --team a")], ["wide:say", "narrow:say"]);
    assert_eq!(hub.names("--team a"), ["mcp__s__say"]);
    hub.run("call mcp__s__say --team b").assert_exit_code(3).assert_stderr_contains("UNSET is not set");
}

#[test]
fn an_order_whose_answer_is_lost_is_sent_once_and_the_server_comes_back() {
    let hub = hub(&[("connectors/s.lua", &server("s", "one", "relay = true"))]);
    let mut client = McpClient::new(&hub, "");
    assert_contains(&client.text("mcp__s__order"), "may or may not");
    assert_eq!(client.text("mcp__s__say"), "one:say");
    assert_eq!(trace(&hub), "start-one order start-one");
    assert_eq!(hub.json("audit --tool mcp__s__order")[0]["outcome"], "unknown");
}

#[test]
fn a_good_server_serves_beside_one_that_never_answers_and_one_that_fails_is_tried_again() {
    let others = "mcp 'mute' { command = 'sleep', args = { 600 }, relay = true }
      mcp 'late' { command = 'sh', args = { '-c', '[ -e ready ] && exec python3 server.py late; echo not ready >&2' }, relay = true }";
    let hub = hub(&[("connectors/s.lua", &[&server("s", "one", "relay = true"), others].concat())]);
    let mut client = McpClient::new(&hub, "");
    assert_eq!(client.text("mcp__s__say"), "one:say");
    assert_contains(&client.text("mcp__late__say"), "saying \"not ready\"");
    hub.write("ready", "");
    client.until("mcp__late__say", "late:say");
}

#[test]
fn a_child_gets_only_its_own_variables_and_its_whole_tree_ends() {
    let shell = "mcp 's' { command = 'sh', args = { '-c', 'sleep 600 & echo $! > helper; python3 server.py one' }, env = { KEY = '${TOKEN}' }, relay = true }";
    let hub = hub(&[(".env", "TOKEN=t0ken-value\nOTHER=1"), ("connectors/s.lua", shell)]);
    assert_contains(&hub.ok("call mcp__s__env"), "[secret] None ");
    eventually("the helper ends with the command", || !is_running(&hub.read("helper")));
    assert_contains(&hub.read(".hubrun/logs/s.log"), "starting with [secret]\n");

    let mut client = McpClient::new(&hub, "");
    let before = client.text("mcp__s__env");
    hub.write("connectors/s.lua", &format!("{shell} {}", tool("added", "", "1")));
    client.until("added", "1");
    assert_eq!(client.text("mcp__s__env"), before);
    std::fs::remove_file(hub.path("connectors/s.lua")).unwrap();
    eventually("nothing of it is left", || {
        !is_running(&hub.read("helper")) && !is_running(before.rsplit(' ').next().unwrap())
    });
}

/// A Streamable HTTP server whose first session has expired by its first call, and whose `drops` loses its answer.
fn forgetful() -> (MockServer, Arc<AtomicU32>) {
    let (sessions, taken) = (Arc::new(AtomicU32::new(0)), Arc::new(AtomicU32::new(0)));
    let orders = taken.clone();
    let mock = MockServer::start(move |request, body| {
        let message: Value = serde_json::from_str(&body).unwrap_or_default();
        let answer = |result: Value| axum::Json(json!({ "jsonrpc": "2.0", "id": message["id"], "result": result }));
        let tool = |name| json!({ "name": name, "inputSchema": { "type": "object" } });
        match message["method"].as_str().unwrap_or_default() {
            "initialize" => {
                let about = json!({ "protocolVersion": "2025-11-25", "capabilities": { "tools": {} }, "serverInfo": { "name": "m", "version": "1" } });
                ([("mcp-session-id", sessions.fetch_add(1, Ordering::SeqCst).to_string())], answer(about))
                    .into_response()
            }
            "notifications/initialized" => StatusCode::ACCEPTED.into_response(),
            "tools/list" => answer(json!({ "tools": [tool("say"), tool("drops")] })).into_response(),
            "tools/call" if request.headers["mcp-session-id"] == "0" => StatusCode::NOT_FOUND.into_response(),
            "tools/call" if message["params"]["name"] == "say" => {
                answer(json!({ "content": [{ "type": "text", "text": "hi" }] })).into_response()
            }
            "tools/call" => {
                orders.fetch_add(1, Ordering::SeqCst);
                ([("content-type", "text/event-stream")], "").into_response()
            }
            _ => StatusCode::BAD_REQUEST.into_response(),
        }
    });
    (mock, taken)
}

#[test]
fn over_http_an_expired_session_is_begun_again_and_a_lost_answer_is_not() {
    let (mock, orders) = forgetful();
    let entry = json!({ "mcpServers": { "m": { "url": mock.url, "headers": { "Authorization": "Bearer ${KEY}" } } } });
    let hub = TestHub::new(&[("connectors/.mcp.json", &entry.to_string())]);
    hub.run("call mcp__m__say").assert_exit_code(3).assert_stderr_contains("KEY is not set");
    assert!(mock.seen().is_empty());
    let hub = hub.with_env("KEY", "a-long-key");
    assert_eq!(hub.ok("call mcp__m__say"), "hi");
    assert_eq!((&hub.json("call mcp__m__drops")["outcome"], orders.load(Ordering::SeqCst)), (&json!("unknown"), 1));
}

#[test]
fn a_2026_server_is_spoken_to_in_its_own_era_and_its_changes_reach_a_2025_client() {
    let far = TestHub::new(&[("tools/a.lua", &tool("first", "", "{ n = 1 }"))]);
    let (server, token) = (Server::start(&far, ""), far.ok("token create hub"));
    let declared = format!(
        "mcp 'far' {{ url = '{}/mcp', transport = 'http', headers = {{ Authorization = 'Bearer ${{KEY}}' }}, relay = true }}",
        server.url
    );
    let near = TestHub::new(&[("connectors/far.lua", &declared), (".env", "KEY=wrong-key")]);
    near.run("call mcp__far__first").assert_exit_code(1).assert_stderr_contains("hubrun connect far");
    near.write(".env", &format!("KEY={token}"));
    assert_eq!(near.json("connectors")[0]["revision"], "2026-07-28");
    let mut client = McpClient::new(&near, "");
    assert_eq!(client.text("mcp__far__first"), "{\"n\":1}");
    far.write("tools/b.lua", &tool("second", "", "2"));
    client.until("mcp__far__second", "2");
}

#[test]
fn other_clients_files_load_and_a_bad_entry_spoils_only_itself() {
    let vs_code = "\u{feff}{\r\n  // servers\r\n  \"inputs\": [],\r\n  \"servers\": {\r\n    \"my.server\": { \"type\": \"stdio\", \"command\": \"python3\", \"args\": [\"${workspaceFolder}/server.py\", \"${env:WORD}\",], \"alwaysAllow\": [], },\r\n    \"bad\": { \"args\": [] },\r\n    \"slip\": { \"command\": \"python3\", \"restriced\": \"p\" },\r\n  },\r\n}";
    let hub = hub(&[("connectors/.mcp.json", vs_code), (".env", "WORD=code")]);
    assert_eq!(hub.ok("call mcp__my_server__say"), "code:say");
    hub.run("call mcp__slip__say").assert_exit_code(3).assert_stderr_contains("did you mean `restricted`?");
    hub.run("check")
        .assert_exit_code(1)
        .assert_stderr_contains("server \"bad\": it needs either a `command` or a `url`\n  --> connectors/.mcp.json:6")
        .assert_stderr_contains("warning: server \"my.server\" has no field `alwaysAllow`");
    assert_eq!(hub.read("connectors/.mcp.json"), vs_code);
}

#[test]
fn agents_and_teams_come_from_json_and_markdown() {
    let hub = hub(&[
        (
            "connectors/s.lua",
            &[server("s", "one", "tools = { 'say' }"), server("other", "two", "tools = { 'say' }")].concat(),
        ),
        ("tools/a.lua", &[tool("read_file", "", "1"), tool("x", "", "1")].concat()),
        ("agents/json/agent.json", r#"{ "name": "json", "allowed_tools": ["Read"], "mcpServers": ["s"] }"#),
        ("agents/json/system.md", "Be brief."),
        ("agents/text/AGENTS.md", "---\ndescription: d\ntools: x, Read\n---\nBe kind."),
        ("AGENTS.md", "The default agent."),
        ("teams/t/team.json", r#"{ "lead": "json", "members": ["text"], "restricted": "p" }"#),
    ]);
    hub.run("check").assert_exit_code(0);
    assert_eq!(column(&hub.json("tools --agent json"), "name"), ["mcp__s__say", "read_file"]);
    assert_eq!(column(&hub.json("tools --agent text"), "name"), ["read_file", "x"]);
    hub.ok("call mcp__other__say --agent default");
    hub.run("tools --team t").assert_exit_code(3);
    assert_eq!(
        McpClient::start(&hub, "--agent json").request("initialize", McpClient::hello())["result"]["instructions"],
        "Be brief."
    );
}
