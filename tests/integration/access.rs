//! Who reaches a restricted tool: each kind of caller, on each surface, by each way in.

use crate::support::*;

const REACHED: &str = "the-vault-is-open";
/// The tools and flows that lead to `vault`.
const WAYS_IN: [&str; 10] = [
    "vault",
    "by_agent",
    "inherits",
    "by_code",
    "nested",
    "nested_in_rhai",
    "twice_nested",
    "wrapped",
    "replaced",
    "flow__opens",
];

fn hub() -> TestHub {
    let vault = |name| tool(name, "", &format!("'{REACHED}'"));
    let open = [
        tool("nested", "uses = { tools = { 'vault' } },", "ctx.tools.vault()"),
        tool("by_agent", "uses = { agents = { 'clerk' } },", "ctx.ask('clerk', 'vault({})')"),
        tool("inherits", "uses = { inherit = true },", "ctx.tools.vault()"),
        tool("by_code", "uses = { inherit = true },", "ctx.tools.run_lua { code = 'return tools.vault()' }"),
        tool("twice_nested", "uses = { tools = { '*' } },", "ctx.invoke 'nested'"),
        "agent 'clerk' { tools = { '*', 'run_lua' }, flows = { 'opens' } } team 'desk' { lead = 'clerk' }".into(),
        "flow 'opens' { description = 'd', uses = { tools = { 'vault' } }, run = function(_, job)
           return job.step('open', function(ctx) return ctx.tools.vault() end) end }"
            .into(),
    ];
    TestHub::new(&[
        (
            "hub.lua",
            "hub 'desk' { restricted_surfaces = { 'cli', 'mcp', 'api', 'web', 'slack-dm' }, code_mode = true }",
        ),
        ("restricted/finance.lua", &["vault", "wrapped", "replaced"].map(vault).concat()),
        ("tools/open.lua", &open.concat()),
        (
            "tools/open.rhai",
            r#"tool("nested_in_rhai", #{ description: "d", uses: #{ tools: ["vault"] }, run: |a, ctx| ctx.invoke("vault") });"#,
        ),
        ("tools/wrap.lua", &override_tool("wrapped", "restricted = false,", "base()")),
        ("agents/clerk/own.lua", &vault("replaced")),
    ])
}

/// Each surface, as a function from a tool's name to all that the caller is told. The empty name lists.
type Surface<'a> = (&'static str, bool, Box<dyn FnMut(&str) -> String + 'a>);

fn surfaces<'a>(hub: &'a TestHub, server: &'a Server, name: &'a str, agent: &'a str) -> Vec<Surface<'a>> {
    let shell = move |tool: &str| {
        let ran = hub.run(&format!(
            "{} --as {name} {agent}",
            if tool.is_empty() { "tools".into() } else { format!("call {tool}") }
        ));
        ran.stdout + &*ran.stderr
    };
    let mut client = McpClient::new(hub, &format!("--as {name} {agent}"));
    let stdio = move |tool: &str| {
        if tool.is_empty() { client.names().join(" ") } else { client.call(tool, json!({})).to_string() }
    };
    let mut all: Vec<Surface> = vec![("shell", true, Box::new(shell)), ("stdio", true, Box::new(stdio))];
    let visit = server.sign_in(hub, name);
    let console = move |tool: &str| if tool.is_empty() { visit.get("/tools") } else { visit.post(&format!("/tools/{tool}"), "") }.body;
    all.push(("console", true, Box::new(console)));
    for (label, trusted) in [("", true), ("--surface slack-dm", true), ("--surface slack-channel", false)] {
        let token = hub.ok(&format!("token create {name} {agent} {label}"));
        let (api_token, mcp_token) = (token.clone(), token);
        let api = move |tool: &str| match tool.strip_prefix("flow__") {
            _ if tool.is_empty() => {
                server.get("/api/tools", &api_token).body + &*server.get("/api/openapi.json", &api_token).body
            }
            Some(flow) => server.post(&format!("/api/flows/{flow}"), &api_token, &json!({})).body,
            None => server.post(&format!("/api/tools/{tool}"), &api_token, &json!({})).body,
        };
        let mcp = move |tool: &str| match tool {
            "" => server.mcp(&mcp_token, "tools/list", json!({})).body,
            _ => server.mcp(&mcp_token, "tools/call", json!({ "name": tool })).body,
        };
        all.extend([("api", trusted, Box::new(api) as _), ("http mcp", trusted, Box::new(mcp) as _)]);
    }
    all
}

#[test]
fn a_restricted_tool_is_reached_only_by_a_holder_on_a_restricted_surface() {
    let hub = MockModel::start().behind(hub());
    for line in ["grant holder finance", "grant boss admin", "grant former finance", "revoke former finance"] {
        hub.ok(line);
    }
    let server = Server::start(&hub, "--anonymous");
    for (name, holds) in [("holder", true), ("stranger", false), ("boss", false), ("former", false)] {
        for agent in ["", "--agent clerk --team desk"] {
            for (surface, trusted, mut ask) in surfaces(&hub, &server, name, agent) {
                let (allowed, case) = (holds && trusted, format!("{name} {agent} on {surface} (trusted: {trusted})"));
                for way in WAYS_IN {
                    assert_eq!(ask(way).contains(REACHED), allowed, "{case} by {way}");
                }
                assert_eq!(ask("").contains("vault"), allowed, "{case} by listing");
                assert_eq!(ask("vaul").contains("`vault`"), allowed, "{case} by did-you-mean");
            }
        }
    }
    for way in WAYS_IN {
        assert!(!server.mcp("", "tools/call", json!({ "name": way })).body.contains(REACHED), "anonymous by {way}");
        assert!(!hub.run(&format!("call {way}")).stdout.contains(REACHED), "local by {way}");
    }
}

