//! Lua 5.4. Each worker keeps one VM, and a call runs its file's bytecode again in fresh globals.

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

use super::frame::{Frame, Stage};
use super::path::Purpose;
use super::{Chunk, Declaration, Script, Target};
use crate::error::{Error, Result};
use crate::value::Value;
use vm::Vm;

/// Each call passes the chunk its globals. Line numbers stay as they are.
const PROLOGUE: &str = "local _ENV = ...; ";

pub struct Code {
    bytecode: Vec<u8>,
    /// Found only when an unknown global is read, or by `check`.
    globals: OnceLock<bytecode::Globals>,
}

pub fn compile(path: &str, text: &str) -> Result<Code> {
    let bytecode = Vm::borrow(|vm| vm.compile(path, &format!("{PROLOGUE}{}", without_shebang(text))))?;
    Ok(Code { bytecode, globals: OnceLock::new() })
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
            Stage::Acting(_) => (table(vm.sandbox.ctx.clone()), mlua::Value::Function(vm.sandbox.base.clone())),
            Stage::Replaying { .. } => (table(vm.sandbox.job.clone()), Nil),
            Stage::Loading { .. } | Stage::Testing { .. } | Stage::Deciding(_) => (Nil, Nil),
        };
        let (chunk, args) = (vm::function_of(&vm.lua, &frame.script.main)?, convert::to_lua(&vm.lua, args)?);
        let (field, inner_field) = (target.field.first().copied(), target.field.get(1).copied());
        let result =
            vm.protected(&vm.sandbox.call, (chunk, target.declaration + 1, field, inner_field, args, second, third))?;
        convert::Converter::new(&vm.lua, frame, Purpose::Result).json(&result, "result")
    };
    // A flow's steps and undos outlive this call, so it has a VM to itself.
    if let Stage::Replaying { .. } = frame.stage { run(&Vm::new()?) } else { Vm::borrow(run) }
}

fn globals_of(chunk: &Chunk) -> Option<&bytecode::Globals> {
    let super::Code::Lua(code) = &chunk.code else { return None };
    let scan = || {
        Vm::borrow(|vm| vm.compile(&chunk.path, without_shebang(&chunk.text)))
            .ok()
            .and_then(|code| bytecode::globals(&code))
    };
    Some(code.globals.get_or_init(|| scan().unwrap_or_default()))
}

pub fn may_set_a_global(chunk: &Chunk) -> bool {
    globals_of(chunk).is_some_and(|globals| !globals.assigned.is_empty() || chunk.text.contains("_G"))
}

fn is_assigned(script: &Script, name: &str) -> bool {
    script.chunks().filter_map(|chunk| globals_of(chunk)).any(|globals| globals.assigned.contains(name))
}

/// A global that the script sets somewhere may be read before that, as in `count = (count or 0) + 1`.
fn unknown_global(script: &Script, name: &str) -> Option<Error> {
    let assigned: BTreeSet<_> =
        script.chunks().filter_map(|chunk| globals_of(chunk)).flat_map(|globals| &globals.assigned).collect();
    let provided = vm::shared_names();
    if name == "_G" || assigned.iter().copied().chain(provided).any(|known| known == name) {
        return None;
    }
    let instead = match name {
        "io" | "dofile" | "loadfile" => "use `ctx.files`, or `print` for the log",
        "os" => "use `ctx.now`, `ctx.env` or `ctx.exec`",
        "load" | "package" | "debug" => "put shared code in lib/ and `require` it",
        "coroutine" => "in a flow, `job.parallel` runs steps side by side",
        "ctx" | "args" | "job" | "base" => "name it among the function's parameters, as in `run = function(args, ctx)`",
        _ => {
            return Some(
                Error::failed(format!("unknown global `{name}`")).suggest(name, assigned.into_iter().chain(provided)),
            );
        }
    };
    Some(Error::failed(format!("a script has no global `{name}`")).hint(instead))
}

pub fn unknown_globals(script: &Script, chunk: &Chunk) -> Vec<Error> {
    let read = globals_of(chunk).into_iter().flat_map(|globals| &globals.read);
    read.filter_map(|(name, line)| Some(unknown_global(script, name)?.at(chunk.place(*line)))).collect()
}
