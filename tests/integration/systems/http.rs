//! HTTP as real services speak it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Json;
use axum::http::StatusCode;
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};

use super::*;

const CLIENT_SECRET: &str = "open sesame";

fn hub_for(servers: &[&MockServer], expression: &str) -> TestHub {
    let urls: Vec<_> = servers.iter().map(|server| format!("'{}'", server.url)).collect();
    let uses = format!("http = {{ {} }}, secrets = {{ 'KEY' }}, read = {{ 'data' }}", urls.join(", "));
    let expression = expression.replace("API", &format!("'{}' .. ", servers[0].url));
    TestHub::new(&[("tools/run.lua", &script(&uses, &expression))]).with_env("KEY", CLIENT_SECRET)
}

fn echo(request: &axum::http::request::Parts, body: String) -> Response {
    let values = |name| Vec::from_iter(request.headers.get_all(name).iter().map(|value| value.to_str().unwrap()));
    Json(json!({ "body": body, "auth": values("authorization"), "tag": values("x-tag"), "type": values("content-type") }))
        .into_response()
}

fn gzip(text: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a"), text).unwrap();
    std::process::Command::new("gzip").arg("-c").arg(folder.path().join("a")).output().unwrap().stdout
}

#[test]
fn a_compressed_reply_is_read_and_its_size_after_that_is_limited() {
    let api = MockServer::start(|request, _| {
        let padding = " ".repeat(request.uri.query().unwrap().parse().unwrap());
        ([("content-encoding", "gzip")], gzip(&format!("[5]{padding}"))).into_response()
    });
    let hub = hub_for(&[&api], "ctx.http.get(API'/?' .. args.size).json");
    hub.write("hub.lua", "hub 'desk' { limits = { result = '1MB' } }");
    assert_eq!(value(hub.call("run", &json!({ "size": 10 }))), json!([5]));
    assert_fails(&hub.call("run", &json!({ "size": 2_000_000 })), "error", "the reply is over 1 MB");

    let stored = "ctx.http.get(API'/?0', { headers = { ['Accept-Encoding'] = 'identity' } }).body:byte()";
    assert_eq!(value(hub_for(&[&api], stored).json("call run")), 0x1f);
}

#[test]
fn text_and_json_follow_the_declared_charset_and_the_body_stays_as_it_was() {
    let api = MockServer::start(|_, _| {
        ([("content-type", "application/json; charset=\"ISO-8859-15\"")], &b"[\"5 \xa4 \\ud83d\"]"[..]).into_response()
    });
    let hub = hub_for(&[&api], "(function(r) return { r.json[1], r.text, #r.body } end)(ctx.http.get(API'/'))");
    assert_eq!(value(hub.json("call run")), json!(["5 € \u{fffd}", "[\"5 € \\ud83d\"]", 14]));
}

#[test]
fn a_binary_body_has_no_text_even_with_a_charset() {
    let api =
        MockServer::start(|_, _| ([("content-type", "application/pdf; charset=utf-8")], vec![0xe2, 0]).into_response());
    assert_eq!(value(hub_for(&[&api], "ctx.http.get(API'/').text == nil").json("call run")), true);
}

#[test]
fn headers_can_repeat_in_both_directions() {
    let cookies = ["a=1; Expires=Fri, 01 Jan 2027 00:00:00 GMT", "b=2"];
    let api = MockServer::start(move |request, body| {
        (AppendHeaders(cookies.map(|cookie| ("set-cookie", cookie))), echo(request, body)).into_response()
    });
    let reply =
        value(hub_for(&[&api], "ctx.http.get(API'/', { headers = { ['X-Tag'] = { 'a', 'b' } } })").json("call run"));
    assert_eq!(reply["json"]["tag"], json!(["a", "b"]));
    assert_eq!(reply["set_cookie"], json!(cookies));
}

