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
        assert_eq!(model_ids(&server, &token), allowed);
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
    assert_eq!(model_ids(&server, &token), ["desk"]);
    let refused = server.post("/v1/chat/completions", &token, &chat_request("ops", "hi"));
    assert_eq!(refused.status, 404);
    assert_snapshot!(refused.body, @r#"{"error":{"message":"there is no agent \"ops\"","type":"invalid_request_error","param":null,"code":"denied"}}"#);
}

#[test]
fn listing_models_needs_a_token() {
    let hub = hub(&MockModel::start(), AGENTS);
    let refused = Server::start(&hub, "").get("/v1/models", "");
    assert_eq!(refused.status, 401);
    assert_snapshot!(text(&refused.json()["error"]), @r"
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
