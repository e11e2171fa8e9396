//! Runs Rhai. One engine serves every script. A call gets its function as the file's top level leaves it, with its
//! own copy of the values that the function captured.
//!
//! - [`RhaiCode`] is a compiled file.
//! - [`Callable`] is a script's function, stored so that it can be called later.
//! - [`Prototype`] is a cached function that each call copies, so that the top level need not run again.
//! - [`Namespace`] is the value that a script sees as `ctx` or `job`.

mod bindings;
mod bounded;
mod callable;
mod captures;
mod code;
mod convert;
mod engine;
mod errors;
mod known_functions;
mod lint;
mod namespace;
mod prototype;
mod step;
mod top_level;

use std::collections::HashMap;
use std::sync::Arc;

use super::frame::{Frame, Stage};
use super::{Declaration, FunctionAddress, Script};
use crate::error::{Error, Result};
use crate::process::memory;
use crate::value::Value;
use callable::Callable;
use captures::CleanupGuard;
pub use code::RhaiCode;
use engine::ENGINE;
pub use lint::unknown_names;
use namespace::Namespace;
use prototype::Prototype;
pub use prototype::PrototypeCache;

pub fn compile(path: &str, text: &str) -> Result<RhaiCode> {
    let mut ast = ENGINE.compile(text).map_err(|error| errors::from_syntax_error(path, &error))?;
    ast.set_source(path);
    Ok(RhaiCode::new(ast))
}

/// Runs the script's top level and returns what it declares.
pub fn declarations(frame: &Arc<Frame>) -> Result<Vec<Declaration>> {
    memory::reset();
    let _cleanup = CleanupGuard::new();
    Ok(top_level::evaluate(&ENGINE, frame, None)?.declarations)
}

/// Calls the declared function at `target`.
pub fn call(frame: &Arc<Frame>, target: FunctionAddress, args: &Value) -> Result<Value> {
    memory::reset();
    let _cleanup = CleanupGuard::new();
    let function = find_function(frame, target)?;
    let params = frame.call().and_then(|call| call.params.as_deref());
    let mut rhai_args = vec![convert::args_to_rhai(args, params)];
    match &frame.stage {
        Stage::Verifying { secret, .. } => rhai_args.push(secret.as_str().into()),
        Stage::Executing(_) => rhai_args.extend([Namespace::value("ctx"), bindings::base_function()]),
        Stage::Replaying { .. } => rhai_args.push(Namespace::value("job")),
        Stage::Loading { .. } | Stage::Testing { .. } | Stage::EvaluatingCondition(_) => {}
    }
    function.call(&ENGINE, frame, rhai_args)
}

/// Copies the function from its prototype if it has one, and otherwise runs the top level again.
fn find_function(frame: &Frame, FunctionAddress { declaration, field }: FunctionAddress) -> Result<Callable> {
    let cache = &frame.script.rhai_prototypes;
    let cached = cache.lock().get(field).map(|prototypes| prototypes.get(&declaration).cloned());
    let is_first_use_of_field = cached.is_none();
    if let Some(prototype) = cached.flatten() {
        return Ok(prototype.instantiate());
    }
    let mut functions = top_level::evaluate(&ENGINE, frame, Some(field))?.functions;
    if is_first_use_of_field {
        let prototypes = if can_copy_captures(&frame.script) {
            memory::uncounted(|| Prototype::from_functions(&functions))
        } else {
            HashMap::new()
        };
        cache.lock().insert(field, prototypes);
    }
    functions.remove(&declaration).ok_or_else(|| Error::failed("the file declared something else when it ran again"))
}

/// Returns whether a copy of the variables that the top level captured is equivalent to running it again.
fn can_copy_captures(script: &Script) -> bool {
    // A captured variable could also be reached through a module or a global constant, which are not copied.
    let may_be_aliased = !script.modules.is_empty() || script.main.text.contains("global");
    captures::all_tracked(|variable| !may_be_aliased && captures::contains_plain_data(variable))
}
