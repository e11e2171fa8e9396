//! Signing in at a provider, OAuth for `/mcp`, and removing people. `tests/partners/test_sign_in.py` has real ones.

mod authorize;
mod oauth_client;
mod people;
mod provider;
mod registration;
mod sso;
mod tokens;

use std::collections::BTreeMap;

use crate::support::*;

const BOOKS: &str = r#"tool "books" { description = "d", run = function(_, ctx) return ctx.caller.name end }"#;

fn hub() -> TestHub {
    TestHub::new(&[("restricted/finance.lua", BOOKS)])
}

fn form(fields: &[(&str, &str)]) -> String {
    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()
}

#[track_caller]
fn location(response: &HttpResponse) -> &str {
    let Some(location) = response.headers.get("location") else { panic!("no redirect: {response:?}") };
    location.to_str().unwrap()
}

/// The query of the address to which a response redirects.
#[track_caller]
fn redirect_query(response: &HttpResponse) -> BTreeMap<String, String> {
    url::Url::parse(location(response)).unwrap().query_pairs().into_owned().collect()
}

/// The cookies that a response sets, as a browser would send them back.
fn cookies(response: &HttpResponse) -> String {
    let headers = response.headers.get_all("set-cookie").iter();
    let pairs = headers.map(|header| header.to_str().unwrap().split(';').next().unwrap());
    pairs.filter(|pair| !pair.ends_with('=')).collect::<Vec<_>>().join("; ")
}

fn call_books(server: &Server, token: &str) -> HttpResponse {
    server.mcp(token, "tools/call", json!({ "name": "books" }))
}

/// The status with which `/mcp` answers the token.
fn mcp_status(server: &Server, token: &str) -> u16 {
    server.mcp(token, "tools/list", json!({})).status
}
