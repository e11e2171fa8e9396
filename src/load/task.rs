//! `schedule/<task>.md`. It stands for a Lua flow of one step, so it is stored, replayed and reloaded like any flow.

use crate::domain::{Agent, Principal, Tool};
use crate::error::{Error, Location, Result};
use crate::markdown;
use crate::value::{self, Value};

const FIELDS: [&str; 8] = ["schedule", "timezone", "agent", "run_as", "timeout", "enabled", "name", "description"];

pub fn is_in_folder(path: &str) -> bool {
    path.split('/').next() == Some("schedule")
}

pub fn is_task(path: &str) -> bool {
    let lower = path.to_lowercase();
    is_in_folder(path) && lower.ends_with(".md") && !lower.ends_with("/readme.md")
}

/// Each field stays on its own line, so that a mistake in it is reported there.
pub fn as_flow(path: &str, text: &str) -> Result<String> {
    let (mut fields, prompt) = markdown::split(path, text)?;
    markdown::reject_unknown(path, text, &fields, &FIELDS)?;
    let wrong = |field: &str, why: &str| Error::invalid(why).at(Location::new(path, markdown::line_of(text, field)));
    if prompt.is_empty() {
        return Err(wrong("", "the task has no prompt").hint("write it below the front matter"));
    }
    if fields.get("schedule").is_none_or(Value::is_null) {
        return Err(wrong("", "the task has no `schedule`")
            .hint("begin the file with `---`, `schedule: \"0 7 * * *\"` and `---`"));
    }
    if !markdown::flag(fields.get("enabled").unwrap_or(&true.into()))
        .ok_or_else(|| wrong("enabled", "`enabled` is true or false"))?
    {
        fields.shift_remove("schedule");
    }
    fields.retain(|_, given| !given.is_null());
    if let Some((field, _)) = fields.iter().find(|(_, given)| given.is_array() || given.is_object()) {
        return Err(wrong(field, &format!("`{field}` takes one value")));
    }
    let task = &path["schedule/".len()..path.len() - ".md".len()];
    fields.entry("run_as").or_insert(Principal::workflow(&format!("md:{task}")).name().into());
    fields.entry("description").or_insert(format!("The task {path}.").into());
    let mut lines = vec![String::new(); text.lines().count()];
    lines[0] = format!("flow {} {{", quoted(&task.replace(|c| !Tool::is_name_character(c), "-")));
    for field in ["schedule", "timezone", "run_as", "timeout", "description"] {
        if let Some(given) = fields.get(field) {
            lines[markdown::line_of(text, field).unwrap_or(1) - 1] +=
                &*format!(" {field} = {},", quoted(&value::text(given)));
        }
    }
    let agent = quoted(&fields.get("agent").map_or(Agent::DEFAULT.into(), value::text));
    // A step that was cut short may have sent a message already, so it is not run again unasked.
    lines[markdown::line_of(text, "agent").unwrap_or(1) - 1] += &*format!(
        " uses = {{ agents = {{ {agent} }} }}, run = function(_, job) return job.step('ask', function(ctx) return ctx.ask({agent}, {}) end, {{ once = true }}) end,",
        quoted(prompt)
    );
    Ok(lines.join("\n") + "}")
}

/// A Lua string with every byte escaped, so that no word in it is taken for code.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.bytes().map(|byte| format!("\\{byte:03}")).collect::<String>())
}
