//! Connectors that are added in the console, for the whole hub or for one person.

use super::message_in;
use crate::support::*;

/// The agent `a` can delegate to `b`. Both may use the connector `own`.
const AGENTS: &str = r#"
agent 'a' { tools = { 'mcp__own' }, agents = { 'b' } }
agent 'b' { tools = { 'mcp__own' } }"#;

const ALLOW_PRIVATE: &str = "hub 'desk' { allow_private = true }";

/// A served hub, and a second one to add as a connector. The second one's `who` tool names the key's owner.
struct TwoHubs {
    server: Server,
    hub: TestHub,
    remote_server: Server,
    remote_hub: TestHub,
}

impl TwoHubs {
    fn start(settings: &str) -> Self {
        let remote_hub = TestHub::new(&[("tools/a.lua", &tool("who", "", "ctx.caller.name"))]);
        let hub = MockModel::start().behind(TestHub::new(&[("hub.lua", settings), ("agents/a.lua", AGENTS)]));
        Self { server: Server::start(&hub, ""), hub, remote_server: Server::start(&remote_hub, ""), remote_hub }
    }

    /// `owner` is `hub` or `me`.
    fn add_form(&self, name: &str, owner: &str, key: &str) -> String {
        format!("action=add&name={name}&for={owner}&url={}/mcp&api_key={key}", self.remote_server.url)
    }

    fn add_for_the_hub(&self, name: &str) -> String {
        let key = self.remote_hub.ok("token create the-hub");
        self.submit("local", &self.add_form(name, "hub", &key))
    }

    fn declare_in_a_file(&self, name: &str) {
        let (url, key) = (&self.remote_server.url, self.remote_hub.ok("token create the-hub"));
        let connector = format!("mcp '{name}' {{ url = '{url}/mcp', headers = {{ Authorization = 'Bearer {key}' }} }}");
        self.hub.write("connectors/own.lua", &connector);
        self.server.process.wait_for_log("reloaded connectors/own.lua");
    }

    fn submit(&self, name: &str, fields: &str) -> String {
        redact(&message_in(&self.server.sign_in(&self.hub, name).post("/connectors", fields).body))
    }

    /// Returns the message that she sees.
    fn add_for_ana(&self, name: &str, key: &str) -> String {
        self.submit("ana", &self.add_form(name, "me", key))
    }

    fn create_anas_key(&self) -> String {
        self.remote_hub.ok("token create remote-ana")
    }

    /// `ana` has a personal connector named `own`, which works.
    fn with_anas_connector() -> Self {
        let hubs = Self::start(ALLOW_PRIVATE);
        hubs.add_for_ana("own", &hubs.create_anas_key());
        assert_eq!(hubs.hub.ok("call mcp__own__who --as ana"), "remote-ana");
        hubs
    }
}

