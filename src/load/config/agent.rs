//! `agent.json`, `AGENTS.md`, `agents/<name>.md` and `team.json`.

use std::path::Path;

use super::agent_allowlist::{ALLOWLIST_ALIASES, server_entries, translate_allowlist};
use super::entry::{entry_fields, take_entry_errors};
use super::mcp_servers::{add_server, is_server};
use super::server_dialects::Placeholders;
use crate::domain::Scope;
use crate::error::{Error, Result};
use crate::load::declare::{DefinitionsBuilder, Fields};
use crate::markdown;
use crate::script::ReadFile;
use crate::value::Value;

const AGENT_FIELDS: [&str; 8] = ["name", "description", "model", "tools", "agents", "flows", "max_turns", "restricted"];
/// The file next to an agent's that contains its instructions, in any letter case.
const INSTRUCTIONS_FILE: &str = "system.md";

/// Returns the fields of the front matter, with the text below it as `instructions`.
pub fn parse_markdown(path: &str, text: &str) -> Result<Value> {
    let (mut fields, body) = markdown::split_front_matter(path, text)?;
    markdown::reject_misplaced(path, text, &[&AGENT_FIELDS[..], &ALLOWLIST_ALIASES].concat())?;
    if !body.is_empty() {
        fields.insert("instructions".into(), body.into());
    }
    Ok(fields.into())
}

pub fn add_team(builder: &mut DefinitionsBuilder, document: Value) {
    let (name, mut fields) = name_and_fields(builder, "team", document);
    builder.add_team(name, &mut fields);
    let errors = take_entry_errors(builder, &mut fields);
    builder.errors.extend(errors);
}

pub fn add_agent(builder: &mut DefinitionsBuilder, document: Value, read_file: &ReadFile) -> Result<()> {
    let (name, mut fields) = name_and_fields(builder, "agent", document);
    let servers = fields.peek("mcpServers").cloned().and_then(|declared| server_entries(declared).ok());
    let servers = servers.unwrap_or_default();
    let has_all_connectors = servers.contains_key("*");
    for alias in ["maxTurns", "maxturns"] {
        fields.accept_alias(alias, "max_turns");
    }
    translate_allowlist(&mut fields)?;
    for (server_name, entry) in servers {
        // Any other entry only grants a server that is defined elsewhere.
        if is_server(&entry) {
            add_server(builder, &server_name, entry, &Placeholders::new(builder.input, &Value::Null));
        }
    }
    if fields.peek("instructions").is_none()
        && !builder.source_path.is_in_folder("agents")
        && let Some(instructions) = read_instructions_file(&builder.input.folder, read_file)?
    {
        fields.set("instructions", instructions.into());
    }
    if builder.source_path.scope() == Scope::Global {
        builder.definitions.default_agent = Some(name.clone());
    }
    builder.add_agent(name, &mut fields, has_all_connectors);
    let errors = take_entry_errors(builder, &mut fields);
    builder.errors.extend(errors);
    Ok(())
}

/// An agent or a team is named after its folder. If the file gives another name, this adds a warning.
fn name_and_fields<'a>(builder: &mut DefinitionsBuilder<'a>, kind: &str, document: Value) -> (String, Fields<'a>) {
    let declared_name = document["name"].as_str();
    let name = builder.source_path.scope().owner().or(declared_name).unwrap_or("default").to_owned();
    let is_name_ignored = declared_name.is_some_and(|declared_name| declared_name != name);
    let mut fields = entry_fields(builder.input, kind, &name, document);
    fields.take("name");
    if is_name_ignored {
        let named_after = if builder.source_path.is_in_folder("agents") { "file" } else { "folder" };
        let warning = fields.field_error("name", Error::invalid(format!("the {named_after}'s name is used instead")));
        builder.diagnostics.warnings.push(warning);
    }
    (name, fields)
}

/// Fails only if the file exists and cannot be read.
fn read_instructions_file(folder: &Path, read_file: &ReadFile) -> Result<Option<String>> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut file_names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let existing = file_names.find(|name| name.eq_ignore_ascii_case(INSTRUCTIONS_FILE));
    // A missing file is read too. The loader records the attempt, and so notices when the file appears.
    match read_file(existing.as_deref().unwrap_or(INSTRUCTIONS_FILE)) {
        Ok(instructions) => Ok(Some(instructions)),
        Err(error) if existing.is_some() => Err(error),
        Err(_) => Ok(None),
    }
}
