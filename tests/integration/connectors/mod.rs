//! Connectors, against servers that misbehave, and against hubrun itself.

mod access;
mod config_files;
mod dialects;
mod fidelity;
mod http;
mod oauth;
mod prefix;
mod processes;
mod prompts_and_resources;
mod recovery;
mod relay;
mod scripted;

use crate::support::*;

/// Declares a connector to `server.py`, whose tools answer with `LABEL:TOOL`.
fn connector(name: &str, label: &str, fields: &str) -> String {
    format!("mcp '{name}' {{ command = 'python3', args = {{ 'server.py', '{label}' }}, {fields} }}\n")
}

fn hub(files: &[(&str, &str)]) -> TestHub {
    let hub = TestHub::new(files);
    hub.write("server.py", include_str!("../server.py"));
    hub
}

/// A hub that relays every tool of the connector `s`.
fn relaying_hub() -> TestHub {
    hub(&[("connectors/s.lua", &connector("s", "one", "relay = true"))])
}

/// Drops the warnings about `server.py`'s odd schemas, whose order depends on which connector starts first.
fn without_schema_warnings(mut output: CommandOutput) -> CommandOutput {
    let is_schema_warning = |line: &str| line.starts_with("warning: ") && line.contains("the schema ");
    output.stderr = output.stderr.split_inclusive('\n').filter(|line| !is_schema_warning(line)).collect();
    output
}

/// The start of the error for a call whose response was lost. The MCP library words the rest.
const NOT_RETRIED: &str = "the server may already have run the call, so it was not retried: ";

/// What `server.py` has recorded: its starts, orders and cancellations.
fn server_events(hub: &TestHub) -> Vec<String> {
    hub.read("trace").lines().map(String::from).collect()
}