#[test]
fn remotely_a_hidden_tool_is_refused_in_the_words_for_one_that_does_not_exist() {
    let hub = hub();
    let (server, token) = (Server::start(&hub, ""), hub.ok("token create ana"));
    let answers = |name: &str| {
        let (api, mcp) = (
            server.post(&format!("/api/tools/{name}"), &token, &json!({ "x": 1 })),
            server.mcp(&token, "tools/call", json!({ "name": name })),
        );
        [api, mcp].map(|answer| (answer.status, answer.body.replace(name, "NAME")))
    };
    assert_eq!(answers("vault"), answers("zzzzz"));
    assert_contains(&hub.json("audit --tool vault")[0]["reason"], "ana does not have `finance`");
    let explained = hub.json("explain vault --as ana");
    assert_eq!(explained["allowed"], false);
    assert_contains(&explained["reason"], "hubrun grant ana finance");
}

#[test]
fn a_revocation_bites_on_the_next_call_and_clients_are_told() {
    let hub = hub();
    let mut client = McpClient::new(&hub, "--as ana");
    hub.ok("grant ana finance");
    assert_eq!(client.text("vault"), REACHED);
    client.notification("notifications/tools/list_changed");
    assert_eq!(hub.json("people"), json!([{ "name": "ana", "permissions": ["finance"], "tokens": [] }]));
    hub.ok("revoke ana finance");
    assert_contains(&client.text("vault"), "there is no tool");
    client.notification("notifications/tools/list_changed");
    hub.run("grant ana finanse").assert_exit_code(0).assert_stderr_contains("did you mean `finance`?");
}

#[test]
fn agents_teams_and_flows_can_be_restricted() {
    let guarded = "agent 'a' { tools = { 'x' }, restricted = 'p' } team 't' { restricted = 'p' } flow 'f' { description = 'd', restricted = 'p', run = function() end }";
    let hub = TestHub::new(&[("tools/x.lua", &(tool("x", "", "ctx.can 'p'") + guarded))]);
    hub.ok("grant ana p");
    for line in ["call x --agent a", "call x --team t", "call x --flow f", "flow f"] {
        hub.run(line).assert_exit_code(3).assert_stderr_contains("hubrun grant local p");
        hub.ok(&format!("{line} --as ana"));
    }
    assert_eq!([hub.ok("call x"), hub.ok("call x --as ana")], ["false", "true"]);
}

#[test]
fn only_restricted_tools_read_the_restricted_env() {
    let reads = |name| tool(name, "uses = { env = { 'PAY' } },", "ctx.env.PAY or 'unset'");
    let hub = TestHub::new(&[
        ("restricted/.env", "PAY=there"),
        ("restricted/p.lua", &reads("inner")),
        ("tools/a.lua", &reads("outer")),
    ]);
    hub.ok("grant local p");
    assert_eq!([hub.ok("call inner"), hub.ok("call outer")], ["there", "unset"]);
}

#[test]
fn a_guarded_call_is_refused_when_the_database_cannot_be_read_or_written() {
    let touch = |name| tool(name, "uses = { write = { '.' } },", "ctx.files.write('touched', '')");
    let hub = TestHub::new(&[("restricted/p.lua", &touch("guarded")), ("tools/a.lua", &tool("open", "", "'fine'"))]);
    hub.ok("grant local p");
    hub.database()
        .execute_batch("CREATE TRIGGER full BEFORE INSERT ON audit BEGIN SELECT RAISE(FAIL, 'disk is full'); END")
        .unwrap();
    hub.run("call guarded").assert_exit_code(3).assert_stderr_contains("disk is full");
    hub.write(".hubrun/hub.db", &"not a database".repeat(100));
    hub.run("call guarded").assert_exit_code(3).assert_stderr_contains("database cannot be used");
    assert!(!hub.path("touched").exists());
    assert_eq!(hub.ok("call open"), "fine");
}

#[test]
fn over_http_a_run_exists_only_for_its_caller_and_admin() {
    let hub = hub();
    hub.ok("grant boss admin");
    let server = Server::start(&hub, "");
    let [ana, ben, boss] = ["ana", "ben", "boss"].map(|name| hub.ok(&format!("token create {name}")));
    let id = server.post("/api/flows/opens", &ana, &json!({})).json()["id"].clone();
    let in_public = hub.ok("token create ana --surface slack-channel");
    for (token, sees) in [(&ana, true), (&in_public, false), (&ben, false), (&boss, true)] {
        assert_eq!(server.get(&format!("/api/runs/{}", text(&id)), token).status, if sees { 200 } else { 404 });
        assert_eq!(server.post("/api/tools/run_status", token, &json!({ "id": id })).json()["outcome"] == "ok", sees);
    }
}

#[test]
fn a_restricted_agents_tools_stay_shut_when_its_file_is_gone() {
    let hub = TestHub::new(&[
        ("agents/pay/agent.lua", "agent 'pay' { restricted = 'p' }"),
        ("agents/pay/wire.lua", &tool("wire", "", "1")),
    ]);
    let mut client = McpClient::new(&hub, "--agent pay");
    std::fs::remove_file(hub.path("agents/pay/agent.lua")).unwrap();
    client.process.wait_for_log("reloaded agents/pay/agent.lua");
    assert_contains(&client.text("wire"), "there is no agent");
}

#[test]
fn a_restricted_folder_inside_tools_restricts_too() {
    TestHub::new(&[("tools/restricted/finance.lua", &tool("x", "", "1"))])
        .run("call x")
        .assert_exit_code(3)
        .assert_stderr_contains("`finance`");
}
