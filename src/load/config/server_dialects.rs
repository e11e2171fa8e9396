//! Rewrites an MCP server's entry from the words of each client into a connector's fields.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::domain::Environment;
use crate::load::declare::Fields;
use crate::load::source_input::SourceInput;
use crate::value::{self, List, Map, Value, json};

/// Another client's name for a field, and the hub's.
const ALIASES: [(&str, &str); 11] = [
    ("type", "transport"),
    ("serverUrl", "url"),
    ("httpUrl", "url"),
    ("http_headers", "headers"),
    ("client_session_timeout_seconds", "timeout"),
    ("tool_timeout_sec", "timeout"),
    ("enabled_tools", "tools"),
    ("includeTools", "tools"),
    ("disabledTools", "disabled_tools"),
    ("excludeTools", "disabled_tools"),
    ("auth", "oauth"),
];
const CODEX_CALL_TIMEOUT_SECONDS: f64 = 60.0;

pub fn translate(fields: &mut Fields, environment: &Environment) {
    for (alias, name) in ALIASES {
        // Cursor's `auth` is an OAuth client. Other clients use the same word for the name of a method.
        if alias != "auth" || fields.peek(alias).is_some_and(|auth| auth.get("CLIENT_ID").is_some()) {
            fields.accept_alias(alias, name);
        }
    }
    if fields.optional("disabled") == Some(true) {
        fields.set("enabled", false.into());
    }
    translate_codex_fields(fields, environment);
    translate_env_file(fields, environment);
}

/// Codex names variables in fields of their own, and skips those that are unset, except for the token.
fn translate_codex_fields(fields: &mut Fields, environment: &Environment) {
    let is_set = |variable: &str| environment.is_withheld || environment.get(variable, true).is_some();
    if let Some(variable) = take_if_present::<String>(fields, "bearer_token_env_var") {
        add_to_table(fields, "headers", "Authorization", format!("Bearer ${{{variable}}}").into());
    }
    for (header, variable) in take_if_present::<Map>(fields, "env_http_headers").unwrap_or_default() {
        let variable = value::text(&variable);
        if is_set(&variable) {
            add_to_table(fields, "headers", &header, format!("${{{variable}}}").into());
        }
    }
    let List(variables) = take_if_present::<List<Value>>(fields, "env_vars").unwrap_or_default();
    for variable in variables.iter().map(|entry| value::text(entry.get("name").unwrap_or(entry))) {
        if is_set(&variable) {
            add_to_table(fields, "env", &variable, format!("${{{variable}}}").into());
        }
    }
    // The hub has one timeout, for the start and for calls.
    if let Some(startup) = take_if_present::<f64>(fields, "startup_timeout_sec") {
        let call = fields.peek("timeout").and_then(Value::as_f64).unwrap_or(CODEX_CALL_TIMEOUT_SECONDS);
        fields.set("timeout", startup.max(call).into());
    }
    if let Some(scopes) = take_if_present(fields, "scopes") {
        add_to_table(fields, "oauth", "scopes", scopes);
    }
}

/// VS Code's and Cursor's `envFile` is supported for the hub's own `.env`. Any other stays an unknown field.
fn translate_env_file(fields: &mut Fields, environment: &Environment) {
    if matches!(fields.peek("envFile").and_then(Value::as_str), Some(".env" | "./.env")) {
        fields.take("envFile");
        if environment.is_withheld {
            add_to_table(fields, "env", "*", ".env".into());
        }
        for variable in environment.names_for_programs(false) {
            add_to_table(fields, "env", variable, format!("${{{variable}:-}}").into());
        }
    }
}

/// Reading an absent field would add it to the list of fields in hints.
fn take_if_present<T: serde::de::DeserializeOwned>(fields: &mut Fields, name: &'static str) -> Option<T> {
    fields.peek(name)?;
    fields.optional(name)
}

/// An entry that the table already has wins.
fn add_to_table(fields: &mut Fields, table_name: &str, key: &str, value: Value) {
    let mut table = fields.peek(table_name).cloned().unwrap_or_else(|| json!({}));
    if let Some(entries) = table.as_object_mut() {
        entries.entry(key).or_insert(value);
    }
    fields.set(table_name, table);
}

/// The `${...}` references that a client fills in itself.
pub struct Placeholders {
    /// The folder of the file, which is the root of a plugin.
    folder: String,
    /// VS Code's `inputs`.
    inputs: Vec<Value>,
}

impl Placeholders {
    pub fn new(input: &SourceInput, inputs: &Value) -> Self {
        let folder = input.folder.to_string_lossy().into_owned();
        Self { folder, inputs: inputs.as_array().cloned().unwrap_or_default() }
    }

    pub fn replace(&self, text: &str) -> String {
        static REFERENCE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\{([^}]*)\}").expect("it is valid"));
        let replace_one = |reference: &Captures| match &reference[1] {
            "workspaceFolder" | "CLAUDE_PROJECT_DIR" => ".".to_owned(),
            "pathSeparator" | "/" => "/".to_owned(),
            name @ ("CLAUDE_PLUGIN_ROOT" | "PLUGIN_ROOT") => format!("${{{name}:-{}}}", self.folder),
            name => name.strip_prefix("input:").map_or_else(|| reference[0].to_owned(), |id| self.input_variable(id)),
        };
        REFERENCE.replace_all(text, replace_one).into_owned()
    }

    /// Returns `${INPUT_API_KEY}` for the input `api-key`, with its default if it has one.
    fn input_variable(&self, id: &str) -> String {
        let name = id.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        match self.inputs.iter().find(|input| input["id"] == id).and_then(|input| input["default"].as_str()) {
            Some(default) => format!("${{INPUT_{name}:-{}}}", default.replace("${workspaceFolder}", ".")),
            None => format!("${{INPUT_{name}}}"),
        }
    }
}
