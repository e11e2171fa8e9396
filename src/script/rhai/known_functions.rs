//! The functions that a script can call, and the error for a call of any other.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use rhai::Engine;

use crate::error::Error;
use crate::host::TABLE;
use crate::schema::types;
use crate::script::{Script, host_module_names};

/// Functions that are part of the language, and so are in no package.
const KEYWORDS: [&str; 10] =
    ["print", "debug", "type_of", "Fn", "call", "curry", "is_shared", "is_def_fn", "is_def_var", "contains"];

/// Returns the names of the functions that the script defines or the engine provides.
pub fn names(engine: &Engine, script: Option<&Script>) -> BTreeSet<String> {
    // Every engine has the same native functions.
    static NATIVE: OnceLock<Vec<String>> = OnceLock::new();
    let native = NATIVE
        .get_or_init(|| engine.collect_fn_metadata(None, |function| Some(function.metadata.name.to_string()), true));

    let mut names: BTreeSet<_> = native.iter().cloned().chain(KEYWORDS.map(String::from)).collect();
    let chunks = script.into_iter().flat_map(Script::chunks);
    for code in chunks.filter_map(|chunk| chunk.rhai_code()) {
        names.extend(code.ast.iter_functions().map(|function| function.name.to_owned()));
    }
    names
}

/// Returns the functions of one of the host's modules, or `None` for any other module.
pub fn host_module_members(module: &str) -> Option<Vec<&'static str>> {
    if module == "t" {
        Some(types::CONSTRUCTORS.into())
    } else if host_module_names().contains(module) {
        Some(TABLE.members(module).collect())
    } else {
        None
    }
}

/// `signature` is in Rhai's format: `name (types)`, or `module::name (types)`.
pub fn unknown_function_error(engine: &Engine, signature: &str, script: Option<&Script>) -> Error {
    let path = signature.split(" (").next().unwrap_or(signature);
    let (module, name) = path.rsplit_once("::").unwrap_or(("", path));
    let known = match host_module_members(module) {
        Some(members) => members.into_iter().map(String::from).collect(),
        None => names(engine, script),
    };
    if known.contains(name) {
        Error::failed(format!("`{path}` does not take these arguments: {signature}"))
    } else {
        Error::failed(format!("unknown function `{path}`")).suggest(name, known)
    }
}
