//! Under `hubrun test`, passes an HTTP request or a command to the test's fakes, and converts their reply.

use reqwest::Response;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Position;

use super::http_request::HttpRequest;
use crate::domain::Fakes;
use crate::error::{Context, ErrorKind, Result};
use crate::process::child::ProcessOutput;
use crate::secrets::Mask;
use crate::value::{self, Bytes, Map, Value, json};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct HttpReply {
    status: Option<u16>,
    headers: Map,
    json: Option<Value>,
    body: Bytes,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ExecReply {
    code: i32,
    stdout: Bytes,
    stderr: Bytes,
}

/// A reply that is not a table, such as a plain string, is shorthand for a table with only `main_field`.
fn decode_reply<T: DeserializeOwned>(reply: Value, main_field: &str) -> Result<T> {
    let reply = if reply.is_object() { reply } else { json!({ main_field: reply }) };
    value::decode(reply).map_err(|error| error.with_kind(ErrorKind::Failed).about("the fake's reply"))
}

pub async fn http(fakes: &Fakes, mask: &Mask, request: &HttpRequest) -> Result<Response> {
    let pattern = suggested_pattern(request, mask);
    let reply = fakes.reply_or_refuse("http", Some(&pattern), describe_request(request)).await?;
    build_response(decode_reply(reply, "body")?)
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

fn build_response(reply: HttpReply) -> Result<Response> {
    let mut response = axum::http::Response::builder().status(reply.status.unwrap_or(200));
    for (name, value) in &reply.headers {
        response = response.header(name, &*value::text(value));
    }
    let has_content_type = reply.headers.keys().any(|name| name.eq_ignore_ascii_case("content-type"));
    if reply.json.is_some() && !has_content_type {
        response = response.header("content-type", "application/json");
    }
    let body = reply.json.map_or(reply.body.0, |json| json.to_string().into_bytes());
    response.body(body).map(Response::from).context(|| "the fake's reply")
}

pub async fn exec(fakes: &Fakes, argv: &[impl AsRef<str>], stdin: &[u8]) -> Result<ProcessOutput> {
    let argv: Vec<_> = argv.iter().map(AsRef::as_ref).collect();
    let line = argv.join(" ");
    let request = json!({ "command": argv, "line": line, "stdin": value::from_bytes(stdin.into()) });
    let reply = fakes.reply_or_refuse("exec", Some(&line), request).await?;
    let ExecReply { code, stdout, stderr } = decode_reply(reply, "stdout")?;
    Ok(ProcessOutput { code, stdout: stdout.0, stderr: stderr.0 })
}
