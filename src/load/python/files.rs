//! Where Python files are, which of them have tools, and which helpers a file may import.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use walkdir::{DirEntry, WalkDir};

use crate::domain::Layout;
use crate::script::ReadFile;

const MAX_PACKAGE_DEPTH: usize = 8;

/// Whether a folder of the hub, given by its relative path, is one for Python tools.
pub fn is_source_folder(path: &str) -> bool {
    let path = path.to_lowercase();
    let parts: Vec<_> = path.split('/').collect();
    matches!(
        parts[..],
        [Layout::PYTHON_FOLDER | "restricted"] | ["agents" | "teams" | "flows", _, Layout::PYTHON_FOLDER]
    )
}

/// Whether a file at this path may have tools. One in a subfolder, or whose name begins with `_`, is only a helper.
pub fn is_tool_path(path: &str) -> bool {
    path.rsplit_once('/')
        .is_some_and(|(folder, name)| name.ends_with(".py") && !name.starts_with('_') && is_source_folder(folder))
}

/// Whether the code uses the SDK to make tools. Only such a file is run.
pub fn has_tools(text: &str) -> bool {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        let comments_and_strings = r#"#.*|(?s:""".*?"""|'''.*?''')|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"#;
        let tool_makers = r"\b(function_tool|FunctionTool|agents\.decorators)\b";
        Regex::new(&format!("{comments_and_strings}|{tool_makers}")).expect("it is valid")
    });
    PATTERN.captures_iter(text).any(|captures| captures.get(1).is_some())
}

/// Returns the paths of the Python files in a source folder and its packages, relative to that folder.
pub fn list(folder: &Path) -> impl Iterator<Item = String> {
    let is_source = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_foreign = || ["pyvenv.cfg", "tool.json"].iter().any(|marker| entry.path().join(marker).exists());
        !name.starts_with(['.', '#']) && name != "node_modules" && !(entry.file_type().is_dir() && is_foreign())
    };
    let walker = WalkDir::new(folder).follow_links(true).max_depth(MAX_PACKAGE_DEPTH).sort_by_file_name();
    let entries = walker.into_iter().filter_entry(move |entry| entry.depth() == 0 || is_source(entry)).flatten();
    let paths = entries.filter_map(move |entry| Some(entry.path().strip_prefix(folder).ok()?.to_str()?.to_owned()));
    paths.filter(|path| path.ends_with(".py"))
}

/// Returns the source folders that have any of these files.
pub fn source_folders(root: &Path, paths: &[String]) -> Vec<PathBuf> {
    let folders = paths
        .iter()
        .filter_map(|path| Path::new(path).ancestors().find(|folder| folder.to_str().is_some_and(is_source_folder)));
    let mut folders: Vec<_> = folders.map(|folder| root.join(folder)).collect();
    folders.sort();
    folders.dedup();
    folders
}

/// Reads the helpers that the file at `path` may import, directly or not, and returns their text by their path. Any
/// mention of a helper's name counts, since Python can import in many ways.
pub fn read_helpers(path: &str, text: &str, all_paths: &[String], read_file: &ReadFile) -> BTreeMap<String, String> {
    let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
    let name_to_read = |other: &str| match other.strip_prefix(folder).and_then(|rest| rest.strip_prefix('/')) {
        Some(name) => Some(name.to_owned()),
        None if Path::new(other).starts_with(Layout::PYTHON_FOLDER) => {
            Some("../".repeat(folder.split('/').count()) + other)
        }
        None => None,
    };
    let mut candidates: Vec<_> = all_paths.iter().filter(|other| *other != path).collect();
    let mut helpers = BTreeMap::new();
    let mut unscanned = vec![text.to_owned()];
    while let Some(text) = unscanned.pop() {
        for helper in candidates.extract_if(.., |helper| mentions_module(&text, helper)) {
            if let Some(Ok(helper_text)) = name_to_read(helper).map(|name| read_file(&name)) {
                unscanned.push(helper_text.clone());
                helpers.insert(helper.clone(), helper_text);
            }
        }
    }
    helpers
}

fn mentions_module(text: &str, path: &str) -> bool {
    let module_path = path.strip_suffix("/__init__.py").or(path.strip_suffix(".py")).unwrap_or(path);
    let name = module_path.rsplit('/').next().unwrap_or(module_path);
    let is_word_character = |c: char| c.is_alphanumeric() || c == '_';
    text.match_indices(name).any(|(start, _)| {
        !text[..start].ends_with(is_word_character) && !text[start + name.len()..].starts_with(is_word_character)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comment_or_a_string_does_not_make_a_file_one_of_tools() {
        for text in
            ["# no @function_tool here", "\"\"\"For\n@function_tool\"\"\"", "x = 'function_tool'", "my_function_tool"]
        {
            assert!(!has_tools(text), "{text}");
        }
        for text in
            ["from agents import function_tool as t", "x = '#'; agents.function_tool(f)", "FunctionTool(name=n)"]
        {
            assert!(has_tools(text), "{text}");
        }
    }
}
