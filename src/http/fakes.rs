//! Under `hubrun test`, passes a request to the test's fakes, and converts their reply.

use reqwest::Response;
use serde::Deserialize;
use url::Position;

use super::request::HttpRequest;
use crate::domain::Fakes;
use crate::error::{Context, Result};
use crate::secrets::Mask;
use crate::value::{self, Bytes, Map, Value, json};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "struct HttpReply")]
struct FakeReply {
    status: Option<u16>,
    headers: Map,
    json: Option<Value>,
    body: Bytes,
}

pub async fn respond(fakes: &Fakes, mask: &Mask, request: &HttpRequest) -> Result<Response> {
    let pattern = suggested_pattern(request, mask);
    let reply = fakes.reply_or_refuse("http", Some(&pattern), describe_request(request)).await?;
    build_response(Fakes::decode_reply(reply, "body")?)
}

/// Returns the request as the fake sees it.
fn describe_request(HttpRequest { method, url, headers, body }: &HttpRequest) -> Value {
    let query: Map = url.query_pairs().map(|(name, value)| (name.into_owned(), value.into())).collect();
    let headers: Map =
        headers.iter().map(|(name, value)| (name.to_string(), value::from_bytes(value.as_bytes().into()))).collect();
    json!({
        "method": method.as_str(),
        "url": url.as_str(),
        "query": query,
        "headers": headers,
        "body": body.clone().map(value::from_bytes),
        "json": body.as_ref().and_then(|body| serde_json::from_slice::<Value>(body).ok()),
    })
}

/// Returns the pattern to suggest if no fake matches. Hints are masked, so a part of the URL that contains a secret
/// becomes a wildcard, and the pattern still works.
fn suggested_pattern(HttpRequest { method, url, .. }: &HttpRequest, mask: &Mask) -> String {
    let contains_secret = |text: &str| mask.text(text) != text;
    if !contains_secret(url.as_str()) {
        return format!("{method} {}", &url[..Position::AfterPath]);
    }
    let origin = url.origin().ascii_serialization();
    let origin = if contains_secret(&origin) { "*" } else { &origin };
    format!("{method} {origin}/*")
}

fn build_response(reply: FakeReply) -> Result<Response> {
    let mut response = axum::http::Response::builder().status(reply.status.unwrap_or(200));
    for (name, value) in &reply.headers {
        for value in value::items(value) {
            response = response.header(name, &*value::text(value));
        }
    }
    let has_content_type = reply.headers.keys().any(|name| name.eq_ignore_ascii_case("content-type"));
    if reply.json.is_some() && !has_content_type {
        response = response.header("content-type", "application/json");
    }
    let body = reply.json.map_or(reply.body.0, |json| json.to_string().into_bytes());
    response.body(body).map(Response::from).context(|| "the fake's reply")
}
