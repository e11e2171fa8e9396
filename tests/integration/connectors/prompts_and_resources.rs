//! Relaying a server's prompts and resources, under its connector's guards.

use super::scripted::{received, scripted_hub};
use crate::support::*;

const RELAY_BOTH: &str = "prompts = true, resources = true";

fn hub(fields: &str) -> TestHub {
    let updated = json!({ "method": "notifications/resources/updated", "params": { "uri": "wiki://home" } });
    let message = json!({ "role": "user", "content": { "type": "text", "text": "Triage it." } });
    let replies = json!({
        "prompts/list": { "result": { "prompts": [{ "name": "triage", "arguments": [{ "name": "queue" }] }] } },
        "prompts/get": { "result": { "messages": [message] } },
        "resources/list": { "result": { "resources": [{ "name": "home", "uri": "wiki://home" }] } },
        "resources/templates/list": { "result": { "resourceTemplates": [{ "name": "page", "uriTemplate": "wiki://{page}" }] } },
        "resources/read": { "result": { "contents": [{ "uri": "wiki://home", "text": "Welcome." }] } },
        "resources/subscribe": { "result": {} },
        "completion/complete": { "result": { "completion": { "values": ["billing"] } } },
        "tools/call": { "notifications": [updated], "result": { "content": [] } },
    });
    scripted_hub(fields, replies)
}

fn listed(client: &mut McpClient, method: &str, field: &str) -> Value {
    client.request(method, json!({}))["result"][field].clone()
}

fn complete(client: &mut McpClient) -> Value {
    let reference = json!({ "type": "ref/prompt", "name": "mcp__s__triage" });
    let params = json!({ "ref": reference, "argument": { "name": "queue", "value": "b" } });
    client.request("completion/complete", params)["result"]["completion"]["values"].clone()
}

#[test]
fn neither_is_relayed_unless_the_connector_says_so() {
    let hub = hub("relay = true");
    let mut client = McpClient::new(&hub, "");
    assert_eq!(listed(&mut client, "prompts/list", "prompts"), json!([]));
    assert_eq!(listed(&mut client, "resources/list", "resources"), json!([]));
}

#[test]
fn a_prompt_is_listed_with_the_prefix_and_fetched_by_its_own_name() {
    let hub = hub(RELAY_BOTH);
    let mut client = McpClient::new(&hub, "");
    assert_eq!(names(&listed(&mut client, "prompts/list", "prompts")), ["mcp__s__triage"]);
    let response = client.request("prompts/get", json!({ "name": "mcp__s__triage", "arguments": { "queue": "q" } }));
    assert_eq!(response["result"]["messages"][0]["content"]["text"], "Triage it.");
    assert_eq!(received(&hub, "prompts/get")[0]["name"], "triage");
}

#[test]
fn a_resource_keeps_its_uri_and_its_read_is_audited() {
    let hub = hub(RELAY_BOTH);
    let mut client = McpClient::new(&hub, "");
    assert_eq!(column(&listed(&mut client, "resources/list", "resources"), "uri"), ["wiki://home"]);
    let templates = listed(&mut client, "resources/templates/list", "resourceTemplates");
    assert_eq!(column(&templates, "uriTemplate"), ["wiki://{page}"]);
    let response = client.request("resources/read", json!({ "uri": "wiki://home" }));
    assert_eq!(response["result"]["contents"][0]["text"], "Welcome.");
    assert_eq!(column(&hub.json("audit"), "tool"), ["resource__mcp__s"]);
}

#[test]
fn a_completion_comes_from_the_server() {
    assert_eq!(complete(&mut McpClient::new(&hub(RELAY_BOTH), "")), json!(["billing"]));
}

#[test]
fn a_subscriber_hears_of_an_update() {
    let hub = hub(&format!("{RELAY_BOTH}, relay = true"));
    let mut client = McpClient::new(&hub, "");
    assert_eq!(client.request("resources/subscribe", json!({ "uri": "wiki://home" }))["result"], json!({}));
    client.send("tools/call", json!({ "name": "mcp__s__find" }));
    assert_eq!(client.notification("notifications/resources/updated")["params"]["uri"], "wiki://home");
}

#[test]
fn a_caller_without_the_permission_reaches_none_of_it() {
    let hub = hub(&format!("{RELAY_BOTH}, restricted = 'finance'"));
    let mut client = McpClient::new(&hub, "--as ana");
    assert_eq!(listed(&mut client, "prompts/list", "prompts"), json!([]));
    assert_eq!(listed(&mut client, "resources/list", "resources"), json!([]));
    assert_eq!(complete(&mut client), json!([]));
    for (method, params) in [
        ("prompts/get", json!({ "name": "mcp__s__triage" })),
        ("resources/read", json!({ "uri": "wiki://home" })),
        ("resources/subscribe", json!({ "uri": "wiki://home" })),
    ] {
        assert_contains(&client.request(method, params)["error"]["message"], "there is no");
        assert_eq!(received(&hub, method), [] as [Value; 0]);
    }
}

#[test]
fn an_approval_holds_a_read_and_withholds_completions() {
    let hub = hub(&format!("{RELAY_BOTH}, approval = {{ by = 'finance' }}"));
    let mut client = McpClient::new(&hub, "--as ana");
    assert_contains(&client.request("resources/read", json!({ "uri": "wiki://home" }))["error"]["message"], "approv");
    assert_eq!(complete(&mut client), json!([]));
    assert_eq!(received(&hub, "resources/read"), [] as [Value; 0]);
}
