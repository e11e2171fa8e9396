//! Sends spans to a collector over OTLP. OpenTelemetry's SDK reads most of the `OTEL_*` variables itself.
//!
//! Spans wait in a bounded queue for a thread of their own, so a collector that is down costs only those spans.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use opentelemetry::trace::TracerProvider;
use opentelemetry::{Key, KeyValue};
use opentelemetry_otlp::{Protocol, RetryPolicy, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, SpanData, SpanExporter};

use crate::error::{Context, Error, Result};

pub const ENDPOINT_VARIABLES: [&str; 2] = ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"];
const PROTOCOL_VARIABLES: [&str; 2] = ["OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"];
const SERVICE_NAME: &str = "hubrun";
/// How long a process that exits waits for a collector to take its last spans.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

static TRACING: OnceLock<(SdkTracerProvider, SdkTracer)> = OnceLock::new();

pub(super) fn tracer() -> Option<&'static SdkTracer> {
    TRACING.get().map(|(_, tracer)| tracer)
}

pub fn is_tracing() -> bool {
    tracer().is_some()
}

/// Turns tracing on, if the variables ask for it. Only a server retries an export, since a command is about to exit.
pub fn start_export(is_server: bool) -> Result<()> {
    let retries = if is_server { RetryPolicy::default() } else { RetryPolicy::disabled() };
    let Some(exporter) = configured_exporter(retries)? else { return Ok(()) };
    let exporter = ReportingExporter { exporter, is_failing: AtomicBool::new(false) };
    let provider = SdkTracerProvider::builder().with_resource(resource()).with_batch_exporter(exporter).build();
    let tracer = provider.tracer(SERVICE_NAME);
    _ = TRACING.set((provider, tracer));
    Ok(())
}

pub fn flush() {
    if let Some((provider, _)) = TRACING.get() {
        _ = provider.shutdown_with_timeout(FLUSH_TIMEOUT);
    }
}

/// Sends an export with no spans, and returns whether a collector is set at all. Call it off the I/O threads.
pub fn check_collector() -> Result<bool> {
    let Some(mut exporter) = configured_exporter(RetryPolicy::disabled())? else { return Ok(false) };
    exporter.set_resource(&resource());
    futures::executor::block_on(exporter.export(Vec::new())).map_err(|error| export_error(&error))?;
    Ok(true)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_lowercase()).filter(|value| !value.is_empty())
}

fn configured_exporter(retries: RetryPolicy) -> Result<Option<opentelemetry_otlp::SpanExporter>> {
    let is_wanted = match variable("OTEL_TRACES_EXPORTER").as_deref() {
        _ if variable("OTEL_SDK_DISABLED").is_some_and(|value| value == "true") => false,
        None => ENDPOINT_VARIABLES.into_iter().any(|name| variable(name).is_some()),
        Some("otlp") => true,
        Some("none") => false,
        Some(other) => return Err(Error::invalid(format!("OTEL_TRACES_EXPORTER is {other}")).hint("use otlp or none")),
    };
    if !is_wanted {
        return Ok(None);
    }
    let protocol = match PROTOCOL_VARIABLES.into_iter().find_map(variable).as_deref() {
        None | Some("http/protobuf") => Protocol::HttpBinary,
        Some("http/json") => Protocol::HttpJson,
        Some(other) => {
            return Err(Error::invalid(format!("the OTLP protocol {other} is not supported"))
                .hint("set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf, and use the collector's port 4318"));
        }
    };
    let builder =
        opentelemetry_otlp::SpanExporter::builder().with_http().with_protocol(protocol).with_retry_policy(retries);
    builder.build().context(|| "the OTEL_EXPORTER_OTLP_* variables cannot be used").map(Some)
}

fn resource() -> Resource {
    let builder = || Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    let configured = builder().build();
    let name = configured.get(&Key::new("service.name"));
    if name.is_some_and(|name| !name.as_str().starts_with("unknown_service")) {
        return configured;
    }
    builder().with_service_name(SERVICE_NAME).build()
}

fn export_error(error: &OTelSdkError) -> Error {
    let reason = match error {
        OTelSdkError::InternalFailure(reason) => reason.clone(),
        other => other.to_string(),
    };
    Error::failed(reason).hint("check OTEL_EXPORTER_OTLP_ENDPOINT, and that the collector takes OTLP over HTTP there")
}

/// Logs when exports begin to fail, and when they work again.
#[derive(Debug)]
struct ReportingExporter {
    exporter: opentelemetry_otlp::SpanExporter,
    is_failing: AtomicBool,
}

impl SpanExporter for ReportingExporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let result = self.exporter.export(batch).await;
        match (&result, self.is_failing.swap(result.is_err(), Ordering::Relaxed)) {
            (Err(error), false) => tracing::warn!("spans are being dropped: {}", export_error(error)),
            (Ok(()), true) => tracing::info!("spans reach the collector again"),
            _ => {}
        }
        result
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
