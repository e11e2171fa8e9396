//! A span, and passing it between processes as W3C Trace Context.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanBuilder, SpanKind, SpanRef, Status, TraceContextExt};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::propagation::TraceContextPropagator;

use super::export::{is_tracing, tracer};
use crate::error::{Error, ErrorKind};

pub const TRACEPARENT: &str = "traceparent";
pub const TRACESTATE: &str = "tracestate";
/// As much of `tracestate` as W3C asks everyone to pass on. Any longer field is ignored.
const MAX_FIELD_LENGTH: usize = 512;

/// Clones are the same span, which ends at the latest when the last is dropped. The default is no span, so its children
/// begin a trace.
#[derive(Clone, Default)]
pub struct Span(Option<Arc<Context>>);

impl Span {
    /// Returns the span of another process. `field` looks up a header, or a key of MCP's `_meta`.
    pub fn remote<'a>(field: impl Fn(&str) -> Option<&'a str>) -> Self {
        if !is_tracing() {
            return Self::default();
        }
        let entry = |name: &str| Some((name.into(), field(name).filter(|it| it.len() <= MAX_FIELD_LENGTH)?.into()));
        let fields: HashMap<String, String> = [TRACEPARENT, TRACESTATE].into_iter().filter_map(entry).collect();
        let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &fields);
        Self(context.has_active_span().then(|| Arc::new(context)))
    }

    pub fn child(&self, kind: SpanKind, name: impl Display) -> Self {
        let Some(tracer) = tracer() else { return Self::default() };
        let parent = self.0.as_deref().cloned().unwrap_or_default();
        let span = SpanBuilder::from_name(name.to_string()).with_kind(kind).start_with_context(tracer, &parent);
        Self(Some(Arc::new(parent.with_span(span))))
    }

    fn recording(&self) -> Option<SpanRef<'_>> {
        Some(self.0.as_ref()?.span()).filter(SpanRef::is_recording)
    }

    pub fn set(&self, key: &'static str, value: impl Display) {
        if let Some(span) = self.recording() {
            span.set_attribute(KeyValue::new(key, value.to_string()));
        }
    }

    pub fn set_number(&self, key: &'static str, value: u64) {
        if let Some(span) = self.recording() {
            span.set_attribute(KeyValue::new(key, value as i64));
        }
    }

    /// Ends it. The type of an error is a word or a code, and never a message, which could quote an argument.
    pub fn end(&self, error_type: Option<&str>) {
        let Some(span) = self.recording() else { return };
        if let Some(error_type) = error_type {
            self.set("error.type", error_type);
            span.set_status(Status::error(""));
        }
        span.end();
    }

    /// Ends it with the outcome of a call or a step. One that waits has not failed.
    pub fn end_with_outcome(&self, error: Option<&Error>) {
        let kind = error.map(Error::kind);
        self.set("hubrun.outcome", kind.map_or("ok", ErrorKind::as_str));
        self.end(kind.filter(|kind| *kind != ErrorKind::Held).map(ErrorKind::as_str));
    }

    /// Returns the fields that make it the parent of another process's span.
    pub fn fields(&self) -> HashMap<String, String> {
        let mut fields = HashMap::new();
        if let Some(context) = &self.0 {
            TraceContextPropagator::new().inject_context(context, &mut fields);
            fields.retain(|_, value| !value.is_empty());
        }
        fields
    }

    pub fn trace_id(&self) -> Option<String> {
        Some(self.0.as_ref()?.span().span_context().trace_id().to_string())
    }
}
