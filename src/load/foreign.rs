//! Files from other tools, read as they are and never written.

use std::path::Path;
use std::sync::Arc;

use super::declare::{self, Declaring, check_name};
use super::fields::Fields;
use super::source_path::SourcePath;
use super::uses;
use crate::domain::{Connector, Guard, Origin, Scope, Tool};
use crate::error::{Error, Location, Result};
use crate::host::External;
use crate::schema::Schema;
use crate::script::Reader;
use crate::value::{self, Map, Value, json};

/// What Claude Code's names for tools mean here.
const BUILT_IN_NAMES: [(&str, &str); 11] = [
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
/// A slip in one of these would leave a guard off, so it is more than a warning.
const GUARD_FIELDS: [&str; 5] = ["restricted", "approval", "tools", "enabled", "disabled"];

const EXCLUSIONS: [&str; 4] = ["disallowed_tools", "disallowed-tools", "disallowedtools", "disallowedTools"];
const AGENT_FIELDS: [&str; 8] = ["name", "description", "model", "tools", "agents", "flows", "max_turns", "restricted"];
/// Other programs' names for `tools`.
const TOOL_LISTS: [&str; 4] = ["allowed_tools", "allowed-tools", "allowedtools", "allowedTools"];

/// The default command. A download or a copy often loses the bit that makes a file executable.
const RUN_SH: &str = "read -r first <run.sh || [ -e run.sh ] || exit
case $first in *\r) echo 'run.sh has CRLF line ends, which sh cannot run: save it with LF' >&2; exit 1;; esac
case $first in '#!'*) [ -x run.sh ] && exec ./run.sh;; esac
case $first in '#!'*bash*) exec bash run.sh;; esac
exec sh run.sh";

#[derive(Clone, Copy)]
pub enum Format {
    Servers,
    Tool,
    Tools,
    Agent,
    AgentMarkdown,
    Team,
}

impl Format {
    pub fn of(site: &SourcePath) -> Option<Self> {
        let is_in_own_folder = site.path.rsplit('/').nth(1) == site.scope().owner();
        match (site.file_name().as_str(), site.scope()) {
            (".mcp.json" | "mcp.json" | "mcp-servers.json", _) => Some(Self::Servers),
            ("tool.json", _) => Some(Self::Tool),
            ("global-tools.json", _) => Some(Self::Tools),
            ("agent.json", Scope::Agent(_)) if is_in_own_folder => Some(Self::Agent),
            ("agents.md", Scope::Agent(_) | Scope::Global) if is_in_own_folder => Some(Self::AgentMarkdown),
            ("team.json", Scope::Team(_)) if is_in_own_folder => Some(Self::Team),
            _ => None,
        }
    }
}

/// `folder` is where the file is on disk.
pub fn declare(file: &mut Declaring, format: Format, folder: &Path, read: &Reader) -> Result<()> {
    let (material, owner) = (file.material, file.site.scope().owner().map(String::from));
    let (path, text) = (&material.site.path, &*material.text);
    let mut document =
        if matches!(format, Format::AgentMarkdown) { front_matter(path, text)? } else { parse_json(path, text)? };
    let fields_of = |kind: &str, name: &str, values| {
        Fields::new(format!("{kind} \"{name}\""), values, Location::new(path, line_of(text, name)), text)
    };
    match format {
        Format::Servers => {
            for (name, entry) in servers(document)? {
                server(file, &name, fields_of("server", &name, entry));
            }
        }
        Format::Tool | Format::Tools => {
            let entries = match (format, document.get_mut("tools").map(Value::take), document) {
                (_, _, Value::Null) => Vec::new(),
                (Format::Tool, _, one) => vec![one],
                (_, Some(Value::Array(several)), _) | (_, _, Value::Array(several)) => several,
                _ => return Err(Error::invalid("expected a list of tools, bare or under \"tools\"")),
            };
            for entry in entries {
                let of_folder = path.rsplit('/').nth(1).filter(|_| matches!(format, Format::Tool));
                let name = check_name("tool", entry.get("name").unwrap_or(&of_folder.into()))?;
                program(file, fields_of("tool", &name, entry), name, folder);
            }
        }
        Format::Agent | Format::AgentMarkdown | Format::Team => {
            let (kind, written) =
                (if matches!(format, Format::Team) { "team" } else { "agent" }, document["name"].as_str());
            let name = owner.or(written.map(String::from)).unwrap_or_else(|| "default".into());
            let renamed = written.is_some_and(|written| written != name);
            let mut fields = fields_of(kind, &name, document);
            fields.raw("name");
            file.remarks
                .warnings
                .extend(renamed.then(|| fields.remark("name", Error::invalid("the folder's name is used instead"))));
            if kind == "team" {
                file.team(name, &mut fields)
            } else {
                agent(file, name, &mut fields, folder, read)?
            }
            file.errors.extend(mistakes(&mut file.remarks.warnings, &mut fields));
        }
    }
    Ok(())
}

