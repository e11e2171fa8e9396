//! Reads a model's reply from a response, and passes its text on as it arrives.

use futures::StreamExt;
use reqwest::Response;
use reqwest::header::CONTENT_TYPE;

use super::format::{MAX_REPLY_PARTS, PartialReply, Prompt, WireFormat};
use super::http;
use crate::agent::failure::{Cause, Failure};
use crate::agent::session::AgentSession;
use crate::domain::TokenUsage;
use crate::error::{Context, Error, Result};
use crate::value;

const INCOMPLETE: &str = "the model's reply ended before it was complete";

/// It records the request's usage however the reading ends, even if the question is cancelled.
pub struct ReplyReader<'a> {
    session: &'a AgentSession<'a>,
    format: &'a dyn WireFormat,
    prompt: &'a Prompt<'a>,
    reply: PartialReply,
    received_bytes: usize,
    is_recorded: bool,
}

impl<'a> ReplyReader<'a> {
    pub fn new(session: &'a AgentSession<'a>, format: &'a dyn WireFormat, prompt: &'a Prompt<'a>) -> Self {
        Self { session, format, prompt, reply: PartialReply::default(), received_bytes: 0, is_recorded: false }
    }

    pub async fn read(mut self, response: Response) -> Result<PartialReply, Failure> {
        let result = self.read_events(response).await;
        let has_content = !self.reply.text.is_empty() || !self.reply.parts.is_empty() || !self.reply.fields.is_empty();
        self.record_usage(has_content);
        match result {
            Ok(()) => Ok(std::mem::take(&mut self.reply)),
            Err(failure) if self.reply.text.is_empty() || failure.cause == Cause::Refused => Err(failure),
            // The caller has seen text, which another attempt would repeat.
            Err(failure) => Err(failure.error.into()),
        }
    }

    /// If the model has done work, what the provider has not reported is estimated.
    fn record_usage(&mut self, has_worked: bool) {
        self.is_recorded = true;
        let PartialReply { text, parts, fields, usage, stop_reason } = &self.reply;
        let model = &self.prompt.endpoint.model;
        self.session.usage.add(model, *usage);
        let is_reported = stop_reason.is_some() && *usage != TokenUsage::default();
        if has_worked && !is_reported {
            let input_bytes = if usage.input_tokens == 0 { self.prompt.size() } else { 0 };
            let other_bytes: usize = parts.iter().chain(fields.values()).filter_map(value::size).sum();
            self.session.usage.add_estimate(model, input_bytes, text.len() + other_bytes);
        }
    }

    async fn read_events(&mut self, response: Response) -> Result<(), Failure> {
        let interrupted = |error| Failure::new(Cause::Connection, error);
        // Some compatible servers answer in one piece, although they were asked to stream.
        if is_json(&response) {
            self.apply(&response.text().await.context(|| INCOMPLETE).map_err(interrupted)?)?;
            self.reply.stop_reason.get_or_insert_default();
            return Ok(());
        }
        let mut events = std::pin::pin!(sse_stream::SseStream::from_bytes_stream(response.bytes_stream()));
        while let Some(event) = events.next().await {
            match event.context(|| INCOMPLETE).map_err(interrupted)?.data.as_deref().map(str::trim) {
                Some("[DONE]") => {
                    self.reply.stop_reason.get_or_insert_default();
                    return Ok(());
                }
                Some("") | None => {}
                Some(data) => self.apply(data)?,
            }
        }
        if self.reply.stop_reason.is_none() {
            return Err(interrupted(Error::failed(INCOMPLETE)));
        }
        Ok(())
    }

    fn apply(&mut self, data: &str) -> Result<(), Failure> {
        let limits = self.session.call.context.hub.limits();
        self.received_bytes += data.len();
        if self.received_bytes > limits.result.0 * 4 {
            return Err(limits.too_large("the model's reply").into());
        }
        let event = serde_json::from_str(data).context(|| "the model's reply is not JSON")?;
        if let Some(failure) = http::failure_in_event(&event) {
            return Err(failure);
        }
        let streamed_length = self.reply.text.len();
        self.format.apply_event(&event, &mut self.reply);
        self.session.stream_text(&self.reply.text[streamed_length..]);
        if self.reply.parts.len() > MAX_REPLY_PARTS {
            return Err(Error::failed(format!("the model's reply has over {MAX_REPLY_PARTS} calls or parts")).into());
        }
        Ok(())
    }
}

impl Drop for ReplyReader<'_> {
    fn drop(&mut self) {
        if !self.is_recorded {
            self.record_usage(true);
        }
    }
}

fn is_json(response: &Response) -> bool {
    let content_type = response.headers().get(CONTENT_TYPE);
    content_type.is_some_and(|content_type| content_type.as_bytes().starts_with(b"application/json"))
}
