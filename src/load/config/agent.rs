//! `agent.json`, `AGENTS.md` and `team.json`.

use std::path::Path;

use super::entry::{entry_fields, take_entry_errors};
use super::mcp_servers::{add_server, is_server};
use super::server_dialects::Placeholders;
use crate::domain::{Connector, Scope};
use crate::error::{Error, Result};
use crate::load::declare::{DefinitionsBuilder, Fields};
use crate::markdown;
use crate::script::ReadFile;
use crate::value::{self, Value, json};

/// Claude Code's name for each built-in tool, and the hub's.
const CLAUDE_CODE_TOOL_NAMES: [(&str, &str); 11] = [
    ("Read", "read_file"),
    ("Write", "write_file"),
    ("Edit", "edit_file"),
    ("Bash", "bash"),
    ("Grep", "grep_files"),
    ("Glob", "list_files"),
    ("Mail", "mail"),
    ("WebSearch", "web_search"),
    ("WebFetch", "web_fetch"),
    ("Card", "card"),
    ("Screenshot", "screenshot"),
];
const AGENT_FIELDS: [&str; 8] = ["name", "description", "model", "tools", "agents", "flows", "max_turns", "restricted"];
/// Other programs' names for `tools`.
const ALLOWLIST_ALIASES: [&str; 4] = ["allowed_tools", "allowed-tools", "allowedtools", "allowedTools"];
/// Other programs' fields for excluding tools, which the hub does not support.
const DENYLIST_FIELDS: [&str; 4] = ["disallowed_tools", "disallowed-tools", "disallowedtools", "disallowedTools"];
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
    let servers = fields.peek("mcpServers").and_then(Value::as_object).cloned().unwrap_or_default();
    translate_allowlist(&mut fields)?;
    for (server_name, entry) in servers {
        // Any other entry only grants a server that is defined elsewhere.
        if is_server(&entry) {
            add_server(builder, &server_name, entry, &Placeholders::new(builder.input, &Value::Null));
        }
    }
    if fields.peek("instructions").is_none()
        && let Some(instructions) = read_instructions_file(&builder.input.folder, read_file)?
    {
        fields.set("instructions", instructions.into());
    }
    if builder.source_path.scope() == Scope::Global {
        builder.definitions.default_agent = Some(name.clone());
    }
    builder.add_agent(name, &mut fields);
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
        let warning = fields.field_error("name", Error::invalid("the folder's name is used instead"));
        builder.diagnostics.warnings.push(warning);
    }
    (name, fields)
}

/// Rewrites `tools`, its aliases and `mcpServers` into one `tools` list with the hub's names.
fn translate_allowlist(fields: &mut Fields) -> Result<()> {
    for alias in ALLOWLIST_ALIASES {
        fields.accept_alias(alias, "tools");
    }
    // Without a list the default agent has every tool, so neither a blank list nor a denylist may count as no list.
    if fields.peek("tools").is_some_and(Value::is_null) {
        fields.set("tools", json!([]));
    }
    if fields.peek("tools").is_none()
        && let Some(denylist) = DENYLIST_FIELDS.iter().find(|name| fields.peek(name).is_some())
    {
        let error = Error::invalid("tools cannot be excluded").hint("list the allowed ones under `tools`");
        return Err(fields.field_error(denylist, error));
    }
    let tools = fields.parse("tools", parse_names);
    let servers = fields.parse("mcpServers", parse_names);
    if tools.is_some() || servers.is_some() {
        let tools = tools.unwrap_or_default().into_iter().map(translate_tool_name);
        let servers = servers.iter().flatten().map(|server| connector_allowlist_entry(server));
        fields.set("tools", tools.chain(servers).collect());
    }
    Ok(())
}

/// Accepts a list, a comma-separated string, or an object whose keys are the names.
fn parse_names(declared: Value) -> Result<Vec<String>> {
    match declared {
        Value::String(line) => {
            Ok(line.split(',').map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect())
        }
        Value::Object(entries) => Ok(entries.keys().cloned().collect()),
        list => value::decode(list),
    }
}

fn translate_tool_name(name: String) -> String {
    match CLAUDE_CODE_TOOL_NAMES.iter().find(|(claude_code_name, _)| *claude_code_name == name) {
        Some((_, hub_name)) => (*hub_name).to_owned(),
        None => name,
    }
}

fn connector_allowlist_entry(server: &str) -> String {
    format!("{}{}", Connector::PREFIX, Connector::sanitize_name(server))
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