fn parse_json(path: &str, text: &str) -> Result<Value> {
    let parsed = jsonc_parser::parse_to_serde_value(text, &jsonc_parser::ParseOptions::default());
    parsed.map_err(|error| {
        Error::invalid(format!("this is not JSON: {}", error.kind())).at(Location::new(path, error.line_display()))
    })
}

/// The front matter's fields, with the text below it as `instructions`.
fn front_matter(path: &str, text: &str) -> Result<Value> {
    let (mut fields, body) = crate::markdown::split(path, text)?;
    crate::markdown::reject_misplaced(path, text, &[&AGENT_FIELDS[..], &TOOL_LISTS].concat())?;
    fields.extend((!body.is_empty()).then(|| ("instructions".into(), body.into())));
    Ok(fields.into())
}

fn line_of(text: &str, name: &str) -> Option<usize> {
    let quoted = format!("\"{name}\"");
    let line = |found: &dyn Fn(&str) -> bool| text.lines().position(found).map(|index| index + 1);
    line(&|line| line.contains(&format!("{quoted}:"))).or_else(|| line(&|line| line.contains(&quoted)))
}

fn servers(mut document: Value) -> Result<Map> {
    let listed = ["/mcpServers", "/servers", "/mcp/servers"]
        .into_iter()
        .find_map(|pointer| document.pointer_mut(pointer).map(Value::take));
    match listed.unwrap_or_else(|| if document.is_null() || document == json!({}) { json!({}) } else { Value::Null }) {
        Value::Object(servers) => Ok(servers),
        _ => Err(Error::invalid("expected {\"mcpServers\": {\"name\": {...}}}")),
    }
}

/// Another client's key is only a warning, unless it looks like a slip for one that guards.
fn mistakes(warnings: &mut Vec<Error>, fields: &mut Fields) -> Vec<Error> {
    let is_slip =
        |error: &Error| GUARD_FIELDS.iter().any(|field| error.hints().contains(&format!("did you mean `{field}`?")));
    fields.raw("$schema");
    let (slips, harmless): (Vec<_>, Vec<_>) = fields.unknown().into_iter().partition(is_slip);
    warnings.extend(harmless);
    fields.take_errors().into_iter().chain(slips).collect()
}

/// A bad entry fails `check` and is disabled, and the others in its file still serve.
fn spoilt(file: &mut Declaring, fields: &mut Fields) -> Option<Error> {
    let found = mistakes(&mut file.remarks.warnings, fields);
    file.remarks.faults.extend(found.clone());
    found.into_iter().next().map(|first| first.with_kind(crate::error::ErrorKind::Denied))
}

fn server(file: &mut Declaring, name: &str, mut fields: Fields) {
    fields.rename("type", "transport");
    fields.rename("client_session_timeout_seconds", "timeout");
    if fields.optional("disabled") == Some(true) {
        fields.set("enabled", false.into());
    }
    file.connector(name, &mut fields, None, spoilt);
}

