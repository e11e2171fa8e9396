//! Parses a configuration file, and dispatches on its format.

use super::format::ConfigFormat;
use super::{agent, external_tools, mcp_servers};
use crate::error::{Error, Location, Result};
use crate::load::declare::DefinitionsBuilder;
use crate::script::ReadFile;
use crate::value::{self, Value};

/// Adds the definitions in the builder's file. `read_file` reads the files next to it.
pub fn add_config_file(builder: &mut DefinitionsBuilder, format: ConfigFormat, read_file: &ReadFile) -> Result<()> {
    let path = &builder.source_path.path;
    let text = &builder.input.text;
    let document = match format {
        ConfigFormat::AgentMarkdown | ConfigFormat::FlatAgent => agent::parse_markdown(path, text)?,
        _ if path.ends_with(".toml") => value::from_toml(value::parse_toml(text)?.as_item()),
        _ => parse_json(path, text)?,
    };
    match format {
        ConfigFormat::McpServers | ConfigFormat::ClientSettings => {
            mcp_servers::add_servers(builder, document, format == ConfigFormat::ClientSettings)
        }
        ConfigFormat::Tool | ConfigFormat::FlatTool | ConfigFormat::ToolList => {
            external_tools::add_tools(builder, format, document)
        }
        ConfigFormat::AgentJson | ConfigFormat::AgentMarkdown | ConfigFormat::FlatAgent => {
            agent::add_agent(builder, document, read_file)
        }
        ConfigFormat::Team => {
            agent::add_team(builder, document);
            Ok(())
        }
    }
}

/// Whether a JSON file is meant as an external tool, and is not some script's data.
pub fn looks_like_tool(text: &str) -> bool {
    text.contains("\"command\"") && parse_json("", text).map_or(true, |document| document.get("command").is_some())
}

/// Accepts comments and trailing commas.
fn parse_json(path: &str, text: &str) -> Result<Value> {
    let parsed = jsonc_parser::parse_to_serde_value(text, &jsonc_parser::ParseOptions::default());
    parsed.map_err(|error| {
        Error::invalid(format!("this is not JSON: {}", error.kind())).at(Location::new(path, error.line_display()))
    })
}
