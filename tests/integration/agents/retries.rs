//! What happens when a provider fails: retries, and fallbacks.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::response::IntoResponse;

use super::answer;
use crate::support::*;

/// A response's status, a header of it as `NAME: VALUE`, and its body.
type Response = (u16, &'static str, String);

/// Gives each response once, and then always the last.
fn provider(responses: &[Response]) -> MockServer {
    let (responses, count) = (responses.to_vec(), Arc::new(AtomicUsize::new(0)));
    MockServer::start(move |_, _| {
        let (status, header, body) = responses[count.fetch_add(1, Ordering::Relaxed).min(responses.len() - 1)].clone();
        let header =
            header.split_once(": ").map(|(name, value)| (HeaderName::from_static(name), value.parse().unwrap()));
        (StatusCode::from_u16(status).unwrap(), HeaderMap::from_iter(header), body).into_response()
    })
}

fn says(reply: &str) -> Response {
    (200, "", MockModel::stream(reply))
}

fn events(events: &[Value]) -> Response {
    (200, "", events.iter().map(|event| format!("data: {event}\n\n")).collect())
}

fn hub_with_models(first: &MockServer, fallback: Option<&MockModel>) -> TestHub {
    let fallback = fallback.map(|model| format!("{{ name = 'ollama/spare', base_url = '{}' }}", model.mock.url));
    let model =
        format!("name = 'openai/m', base_url = '{}', fallback = {{ {} }}", first.url, fallback.unwrap_or_default());
    TestHub::new(&[
        ("hub.lua", &format!("hub 'desk' {{ model = {{ {model} }} }}")),
        ("tools/a.lua", &tool("a", "", "'A'")),
    ])
}

#[test]
fn a_request_is_retried_only_where_the_official_sdks_would() {
    let failure = |status, header| (status, header, String::new());
    for (first, is_retried) in [
        (failure(429, "retry-after: 0"), true),
        (failure(409, "retry-after-ms: 1"), true),
        (failure(529, "retry-after: Thu, 01 Jan 2015 00:00:00 GMT"), true),
        (failure(400, "x-should-retry: true"), true),
        (events(&[json!({ "error": { "type": "overloaded_error", "message": "Overloaded" } })]), true),
        (events(&[]), true),
        ((503, "retry-after: 0", "Overloaded; see our usage policy".into()), true),
        (failure(400, ""), false),
        (failure(401, ""), false),
        (failure(504, "x-should-retry: false"), false),
        (failure(429, "retry-after: 121"), false),
        (failure(429, "retry-after-ms: 121000"), false),
        (failure(429, "retry-after: Fri, 01 Jan 2100 00:00:00 GMT"), false),
        ((429, "retry-after: 0", json!({ "error": { "code": "insufficient_quota" } }).to_string()), false),
    ] {
        let provider = provider(&[first.clone(), says("fine")]);
        let output = hub_with_models(&provider, None).ask("", "hi");
        let expected = if is_retried { (Some(0), 2) } else { (Some(1), 1) };
        assert_eq!((output.code, provider.seen().len()), expected, "{first:?}: {output:?}");
    }
}

#[test]
fn an_error_after_streamed_text_is_reported_in_the_providers_words() {
    let text = json!({ "choices": [{ "delta": { "content": "The total" } }] });
    let provider = provider(&[events(&[text, json!({ "error": { "code": 502, "message": "Upstream went away" } })])]);
    let fallback = MockModel::start();
    let output = hub_with_models(&provider, Some(&fallback)).ask("", "hi");
    output.assert_exit_code(1).assert_stderr_contains("the model's provider failed: Upstream went away");
    assert_eq!((provider.seen().len(), fallback.requests().len()), (1, 0));
}

#[test]
fn a_fallback_goes_on_without_repeating_a_call() {
    let first = provider(&[says("a({})"), (503, "retry-after: 0", "busy".into())]);
    let hub = hub_with_models(&first, Some(&MockModel::start()));
    let result = hub.ask("", "hi").assert_exit_code(0).json();
    assert_eq!(result["text"], "got: A");
    assert_eq!(column(&result["calls"], "tool"), ["a"]);
    assert_snapshot!(text(&result["warnings"][0]), @"openai/m is unavailable, so ollama/spare takes over: the model's provider answered 503: busy");
    assert_eq!(first.seen().len(), 4);
    assert_eq!(column(&hub.json("usage --by model"), "name"), ["ollama/spare", "openai/m"]);
}

#[test]
fn only_an_unavailable_model_falls_back() {
    for (status, falls_back) in [(404, true), (402, true), (400, false), (401, false)] {
        let fallback = MockModel::start();
        let output = hub_with_models(&provider(&[(status, "", String::new())]), Some(&fallback)).ask("", "hi");
        assert_eq!((output.code == Some(0), fallback.requests().len() == 1), (falls_back, falls_back), "{status}");
    }
}

#[test]
fn a_model_without_vision_is_told_of_the_image_that_it_did_not_get() {
    // This is what llama.cpp sends.
    let no_vision = json!({ "error": { "code": 500, "message": "image input is not supported - hint: ..." } });
    let provider = provider(&[says("shot({})"), (500, "", no_vision.to_string()), says("no picture")]);
    let hub = hub_with_models(&provider, None);
    hub.write("tools/shot.lua", &tool("shot", "", r"content.image('GIF89a\1\0\1\0\0\0\0;', 'image/gif')"));
    assert_eq!(answer(&hub, "", "hi"), "no picture");
    assert_eq!(provider.seen().len(), 3);
}