fn program(file: &mut Declaring, mut fields: Fields, name: String, folder: &Path) {
    fields.raw("name");
    let quoted = |word: &Value| {
        format!(
            "'{}'",
            value::text(word)
                .replace('\'', r"'\''")
                .replace("${TOOL_DIR}", "$TOOL_DIR")
                .replace("$TOOL_DIR", "'\"$TOOL_DIR\"'")
        )
    };
    let command = fields.parsed("command", |written: Value| match written {
        Value::String(line) => Ok(line),
        Value::Array(words) => Ok(words.iter().map(quoted).collect::<Vec<_>>().join(" ")),
        _ => Err(Error::invalid("expected a command line, or a list of its words")),
    });
    let guard = Guard {
        restricted: uses::restricted(&mut fields, file.site.permission()),
        approval: uses::approval(&mut fields, None),
    };
    let (uses, unset) = uses::of_program(&mut fields, file.environment, !guard.restricted.is_empty());
    let mut tool = Tool {
        description: file.description(&mut fields, true),
        params: fields
            .parsed("inputSchema", Schema::from_json_schema)
            .or_else(|| Some(Schema::new(json!({ "type": "object" })))),
        uses,
        timeout: declare::timeout(&mut fields, "timeoutSeconds"),
        annotations: declare::annotations(&mut fields),
        guard,
        handler: Some(Arc::new(External {
            command: command.unwrap_or_else(|| RUN_SH.into()),
            folder: folder.to_owned(),
        })),
        ..Tool::new(name, file.site.scope(), file.source(&fields), Origin::External)
    };
    tool.disabled = spoilt(file, &mut fields).or(unset);
    file.definitions.tools.push(Arc::new(tool));
}

fn agent(file: &mut Declaring, name: String, fields: &mut Fields, folder: &Path, read: &Reader) -> Result<()> {
    TOOL_LISTS.iter().for_each(|other| fields.rename(other, "tools"));
    // With no list the default agent has every tool, so a list that is left blank or is one of exclusions must not be none.
    if fields.peek("tools").is_some_and(Value::is_null) {
        fields.set("tools", json!([]));
    }
    if fields.peek("tools").is_none()
        && let Some(key) = EXCLUSIONS.iter().find(|key| fields.peek(key).is_some())
    {
        return Err(
            fields.remark(key, Error::invalid("tools cannot be excluded").hint("list the allowed ones under `tools`"))
        );
    }
    let names = |written: Value| match written {
        Value::String(line) => {
            Ok(line.split(',').map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect())
        }
        Value::Object(named) => Ok(named.keys().cloned().collect()),
        list => value::decode::<Vec<String>>(list),
    };
    let own_name = |name: String| {
        BUILT_IN_NAMES.iter().find(|(theirs, _)| *theirs == name).map_or(name, |(_, ours)| (*ours).to_owned())
    };
    let defined = fields.peek("mcpServers").and_then(Value::as_object).cloned().unwrap_or_default();
    let (tools, granted) = (fields.parsed("tools", names), fields.parsed("mcpServers", names));
    if tools.is_some() || granted.is_some() {
        let servers = granted
            .into_iter()
            .flatten()
            .map(|server| format!("{}{}", Connector::PREFIX, Connector::sanitize_name(&server)));
        fields.set("tools", tools.into_iter().flatten().map(own_name).chain(servers).collect());
    }
    for (name, entry) in defined.into_iter().filter(|(_, entry)| entry.get("command").or(entry.get("url")).is_some()) {
        let text = &file.material.text;
        server(
            file,
            &name,
            Fields::new(
                format!("server \"{name}\""),
                entry,
                Location::new(&file.site.path, line_of(text, &name)),
                text,
            ),
        );
    }
    if fields.peek("instructions").is_none() {
        let names = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
        let name = names.filter_map(|name| name.into_string().ok()).find(|name| name.eq_ignore_ascii_case("system.md"));
        match read(name.as_deref().unwrap_or("system.md")) {
            Ok(instructions) => fields.set("instructions", instructions.into()),
            Err(error) if name.is_some() => return Err(error),
            Err(_) => {}
        }
    }
    if file.site.scope() == Scope::Global {
        file.definitions.default_agent = Some(name.clone());
    }
    file.agent(name, fields);
    Ok(())
}
