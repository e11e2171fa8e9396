//! Gets one reply from a model, however many requests that takes.

use reqwest::Method;

use super::Endpoint;
use super::anthropic::Anthropic;
use super::chat_completions::ChatCompletions;
use super::format::{Prompt, StopReason, WireFormat};
use super::http::{self, Retries};
use super::responses::Responses;
use super::stream::ReplyReader;
use crate::agent::failure::{Cause, Failure};
use crate::agent::images;
use crate::agent::model_tools::ModelTool;
use crate::agent::session::AgentSession;
use crate::agent::telemetry::ObservedRequest;
use crate::domain::{Message, Model, OpenAiApi, OriginalReply, Provider, Role, tool_name};
use crate::error::Result;
use crate::telemetry::Span;
use crate::value::digest;

/// Mistral takes ids of exactly this many letters and digits, and every other provider takes those too.
const PORTABLE_CALL_ID_LENGTH: usize = 9;

pub struct Client<'a> {
    pub(super) session: &'a AgentSession<'a>,
    pub(super) endpoint: Endpoint,
    pub(super) format: &'static dyn WireFormat,
    pub(super) tools: Vec<ModelTool>,
    pub(super) simplified_tools: Vec<String>,
    pub(super) sends_images: bool,
}

impl<'a> Client<'a> {
    pub fn new(session: &'a AgentSession<'a>, model: &Model) -> Result<Self> {
        let endpoint = Endpoint::new(session.call.context.hub.environment(), model)?;
        let format: &dyn WireFormat = match (model.provider, model.api) {
            (Provider::Anthropic, _) => &Anthropic,
            (_, Some(OpenAiApi::Responses)) => &Responses,
            (_, None) if endpoint.is_openai() => &Responses,
            _ => &ChatCompletions,
        };
        let tools = session.toolbox.offered_tools.clone();
        let mut client = Self { session, endpoint, format, tools, simplified_tools: Vec::new(), sends_images: true };
        if client.endpoint.is_openai() || model.provider == Provider::Azure {
            client.withhold_excess_tools();
        }
        Ok(client)
    }

    pub async fn ask(&mut self) -> Result<(Message, StopReason), Failure> {
        let mut retries = Retries::new(self.session.next_fallback().is_some());
        loop {
            let request = ObservedRequest::begin(self.session, &self.endpoint.model);
            let result = self.send(&request.span).await;
            match request.end(result) {
                Ok(reply) => return Ok(reply),
                Err(Failure { cause: Cause::Rejected(said), .. }) if self.adapt(&said) => {}
                Err(failure) => retries.wait_after(failure).await?,
            }
        }
    }

    async fn send(&self, span: &Span) -> Result<(Message, StopReason), Failure> {
        let prompt = Prompt {
            endpoint: &self.endpoint,
            instructions: &self.session.config.instructions,
            tools: &self.tools,
            messages: &self.messages(),
        };
        let body = self.format.build_request(&prompt);
        let request = self.endpoint.request(Method::POST, self.format.route())?.json(&body);
        let request = span.fields().into_iter().fold(request, |request, (name, value)| request.header(name, value));
        let response = http::send(request).await?;
        let mut reply = ReplyReader::new(self.session, self.format, &prompt).read(response).await?;
        let stop_reason = reply.stop_reason.take().unwrap_or_default();
        let text = reply.text.clone();
        let (calls, content) = self.format.finish(reply);
        let original = Some(OriginalReply { source: self.source(), content });
        Ok((Message { calls, original, ..Message::new(Role::Assistant, text) }, stop_reason))
    }

    /// Returns the transcript without what only another model could use.
    fn messages(&self) -> Vec<Message> {
        let source = self.source();
        let mut messages = self.session.transcript.for_model();
        if !self.sends_images {
            images::withhold_all(&mut messages);
        }
        for message in &mut messages {
            // A model can invent any name, and providers reject a history that has an invalid one.
            for call in message.calls.iter_mut().filter(|call| !tool_name::is_valid(&call.name)) {
                call.name = "invalid_tool_name".into();
                message.original = None;
            }
            message.original.take_if(|original| original.source != source);
            if message.original.is_none() {
                for (index, call) in message.calls.iter_mut().enumerate() {
                    call.id = digest([&message.id, &index.to_string()])[..PORTABLE_CALL_ID_LENGTH].to_owned();
                }
            }
        }
        messages
    }

    /// It is a hash, because a URL may contain a secret.
    fn source(&self) -> String {
        digest([&self.endpoint.base_url, self.format.route(), self.endpoint.model.name()])
    }
}
