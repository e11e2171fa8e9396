//! Rewrites what another program's agent may use into the hub's `tools` and `agents`.

use crate::domain::Connector;
use crate::error::{Error, Result};
use crate::load::declare::Fields;
use crate::value::{self, Map, Value, json};

/// Other programs' names for `tools`.
pub const ALLOWLIST_ALIASES: [&str; 4] = ["allowed_tools", "allowed-tools", "allowedtools", "allowedTools"];
/// Other programs' fields for excluding tools.
const DENYLIST_FIELDS: [&str; 4] = ["disallowed_tools", "disallowed-tools", "disallowedtools", "disallowedTools"];
/// Claude Code's name for each built-in tool, and the hub's.
const CLAUDE_CODE_TOOL_NAMES: [(&str, &str); 15] = [
    ("Read", "read_file"),
    ("Write", "write_file"),
    ("Edit", "edit_file"),
    ("MultiEdit", "edit_file"),
    ("Bash", "bash"),
    ("Bash(*)", "bash"),
    ("Grep", "grep_files"),
    ("Glob", "list_files"),
    ("LS", "list_files"),
    ("Mail", "mail"),
    ("WebSearch", "web_search"),
    ("WebFetch", "web_fetch"),
    ("Skill", "load_skill"),
    ("Card", "card"),
    ("Screenshot", "screenshot"),
];

/// Rewrites `tools`, its aliases, a denylist and `mcpServers` into one `tools` list with the hub's names.
pub fn translate_allowlist(fields: &mut Fields) -> Result<()> {
    for alias in ALLOWLIST_ALIASES {
        fields.accept_alias(alias, "tools");
    }
    // Without a list the default agent has every tool, so neither a blank list nor a denylist may count as no list.
    if fields.peek("tools").is_some_and(Value::is_null) {
        fields.set("tools", json!([]));
    }
    let denylist = DENYLIST_FIELDS.into_iter().find(|name| fields.peek(name).is_some());
    if let Some(denylist) = denylist
        && fields.peek("tools").is_none()
    {
        let error = Error::invalid("there is no list of tools to exclude these from")
            .hint("list the allowed ones under `tools`");
        return Err(fields.field_error(denylist, error));
    }
    let tools = fields.parse("tools", parse_names);
    let servers = fields.parse("mcpServers", server_entries);
    if tools.is_none() && servers.is_none() {
        return Ok(());
    }
    let mut entries = Vec::new();
    for name in tools.unwrap_or_default() {
        match delegates_in(&name) {
            Some(agents) => add_agents(fields, agents),
            None => entries.push(translate_tool_name(name)),
        }
    }
    let server_names = servers.iter().flat_map(Map::keys).filter(|name| *name != "*");
    entries.extend(server_names.map(|name| format!("{}{}", Connector::PREFIX, Connector::sanitize_name(name))));
    if let Some(denylist) = denylist {
        remove_denied(fields, denylist, &mut entries);
    }
    fields.set("tools", entries.into());
    Ok(())
}

/// Only an exact entry can be removed. If a glob or a whole server remains, the field is left to be reported as unused.
fn remove_denied(fields: &mut Fields, denylist: &'static str, entries: &mut Vec<String>) {
    let Some(Ok(denied)) = fields.peek(denylist).cloned().map(parse_names) else { return };
    let denied: Vec<_> = denied.into_iter().map(translate_tool_name).collect();
    entries.retain(|entry| !denied.contains(entry));
    let is_pattern = |name: &String| name.contains(['*', '?', '[', '{', '(']) || name.starts_with(Connector::PREFIX);
    if !entries.iter().chain(&denied).any(is_pattern) {
        fields.take(denylist);
    }
}

/// Returns each server by name. An entry is null if it only names a server that is defined elsewhere.
pub fn server_entries(declared: Value) -> Result<Map> {
    let items = match declared {
        Value::Array(items) => items,
        single => vec![single],
    };
    let mut entries = Map::new();
    for item in items {
        match item {
            Value::Object(servers) => entries.extend(servers),
            names => entries.extend(parse_names(names)?.into_iter().map(|name| (name, Value::Null))),
        }
    }
    Ok(entries)
}

/// Accepts a list, a comma-separated string, or an object whose keys are the names.
fn parse_names(declared: Value) -> Result<Vec<String>> {
    match declared {
        Value::String(line) => Ok(split_names(&line)),
        Value::Object(entries) => Ok(entries.keys().cloned().collect()),
        list => value::decode(list),
    }
}

/// Splits at the commas that are outside parentheses.
fn split_names(line: &str) -> Vec<String> {
    let mut is_in_parentheses = false;
    let is_separator = |c| {
        is_in_parentheses = c == '(' || (is_in_parentheses && c != ')');
        c == ',' && !is_in_parentheses
    };
    line.split(is_separator).map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect()
}

/// Returns the names in `Agent(buyer, clerk)`, or in `Task(...)`, its older spelling. A plugin writes `plugin:buyer`.
fn delegates_in(entry: &str) -> Option<Vec<String>> {
    let names = entry.strip_prefix("Agent(").or_else(|| entry.strip_prefix("Task("))?.strip_suffix(')')?;
    let without_plugin = |name: &String| name.rsplit(':').next().unwrap_or(name).to_owned();
    Some(split_names(names).iter().map(without_plugin).collect())
}

fn add_agents(fields: &mut Fields, mut agents: Vec<String>) {
    agents.extend(fields.list("agents").unwrap_or_default());
    fields.set("agents", agents.into());
}

fn translate_tool_name(name: String) -> String {
    match CLAUDE_CODE_TOOL_NAMES.iter().find(|(claude_code_name, _)| *claude_code_name == name) {
        Some((_, hub_name)) => (*hub_name).to_owned(),
        None => whole_server_in(&name).unwrap_or(&name).to_owned(),
    }
}

/// Returns `mcp__tickets` for `mcp__tickets__*`.
fn whole_server_in(entry: &str) -> Option<&str> {
    entry.strip_suffix("__*").filter(|server| server.starts_with(Connector::PREFIX) && !server.contains('*'))
}
