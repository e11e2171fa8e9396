//! Lua 5.4. Each worker keeps one VM. A call finds its file as the top level left it: that runs again, in fresh
//! globals, whenever a call has changed something.

mod bindings;
mod bytecode;
mod convert;
mod errors;
mod patterns;
mod step;
pub mod testing;
mod vm;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use mlua::Nil;

use super::conversion::Purpose;
use super::frame::{Frame, Stage};
use super::{Chunk, Declaration, Script, Target};
use crate::error::{Error, Result};
use crate::value::Value;
use vm::Vm;

/// A module in `lib/` gets a stand-in for each of these, from `stdlib/portable.lua`.
const STANDARD_NAMES: [&str; 8] = ["coroutine", "debug", "dofile", "io", "load", "loadfile", "os", "package"];
/// Portable modules look for these, which other versions and hosts of Lua have. In a module they are nil.
const FOREIGN_NAMES: [&str; 16] = [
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

pub struct LuaCode {
    bytecode: Vec<u8>,
    /// Found only when an unknown global is read, or by `check`.
    globals: OnceLock<bytecode::Globals>,
}

pub fn compile(path: &str, text: &str) -> Result<LuaCode> {
    let bytecode = Vm::borrow(|vm| vm.compile(path, without_shebang(text)))?;
    Ok(LuaCode { bytecode, globals: OnceLock::new() })
}

fn without_shebang(text: &str) -> &str {
    if text.starts_with("#!") { &text[text.find('\n').unwrap_or(text.len())..] } else { text }
}

pub fn declarations(frame: &Arc<Frame>) -> Result<Vec<Declaration>> {
    Vm::borrow(|vm| {
        vm.begin(frame)?;
        vm.lua.set_app_data(Vec::<Declaration>::new());
        let ran = vm.protected(&vm.sandbox.declare, vm::function_of(&vm.lua, &frame.script.main)?);
        let declared = vm.lua.remove_app_data().unwrap_or_default();
        ran.map(|_| declared)
    })
}

pub fn call(frame: &Arc<Frame>, target: Target, args: &Value) -> Result<Value> {
    let run = |vm: &Arc<Vm>| {
        vm.begin(frame)?;
        let table = mlua::Value::Table;
        let (second, third) = match frame.stage {
            Stage::Executing(_) => (table(vm.sandbox.ctx.clone()), mlua::Value::Function(vm.sandbox.base.clone())),
            Stage::Replaying { .. } => (table(vm.sandbox.job.clone()), Nil),
            Stage::Loading { .. } | Stage::Testing { .. } | Stage::EvaluatingCondition(_) => (Nil, Nil),
        };
        let (chunk, args) = (vm::function_of(&vm.lua, &frame.script.main)?, convert::to_lua(&vm.lua, args)?);
        let (field, inner_field) = (target.field.first().copied(), target.field.get(1).copied());
        let is_own_vm = matches!(frame.stage, Stage::Replaying { .. });
        let cache = (!is_own_vm).then(|| vm.cache_of(&frame.script)).transpose()?;
        let position = target.declaration + 1;
        let result =
            vm.protected(&vm.sandbox.call, (chunk, cache, position, field, inner_field, args, second, third))?;
        convert::Converter::new(&vm.lua, frame, Purpose::Result).json(&result, "result")
    };
    // A flow's steps and undos outlive this call, so it has a VM to itself.
    if let Stage::Replaying { .. } = frame.stage { run(&Vm::new()?) } else { Vm::borrow(run) }
}

fn globals_of(chunk: &Chunk) -> Option<&bytecode::Globals> {
    let code = chunk.lua_code()?;
    Some(code.globals.get_or_init(|| bytecode::globals(&code.bytecode).unwrap_or_default()))
}

fn is_assigned(script: &Script, name: &str) -> bool {
    script.chunks().filter_map(|chunk| globals_of(chunk)).any(|globals| globals.assigned.contains(name))
}

/// A global that the script sets somewhere may be read before that, as in `count = (count or 0) + 1`.
fn unknown_global(script: &Script, name: &str, is_in_module: bool) -> Option<Error> {
    // Such names as `_TEST` switch on a library's own options.
    let is_switch = name.starts_with('_') && name == name.to_uppercase();
    if is_in_module && (is_switch || STANDARD_NAMES.contains(&name) || FOREIGN_NAMES.contains(&name)) {
        return None;
    }
    if is_assigned(script, name) {
        return None;
    }
    let assigned: BTreeSet<_> =
        script.chunks().filter_map(|chunk| globals_of(chunk)).flat_map(|globals| &globals.assigned).collect();
    let provided = vm::shared_names();
    if name == "_G" || provided.iter().any(|known| known == name) {
        return None;
    }
    Some(match instead_of(name) {
        Some(instead) => Error::failed(format!("a script has no global `{name}`")).hint(instead),
        None => Error::failed(format!("unknown global `{name}`")).suggest(name, assigned.into_iter().chain(provided)),
    })
}

fn instead_of(name: &str) -> Option<&'static str> {
    Some(match name {
        "io" | "dofile" | "loadfile" => "use `ctx.files`, or `print` for the log",
        "os" => "use `ctx.now`, `ctx.env` or `ctx.exec`",
        "load" | "package" | "debug" => "put shared code in lib/ and `require` it",
        "coroutine" => "in a flow, `job.parallel` runs steps side by side",
        "ctx" | "args" | "job" | "base" => "name it among the function's parameters, as in `run = function(args, ctx)`",
        _ => return None,
    })
}

/// `require "string"` and the like need no file.
pub fn is_standard_module(name: &str) -> bool {
    STANDARD_NAMES.contains(&name) || matches!(name, "math" | "string" | "table" | "utf8")
}

pub fn unknown_globals(script: &Script, chunk: &Chunk) -> Vec<Error> {
    let read = globals_of(chunk).into_iter().flat_map(|globals| &globals.read);
    read.filter_map(|(name, line)| Some(unknown_global(script, name, chunk.is_module())?.at(chunk.location(*line))))
        .collect()
}
