//! Unused entries in the hub's own folder.

use std::fs;
use std::path::Path;

use super::{is_foreign, not_used};
use crate::domain::Layout;
use crate::error::{Error, closest_match};
use crate::load::discover::is_ignored;
use crate::script::Language;

/// The folders that are found only in lower case. Those in [`Layout::SCRIPT_FOLDERS`] are found in any.
const LOWERCASE_FOLDERS: [&str; 6] = ["lib", "schedule", "evals", "skills", "knowledge", "raw_data"];
/// Names that Hubzoid also accepts, and that are more than a typo away from the hub's.
const FOLDER_ALIASES: [(&str, &str); 4] =
    [("local_tools", "tools_local"), ("rawdata", "raw_data"), ("scheduled", "schedule"), ("subagents", "agents")];
/// Hubzoid's folders for which hubrun has something else, each with the reason and the advice.
const HUBZOID_FOLDERS: [(&str, &str, &str); 4] = [
    ("identity", "people and their permissions are kept in the hub's database", "grant each with `hubrun grant`"),
    ("branding", "the console has no branding", "delete the folder, or keep it for Hubzoid"),
    ("channels", "hubrun does not read Hubzoid's channels", "connect a client with `hubrun client`"),
    ("cards", "hubrun does not read Hubzoid's cards", "let the agent use the built-in tool `card`"),
];
/// Where clients keep their MCP servers, and where the hub would read the same file.
const CLIENT_FILES: [(&str, &str); 6] = [
    (".mcp.json", "connectors/.mcp.json"),
    ("mcp.json", "connectors/mcp.json"),
    ("claude_desktop_config.json", "connectors/claude_desktop_config.json"),
    (".cursor/mcp.json", "connectors/mcp.json"),
    (".vscode/mcp.json", "connectors/mcp.json"),
    (".codex/config.toml", "connectors/config.toml"),
];

pub fn warnings(root: &Path) -> Vec<Error> {
    let is_foreign = is_foreign(root);
    let mut warnings = Vec::new();
    for name in entry_names(root) {
        if !root.join(&name).is_dir() {
            warnings.extend(file_warning(&name));
        } else if name.eq_ignore_ascii_case("workflows") {
            warnings.extend(workflow_warnings(root, &name));
        } else if !entry_names(&root.join(&name)).is_empty() {
            warnings.extend(folder_warning(&name, is_foreign || root.join("AGENTS.md").is_file()));
        }
    }
    for (path, place) in CLIENT_FILES {
        // A file that names hubrun is the client's way to this hub.
        let has_other_servers =
            |text: String| !text.contains("hubrun") && (text.contains("command") || text.contains("url"));
        if fs::read_to_string(root.join(path)).is_ok_and(has_other_servers) {
            let hint = format!("to make its servers connectors, copy it to {place}");
            warnings.push(not_used(path, "the hub reads MCP servers from connectors/", hint));
        }
    }
    for folder in ["agents", "skills"] {
        let path = format!(".claude/{folder}");
        if is_foreign && root.join(&path).is_dir() && !root.join(folder).exists() {
            let hint = format!("link it with `ln -s {path} {folder}`");
            warnings.push(not_used(&path, &format!("the hub reads {folder}/"), hint));
        }
    }
    warnings
}

fn entry_names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let mut names: Vec<_> = names.filter(|name| !is_ignored(name) && !name.eq_ignore_ascii_case("readme.md")).collect();
    names.sort();
    names
}

fn file_warning(name: &str) -> Option<Error> {
    if Language::of(name).is_some() && !Layout::HUB_FILES.contains(&name) {
        return Some(not_used(name, "only the hub's own file is loaded from this folder", "move it to tools/ or lib/"));
    }
    let expected = Layout::OTHER_HUB_FILES.iter().find(|known| known.eq_ignore_ascii_case(name) && **known != name)?;
    Some(not_used(name, "its name has the wrong letter case", format!("rename it to {expected}")))
}

fn folder_warning(name: &str, may_be_hubzoid: bool) -> Option<Error> {
    let lowercase_name = name.to_lowercase();
    let any_case_folders = || Layout::SCRIPT_FOLDERS.into_iter().chain([Layout::PYTHON_FOLDER]);
    if LOWERCASE_FOLDERS.contains(&name) || any_case_folders().any(|known| known == lowercase_name) {
        return None;
    }
    if let Some((_, reason, hint)) = HUBZOID_FOLDERS.iter().find(|(known, ..)| *known == lowercase_name) {
        return may_be_hubzoid.then(|| not_used(name, reason, *hint));
    }
    let alias = FOLDER_ALIASES.iter().find(|(alias, _)| *alias == lowercase_name.replace('-', "_"));
    let expected = match alias {
        Some((_, expected)) => (*expected).to_owned(),
        None => closest_match(name, any_case_folders().chain(LOWERCASE_FOLDERS))
            .filter(|expected| strsim::osa_distance(&lowercase_name, expected) <= 1)?,
    };
    Some(not_used(name, &format!("the hub reads {expected}/"), format!("move its files to {expected}/")))
}

fn workflow_warnings(root: &Path, folder: &str) -> Vec<Error> {
    let mut warnings = Vec::new();
    for name in entry_names(&root.join(folder)) {
        let path = format!("{folder}/{name}");
        let is_python = |name: &String| name.ends_with(".py");
        if is_python(&name) || entry_names(&root.join(&path)).iter().any(is_python) {
            let hint = format!("write it as a flow, in flows/{}.lua", name.trim_end_matches(".py"));
            warnings.push(not_used(&path, "hubrun does not run Python workflows", hint));
        } else if Language::of(&name).is_some() {
            warnings.push(not_used(&path, "the hub reads flows/", "move it to flows/"));
        }
    }
    warnings
}
