//! `tool.json`, `tools/<name>.json` and `global-tools.json`, which declare external tools.

use std::sync::Arc;

use super::entry::{check_entry, entry_fields};
use super::format::ConfigFormat;
use crate::domain::{Origin, Tool};
use crate::error::{Error, Result};
use crate::host::ExternalToolHandler;
use crate::load::declare::{
    DeclaredUses, DefinitionsBuilder, check_name, read_annotations, read_external_tool_uses, read_guard, read_timeout,
};
use crate::schema::Schema;
use crate::value::{self, Value};

/// Runs `run.sh`, even if it is not executable. A download or a copy often loses that bit.
const DEFAULT_COMMAND: &str = "read -r first <run.sh || [ -e run.sh ] || exit
case $first in *\r) echo 'run.sh has CRLF line ends, which sh cannot run: save it with LF' >&2; exit 1;; esac
case $first in '#!'*) [ -x run.sh ] && exec ./run.sh;; esac
case $first in '#!'*bash*) exec bash run.sh;; esac
exec sh run.sh";

pub fn add_tools(builder: &mut DefinitionsBuilder, format: ConfigFormat, document: Value) -> Result<()> {
    let default_name = match format {
        ConfigFormat::Tool => Value::from(builder.source_path.parent_folder_name()),
        ConfigFormat::FlatTool => Value::from(builder.source_path.file_stem()),
        _ => Value::Null,
    };
    for entry in tool_entries(format, document)? {
        let name = check_name("tool", entry.get("name").unwrap_or(&default_name))?;
        add_tool(builder, name, entry);
    }
    Ok(())
}

fn tool_entries(format: ConfigFormat, mut document: Value) -> Result<Vec<Value>> {
    if document.is_null() {
        return Ok(Vec::new());
    }
    if format != ConfigFormat::ToolList {
        return Ok(vec![document]);
    }
    match document.get_mut("tools").map(Value::take).unwrap_or(document) {
        Value::Array(entries) => Ok(entries),
        _ => Err(Error::invalid("expected a list of tools, bare or under \"tools\"")),
    }
}

fn add_tool(builder: &mut DefinitionsBuilder, name: String, entry: Value) {
    let mut fields = entry_fields(builder.input, "tool", &name, entry);
    let source = builder.source(&fields);
    fields.take("name");
    let command = fields.parse("command", parse_command).unwrap_or_else(|| DEFAULT_COMMAND.into());
    let guard = read_guard(&mut fields, builder.source_path.permission(), None);
    let DeclaredUses { uses, disabled } =
        read_external_tool_uses(&mut fields, builder.environment, !guard.restricted.is_empty());
    let description = builder.read_expected_description(&mut fields);
    let params = fields.parse("inputSchema", Schema::from_json_schema);
    let timeout = read_timeout(&mut fields, "timeoutSeconds");
    let annotations = read_annotations(&mut fields);
    let disabled = check_entry(builder, &mut fields).or(disabled);

    builder.definitions.tools.push(Arc::new(Tool {
        description,
        params: Some(params.unwrap_or_else(Schema::any_object)),
        uses,
        timeout,
        annotations,
        guard,
        handler: Some(Arc::new(ExternalToolHandler { command, folder: builder.input.folder.clone() })),
        disabled,
        ..Tool::new(name, builder.source_path.scope(), source, Origin::External)
    }));
}

/// Returns a command line for the shell.
fn parse_command(declared: Value) -> Result<String> {
    match declared {
        Value::String(line) => Ok(line),
        Value::Array(words) => Ok(words.iter().map(shell_quote).collect::<Vec<_>>().join(" ")),
        _ => Err(Error::invalid("expected a command line, or a list of its words")),
    }
}

/// Quotes a word so that the shell expands nothing in it except `$TOOL_DIR`.
fn shell_quote(word: &Value) -> String {
    let escaped = value::text(word)
        .replace('\'', r"'\''")
        .replace("${TOOL_DIR}", "$TOOL_DIR")
        .replace("$TOOL_DIR", "'\"$TOOL_DIR\"'");
    format!("'{escaped}'")
}
