//! A client sees through the hub what it would see from the server, and the server gets what the client sent.

use super::scripted::{listing, received, scripted_hub};
use crate::support::*;

fn relayed_tools(client: &mut McpClient) -> Vec<Value> {
    let mut tools = client.request("tools/list", json!({}))["result"]["tools"].as_array().unwrap().clone();
    tools.retain(|tool| text(&tool["name"]).starts_with("mcp__"));
    tools
}

#[test]
fn a_tool_keeps_every_field_of_its_listing() {
    let mut tool = json!({
        "name": "find",
        "title": "Find",
        "description": "Finds.",
        "inputSchema": { "type": "object", "properties": {} },
        "outputSchema": { "type": "object", "properties": { "n": { "type": "integer" } } },
        "annotations": { "title": "Find it", "readOnlyHint": true },
        "icons": [{ "src": "data:image/png;base64,AA==" }],
        "_meta": { "example/team": "search" },
    });
    let hub = scripted_hub("relay = true", listing(json!([tool])));
    tool["name"] = "mcp__s__find".into();
    assert_eq!(relayed_tools(&mut McpClient::new(&hub, "")), [tool]);
}

#[test]
fn arguments_get_no_defaults_and_keep_their_nulls() {
    let properties = json!({ "limit": { "type": "integer", "default": 10 }, "owner": { "type": "string" } });
    let tool = json!({ "name": "find", "inputSchema": { "type": "object", "properties": properties } });
    let hub = scripted_hub("", listing(json!([tool])));
    assert_eq!(hub.call("mcp__s__find", &json!({ "owner": null }))["value"], "found");
    assert_eq!(received(&hub, "tools/call")[0]["arguments"], json!({ "owner": null }));
}

#[test]
fn the_server_decides_whether_arguments_are_valid() {
    let properties = json!({ "day": { "type": "string", "format": "date", "pattern": "^\\p{Foo}+$" } });
    let schema =
        json!({ "type": "object", "properties": properties, "required": ["id"], "additionalProperties": false });
    let hub = scripted_hub("", listing(json!([{ "name": "find", "inputSchema": schema }])));
    assert_eq!(hub.call("mcp__s__find", &json!({ "day": "today", "extra": 1 }))["value"], "found");
}

#[test]
fn arguments_are_validated_when_an_approval_condition_reads_them() {
    let schema = json!({ "type": "object", "properties": { "amount": { "type": "number" } } });
    let condition = "approval = { by = 'finance', when = function(args) return args.amount == 1000 end }";
    let hub = scripted_hub(condition, listing(json!([{ "name": "find", "inputSchema": schema }])));
    assert_eq!(hub.call("mcp__s__find", &json!({ "amount": "1000" }))["outcome"], "invalid");
    assert_eq!(received(&hub, "tools/call"), [] as [Value; 0]);
}

#[test]
fn meta_passes_in_both_directions() {
    let result = json!({ "content": [], "_meta": { "example/cost": 3 } });
    let hub = scripted_hub("relay = true", json!({ "tools/call": { "result": result } }));
    let params = json!({ "name": "mcp__s__find", "_meta": { "example/trace": "t1" } });
    assert_eq!(McpClient::new(&hub, "").request("tools/call", params)["result"], result);
    assert_eq!(received(&hub, "tools/call")[0]["_meta"]["example/trace"], "t1");
}

#[test]
fn an_error_result_keeps_its_blocks_and_structured_content() {
    let result = json!({
        "isError": true,
        "content": [{ "type": "text", "text": "no" }, { "type": "image", "data": "AA==", "mimeType": "image/png" }],
        "structuredContent": { "code": 7 },
    });
    let hub = scripted_hub("relay = true", json!({ "tools/call": { "result": result } }));
    assert_eq!(McpClient::new(&hub, "").call("mcp__s__find", json!({}))["result"], result);
}

#[test]
fn a_json_rpc_error_is_passed_on_with_its_secrets_masked() {
    let error = json!({ "code": -32042, "message": "bad key hunter2-key", "data": { "key": "hunter2-key" } });
    let hub = scripted_hub("relay = true, env = { KEY = '${KEY}' }", json!({ "tools/call": { "error": error } }))
        .with_env("KEY", "hunter2-key");
    assert_eq!(
        McpClient::new(&hub, "").call("mcp__s__find", json!({}))["error"],
        json!({ "code": -32042, "message": "bad key [secret]", "data": { "key": "[secret]" } })
    );
}

#[test]
fn instructions_reach_only_a_client_that_gets_the_connectors_tools() {
    let instructions = |fields: &str| {
        let hub = scripted_hub(fields, json!({}));
        McpClient::start(&hub, "--as ana").request("initialize", McpClient::hello())["result"]["instructions"].clone()
    };
    assert_eq!(instructions("relay = true"), "Search before you ask.");
    assert_eq!(instructions(""), Value::Null);
    assert_eq!(instructions("relay = true, restricted = 'finance'"), Value::Null);
}

#[test]
fn a_log_message_reaches_the_client() {
    let params = json!({ "level": "warning", "logger": "index", "data": { "stale": true } });
    let log = json!({ "method": "notifications/message", "params": params });
    let hub = scripted_hub("relay = true", json!({ "tools/call": { "notifications": [log], "result": {} } }));
    let mut client = McpClient::new(&hub, "");
    client.send("tools/call", json!({ "name": "mcp__s__find" }));
    assert_eq!(client.notification("notifications/message")["params"], params);
}

#[test]
fn a_malformed_tool_costs_only_itself() {
    let tools = json!([
        { "name": "find", "inputSchema": { "type": "object" }, "annotations": { "readOnlyHint": "yes" }, "icons": 1 },
        { "name": "list", "inputSchema": [] },
        { "description": "It has no name." },
        7,
    ]);
    let hub = scripted_hub("relay = true", listing(tools));
    assert_eq!(names(&relayed_tools(&mut McpClient::new(&hub, "")).into()), ["mcp__s__find"]);
}

#[test]
fn a_cursor_that_does_not_move_ends_the_list() {
    for cursor in ["", "same"] {
        let page = json!({ "tools": [{ "name": "find", "inputSchema": { "type": "object" } }], "nextCursor": cursor });
        let hub = scripted_hub("", json!({ "tools/list": { "result": page } }));
        assert_eq!(hub.call("mcp__s__find", &json!({}))["value"], "found");
        assert!(received(&hub, "tools/list").len() <= 2);
    }
}

#[test]
fn an_unreadable_answer_fails_its_call_with_the_cause() {
    let error_for = |raw: &str| {
        let hub = scripted_hub("timeout = '20s'", json!({ "tools/call": { "raw": raw } }));
        let report = hub.call("mcp__s__find", &json!({}));
        assert_eq!(report["outcome"], "error", "{report}");
        text(&report["error"]).to_owned()
    };
    assert_snapshot!(error_for(r#"{"jsonrpc":"2.0","id":ID,"result":{"content":"#), @"the server's answer is not valid JSON: EOF while parsing a value at line 2 column 0");
    assert_snapshot!(error_for(r#"{"jsonrpc":"2.0","id":ID,"result":{"content":"text"}}"#), @"the `content` of the server's answer is not a list of content blocks");
    assert_snapshot!(error_for(r#"{"jsonrpc":"2.0","id":ID,"result":null}"#), @"the server's answer has no `result` object");
}
