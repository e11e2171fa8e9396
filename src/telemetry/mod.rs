//! Traces and metrics. Neither contains an argument, a result or an error's message.
//!
//! - [`Span`] is one operation in a trace. Until [`start_export`] has found a collector, a span does nothing.
//! - [`Metrics`] counts this process's work.

mod export;
mod metrics;
mod span;

pub use export::{ENDPOINT_VARIABLES, check_collector, flush, is_tracing, start_export};
pub use metrics::{Family, Metrics, Series};
pub use opentelemetry::trace::SpanKind;
pub use span::{Span, TRACEPARENT, TRACESTATE};
