//! Relaying a 2025 server's tools, results and notifications to a 2026 client.

use super::{relaying_hub, server_events};
use crate::support::*;

#[test]
fn tool_names_are_made_valid_and_each_still_reaches_its_own_tool() {
    let hub = relaying_hub();
    let mut client = McpClient::stateless(&hub);
    let names = client.names();
    for name in &names {
        assert!(name.len() <= 64, "{name} is too long");
        assert!(!name.contains('.'), "{name} contains a dot");
    }
    let replies: Vec<_> = names
        .iter()
        .filter(|name| name.contains("a_b") || name.contains("xxx"))
        .map(|name| client.text(name))
        .collect();
    assert_eq!(replies, ["one:a_b", "one:a.b", &format!("one:{}", "x".repeat(55))]);
}

#[test]
fn a_top_level_any_of_is_flattened_into_one_object_schema() {
    let hub = relaying_hub();
    let response = McpClient::stateless(&hub).request("tools/list", json!({}));
    let tools = response["result"]["tools"].as_array().unwrap();
    let choice = tools.iter().find(|tool| tool["name"] == "mcp__s__choice").unwrap();
    assert_eq!(
        choice["inputSchema"],
        json!({ "type": "object", "properties": { "id": { "type": "integer" }, "name": { "type": "string" } } })
    );
}

#[test]
fn a_tool_with_an_invalid_schema_is_not_offered() {
    let hub = relaying_hub();
    let mut client = McpClient::stateless(&hub);
    let names = client.names();
    assert!(names.contains(&"mcp__s__say".into()), "{names:?}");
    assert!(!names.iter().any(|name| name.ends_with("broken")), "{names:?}");
    client.process.wait_for_log(r#"the connector "s": the tool "broken" is not offered"#);
}

#[test]
fn images_and_structured_content_pass_through() {
    let hub = relaying_hub();
    let result = &McpClient::stateless(&hub).call("mcp__s__picture", json!({}))["result"];
    assert_eq!(result["content"][0], json!({ "type": "image", "data": "AA==", "mimeType": "image/png" }));
    assert_eq!(result["structuredContent"], json!({ "n": 1 }));
}

#[test]
fn an_error_result_passes_through() {
    let hub = relaying_hub();
    let response = McpClient::stateless(&hub).call("mcp__s__fails", json!({}));
    assert_eq!(response["result"]["isError"], true);
    assert_snapshot!(McpClient::text_of(&response), @"one:fails");
}

#[test]
fn a_tool_that_the_server_adds_becomes_callable() {
    let hub = relaying_hub();
    let mut client = McpClient::stateless(&hub);
    assert_eq!(client.text("mcp__s__grows"), "one:grows");
    client.until("mcp__s__new", "one:new");
}

#[test]
fn progress_reaches_the_client_and_its_cancellation_reaches_the_server() {
    let hub = relaying_hub();
    let mut client = McpClient::stateless(&hub);
    let id = client.send("tools/call", json!({ "name": "mcp__s__hangs", "_meta": { "progressToken": 7 } }));
    assert_eq!(client.notification("notifications/progress")["params"]["progressToken"], 7);
    client.notify("notifications/cancelled", json!({ "requestId": id }));
    eventually("the server gets the cancellation", || server_events(&hub) == ["start-one", "cancelled"]);
}

#[test]
fn the_listing_shows_the_servers_protocol_version() {
    assert_eq!(relaying_hub().json("connectors")[0]["revision"], "2025-06-18");
}
