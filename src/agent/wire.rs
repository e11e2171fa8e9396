//! The loop for a model behind an HTTP API: ask, run the calls that it makes, and ask again.

use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use reqwest::header::CONTENT_TYPE;
use reqwest::{RequestBuilder, Response};

use super::Work;
use super::toolbox::Reply;
use crate::backoff::Backoff;
use crate::domain::{ChatMessage, Usage};
use crate::error::{Context, Error, Result, root_cause};
use crate::value::{self, Value, json};

const RETRIES: u32 = 4;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
/// One reply may make this many calls, or have this many blocks.
pub const MOST_PARTS: usize = 256;

/// One provider's way of saying things. Messages are kept in its own form.
pub trait Dialect: Sync {
    fn request(&self, work: &Work, messages: &[Value]) -> Result<RequestBuilder>;

    /// Takes in one event of a stream, or a whole reply.
    fn absorb(&self, work: &Work, event: &Value, step: &mut Step);

    fn calls(&self, step: &Step) -> Vec<ToolCall>;

    /// The messages for what the model said, and for the replies to its calls.
    fn follow_up(&self, step: Step, replies: Vec<(ToolCall, Reply)>) -> Vec<Value>;
}

/// One reply of the model, as far as it has come.
#[derive(Default)]
pub struct Step {
    pub text: String,
    /// Its calls or blocks, in the provider's form.
    pub parts: Vec<Value>,
    pub usage: Usage,
    pub stop_reason: Option<String>,
}

pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// JSON, if the model got it right.
    pub args: String,
}

/// Adds a piece of streamed text to a field.
pub fn append(field: &mut Value, piece: &Value) {
    match (field, piece) {
        (Value::String(text), Value::String(piece)) => text.push_str(piece),
        (field, piece) if !piece.is_null() => *field = value::text(piece).into(),
        _ => {}
    }
}

pub async fn converse(work: &Work<'_>, dialect: &impl Dialect, conversation: &[ChatMessage]) -> Result<String> {
    let message =
        |said: &ChatMessage| json!({ "role": if said.by_agent { "assistant" } else { "user" }, "content": said.text });
    let mut messages: Vec<_> = conversation.iter().map(message).collect();
    for turn in 1..=work.role.max_turns {
        let step = read(work, dialect, send(|| dialect.request(work, &messages)).await?).await?;
        work.count(step.usage);
        let calls = dialect.calls(&step);
        if calls.is_empty() {
            let is_cut = matches!(step.stop_reason.as_deref(), Some("length" | "max_tokens"));
            let mark = if is_cut { "… [cut: the model reached its limit]" } else { "" };
            work.show(mark);
            return Ok(step.text + mark);
        }
        if turn < work.role.max_turns {
            work.pause();
            let replies = join_all(calls.iter().map(|call| work.toolbox.use_with_text(&call.name, &call.args))).await;
            messages.extend(dialect.follow_up(step, calls.into_iter().zip(replies).collect()));
        }
    }
    Err(work.out_of_turns())
}

/// Tries again after a rate limit or a provider's own trouble.
pub async fn send(request: impl Fn() -> Result<RequestBuilder>) -> Result<Response> {
    let mut backoff = Backoff::new(FIRST_BACKOFF, LONGEST_BACKOFF);
    let mut tries = 0;
    loop {
        let response = request()?.send().await.map_err(|error| {
            let origin = error.url().map(|url| url.origin().ascii_serialization()).unwrap_or_default();
            Error::failed(format!("the model at {origin} cannot be reached: {}", root_cause(&error.without_url())))
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let retry_after = crate::net::retry_after(&response);
        let body = response.text().await.unwrap_or_default();
        if tries == RETRIES || !matches!(status.as_u16(), 408 | 429 | 500..) || body.contains("insufficient_quota") {
            let said = serde_json::from_str(&body).ok().as_ref().and_then(complaint).unwrap_or(body);
            let error = Error::failed(format!(
                "the model's provider answered {}: {}",
                status.as_u16(),
                value::truncate(&said, 2000)
            ));
            return Err(
                error.with_hints(matches!(status.as_u16(), 401 | 403).then(|| "check its API key in .env".into()))
            );
        }
        tokio::time::sleep(backoff.next_delay_or(retry_after)).await;
        tries += 1;
    }
}

fn complaint(event: &Value) -> Option<String> {
    event.get("error").filter(|error| !error.is_null()).map(|error| value::thrown_text(error).into_owned())
}

async fn read(work: &Work<'_>, dialect: &impl Dialect, response: Response) -> Result<Step> {
    let (mut step, mut received, limits) = (Step::default(), 0, work.call.context.hub.limits());
    let broke_off = || "the model's reply broke off";
    let mut absorb = |data: &str| {
        received += data.len();
        let event = serde_json::from_str(data).context(|| "the model's reply is not JSON")?;
        match complaint(&event) {
            Some(said) => Err(Error::failed(format!("the model's provider failed: {said}"))),
            None if received > limits.result.0 * 4 => Err(limits.too_large("the model's reply")),
            None => {
                dialect.absorb(work, &event, &mut step);
                Ok(())
            }
        }
    };
    // Some compatible servers answer in one piece, though they were asked to stream.
    if response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/json")) {
        return absorb(&response.text().await.context(broke_off)?).map(|()| step);
    }
    let mut events = std::pin::pin!(sse_stream::SseStream::from_bytes_stream(response.bytes_stream()));
    while let Some(event) = events.next().await {
        match event.context(broke_off)?.data.as_deref().map(str::trim) {
            Some("[DONE]") => return Ok(step),
            Some("") | None => {}
            Some(data) => absorb(data)?,
        }
    }
    if step.stop_reason.is_some() { Ok(step) } else { Err(Error::failed(broke_off())) }
}
