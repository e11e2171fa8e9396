//! Unused files inside the folders that the hub loads.

use std::fs;
use std::path::Path;

use walkdir::{DirEntry, WalkDir};

use super::{is_foreign, not_used, skills, unused_field_warnings};
use crate::domain::Layout;
use crate::error::{Error, Location};
use crate::load::discover::{Discovery, is_ignored};
use crate::load::{optional_files, python, scheduled_task};
use crate::script::Language;
use crate::{markdown, value};

const MAX_DEPTH: usize = 6;
const MAX_FILE_BYTES: u64 = 1 << 20;

pub fn warnings(root: &Path, discovery: &Discovery) -> Vec<Error> {
    let walker = WalkDir::new(root).follow_links(true).min_depth(1).max_depth(MAX_DEPTH).sort_by_file_name();
    let mut warnings = Vec::new();
    for entry in walker.into_iter().filter_entry(should_visit).flatten() {
        let Some(path) = entry.path().strip_prefix(root).ok().and_then(Path::to_str) else { continue };
        if !entry.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() <= MAX_FILE_BYTES) {
            continue;
        }
        let Ok(text) = fs::read_to_string(entry.path()).map(|text| value::normalize_text(&text)) else { continue };
        let is_loaded =
            discovery.files.iter().any(|file| file.path == path) && optional_files::has_definitions(path, Some(&text));
        if scheduled_task::is_task_file(path) {
            warnings.extend(task_warnings(root, path, &text));
        } else if Path::new(path).starts_with(Layout::SKILLS_FOLDER) {
            warnings.extend(skills::warnings(root, path, &text));
        } else if !is_loaded {
            warnings.extend(file_warning(path, &text));
        }
    }
    warnings
}

/// The other files in an external tool's folder are its program's.
fn should_visit(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy().to_lowercase();
    if entry.depth() == 1 {
        let others = [Layout::PYTHON_FOLDER, Layout::SKILLS_FOLDER, "schedule"];
        return Layout::SCRIPT_FOLDERS.iter().chain(&others).any(|folder| *folder == name);
    }
    let is_program_folder = || ["tool.json", "pyvenv.cfg"].iter().any(|marker| entry.path().join(marker).exists());
    !is_ignored(&name) && name != "readme.md" && !(entry.file_type().is_dir() && is_program_folder())
}

fn task_warnings(root: &Path, path: &str, text: &str) -> Vec<Error> {
    let (fields, _) = markdown::split_front_matter(path, text).unwrap_or_default();
    let mut warnings = unused_field_warnings("task", path, text, &fields, &scheduled_task::UNUSED_FIELDS);
    let is_enabled = fields.get("enabled").and_then(markdown::flag) != Some(false);
    if is_foreign(root) && is_enabled && fields.contains_key("schedule") && !fields.contains_key("timezone") {
        let warning = Error::invalid("the task's `schedule` is in UTC, where Hubzoid uses the machine's time zone");
        let location = Location::new(path, markdown::line_of(text, "schedule"));
        warnings.push(warning.at(location).hint("add a `timezone`, such as `Europe/Oslo` or `UTC`"));
    }
    warnings
}

fn file_warning(path: &str, text: &str) -> Option<Error> {
    let lowercase_path = path.to_lowercase();
    let (top_folder, _) = lowercase_path.split_once('/')?;
    let (_, name) = lowercase_path.rsplit_once('/')?;
    let (_, extension) = name.rsplit_once('.')?;
    let is_data = matches!(extension, "json" | "jsonc" | "toml" | "yaml" | "yml");
    let has_any = |words: &[&str]| words.iter().any(|word| text.contains(word));
    let (reason, hint) = match (top_folder, name, extension) {
        (_, "flow.json", _) => {
            ("hubrun does not run Nebflow's flows", "write it as flow.lua, with a `job.step` for each node")
        }
        (_, "agent.json" | "agents.md", _) => ("it is not in an agent's folder", "move it to agents/<name>/"),
        (_, "team.json", _) => ("it is not in a team's folder", "move it to teams/<name>/"),
        (_, "skill.md", _) => ("skills are read only from skills/", "move its folder to skills/"),
        (_, _, "py") if python::files::has_tools(text) => (
            "Python tools are not read from this folder",
            "move it directly into tools_local/, or import its tools in a file there",
        ),
        (_, _, "py") if python::files::is_tool_path(path) => (
            "it has no `@function_tool`, and no tool imports it",
            "put the Agents SDK's `@function_tool` above each function that is a tool",
        ),
        (Layout::PYTHON_FOLDER, ..) if Language::of(name).is_some() || has_any(&["\"inputSchema\""]) => {
            ("only Python files are read from this folder", "move it to tools/")
        }
        ("agents", _, "md") if has_description(path, text) => {
            ("an agent's file is agents/<name>.md or agents/<name>/AGENTS.md", "move it to one of the two")
        }
        ("agents" | "teams", ..)
            if is_data && has_any(&["description"]) && has_any(&["tools", "instructions", "members"]) =>
        {
            (
                "the hub does not read a file of this name",
                "write it as agents/<name>/agent.json or teams/<name>/team.json",
            )
        }
        _ if is_data && (top_folder == "connectors" || has_any(&["mcpServers", "mcp_servers"])) => {
            ("MCP servers are read from .mcp.json, mcp.json or connectors/config.toml", "give it one of those names")
        }
        ("tools", _, "json") if has_any(&["\"inputSchema\"", "\"input_schema\"", "\"parameters\""]) => (
            "an external tool is tools/<name>.json with a `command`, or tools/<name>/tool.json",
            "add the `command` that runs it, or move it",
        ),
        ("tools", "tool.yaml" | "tool.yml" | "tool.toml", _) => {
            ("an external tool is declared in JSON", "write it as tool.json")
        }
        _ => return None,
    };
    Some(not_used(path, reason, hint))
}

fn has_description(path: &str, text: &str) -> bool {
    markdown::split_front_matter(path, text).is_ok_and(|(fields, _)| fields.contains_key("description"))
}
