//! The span and the metrics of one request to a model.

use std::time::Instant;

use super::failure::Failure;
use super::session::AgentSession;
use crate::domain::{Model, Provider, TokenUsage};
use crate::telemetry::{Span, SpanKind};

pub struct ObservedRequest<'a> {
    pub span: Span,
    session: &'a AgentSession<'a>,
    model: &'a Model,
    began: Instant,
    usage_before: TokenUsage,
}

impl<'a> ObservedRequest<'a> {
    pub fn begin(session: &'a AgentSession<'a>, model: &'a Model) -> Self {
        let span = session.call.span.child(SpanKind::Client, format!("chat {}", model.name()).trim_end());
        span.set("gen_ai.operation.name", "chat");
        span.set("gen_ai.provider.name", provider_name(model.provider));
        if !model.name().is_empty() {
            span.set("gen_ai.request.model", model.name());
        }
        Self { span, session, model, began: Instant::now(), usage_before: session.usage.total_of(model) }
    }

    pub fn end<T>(self, result: Result<T, Failure>) -> Result<T, Failure> {
        let Self { span, session, model, began, usage_before } = self;
        let metrics = session.call.context.hub.metrics();
        let (name, usage) = (model.to_string(), session.usage.total_of(model));
        for (kind, key, tokens) in [
            ("input", "gen_ai.usage.input_tokens", usage.input_tokens.saturating_sub(usage_before.input_tokens)),
            ("output", "gen_ai.usage.output_tokens", usage.output_tokens.saturating_sub(usage_before.output_tokens)),
        ] {
            span.set_number(key, tokens);
            metrics.tokens.add(&name, kind, tokens);
        }
        let error_kind = result.as_ref().err().map(|failure| failure.error.kind().as_str());
        metrics.models.record(&name, error_kind.unwrap_or("ok"), began.elapsed());
        span.end(error_kind);
        result
    }
}

/// As OpenTelemetry's conventions spell it.
fn provider_name(provider: Provider) -> &'static str {
    match provider {
        Provider::OpenAi | Provider::CodexLocal => "openai",
        Provider::Anthropic | Provider::ClaudeLocal => "anthropic",
        Provider::Azure => "azure.ai.openai",
        Provider::Gemini => "gcp.gemini",
        Provider::OpenRouter => "openrouter",
        Provider::Ollama => "ollama",
    }
}
