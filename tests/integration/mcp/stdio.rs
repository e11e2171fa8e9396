//! MCP on stdio: results, errors, progress, cancellation and shutdown.

use rustix::process::Signal;

use super::hub;
use crate::support::*;

fn clients_of_both_protocol_versions(hub: &TestHub) -> [McpClient; 2] {
    [McpClient::new(hub, ""), McpClient::stateless(hub)]
}

fn call_line(params: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{params}}}"#)
}

#[test]
fn a_listed_tool_has_its_output_schema_and_annotations() {
    let hub = hub();
    for mut client in clients_of_both_protocol_versions(&hub) {
        let tools = without_built_ins(&client.request("tools/list", json!({}))["result"]["tools"]);
        assert_eq!(names(&tools), ["fails", "nap", "object", "picture", "spin", "steps"]);
        assert_eq!(tools[2]["outputSchema"]["required"], json!(["a"]));
        assert_eq!(tools[2]["annotations"], json!({ "readOnlyHint": true }));
    }
}

#[test]
fn an_object_is_returned_as_structured_content_and_as_text() {
    let hub = hub();
    for mut client in clients_of_both_protocol_versions(&hub) {
        let result = &client.call("object", json!({}))["result"];
        assert_eq!(result["structuredContent"], json!({ "a": 1 }));
        assert_eq!(result["content"], json!([{ "type": "text", "text": r#"{"a":1}"# }]));
    }
}

#[test]
fn print_writes_to_the_log_and_not_to_the_protocol_stream() {
    let hub = hub();
    for mut client in clients_of_both_protocol_versions(&hub) {
        // The client panics on any line of stdout that is not JSON.
        client.call("object", json!({}));
        client.process.wait_for_log("object: noise");
    }
}

#[test]
fn an_image_is_returned_as_image_content() {
    let hub = hub();
    let expected = json!([
        { "type": "text", "text": "see" },
        { "type": "image", "data": "iVBORw0KGgo=", "mimeType": "image/png" },
    ]);
    for mut client in clients_of_both_protocol_versions(&hub) {
        assert_eq!(client.call("picture", json!({}))["result"]["content"], expected);
    }
}

#[test]
fn a_failing_tool_gives_an_error_result() {
    let hub = hub();
    let [old, new] = clients_of_both_protocol_versions(&hub).map(|mut client| {
        let response = client.call("fails", json!({}));
        assert_eq!(response["result"]["isError"], true);
        McpClient::text_of(&response)
    });
    assert_eq!(old, new);
    assert_snapshot!(new, @r"
    no
      --> tools/a.lua:12
    ");
}

#[test]
fn an_unknown_tool_gives_a_protocol_error() {
    let hub = hub();
    let [old, new] =
        clients_of_both_protocol_versions(&hub).map(|mut client| client.call("absent", json!({}))["error"].take());
    assert_eq!(old, new);
    assert_snapshot!(new, @r#"{"code":-32602,"message":"there is no tool \"absent\""}"#);
}

#[test]
fn progress_arrives_in_order_before_the_result() {
    let hub = hub();
    for mut client in clients_of_both_protocol_versions(&hub) {
        // Progress is the only notification: none is left over from these calls.
        for tool in ["object", "picture", "fails", "absent"] {
            client.call(tool, json!({}));
        }
        client.request("tools/call", json!({ "name": "steps", "_meta": { "progressToken": "p" } }));
        let progress: Vec<_> = client
            .unread
            .iter()
            .map(|message| (message["params"]["progress"].as_f64(), message["params"]["message"].as_str()))
            .collect();
        assert_eq!(progress, [(Some(1.0), Some("half")), (Some(2.0), None)]);
    }
}

#[test]
fn endless_calls_block_no_other_call_and_can_be_cancelled() {
    let hub = hub();
    let mut client = McpClient::new(&hub, "");
    let ids: Vec<_> = (0..4).map(|_| client.send("tools/call", json!({ "name": "spin" }))).collect();
    eventually("all four calls are running", || client.process.log().matches("spinning").count() == 4);
    assert_eq!(client.text("steps"), "done");

    for id in ids {
        client.notify("notifications/cancelled", json!({ "requestId": id }));
    }
    eventually("all four are cancelled", || column(&hub.json("audit --tool spin"), "outcome") == ["cancelled"; 4]);
}

#[test]
fn a_running_call_is_answered_after_stdin_closes() {
    let hub = hub();
    let mut client = McpClient::new(&hub, "");
    let id = client.send("tools/call", json!({ "name": "nap" }));
    client.process.wait_for_log("napping");
    drop(client.process.child.stdin.take());
    assert_eq!(McpClient::text_of(&client.answer(id)), "rested");
    assert_eq!(client.process.wait(), Some(0));
}

#[test]
fn a_running_call_is_answered_after_sigterm() {
    let hub = hub();
    let mut client = McpClient::new(&hub, "");
    let id = client.send("tools/call", json!({ "name": "nap" }));
    client.process.wait_for_log("napping");
    client.process.signal(Signal::TERM);
    assert_eq!(McpClient::text_of(&client.answer(id)), "rested");
    assert_eq!(client.process.wait(), Some(0));
}

#[test]
fn every_malformed_line_gets_an_error_and_the_connection_stays_open() {
    let hub = hub();
    hub.write("hub.lua", "hub 'desk' { limits = { request = '1KB' } }");
    let mut client = McpClient::new(&hub, "");
    let mut errors = Vec::new();
    for (problem, line) in [
        ("not JSON", "this is junk"),
        ("truncated", r#"{"jsonrpc":"2.0","id":7,"method":"ping""#),
        ("a batch", &format!("[{}]", call_line("{}"))),
        ("a number", "5"),
        ("no method", r#"{"jsonrpc":"2.0","id":7}"#),
        ("null id", r#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#),
        ("numeric method", r#"{"jsonrpc":"2.0","id":7,"method":5}"#),
        ("no jsonrpc", r#"{"id":7,"method":"ping"}"#),
        ("params as a list", r#"{"jsonrpc":"2.0","id":7,"method":"tools/list","params":[]}"#),
        ("unknown method", r#"{"jsonrpc":"2.0","id":7,"method":"no/such"}"#),
        ("null params", &call_line("null")),
        ("numeric name", &call_line(r#"{"name":5}"#)),
        ("arguments as a list", &call_line(r#"{"name":"steps","arguments":[]}"#)),
        ("too long", &call_line(&format!(r#"{{"name":"{}"}}"#, "x".repeat(5000)))),
    ] {
        client.write(line);
        let response = client.receive(|_| true);
        let error = &response["error"];
        errors.push(format!("{problem}: id {}, {}, {}", response["id"], error["code"], text(&error["message"])));
    }
    assert_snapshot!(errors.join("\n"), @r#"
    not JSON: id null, -32700, the message is not JSON: expected ident at line 1 column 2
    truncated: id null, -32700, the message is not JSON: EOF while parsing an object at line 2 column 0
    a batch: id null, -32600, a message must be one JSON-RPC object; batches are not supported
    a number: id null, -32600, a message must be one JSON-RPC object; batches are not supported
    no method: id 7, -32600, the message has no `method`
    null id: id null, -32600, a request's `id` must be a string or an integer
    numeric method: id 7, -32600, `method` must be a string
    no jsonrpc: id 7, -32600, the message needs `"jsonrpc": "2.0"`
    params as a list: id 7, -32600, `params` must be an object
    unknown method: id 7, -32601, no/such
    null params: id 7, -32602, `params` has no `name`
    numeric name: id 7, -32602, `params` is malformed at `name`
    arguments as a list: id 7, -32602, `arguments` must be an object
    too long: id null, -32600, the message is over 1 KB; to allow more, raise the hub's `limits.request`
    "#);
    assert_eq!(client.text("steps"), "done");
}

#[test]
fn a_blank_line_a_byte_order_mark_crlf_and_null_fields_are_tolerated() {
    let hub = hub();
    let mut client = McpClient::new(&hub, "");
    client.write(&format!("\n\u{feff}{}\r", call_line(r#"{"name":"steps","arguments":null,"_meta":null}"#)));
    assert_eq!(McpClient::text_of(&client.answer(7)), "done");
}
