//! The tools that fetch and search the web, and the browser.

use axum::response::{Html, IntoResponse, Redirect};

use super::{value, without_locations};
use crate::support::*;

const DUCKDUCKGO_PAGE: &str = r#"
<a rel="nofollow" class="result__a" href="//duckduckgo.com/l/?uddg=https%3A%2F%2Fa.example%2F&amp;rut=1">A &amp; <b>B</b></a>
<a class="result__snippet" href="x">duck</a>"#;

fn site() -> MockServer {
    MockServer::start(|_, _| Html("<script>x()</script><h1>Lamps</h1><a href='/a'>more</a>").into_response())
}

fn hub_that_allows(site: &MockServer) -> TestHub {
    TestHub::new(&[("hub.lua", &format!("hub 'desk' {{ allow_private = {{ '{}' }} }}", site.url))])
}

/// Checks that `web_search`, with these variables, sends `engine` the escaped query and gives its one result.
#[track_caller]
fn assert_search_uses(engine: &MockServer, variables: &str, path: &str, snippet: &str) {
    let hub = TestHub::new(&[(".env", variables)]);
    assert_eq!(
        value(&hub, "web_search", json!({ "query": "a&b" })),
        json!([{ "snippet": snippet, "title": "A & B", "url": "https://a.example/" }])
    );
    let requests = engine.seen();
    assert_eq!(requests.len(), 1, "{requests:?}");
    assert_contains(&requests[0], &format!(" {path}?"));
    assert_contains(&requests[0], "q=a%26b");
}

fn hub_without_node() -> TestHub {
    TestHub::new(&[("hub.lua", "hub 'desk' { browser = true }")]).with_env("PATH", "")
}

#[test]
fn web_fetch_refuses_a_private_address_however_it_is_written() {
    let site = site();
    let hub = TestHub::new(&[]);
    let errors = ["127.0.0.1", "localhost", "2130706433"].map(|host| {
        let output = hub.run(&format!("call web_fetch url={}", site.url.replace("127.0.0.1", host)));
        format!("{host}: {}", output.assert_exit_code(3).stderr)
    });
    assert_snapshot!(without_locations(errors.concat()), @r"
    127.0.0.1: error: 127.0.0.1 is a loopback or private address
      help: to allow it, list its host in the hub's `allow_private`
    localhost: error: localhost is a loopback or private address
      help: to allow it, list its host in the hub's `allow_private`
    2130706433: error: 127.0.0.1 is a loopback or private address
      help: to allow it, list its host in the hub's `allow_private`
    ");
    assert!(site.seen().is_empty());
}

#[test]
fn web_fetch_refuses_a_redirect_to_a_private_address() {
    let private = site();
    let target = private.url.clone();
    let site = MockServer::start(move |_, _| Redirect::temporary(&target).into_response());
    let output = hub_that_allows(&site).run(&format!("call web_fetch url={}/away", site.url));
    assert_snapshot!(without_locations(output), @r"
    exit code: 3
    --- stderr
    error: 127.0.0.1 is a loopback or private address
      help: to allow it, list its host in the hub's `allow_private`
    ");
    assert_eq!(site.seen(), ["GET /away"]);
    assert!(private.seen().is_empty());
}

#[test]
fn web_fetch_converts_html_to_markdown_without_scripts() {
    let site = site();
    assert_eq!(hub_that_allows(&site).ok(&format!("call web_fetch url={}", site.url)), "# Lamps\n\n[more](/a)");
}

#[test]
fn web_fetch_decodes_the_declared_charset() {
    let site = MockServer::start(|_, _| {
        ([("content-type", "text/html; charset=ISO-8859-1")], &b"<p>caf\xe9"[..]).into_response()
    });
    assert_eq!(hub_that_allows(&site).ok(&format!("call web_fetch url={}", site.url)), "café");
}

#[test]
fn web_search_uses_searxng_if_its_url_is_set() {
    let engine = MockServer::start(|_, _| {
        let result = json!({ "title": "A & B", "url": "https://a.example/", "content": "searxng" });
        json!({ "results": [result] }).to_string().into_response()
    });
    assert_search_uses(&engine, &format!("SEARXNG_URL={}/", engine.url), "/search", "searxng");
}

#[test]
fn web_search_uses_brave_if_its_key_is_set() {
    let engine = MockServer::start(|request, _| {
        assert_eq!(request.headers["x-subscription-token"], "brave-key");
        let result =
            json!({ "title": "A &amp; B", "url": "https://a.example/", "description": "<strong>brave</strong>" });
        json!({ "web": { "results": [result] } }).to_string().into_response()
    });
    assert_search_uses(&engine, &format!("BRAVE_API_KEY=brave-key\nBRAVE_URL={}/brave", engine.url), "/brave", "brave");
}

#[test]
fn web_search_uses_duckduckgo_otherwise() {
    let engine = MockServer::start(|_, _| DUCKDUCKGO_PAGE.into_response());
    assert_search_uses(&engine, &format!("DUCKDUCKGO_URL={}/html/", engine.url), "/html/", "duck");
}

#[test]
fn without_node_the_hub_still_serves_and_warns_once() {
    let hub = hub_without_node();
    let mut client = McpClient::new(&hub, "");
    let time: Value = serde_json::from_str(&client.text("current_time")).unwrap();
    assert!(time["weekday"].is_string(), "{time}");
    assert_eq!(client.process.log().matches("install Node.js").count(), 1);
}

#[test]
fn without_node_a_browser_tool_says_how_to_install_it() {
    assert_snapshot!(hub_without_node().run("call browser_snapshot"), @r"
    exit code: 1
    --- stderr
    error: the browser needs Node.js, which is not installed
      help: install Node.js 20 or later, with npx
    ");
}
