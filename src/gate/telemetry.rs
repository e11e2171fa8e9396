//! A call's span and metrics. Both use only names that the hub defines, and never one that a caller made up.

use std::time::Duration;

use crate::catalog::Catalog;
use crate::domain::{Audience, Call, DefinitionKind, Origin, RequestContext};
use crate::telemetry::{self, Metrics, Span, SpanKind};

const UNKNOWN: &str = "(unknown)";
/// Stands for every connector that a person has added or signed in to, and for their tools.
const PERSONAL: &str = "(personal)";

struct Labels<'a> {
    tool: &'a str,
    connector: Option<&'a str>,
}

fn labels<'a>(catalog: &'a Catalog, name: &str) -> Labels<'a> {
    // A connector that is down has no tools, so its placeholder stands for them.
    let placeholder = || {
        let connector = catalog.connectors.iter().find(|connector| connector.strip_prefix(name).is_some())?;
        Some(&connector.placeholder)
    };
    let Some(tool) = catalog.definitions(name).iter().find(|tool| !tool.is_override).or_else(placeholder) else {
        return Labels { tool: UNKNOWN, connector: None };
    };
    match &tool.origin {
        Origin::Connector { .. } if tool.audience == Audience::Person => {
            Labels { tool: PERSONAL, connector: Some(PERSONAL) }
        }
        Origin::Connector { server, .. } => Labels { tool: &tool.name, connector: Some(server) },
        _ => Labels { tool: &tool.name, connector: None },
    }
}

/// Names the span by OpenTelemetry's conventions for GenAI, or by those for MCP if it answers an MCP client.
pub(super) fn start_span(catalog: &Catalog, context: &RequestContext, parent: Option<&Call>, name: &str) -> Span {
    if !telemetry::is_tracing() {
        return Span::default();
    }
    let Labels { tool, connector } = labels(catalog, name);
    let (kind, own_name) = DefinitionKind::split(tool);
    let client = context.client.as_ref().filter(|_| parent.is_none());
    let (operation, name_key, target) = match kind {
        DefinitionKind::Prompt => (None, "gen_ai.prompt.name", own_name),
        DefinitionKind::Resource => (None, "hubrun.resource", own_name),
        DefinitionKind::Database => (None, "hubrun.database", own_name),
        DefinitionKind::Agent if client.is_none() => (Some("invoke_agent"), "gen_ai.agent.name", own_name),
        DefinitionKind::Flow if client.is_none() => (Some("invoke_workflow"), "gen_ai.workflow.name", own_name),
        _ => (Some("execute_tool"), "gen_ai.tool.name", tool),
    };
    let verb = client.map(|client| client.method).or(operation).unwrap_or(kind.as_str());
    let span_kind = if client.is_some() { SpanKind::Server } else { SpanKind::Internal };
    let span = parent.map_or(&context.span, |parent| &parent.span).child(span_kind, format_args!("{verb} {target}"));

    span.set(name_key, target);
    span.set("hubrun.surface", &context.caller.surface);
    let optional_attributes = [
        ("gen_ai.operation.name", operation),
        ("hubrun.connector", connector),
        ("hubrun.run.id", context.run_id()),
        ("mcp.method.name", client.map(|client| client.method)),
        ("mcp.protocol.version", client.and_then(|client| client.protocol_version.as_deref())),
    ];
    for (key, value) in optional_attributes {
        value.inspect(|value| span.set(key, value));
    }
    span
}

pub(super) fn count_by_name(metrics: &Metrics, catalog: &Catalog, name: &str, outcome: &'static str, time: Duration) {
    let Labels { tool, connector } = labels(catalog, name);
    metrics.tools.record(tool, outcome, time);
    if let Some(connector) = connector {
        metrics.connectors.record(connector, outcome, time);
    }
}
