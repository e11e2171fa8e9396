//! Runs Lua 5.4. Each worker thread reuses one VM. A call finds its file as the top level left it: whenever a call
//! has changed that state, the top level runs again in fresh globals.
//!
//! - [`Vm`] is a Lua state with `stdlib/sandbox.lua` loaded. `sandbox` builds one, and `pool` reuses it.
//! - [`LuaCode`] is a file's bytecode, which any VM can load.
//! - [`LuaConverter`] converts Lua values to JSON.

mod bytecode;
mod chunk_cache;
mod convert;
mod errors;
mod globals;
mod host_functions;
mod patterns;
mod pool;
mod raised;
mod sandbox;
mod stdlib;
mod step;
pub mod testing;
mod vm;

use std::sync::Arc;

use mlua::Nil;

use super::conversion::Purpose;
use super::frame::{Frame, Stage};
use super::{Chunk, Declaration, FunctionAddress, Script};
use crate::error::{Error, Result};
use crate::value::Value;
pub use bytecode::LuaCode;
use convert::LuaConverter;
pub use globals::is_standard_module;
use vm::Vm;

pub fn compile(path: &str, text: &str) -> Result<LuaCode> {
    let bytecode = pool::with_vm(|vm| vm.compile(path, strip_shebang(text)))?;
    Ok(LuaCode::new(bytecode))
}

/// The line break stays, so that line numbers do not change.
fn strip_shebang(text: &str) -> &str {
    if !text.starts_with("#!") {
        return text;
    }
    let line_end = text.find('\n').unwrap_or(text.len());
    &text[line_end..]
}

/// Runs the script's top level and returns what it declares.
pub fn declarations(frame: &Arc<Frame>) -> Result<Vec<Declaration>> {
    pool::with_vm(|vm| {
        vm.limit_memory(frame)?;
        vm.lua.set_app_data(Vec::<Declaration>::new());
        let main = chunk_cache::load(&vm.lua, &frame.script.main)?;
        let result = vm.protected_call(&vm.sandbox.run_top_level, main);
        let declarations = vm.lua.remove_app_data().unwrap_or_default();
        result?;
        Ok(declarations)
    })
}

/// Calls the declared function at `target`.
pub fn call(frame: &Arc<Frame>, target: FunctionAddress, args: &Value) -> Result<Value> {
    if needs_dedicated_vm(frame) {
        let vm = sandbox::new_vm()?;
        return call_in(&vm, frame, target, args);
    }
    pool::with_vm(|vm| call_in(vm, frame, target, args))
}

/// A flow's steps and undos outlive the call of its body, so it cannot share a VM.
fn needs_dedicated_vm(frame: &Frame) -> bool {
    matches!(frame.stage, Stage::Replaying { .. })
}

fn call_in(vm: &Vm, frame: &Frame, target: FunctionAddress, args: &Value) -> Result<Value> {
    vm.limit_memory(frame)?;
    let sandbox = &vm.sandbox;
    let (ctx_or_job, base) = match &frame.stage {
        Stage::Verifying { secret, .. } => (convert::to_lua(&vm.lua, &secret.as_str().into())?, Nil),
        Stage::Executing(_) => (mlua::Value::Table(sandbox.ctx.clone()), mlua::Value::Function(sandbox.base.clone())),
        Stage::Replaying { .. } => (mlua::Value::Table(sandbox.job.clone()), Nil),
        Stage::Loading { .. } | Stage::Testing { .. } | Stage::EvaluatingCondition(_) => (Nil, Nil),
    };
    let main = chunk_cache::load(&vm.lua, &frame.script.main)?;
    let args = convert::to_lua(&vm.lua, args)?;
    let cache = if needs_dedicated_vm(frame) { None } else { Some(vm.top_level_cache(&frame.script)?) };
    let position = target.declaration + 1;
    let field = target.field.first().copied();
    let inner_field = target.field.get(1).copied();
    let result =
        vm.protected_call(&sandbox.call, (main, cache, position, field, inner_field, args, ctx_or_job, base))?;
    LuaConverter::new(&vm.lua, frame, Purpose::Result).convert(&result, "result")
}

/// Returns an error for each read of an undefined global in `chunk`.
pub fn unknown_globals(script: &Script, chunk: &Chunk) -> Vec<Error> {
    let Some(code) = chunk.lua_code() else { return Vec::new() };
    let mut errors = Vec::new();
    for (name, line) in &code.globals().read {
        if let Err(error) = globals::check_defined(script, name, chunk.is_module(), sandbox::provided_globals) {
            errors.push(error.at(chunk.location(*line)));
        }
    }
    errors
}
