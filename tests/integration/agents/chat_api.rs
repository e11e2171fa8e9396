//! Agents behind the OpenAI-compatible `/v1` routes.

use axum::response::IntoResponse;

use super::hub;
use crate::support::*;

const AGENTS: &str = r#"
agent "a" { tools = { "vault" } }
agent "b" {}
agent "boss" { restricted = "finance" }
team "t" { lead = "b" }
"#;

fn chat_request(model: &str, prompt: &str) -> Value {
    json!({ "model": model, "messages": [{ "role": "user", "content": prompt }] })
}

fn model_ids(server: &Server, token: &str) -> Vec<String> {
    column(&server.get("/v1/models", token).json()["data"], "id")
}

#[test]
fn a_token_reaches_only_the_agents_and_teams_that_it_may_use() {
    let hub = hub(&MockModel::start(), AGENTS);
    let server = Server::start(&hub, "");
    for (flags, allowed) in
        [("", vec!["default", "a", "b", "t"]), ("--agent a", vec!["a"]), ("--team t", vec!["b", "t"])]
    {
        let token = hub.ok(&format!("token create ana {flags}"));
        assert_eq!(model_ids(&server, &token), [&allowed[..], &["no-tools"]].concat());
        for name in ["default", "a", "b", "boss", "t", "nobody"] {
            let response = server.post("/v1/chat/completions", &token, &chat_request(name, "vault({})"));
            let expected = if allowed.contains(&name) { 200 } else { 404 };
            assert_eq!(response.status, expected, "{name} with {flags:?}: {}", response.body);
            // Ana lacks `finance`, so no agent may open the vault for her.
            assert!(!response.body.contains("gold"), "{name} with {flags:?}: {}", response.body);
        }
    }
}

#[test]
fn a_token_for_a_teams_lead_does_not_reach_the_team() {
    let script = "agent 'desk' {} agent 'hr' {} team 'ops' { lead = 'desk', members = { 'hr' } }";
    let hub = hub(&MockModel::start(), script);
    let server = Server::start(&hub, "");
    let token = hub.ok("token create ana --agent desk");
    assert_eq!(model_ids(&server, &token), ["desk", "no-tools"]);
    let refused = server.post("/v1/chat/completions", &token, &chat_request("ops", "hi"));
    assert_eq!(refused.status, 404);
    assert_snapshot!(refused.body, @r#"{"error":{"message":"there is no agent \"ops\"","type":"invalid_request_error","param":null,"code":"denied"}}"#);
}

#[test]
fn listing_models_needs_a_token() {
    let hub = hub(&MockModel::start(), AGENTS);
    let refused = Server::start(&hub, "").get("/v1/models", "");
    assert_eq!(refused.status, 401);
    assert_snapshot!(text(&refused.json()["error"]["message"]), @r"
    the request has no bearer token
      help: create one with `hubrun token create NAME`, and send it as `Authorization: Bearer TOKEN`
    ");
}

#[test]
fn a_secret_that_is_streamed_in_pieces_is_masked() {
    let provider = MockServer::start(|_, _| {
        let chunk = |text| format!("data: {}\n\n", json!({ "choices": [{ "delta": { "content": text } }] }));
        let events = ["it is sk-", "very-", "secret, not sk", "-v"].map(chunk).concat() + "data: [DONE]\n\n";
        ([("content-type", "text/event-stream")], events).into_response()
    });
    let hub = TestHub::new(&[
        (".env", "KEY=sk-very-secret"),
        ("tools/a.lua", &tool("a", "uses = { secrets = { 'KEY' } },", "1")),
    ]);
    let hub = hub.with_env("OPENAI_BASE_URL", &provider.url).with_env("HUBRUN_MODEL", "openai/mock");
    let server = Server::start(&hub, "");
    let token = hub.ok("token create ana");
    let mut request = chat_request("default", "hi");
    request["stream"] = json!(true);

    let body = server.post("/v1/chat/completions", &token, &request).body;
    let mut streamed = String::new();
    for data in body.lines().filter_map(|line| line.strip_prefix("data: ")).filter(|data| *data != "[DONE]") {
        let chunk: Value = serde_json::from_str(data).unwrap();
        streamed += chunk["choices"][0]["delta"]["content"].as_str().unwrap_or_default();
    }
    assert_eq!(streamed, "it is [secret], not sk-v");
}

#[test]
fn every_error_is_an_object_with_a_message() {
    let hub = hub(&MockModel::start(), AGENTS);
    hub.write("hub.lua", "hub 'desk' { limits = { request = '1KB', tokens_per_day = 0 } }");
    let server = Server::start(&hub, "");
    let token = &hub.ok("token create ana");
    let complete = |token, model, prompt| server.post("/v1/chat/completions", token, &chat_request(model, prompt));
    for (response, status, code) in [
        (complete("wrong", "a", "hi"), 401, "invalid_api_key"),
        (server.send("GET /v1/models", token, &[("host", "elsewhere.example")], ""), 403, "denied"),
        (server.get("/v1/models/boss", token), 404, "denied"),
        (server.post("/v1/responses", token, &json!({})), 404, "denied"),
        (server.get("/v1/chat/completions", token), 405, "invalid"),
        (complete(token, "a", &"x".repeat(2000)), 413, "invalid"),
        (complete(token, "a", "hi"), 429, "insufficient_quota"),
    ] {
        let error = &response.json()["error"];
        assert_eq!((response.status, text(&error["code"])), (status, code), "{error}");
        assert_ne!(text(&error["message"]), "");
        assert_eq!(response.headers["content-type"], "application/json");
    }
}

#[test]
fn the_no_tools_model_can_call_nothing() {
    let model = MockModel::start();
    let hub = hub(&model, "agent 'a' { instructions = 'Be the clerk.', tools = { 'open' } }");
    let server = Server::start(&hub, "");
    let token = hub.ok("token create ana --agent a");
    assert_eq!(server.get("/v1/models/no-tools", &token).json()["id"], "no-tools");
    let response = server.post("/v1/chat/completions", &token, &chat_request("no-tools", "open({})"));
    assert_contains(&response.body, "got: denied");
    assert_eq!(model.tools(0), [] as [String; 0]);
    assert!(!model.requests()[0].to_string().contains("clerk"));
}
