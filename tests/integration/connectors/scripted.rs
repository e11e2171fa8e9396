//! A hub whose connector `s` is `scripted_server.py`.

use crate::support::*;

/// `fields` are the connector's. By default, the server has one tool, `find`, which answers "found".
pub fn scripted_hub(fields: &str, replies: Value) -> TestHub {
    let capabilities = json!({ "tools": {}, "prompts": {}, "resources": { "subscribe": true }, "logging": {} });
    let mut all_replies = json!({
        "initialize": { "result": {
            "protocolVersion": "2025-11-25",
            "capabilities": capabilities,
            "serverInfo": { "name": "s", "version": "1" },
            "instructions": "Search before you ask.",
        } },
        "logging/setLevel": { "result": {} },
        "tools/list": { "result": { "tools": [{ "name": "find", "inputSchema": { "type": "object" } }] } },
        "tools/call": { "result": { "content": [{ "type": "text", "text": "found" }] } },
    });
    let Value::Object(replies) = replies else { panic!("{replies} is not an object") };
    all_replies.as_object_mut().unwrap().extend(replies);
    TestHub::new(&[
        ("connectors/s.lua", &format!("mcp 's' {{ command = 'python3', args = {{ 'server.py' }}, {fields} }}")),
        ("server.py", include_str!("scripted_server.py")),
        ("replies.json", &all_replies.to_string()),
    ])
}

/// The `params` of each request with this method that the server has received.
pub fn received(hub: &TestHub, method: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(hub.path("requests")).unwrap_or_default();
    let requests = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    requests.filter(|request| request["method"] == method).map(|request| request["params"].clone()).collect()
}

pub fn listing(tools: Value) -> Value {
    json!({ "tools/list": { "result": { "tools": tools } } })
}
