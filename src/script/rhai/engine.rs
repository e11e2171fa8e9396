//! Builds the engine, with its limits and its module resolver.

use std::cell::Cell;
use std::sync::LazyLock;

use rhai::packages::{Package, StandardPackage};
use rhai::{Dynamic, Engine, EvalAltResult, GlobalRuntimeState, Module, ModuleResolver, Position, Scope, Shared};

use super::errors::{self, RhaiResult};
use super::{bindings, bounded, captures, namespace, top_level};
use crate::error::{Error, Result};
use crate::script::frame;

const OPERATIONS_BETWEEN_CHECKS: u64 = 64;
const MAX_CALL_DEPTH: usize = 200;
const MAX_EXPRESSION_DEPTH: usize = 128;
const MAX_IMPORT_DEPTH: usize = 32;

pub static ENGINE: LazyLock<Engine> = LazyLock::new(build);

pub fn build() -> Engine {
    let mut engine = Engine::new_raw();
    engine.register_global_module(StandardPackage::new().as_shared_module());
    engine.set_max_call_levels(MAX_CALL_DEPTH);
    engine.set_max_expr_depths(MAX_EXPRESSION_DEPTH, MAX_EXPRESSION_DEPTH);
    // The interner has one lock for all threads, and would retain one call's strings for the next.
    engine.set_max_strings_interned(0);
    engine.disable_symbol("eval");
    engine.set_module_resolver(ScriptModuleResolver);
    engine.on_print(print);
    engine.on_debug(|text, _, _| print(text));
    engine.on_progress(|operations| check_limits(operations).err().map(Dynamic::from));
    #[allow(deprecated)] // Rhai uses `deprecated` to mark this as an unstable API.
    engine.on_var(|name, _, context| {
        captures::track(name, &context);
        Ok(None)
    });
    bounded::register(&mut engine);
    errors::register(&mut engine);
    bindings::register(&mut engine, &ENGINE);
    namespace::register(&mut engine);
    engine
}

/// Runs at every operation of a script. An error terminates the script.
fn check_limits(operations: u64) -> Result<()> {
    bounded::check_memory(0)?;
    if operations.is_multiple_of(OPERATIONS_BETWEEN_CHECKS) {
        frame::current()?.check_stop()?;
    }
    Ok(())
}

fn print(text: &str) {
    if let Ok(frame) = frame::current() {
        frame.print(text, top_level::is_running());
    }
}

/// Resolves an import among the modules that the running script was loaded with. Each import runs the module again.
struct ScriptModuleResolver;

impl ModuleResolver for ScriptModuleResolver {
    fn resolve(&self, engine: &Engine, _: Option<&str>, name: &str, position: Position) -> RhaiResult<Shared<Module>> {
        self.resolve_raw(engine, &mut engine.new_global_runtime_state(), &mut Scope::new(), name, position)
    }

    fn resolve_raw(
        &self,
        engine: &Engine,
        global: &mut GlobalRuntimeState,
        _: &mut Scope,
        name: &str,
        position: Position,
    ) -> RhaiResult<Shared<Module>> {
        thread_local! {
            static IMPORT_DEPTH: Cell<usize> = const { Cell::new(0) };
        }
        let raise_at_import = |error| Box::new(EvalAltResult::ErrorRuntime(Dynamic::from::<Error>(error), position));
        let frame = frame::current().map_err(raise_at_import)?;
        let chunk = frame.script.module(name).map_err(raise_at_import)?;
        let code = match chunk.rhai_code() {
            Some(code) if IMPORT_DEPTH.get() < MAX_IMPORT_DEPTH => code,
            _ => return Err(raise_at_import(Error::failed(format!("the module \"{name}\" imports itself")))),
        };
        IMPORT_DEPTH.set(IMPORT_DEPTH.get() + 1);
        let module = Module::eval_ast_as_new_raw(engine, &mut Scope::new(), global, &code.ast);
        IMPORT_DEPTH.set(IMPORT_DEPTH.get() - 1);
        module.map(Shared::new).map_err(|error| raise_at_import(errors::from_rhai(engine, *error, &chunk.path)))
    }
}
