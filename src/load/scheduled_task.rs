//! A scheduled task, `schedule/<task>.md`: a prompt that an agent is given on a schedule. It is translated into a Lua
//! flow of one step, so it is stored, replayed and reloaded like any flow.

use crate::domain::{Agent, Principal, Tool};
use crate::error::{Error, Location, Result};
use crate::markdown;
use crate::value::{self, Map, Value};

const FIELDS: [&str; 8] = ["schedule", "timezone", "agent", "run_as", "timeout", "enabled", "name", "description"];
/// The fields that are copied to the flow unchanged.
const FLOW_FIELDS: [&str; 5] = ["schedule", "timezone", "run_as", "timeout", "description"];
/// Hubzoid's fields that have no effect here, each with what to write instead.
pub const UNUSED_FIELDS: [(&str, &str); 7] = [
    ("on_webhook", "write a flow that has a `webhook`; until then, the task runs only when it is started by hand"),
    (
        "write",
        "for `write_file`, grant `write` to the task's `run_as`, and move the folders to the hub's `files.write`",
    ),
    ("commit", "write a flow that runs git in a step"),
    ("push", "write a flow that runs git in a step"),
    ("model", "name an `agent` that has this `model`"),
    ("max_turns", "name an `agent` that has this `max_turns`"),
    ("max_rounds", "the agent is asked once; to ask again, write a flow"),
];

pub fn is_in_schedule_folder(path: &str) -> bool {
    path.split('/').next() == Some("schedule")
}

pub fn is_task_file(path: &str) -> bool {
    let lowercase_path = path.to_lowercase();
    is_in_schedule_folder(path) && lowercase_path.ends_with(".md") && !lowercase_path.ends_with("/readme.md")
}

/// Returns the Lua source of the task's flow. Each field is on the same line as in the Markdown, so that an error in
/// it is reported there.
pub fn to_lua_flow(path: &str, text: &str) -> Result<String> {
    let (mut fields, prompt) = parse_task(path, text)?;
    let task_name = &path["schedule/".len()..path.len() - ".md".len()];
    fields.entry("run_as").or_insert(Principal::workflow(&format!("md:{task_name}")).name().into());
    fields.entry("description").or_insert(format!("The task {path}.").into());

    let line_index = |field: &str| markdown::line_of(text, field).unwrap_or(1) - 1;
    let mut lines = vec![String::new(); text.lines().count()];
    let flow_name = task_name.replace(|c| !Tool::is_name_character(c), "-");
    lines[0] = format!("flow {} {{", lua_string(&flow_name));
    for field in FLOW_FIELDS {
        if let Some(value) = fields.get(field) {
            lines[line_index(field)].push_str(&format!(" {field} = {},", lua_string(&value::text(value))));
        }
    }
    let agent = fields.get("agent").map_or(Agent::DEFAULT.into(), value::text);
    lines[line_index("agent")].push_str(&ask_agent_fields(&agent, prompt));
    Ok(lines.join("\n") + "}")
}

/// Returns the fields that are set, and the prompt. A task that is not enabled loses its `schedule`.
fn parse_task<'a>(path: &str, text: &'a str) -> Result<(Map, &'a str)> {
    let (mut fields, prompt) = markdown::split_front_matter(path, text)?;
    let is_for_webhook = fields.contains_key("on_webhook");
    fields.retain(|name, _| UNUSED_FIELDS.iter().all(|(unused, _)| name != unused));
    markdown::reject_unknown(path, text, &fields, &FIELDS)?;
    let invalid =
        |field: &str, message: &str| Error::invalid(message).at(Location::new(path, markdown::line_of(text, field)));
    if prompt.is_empty() {
        return Err(invalid("", "the task has no prompt").hint("write it below the front matter"));
    }
    if !is_for_webhook && fields.get("schedule").is_none_or(Value::is_null) {
        return Err(invalid("", "the task has no `schedule`")
            .hint("begin the file with `---`, `schedule: \"0 7 * * *\"` and `---`"));
    }
    let is_enabled = match fields.get("enabled") {
        Some(enabled) => {
            markdown::flag(enabled).ok_or_else(|| invalid("enabled", "`enabled` must be true or false"))?
        }
        None => true,
    };
    if !is_enabled {
        fields.shift_remove("schedule");
    }
    fields.retain(|_, value| !value.is_null());
    if let Some((field, _)) = fields.iter().find(|(_, value)| value.is_array() || value.is_object()) {
        return Err(invalid(field, &format!("`{field}` takes one value")));
    }
    Ok((fields, prompt))
}

/// Returns the flow's `uses` and `run`. An interrupted step may already have sent a message, so the step has `once`
/// and is not repeated automatically.
fn ask_agent_fields(agent: &str, prompt: &str) -> String {
    let agent = lua_string(agent);
    let prompt = lua_string(prompt);
    format!(
        " uses = {{ agents = {{ {agent} }} }}, run = function(_, job) \
         return job.step('ask', function(ctx) return ctx.ask({agent}, {prompt}) end, {{ once = true }}) end,"
    )
}

/// Returns a Lua string literal with every byte escaped, so that no word in it is mistaken for code.
fn lua_string(text: &str) -> String {
    let escaped: String = text.bytes().map(|byte| format!("\\{byte:03}")).collect();
    format!("\"{escaped}\"")
}