#[test]
fn only_an_admin_can_add_a_connector_for_the_hub() {
    let hubs = TwoHubs::start("hub 'desk'");
    let ana = hubs.server.sign_in(&hubs.hub, "ana");
    let response = ana.post("/connectors", &hubs.add_form("shared", "hub", &hubs.create_anas_key()));
    assert_eq!(response.status, 403);
    assert_snapshot!(message_in(&response.body), @r"
    Refused
    Ana does not have `admin`
    An admin can grant `admin`
    ");
}

#[test]
fn everyone_can_use_the_hubs_connector_until_it_is_disabled() {
    let hubs = TwoHubs::start("hub 'desk'");
    let ana = hubs.server.sign_in(&hubs.hub, "ana");
    hubs.add_for_the_hub("shared");
    assert_contains(&ana.post("/tools/mcp__shared__who", "").body, "the-hub");

    hubs.server.sign_in(&hubs.hub, "local").post("/connectors", "action=disable&for=hub&name=shared");
    let response = ana.post("/tools/mcp__shared__who", "");
    assert_eq!(response.status, 404);
    assert_snapshot!(message_in(&response.body), @r#"
    Not found
    "mcp__shared__who" is disabled: someone turned its connector off in the console
    "#);
}

#[test]
fn a_personal_connector_on_a_private_address_needs_allow_private() {
    let hubs = TwoHubs::start("hub 'desk'");
    let key = hubs.create_anas_key();
    assert_snapshot!(hubs.add_for_ana("own", &key), @r"
    127.0.0.1 is a loopback or private address
    To allow it, list its host in the hub's `allow_private`
    ");

    hubs.hub.write("hub.lua", ALLOW_PRIVATE);
    hubs.server.process.wait_for_log("reloaded hub.lua");
    hubs.add_for_ana("own", &key);
    assert_eq!(hubs.hub.ok("call mcp__own__who --as ana"), "remote-ana");
}

#[test]
fn a_personal_connector_cannot_take_the_name_of_the_hubs_connector() {
    let hubs = TwoHubs::start(ALLOW_PRIVATE);
    hubs.add_for_the_hub("shared");
    assert_snapshot!(hubs.add_for_ana("shared", &hubs.create_anas_key()), @r#"The name "shared" is taken"#);
}

#[test]
fn a_new_connector_reaches_a_process_that_is_already_running() {
    let hubs = TwoHubs::start(ALLOW_PRIVATE);
    let mut client = McpClient::new(&hubs.hub, "--as ana --agent a");
    hubs.add_for_ana("own", &hubs.create_anas_key());
    client.until("mcp__own__who", "remote-ana");
}

#[test]
fn another_person_cannot_use_a_personal_connector() {
    let hubs = TwoHubs::with_anas_connector();
    hubs.hub
        .run("call mcp__own__who --as ben")
        .assert_exit_code(3)
        .assert_stderr_contains(r#"error: there is no tool "mcp__own__who""#);
}

#[test]
fn a_personal_connector_is_hidden_on_a_surface_where_permissions_do_not_apply() {
    let hubs = TwoHubs::with_anas_connector();
    let token = hubs.hub.ok("token create ana --agent a --surface slack-channel");
    let response = hubs.server.post("/api/tools/mcp__own__who", &token, &json!({}));
    assert_eq!(response.status, 404);
    assert_snapshot!(text(&response.json()["error"]), @r#"there is no tool "mcp__own__who""#);
}

#[test]
fn an_agent_can_use_a_personal_connector_but_a_delegated_agent_cannot() {
    let hubs = TwoHubs::with_anas_connector();
    let ask = |prompt| hubs.hub.ask("--as ana --agent a", prompt);
    assert_eq!(ask("mcp__own__who({})").json()["text"], "got: remote-ana");
    let delegated = ask(r#"agent__b({"prompt":"mcp__own__who({})"})"#);
    assert_contains(&delegated.stdout, "a delegated agent or a flow cannot use it");
}

#[test]
fn a_connectors_api_key_is_not_stored_as_plain_text() {
    let hubs = TwoHubs::start(ALLOW_PRIVATE);
    let key = hubs.create_anas_key();
    hubs.add_for_ana("own", &key);
    assert_eq!(hubs.hub.ask("--as ana --agent a", "mcp__own__who({})").json()["text"], "got: remote-ana");
    assert!(!hubs.hub.stored_text().contains(&key));
}

#[test]
fn the_hubs_connector_wins_over_an_older_personal_one_with_the_same_name() {
    let hubs = TwoHubs::with_anas_connector();
    hubs.declare_in_a_file("own");
    assert_snapshot!(hubs.hub.run("call mcp__own__who --as ana"), @r#"
    exit code: 0
    --- stdout
    the-hub
    --- stderr
    warning: ana's own server "own" is ignored, because the hub has a connector with that name
    "#);
}

#[test]
fn a_restricted_connector_is_listed_only_for_those_with_its_permission() {
    let ledger = "mcp 'ledger' { command = 'false', restricted = 'finance' }";
    let hub = TestHub::new(&[("connectors/ledger.lua", ledger)]);
    hub.ok("grant ana finance");
    let server = Server::start(&hub, "");
    let sees_ledger = |name| server.sign_in(&hub, name).get("/connectors").body.contains("ledger");
    assert_eq!(["local", "ana", "ben"].map(sees_ledger), [true, true, false]);
}

#[test]
fn only_an_agent_can_ask_for_a_link_to_connect_an_account() {
    let hubs = TwoHubs::start("hub 'desk' { allow_private = true, connect = true }");
    hubs.hub.write("agents/a.lua", "agent 'a' {}");
    hubs.add_for_ana("own", &hubs.create_anas_key());
    let answer = hubs.hub.ok("call connect_account app=own --as ana --agent a");
    assert_contains(&answer, &format!("To connect own, open {}/connect/", hubs.server.url));
    assert_snapshot!(hubs.hub.run("call connect_account app=own --as ana"), @r#"
    exit code: 3
    --- stderr
    error: "connect_account" can be called only by an agent
      help: at the shell, add `--agent NAME`
    "#);
}

#[test]
fn a_personal_connector_that_is_left_out_is_listed_only_for_its_owner() {
    let hubs = TwoHubs::with_anas_connector();
    hubs.declare_in_a_file("own");
    let sees_it = |name| {
        let page = hubs.server.sign_in(&hubs.hub, name).get("/connectors");
        page.body.contains("The hub has a connector of this name.")
    };
    assert_eq!(["ana", "ben", "local"].map(sees_it), [true, false, false]);
}

#[test]
fn a_server_for_the_hub_cannot_take_over_a_personal_one() {
    let hubs = TwoHubs::with_anas_connector();
    assert_snapshot!(hubs.add_for_the_hub("own"), @r#"Someone has their own server named "own", whose calls this would take over"#);
    assert_eq!(hubs.hub.ok("call mcp__own__who --as ana"), "remote-ana");
}

#[test]
fn a_key_can_be_replaced_but_not_sent_to_another_host() {
    let hubs = TwoHubs::with_anas_connector();
    let edit =
        |url: &str, key: &str| hubs.submit("ana", &format!("action=edit&name=own&for=me&url={url}/mcp&api_key={key}"));
    assert_snapshot!(edit(&hubs.server.url, ""), @"The URL has another host, so type the key again or remove it");
    assert_snapshot!(edit(&hubs.remote_server.url, ""), @"The server is saved.");
    assert_eq!(hubs.hub.ok("call mcp__own__who --as ana"), "remote-ana");

    edit(&hubs.remote_server.url, &hubs.remote_hub.ok("token create newer"));
    assert_eq!(hubs.hub.ok("call mcp__own__who --as ana"), "newer");
    assert_snapshot!(hubs.submit("ben", "action=edit&name=own&for=me&url=https://example.com"), @"There is no such server");
}

#[test]
fn a_check_finds_that_a_server_has_stopped() {
    let mut hubs = TwoHubs::start("hub 'desk'");
    hubs.add_for_the_hub("shared");
    assert_snapshot!(hubs.submit("ana", "action=check&for=hub&name=shared"), @"The server answers.");
    hubs.remote_server.process.signal(rustix::process::Signal::KILL);
    hubs.remote_server.process.wait();
    assert_snapshot!(hubs.submit("ana", "action=check&for=hub&name=shared"), @"The server does not answer");
    let page = hubs.server.sign_in(&hubs.hub, "ana").get("/connectors/shared").body;
    assert!(!page.contains(r#"data-is="up""#), "{page}");
}
