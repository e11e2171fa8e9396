//! Unused skills and fields of skills. `scripts/knowledge.lua` reads a skill only when it is asked for, so no load
//! reports them.

use std::path::Path;

use super::not_used;
use crate::domain::Layout;
use crate::error::{Error, Location};
use crate::markdown;

const NARROW_THE_AGENT: &str = "a skill is only text here; set this on the agent that loads it";
/// Claude Code's fields that change how a skill runs, each with what to do instead.
const UNUSED_FIELDS: [(&str, &str); 5] = [
    ("allowed-tools", NARROW_THE_AGENT),
    ("model", NARROW_THE_AGENT),
    ("context", "to run it apart from the conversation, make it an agent"),
    ("hooks", "to run code around a tool, write an override"),
    ("disable-model-invocation", "models can load every skill; for one that only people start, write a `prompt`"),
];

/// `path` is any file under `skills/`.
pub fn warnings(root: &Path, path: &str, text: &str) -> Vec<Error> {
    let parts: Vec<_> = path.split('/').collect();
    match parts[..] {
        [_, name] | [_, _, name @ "SKILL.md"] if name.ends_with(".md") => front_matter_warnings(path, text),
        [_, folder, .., name]
            if name.eq_ignore_ascii_case("SKILL.md")
                && !root.join(Layout::SKILLS_FOLDER).join(folder).join("SKILL.md").is_file() =>
        {
            vec![not_used(path, "a skill is skills/<name>/SKILL.md or skills/<name>.md", "move or rename it")]
        }
        _ => Vec::new(),
    }
}

fn front_matter_warnings(path: &str, text: &str) -> Vec<Error> {
    match markdown::split_front_matter(path, text) {
        Ok((mut fields, _)) => {
            fields.retain(|_, value| markdown::flag(value) != Some(false));
            super::unused_field_warnings("skill", path, text, &fields, &UNUSED_FIELDS)
        }
        Err(error) => vec![error.about("the skill has no name or description").at(Location::new(path, 1))],
    }
}
