//! What each kind of caller can call and see on each surface.

use super::{PATHS_TO_VAULT, VAULT_CONTENT, vault_hub};
use crate::support::*;

enum Request {
    List,
    Call(&'static str),
}

/// One caller's connection to the hub.
struct Client<'a> {
    label: String,
    /// Whether the hub's `restricted_surfaces` lists its surface.
    permissions_apply: bool,
    /// Returns everything that the caller is told.
    send: Box<dyn FnMut(Request) -> String + 'a>,
}

impl<'a> Client<'a> {
    fn new(label: &str, permissions_apply: bool, send: impl FnMut(Request) -> String + 'a) -> Self {
        Self { label: label.to_owned(), permissions_apply, send: Box::new(send) }
    }

    fn list(&mut self) -> String {
        (self.send)(Request::List)
    }

    fn call(&mut self, tool: &'static str) -> String {
        (self.send)(Request::Call(tool))
    }
}

fn send_by_shell(hub: &TestHub, flags: &str, request: Request) -> String {
    let output = match request {
        Request::List => hub.run(&format!("tools {flags}")),
        Request::Call(tool) => hub.run(&format!("call {tool} {flags}")),
    };
    [output.stdout, output.stderr].concat()
}

fn send_by_stdio(client: &mut McpClient, request: Request) -> String {
    match request {
        Request::List => client.names().join(" "),
        Request::Call(tool) => client.call(tool, json!({})).to_string(),
    }
}

fn send_by_api(server: &Server, token: &str, request: Request) -> String {
    match request {
        Request::List => [server.get("/api/tools", token).body, server.get("/api/openapi.json", token).body].concat(),
        Request::Call(name) => match name.strip_prefix("flow__") {
            Some(flow) => server.post(&format!("/api/flows/{flow}"), token, &json!({})).body,
            None => server.post(&format!("/api/tools/{name}"), token, &json!({})).body,
        },
    }
}

fn send_by_http_mcp(server: &Server, token: &str, request: Request) -> String {
    match request {
        Request::List => server.mcp(token, "tools/list", json!({})).body,
        Request::Call(tool) => server.mcp(token, "tools/call", json!({ "name": tool })).body,
    }
}

fn clients_on_every_surface<'a>(
    hub: &'a TestHub,
    server: &'a Server,
    name: &str,
    agent_flags: &str,
) -> Vec<Client<'a>> {
    let flags = format!("--as {name} {agent_flags}");
    let mut stdio = McpClient::new(hub, &flags);
    let session = server.sign_in(hub, name);
    let mut clients = vec![
        Client::new("shell", true, move |request| send_by_shell(hub, &flags, request)),
        Client::new("stdio", true, move |request| send_by_stdio(&mut stdio, request)),
        Client::new("console", true, move |request| match request {
            Request::List => session.get("/tools").body,
            Request::Call(tool) => session.post(&format!("/tools/{tool}"), "").body,
        }),
    ];
    for (surface, permissions_apply) in [("", true), ("--surface slack-dm", true), ("--surface slack-channel", false)] {
        let token = hub.ok(&format!("token create {name} {agent_flags} {surface}"));
        let api_token = token.clone();
        let api = move |request| send_by_api(server, &api_token, request);
        clients.push(Client::new(&format!("API {surface}"), permissions_apply, api));
        let mcp = move |request| send_by_http_mcp(server, &token, request);
        clients.push(Client::new(&format!("HTTP MCP {surface}"), permissions_apply, mcp));
    }
    clients
}

/// `ana` has `finance`, `former` had it, and `boss` has only `admin`.
fn vault_hub_with_people() -> TestHub {
    let hub = MockModel::start().behind(vault_hub());
    hub.ok("grant ana finance");
    hub.ok("grant boss admin");
    hub.ok("grant former finance");
    hub.ok("revoke former finance");
    hub
}

