//! Model providers: their settings, rate limits and API keys.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::http::StatusCode;
use axum::response::IntoResponse;

use super::answer;
use crate::support::*;

fn hub_with_provider(provider: &MockServer) -> TestHub {
    TestHub::new(&[]).with_env("OPENAI_BASE_URL", &provider.url).with_env("OPENAI_API_KEY", "sk-made-up-key")
}

/// Asks with no API key. A mock proxy makes sure that no request can reach a real provider.
fn ask_without_a_key(flags: &str) -> CommandOutput {
    let proxy = MockServer::start(|_, _| StatusCode::FORBIDDEN.into_response());
    let output = TestHub::new(&[]).with_env("ALL_PROXY", &proxy.url).ask(flags, "hi");
    assert_eq!(proxy.seen(), [] as [String; 0]);
    output
}

#[test]
fn a_rate_limited_request_is_retried() {
    let requests = Arc::new(AtomicUsize::new(0));
    let provider = MockServer::start(move |_, _| match requests.fetch_add(1, Ordering::Relaxed) {
        0 | 1 => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "0")]).into_response(),
        _ => MockModel::stream("fine").into_response(),
    });
    assert_eq!(answer(&hub_with_provider(&provider), "--model openai/m", "hi"), "fine");
    assert_eq!(provider.seen().len(), 3);
}

#[test]
fn a_rejected_api_key_is_reported_and_masked() {
    let provider = MockServer::start(|request, _| {
        (StatusCode::UNAUTHORIZED, format!("bad {:?}", request.headers["authorization"])).into_response()
    });
    assert_snapshot!(hub_with_provider(&provider).ask("--model openai/m", "hi"), @r#"
    exit code: 1
    --- stdout
    {"outcome":"error","value":null,"error":"the model's provider answered 401: bad \"Bearer [secret]\"\n  help: check its API key in .env","approval":null}
    --- stderr
    error: the model's provider answered 401: bad "Bearer [secret]"
      help: check its API key in .env
    "#);
}

#[test]
fn asking_without_a_model_says_what_to_set() {
    assert_snapshot!(ask_without_a_key(""), @r#"
    exit code: 2
    --- stdout
    {"outcome":"invalid","value":null,"error":"no model is set\n  help: set `model` in hub.lua or on the agent, or HUBRUN_MODEL in .env, to openai/NAME, anthropic/NAME, ollama/NAME, claude-local or codex-local","approval":null}
    --- stderr
    error: no model is set
      help: set `model` in hub.lua or on the agent, or HUBRUN_MODEL in .env, to openai/NAME, anthropic/NAME, ollama/NAME, claude-local or codex-local
    "#);
}

#[test]
fn asking_anthropic_without_a_key_says_what_to_set() {
    assert_snapshot!(ask_without_a_key("--model anthropic/m"), @r#"
    exit code: 2
    --- stdout
    {"outcome":"invalid","value":null,"error":"ANTHROPIC_API_KEY is not set\n  help: set it in .env","approval":null}
    --- stderr
    error: ANTHROPIC_API_KEY is not set
      help: set it in .env
    "#);
}

#[test]
fn asking_openai_without_a_key_says_what_to_set() {
    assert_snapshot!(ask_without_a_key("--model openai/m"), @r#"
    exit code: 2
    --- stdout
    {"outcome":"invalid","value":null,"error":"OPENAI_API_KEY is not set\n  help: set it in .env, or set OPENAI_BASE_URL to a server that needs none","approval":null}
    --- stderr
    error: OPENAI_API_KEY is not set
      help: set it in .env, or set OPENAI_BASE_URL to a server that needs none
    "#);
}

#[test]
fn check_lists_the_valid_forms_of_a_model_name() {
    let hub = TestHub::new(&[("hub.lua", "hub 'desk' { model = 'gpt' }")]);
    assert_snapshot!(hub.run("check"), @r#"
    exit code: 1
    --- stdout
    1 error, 0 warnings
    --- stderr
    error: `model` of hub "desk": "gpt" is not a model
      --> hub.lua:1
      help: write openai/NAME, anthropic/NAME, ollama/NAME, claude-local or codex-local
    "#);
}

#[test]
fn tools_still_work_when_the_model_name_is_invalid() {
    let hub = TestHub::new(&[("hub.lua", "hub 'desk' { model = 'gpt' }")]);
    assert_eq!(hub.run("call current_time --json").assert_exit_code(0).json()["outcome"], "ok");
}

#[test]
fn loopback_never_goes_through_a_proxy() {
    let proxy = MockServer::start(|_, _| StatusCode::FORBIDDEN.into_response());
    let page = MockServer::start(|_, _| "direct".into_response());
    let uses = format!("uses = {{ http = {{ '{}' }} }},", page.url);
    let script = tool("fetch", &uses, &format!("ctx.http.get('{}').body", page.url));
    let hub = super::hub(&MockModel::start(), &script).with_env("HTTP_PROXY", &proxy.url);
    assert_eq!(answer(&hub, "", "fetch({})"), "got: direct");
    assert_eq!(proxy.seen(), [] as [String; 0]);
}
