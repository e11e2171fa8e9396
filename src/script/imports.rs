//! Finds the modules that a script imports.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use super::language::Language;
use crate::error::Error;

#[derive(Default)]
pub struct Imports {
    /// The paths of the modules that are imported by a literal name, each with its line.
    pub literal: Vec<(String, usize)>,
    /// Whether some module's name is computed at run time.
    pub has_dynamic: bool,
}

/// Scans the text without parsing it. A false match inside a string only retains a module that is not needed.
pub fn scan(language: Language, text: &str) -> Imports {
    // The first group is the quoted name. The second is a concatenation operator after it.
    static LITERAL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"^\s*\(?\s*["']([^"'\s]+)["']\s*(\.\.|\+)?"#).expect("valid"));
    let (keyword, comment_prefix) = match language {
        Language::Lua => ("require", "--"),
        Language::Rhai => ("import", "//"),
    };
    let is_word_char = |c: char| c.is_alphanumeric() || c == '_';

    let mut imports = Imports::default();
    for (start, _) in text.match_indices(keyword) {
        let before = &text[..start];
        let after = &text[start + keyword.len()..];
        let is_in_word = before.ends_with(is_word_char) || after.starts_with(is_word_char);
        let line_start = before.rsplit('\n').next().unwrap_or_default();
        if is_in_word || line_start.trim_start().starts_with(comment_prefix) {
            continue;
        }
        match LITERAL.captures(after) {
            Some(groups) if groups.get(2).is_none() => {
                let line = before.matches('\n').count() + 1;
                imports.literal.push((language.module_path(&groups[1]), line));
            }
            _ => imports.has_dynamic = true,
        }
    }
    imports
}

/// Returns the module that `path` resolves to: `lib/a.lua`, or else a package's `lib/a/init.lua`.
pub fn find_module<'a, T>(modules: &'a BTreeMap<String, T>, path: &str) -> Option<(&'a String, &'a T)> {
    if let Some(module) = modules.get_key_value(path) {
        return Some(module);
    }
    let package = path.strip_suffix(".lua")?;
    modules.get_key_value(&format!("{package}/init.lua"))
}

pub fn missing_module_error(path: &str) -> Error {
    Error::failed(format!("there is no module {path}"))
        .hint("a module is a file under the hub's lib/, in the same language")
}