#[test]
fn a_restricted_tool_needs_the_permission_and_a_surface_where_it_applies() {
    let hub = vault_hub_with_people();
    let server = Server::start(&hub, "--anonymous");
    for (name, has_permission) in [("ana", true), ("stranger", false), ("boss", false), ("former", false)] {
        for agent_flags in ["", "--agent clerk --team desk"] {
            for mut client in clients_on_every_surface(&hub, &server, name, agent_flags) {
                let allowed = has_permission && client.permissions_apply;
                let caller = format!("{name} {agent_flags} on {}", client.label);
                for path in PATHS_TO_VAULT {
                    let response = client.call(path);
                    assert_eq!(response.contains(VAULT_CONTENT), allowed, "{caller} calls {path}:\n{response}");
                }
                assert_eq!(client.list().contains("vault"), allowed, "{caller} lists the tools");
                assert_eq!(client.call("vaul").contains("`vault`"), allowed, "{caller} misspells the name");
            }
        }
    }
}

#[test]
fn an_anonymous_caller_cannot_reach_a_restricted_tool() {
    let hub = vault_hub_with_people();
    let server = Server::start(&hub, "--anonymous");
    for path in PATHS_TO_VAULT {
        let response = server.mcp("", "tools/call", json!({ "name": path }));
        assert!(!response.body.contains(VAULT_CONTENT), "{path}: {}", response.body);
    }
    assert_eq!(hub.json("audit --tool vault")[0]["outcome"], "denied");
}

#[test]
fn the_local_user_cannot_reach_a_restricted_tool_without_the_permission() {
    let hub = vault_hub_with_people();
    for path in PATHS_TO_VAULT {
        let output = hub.run(&format!("call {path}"));
        assert!(!output.stdout.contains(VAULT_CONTENT), "{path}: {output}");
    }
    assert_snapshot!(hub.run("call vault"), @r#"
    exit code: 3
    --- stderr
    error: "vault" is restricted: local does not have `finance`
      help: to allow it, run `hubrun grant local finance`
    "#);
}

#[test]
fn a_remote_caller_cannot_tell_a_restricted_tool_from_a_missing_one() {
    let hub = vault_hub();
    let server = Server::start(&hub, "");
    let token = hub.ok("token create ana");
    let responses_for = |name: &str| {
        let api = server.post(&format!("/api/tools/{name}"), &token, &json!({ "x": 1 }));
        let mcp = server.mcp(&token, "tools/call", json!({ "name": name }));
        [api, mcp].map(|response| (response.status, response.body.replace(name, "NAME")))
    };
    assert_eq!(responses_for("vault"), responses_for("zzzzz"));

    // Only the audit log has the real reason.
    assert_snapshot!(text(&hub.json("audit --tool vault")[0]["reason"]), @r#""vault" is restricted: ana does not have `finance`"#);
}

#[test]
fn over_http_only_the_caller_and_an_admin_can_see_a_run() {
    let hub = vault_hub();
    hub.ok("grant boss admin");
    let server = Server::start(&hub, "");
    let ana = hub.ok("token create ana");
    let run = server.post("/api/flows/opens", &ana, &json!({})).json();
    let id = text(&run["id"]);

    let viewers = [
        ("ana", ana, true),
        ("ana in a channel", hub.ok("token create ana --surface slack-channel"), false),
        ("ben", hub.ok("token create ben"), false),
        ("boss", hub.ok("token create boss"), true),
    ];
    for (viewer, token, can_see) in viewers {
        let response = server.get(&format!("/api/runs/{id}"), &token);
        let run_status = server.post("/api/tools/run_status", &token, &json!({ "id": id })).json();
        if can_see {
            assert_eq!(response.status, 200, "{viewer}");
            assert_eq!(run_status["outcome"], "ok", "{viewer}");
        } else {
            assert_eq!(response.status, 404, "{viewer}");
            assert_ne!(run_status["outcome"], "ok", "{viewer}");
            assert_contains(text(&run_status["error"]), &format!("there is no run {id}"));
        }
    }
}
