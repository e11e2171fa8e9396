//! The rules of `docs/architecture.md` that the compiler does not enforce.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::*;

/// Lowest first. A module imports only from those before it.
const LAYERS: &str = "error clock fingerprint backoff value budget markdown tabular net schema secrets telemetry domain process catalog access store \
                      http oidc database openapi connector browser gate flow webhook agent embeddings python host script load hub messaging testing eval doctor diff server cli";

/// Text that may appear only under the given paths.
const CONFINED: [(&str, &[&str]); 8] = [
    ("opentelemetry", &["telemetry"]),
    ("mlua::", &["script/lua"]),
    ("rhai::", &["script"]),
    ("rusqlite::", &["store", "host/sqlite.rs"]),
    ("tokio_postgres::", &["store/postgres", "database"]),
    ("rmcp::", &["connector", "server"]),
    (".fakes()", &["domain"]),
    ("println!", &[]),
];

/// Each file's code without comments and unit tests, by its path in `src/`.
fn source_files() -> BTreeMap<PathBuf, String> {
    let root = project().join("src");
    let mut files = BTreeMap::new();
    for file in files_under(&root) {
        let path = file.strip_prefix(&root).unwrap();
        if path.extension().is_some_and(|extension| extension == "rs") && !["lib", "main"].contains(&module_of(path)) {
            let text = std::fs::read_to_string(&file).unwrap();
            let lines = text.lines().take_while(|line| *line != "#[cfg(test)]");
            let code: Vec<_> = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
            files.insert(path.to_owned(), code.join("\n"));
        }
    }
    files
}

fn module_of(path: &Path) -> &str {
    path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs")
}

#[test]
fn a_module_imports_only_from_lower_layers() {
    let layers: Vec<_> = LAYERS.split_whitespace().collect();
    for (path, code) in source_files() {
        let module = module_of(&path);
        let layer = layers.iter().position(|name| *name == module);
        let layer = layer.unwrap_or_else(|| panic!("add `{module}` to LAYERS"));
        for higher in &layers[layer + 1..] {
            assert!(!code.contains(&format!("crate::{higher}")), "{} imports {higher}", path.display());
        }
    }
}

#[test]
fn flows_and_agents_reach_the_gate_only_through_the_dispatcher() {
    for (path, code) in source_files() {
        if ["flow", "agent"].contains(&module_of(&path)) {
            assert!(!code.contains("crate::gate"), "{} imports gate", path.display());
        }
    }
}

#[test]
fn confined_names_stay_in_their_modules() {
    for (path, code) in source_files() {
        for (name, allowed) in CONFINED {
            let is_allowed = allowed.iter().any(|prefix| path.starts_with(prefix));
            assert!(is_allowed || !code.contains(name), "{} uses {name}", path.display());
        }
    }
}

/// For each file, the files of the same folder that it imports: directly, or through a re-export of `mod.rs`.
fn sibling_imports() -> BTreeMap<PathBuf, BTreeSet<PathBuf>> {
    let import = Regex::new(r"super::(\{[^;]*\}|\w+)").unwrap();
    let reexport = Regex::new(r"use (?:self::)?(\w+)::([^;]*);").unwrap();
    let word = Regex::new(r"\w+").unwrap();
    let files = source_files();
    let mut graph = BTreeMap::new();
    for (path, code) in files.iter().filter(|(path, _)| !path.ends_with("mod.rs")) {
        let sibling = |name: &str| Some(path.with_file_name(format!("{name}.rs"))).filter(|it| files.contains_key(it));
        let mut reexported = BTreeMap::new();
        for found in reexport.captures_iter(files.get(&path.with_file_name("mod.rs")).map_or("", String::as_str)) {
            for name in word.find_iter(&found[2]) {
                reexported.insert(name.as_str().to_owned(), sibling(&found[1]));
            }
        }
        let mut imports = BTreeSet::new();
        for found in import.captures_iter(code) {
            for name in word.find_iter(&found[1]).map(|name| name.as_str()) {
                imports.extend(sibling(name).or_else(|| reexported.get(name)?.clone()));
            }
        }
        imports.remove(path);
        graph.insert(path.clone(), imports);
    }
    graph
}

#[test]
fn the_files_of_a_module_have_no_import_cycles() {
    // Files that import nothing, or that nothing imports, are in no cycle. Removing them repeatedly leaves the cycles.
    let mut graph = sibling_imports();
    assert!(graph.values().flatten().count() > 100, "the imports were not found");
    loop {
        let before = graph.clone();
        graph.retain(|file, imports| {
            imports.retain(|import| before.contains_key(import));
            !imports.is_empty() && before.values().any(|others| others.contains(file))
        });
        if graph == before {
            break;
        }
    }
    assert!(graph.is_empty(), "these files import each other: {graph:#?}");
}