#[test]
fn a_multipart_form_has_its_fields_and_then_its_files() {
    let api = MockServer::start(echo);
    let form = r#"{ a = { path = 'data/q.csv' }, b = { filename = 'x"\r\nY: é', content = 'hi' }, c = { 1, 2 } }"#;
    let hub = hub_for(&[&api], &format!("ctx.http.post(API'/', {{ multipart = {form} }}).json"));
    hub.write("data/q.csv", "n");
    let request = value(hub.json("call run"));
    let (_, boundary) = text(&request["type"][0]).split_once("multipart/form-data; boundary=").unwrap();
    assert_snapshot!(text(&request["body"]).replace(boundary, "").replace("\r\n", "\n"), @r#"
    --
    Content-Disposition: form-data; name="c"

    1
    --
    Content-Disposition: form-data; name="c"

    2
    --
    Content-Disposition: form-data; name="a"; filename="q.csv"
    Content-Type: text/csv

    n
    --
    Content-Disposition: form-data; name="b"; filename="x%22%0D%0AY: é"
    Content-Type: application/octet-stream

    hi
    ----
    "#);
}

/// Issues `token-1`, `token-2` and so on. `/revoke` makes the current one invalid, and `/go?URL` redirects.
fn protected_api(takes_basic: bool) -> MockServer {
    let generation = Arc::new(AtomicUsize::new(1));
    MockServer::start(move |request, body| {
        let authorization = request.headers.get("authorization").map_or("", |value| value.to_str().unwrap());
        let token = format!("token-{}", generation.load(Ordering::Relaxed));
        let is_client = match takes_basic {
            true => authorization == "Basic ZGVzazpvcGVuK3Nlc2FtZQ==" && !body.contains("client_secret"),
            false => body.ends_with("client_id=desk&client_secret=open+sesame"),
        };
        match request.uri.path() {
            "/token" if is_client && body.starts_with("grant_type=client_credentials&scope=a+b") => {
                Json(json!({ "access_token": token, "expires_in": "3600" })).into_response()
            }
            "/token" => (StatusCode::UNAUTHORIZED, Json(json!({ "error": "invalid_client" }))).into_response(),
            _ if authorization != format!("Bearer {token}") => StatusCode::UNAUTHORIZED.into_response(),
            "/revoke" => generation.fetch_add(1, Ordering::Relaxed).to_string().into_response(),
            "/go" => Redirect::temporary(request.uri.query().unwrap()).into_response(),
            _ => echo(request, body),
        }
    })
}

const AUTH: &str = "{ auth = { token_url = API'/token', client_id = 'desk', client_secret = ctx.secrets.KEY, scopes = { 'a', 'b' } } }";

#[test]
fn a_token_is_cached_replaced_when_it_is_refused_and_masked() {
    let api = protected_api(true);
    let get = |path| format!("ctx.http.get(API'{path}', {AUTH})");
    let hub = hub_for(&[&api], &format!("{} and {} and {}.json.auth", get("/a"), get("/revoke"), get("/b")));
    assert_eq!(value(hub.json("call run")), json!(["Bearer [secret]"]));
    assert_eq!(api.seen(), ["POST /token", "GET /a", "GET /revoke", "GET /b", "POST /token", "GET /b"]);
}

#[test]
fn a_server_may_want_the_credentials_in_the_form_and_wrong_ones_are_explained() {
    let api = protected_api(false);
    let hub = hub_for(&[&api], &format!("ctx.http.get(API'/a', {AUTH}).status"));
    assert_eq!(value(hub.json("call run")), 200);
    let result = hub.with_env("KEY", "wrong").json("call run");
    assert_fails(&result, "error", "no access token was issued: `token_url` answered 401 with invalid_client");
}

#[test]
fn the_token_url_must_be_in_uses() {
    let (api, other) = (protected_api(true), protected_api(true));
    let auth = AUTH.replace("API'", &format!("'{}", other.url));
    assert_fails(
        &hub_for(&[&api], &format!("ctx.http.get(API'/a', {auth})")).json("call run"),
        "denied",
        "`token_url`",
    );
    assert!(other.seen().is_empty());
}

#[test]
fn no_credential_follows_a_redirect_to_another_origin() {
    let (api, other) = (protected_api(true), MockServer::start(echo));
    let post = |options: &str| {
        let expression = format!("ctx.http.post(API'/go?{}/', {options}).json", other.url);
        hub_for(&[&api, &other], &expression).json("call run")
    };
    assert_eq!(value(post(AUTH))["auth"], json!([]));
    let with_secret = AUTH.replace("{ auth", "{ form = { key = ctx.secrets.KEY }, auth");
    assert_fails(&post(&with_secret), "denied", "it would send a secret in the request's body");
    assert_eq!(other.seen(), ["POST /"]);
}

#[test]
fn a_change_that_was_answered_with_a_redirect_is_not_retried() {
    let api = MockServer::start(|request, _| match request.uri.path() {
        "/pay" => Redirect::to("/receipt").into_response(),
        _ => (StatusCode::SERVICE_UNAVAILABLE, [("retry-after", "0")]).into_response(),
    });
    hub_for(&[&api], "ctx.http.post(API'/pay', { retries = 1 })").ok("call run");
    assert_eq!(api.seen(), ["POST /pay", "GET /receipt", "GET /receipt"]);
}
