//! A request or a program as a test's fake sees it, and what the fake's reply stands for.

use reqwest::Response;
use serde::Deserialize;
use url::Position;

use super::http::Request;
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

/// A reply that is a string alone is its `field`.
fn decode<T: serde::de::DeserializeOwned>(reply: Value, field: &str) -> Result<T> {
    let reply = if reply.is_object() { reply } else { json!({ field: reply }) };
    value::decode(reply).map_err(|error| error.with_kind(ErrorKind::Failed).about("the fake's reply"))
}

pub async fn http(fakes: &Fakes, mask: &Mask, Request { method, url, headers, body }: &Request) -> Result<Response> {
    let header = |(name, value): (&_, &reqwest::header::HeaderValue)| {
        (ToString::to_string(name), value::from_bytes(value.as_bytes().into()))
    };
    let request = json!({
        "method": method.as_str(),
        "url": url.as_str(),
        "query": url.query_pairs().map(|(name, value)| (name.into_owned(), value.into())).collect::<Map>(),
        "headers": headers.iter().map(header).collect::<Map>(),
        "body": body.clone().map(value::from_bytes),
        "json": body.as_ref().and_then(|body| serde_json::from_slice::<Value>(body).ok()),
    });
    // The hint is masked, and has to be a pattern that works all the same.
    let (origin, whole) = (url.origin().ascii_serialization(), url.as_str());
    let is_shown = |text: &&str| mask.text(text) == *text;
    let pattern = match Some(whole).filter(is_shown) {
        Some(_) => format!("{method} {}", &url[..Position::AfterPath]),
        None => format!("{method} {}/*", Some(origin.as_str()).filter(is_shown).unwrap_or("*")),
    };
    let reply: HttpReply = decode(fakes.must_reply("http", Some(&pattern), request).await?, "body")?;
    let mut response = axum::http::Response::builder().status(reply.status.unwrap_or(200));
    for (name, value) in &reply.headers {
        response = response.header(name, &*value::text(value));
    }
    if reply.json.is_some() && !reply.headers.keys().any(|name| name.eq_ignore_ascii_case("content-type")) {
        response = response.header("content-type", "application/json");
    }
    let body = reply.json.map_or(reply.body.0, |json| json.to_string().into_bytes());
    response.body(body).map(Response::from).context(|| "the fake's reply")
}

pub async fn exec(fakes: &Fakes, words: &[impl AsRef<str>], stdin: &[u8]) -> Result<ProcessOutput> {
    let words: Vec<_> = words.iter().map(AsRef::as_ref).collect();
    let line = words.join(" ");
    let request = json!({ "command": words, "line": line, "stdin": value::from_bytes(stdin.into()) });
    let ExecReply { code, stdout, stderr } = decode(fakes.must_reply("exec", Some(&line), request).await?, "stdout")?;
    Ok(ProcessOutput { code, stdout: stdout.0, stderr: stderr.0 })
}
