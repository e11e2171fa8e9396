//! Which globals a script may read, and the errors for the others.

use std::collections::BTreeSet;

use super::bytecode::GlobalUses;
use crate::error::{Error, Result};
use crate::script::Script;

/// The standard globals that scripts lack. A module in `lib/` gets a shim for each, from `stdlib/portable.lua`.
const SHIMMED_GLOBALS: [&str; 8] = ["coroutine", "debug", "dofile", "io", "load", "loadfile", "os", "package"];
/// Portable modules test for these, which other versions and hosts of Lua have. In a module they are nil.
const OTHER_RUNTIME_GLOBALS: [&str; 16] = [
    "arg",
    "bit",
    "bit32",
    "gcinfo",
    "getfenv",
    "jit",
    "loadstring",
    "love",
    "module",
    "newproxy",
    "ngx",
    "setfenv",
    "typeof",
    "unpack",
    "vim",
    "warn",
];

/// Returns whether `require` finds `name` without a file, as it does `string`.
pub fn is_standard_module(name: &str) -> bool {
    SHIMMED_GLOBALS.contains(&name) || matches!(name, "math" | "string" | "table" | "utf8")
}

/// Returns whether the script or one of its modules assigns the global anywhere.
pub fn is_assigned(script: &Script, name: &str) -> bool {
    global_uses(script).any(|uses| uses.assigned.contains(name))
}

fn global_uses(script: &Script) -> impl Iterator<Item = &GlobalUses> {
    script.chunks().filter_map(|chunk| chunk.lua_code()).map(|code| code.globals())
}

/// Fails if the script may not read the global. One that it assigns somewhere may be read before that, as in
/// `count = (count or 0) + 1`.
///
/// `provided_globals` lists the sandbox's globals. It is called only when needed, because its first call builds a VM.
pub fn check_defined(
    script: &Script,
    name: &str,
    is_in_module: bool,
    provided_globals: fn() -> &'static [String],
) -> Result<()> {
    if (is_in_module && is_allowed_in_module(name)) || is_assigned(script, name) {
        return Ok(());
    }
    let provided = provided_globals();
    if name == "_G" || provided.iter().any(|known| known == name) {
        return Ok(());
    }
    if let Some(hint) = replacement_hint(name) {
        return Err(Error::failed(format!("a script has no global `{name}`")).hint(hint));
    }
    let assigned: BTreeSet<_> = global_uses(script).flat_map(|uses| &uses.assigned).collect();
    Err(Error::failed(format!("unknown global `{name}`")).suggest(name, assigned.into_iter().chain(provided)))
}

fn is_allowed_in_module(name: &str) -> bool {
    // Libraries read names such as `_TEST` to turn on their options.
    let is_option = name.starts_with('_') && name == name.to_uppercase();
    is_option || SHIMMED_GLOBALS.contains(&name) || OTHER_RUNTIME_GLOBALS.contains(&name)
}

/// Returns what to use in place of a global that scripts do not have.
pub fn replacement_hint(name: &str) -> Option<&'static str> {
    Some(match name {
        "io" | "dofile" | "loadfile" => "use `ctx.files`, or `print` for the log",
        "os" => "use `ctx.now`, `ctx.env` or `ctx.exec`",
        "load" | "package" | "debug" => "put shared code in lib/ and `require` it",
        "coroutine" => "in a flow, `job.parallel` runs steps in parallel",
        "ctx" | "args" | "job" | "base" => "name it among the function's parameters, as in `run = function(args, ctx)`",
        _ => return None,
    })
}
