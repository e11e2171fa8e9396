//! The rules of `docs/architecture.md` that the compiler does not hold.

use crate::support::*;

/// Lowest first. A module imports only from those before it.
const ORDER: &[&str] = &[
    "error",
    "clock",
    "backoff",
    "value",
    "budget",
    "markdown",
    "net",
    "schema",
    "secrets",
    "domain",
    "process",
    "catalog",
    "access",
    "store",
    "connector",
    "browser",
    "gate",
    "flow",
    "agent",
    "embeddings",
    "host",
    "script",
    "load",
    "hub",
    "testing",
    "eval",
    "doctor",
    "server",
    "cli",
];
const ROOMS: [(&str, &[&str]); 5] = [
    ("mlua::", &["script/lua"]),
    ("rhai::", &["script"]),
    ("rusqlite::", &["store", "host/sql.rs"]),
    ("rmcp::", &["connector", "server"]),
    ("println!", &[]),
];

#[test]
fn modules_import_only_from_below_and_foreign_types_stay_in_their_rooms() {
    let source = project().join("src");
    for file in files_under(&source).iter().filter(|file| file.extension().is_some_and(|extension| extension == "rs")) {
        let (path, code) = (file.strip_prefix(&source).unwrap(), std::fs::read_to_string(file).unwrap());
        let module = path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        if module == "lib" || module == "main" {
            continue;
        }
        let floor = ORDER.iter().position(|name| *name == module).unwrap_or_else(|| panic!("{module} has no floor"));
        for higher in &ORDER[floor + 1..] {
            assert!(!code.contains(&format!("crate::{higher}")), "{} imports {higher}", path.display());
        }
        assert!(
            !matches!(module, "flow" | "agent") || !code.contains("crate::gate"),
            "{} imports gate",
            path.display()
        );
        for (foreign, rooms) in ROOMS {
            assert!(
                !code.contains(foreign) || rooms.iter().any(|room| path.starts_with(room)),
                "{} uses {foreign}",
                path.display()
            );
        }
    }
}
