//! The engine, with its limits.

use std::cell::Cell;
use std::sync::LazyLock;

use rhai::packages::{Package, StandardPackage};
use rhai::{Dynamic, Engine, EvalAltResult, GlobalRuntimeState, Module, ModuleResolver, Position, Scope, Shared};

use super::bounded::{self, has_room};
use super::errors::{self, RhaiResult};
use super::{ast_of, at_top_level, bindings, captures};
use crate::error::Error;
use crate::script::frame;

const OPERATIONS_BETWEEN_CHECKS: u64 = 64;
const DEEPEST_CALLS: usize = 200;
const DEEPEST_EXPRESSION: usize = 128;
const DEEPEST_IMPORTS: usize = 32;

pub static ENGINE: LazyLock<Engine> = LazyLock::new(build);

pub fn build() -> Engine {
    let mut engine = Engine::new_raw();
    engine.register_global_module(StandardPackage::new().as_shared_module());
    engine.set_max_call_levels(DEEPEST_CALLS).set_max_expr_depths(DEEPEST_EXPRESSION, DEEPEST_EXPRESSION);
    // The interner is one lock for all threads, and would keep one call's text for the next.
    engine.set_max_strings_interned(0);
    engine.disable_symbol("eval").set_module_resolver(Library);
    engine.on_print(print).on_debug(|text, _, _| print(text));
    engine.on_progress(|operations| {
        let due = operations.is_multiple_of(OPERATIONS_BETWEEN_CHECKS);
        let stop = has_room(0).and_then(|()| if due { frame::current()?.check_stop() } else { Ok(()) });
        stop.err().map(Dynamic::from)
    });
    #[allow(deprecated)] // Rhai marks this as volatile in this way.
    engine.on_var(|name, _, context| {
        captures::note(name, &context);
        Ok(None)
    });
    bounded::register(&mut engine);
    errors::register(&mut engine);
    bindings::register(&mut engine);
    engine
}

fn print(text: &str) {
    if let Ok(frame) = frame::current() {
        frame.print(text, at_top_level());
    }
}

/// Imports from the modules that the running script was loaded with, each evaluated afresh.
struct Library;

impl ModuleResolver for Library {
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
            static DEPTH: Cell<usize> = const { Cell::new(0) };
        }
        let here = |error| Box::new(EvalAltResult::ErrorRuntime(Dynamic::from::<Error>(error), position));
        let frame = frame::current().map_err(here)?;
        let chunk = frame.script.module(name).map_err(here)?;
        let ast = ast_of(chunk).filter(|_| DEPTH.get() < DEEPEST_IMPORTS);
        let ast = ast.ok_or_else(|| here(Error::failed(format!("the module \"{name}\" imports itself"))))?;
        DEPTH.set(DEPTH.get() + 1);
        let module = Module::eval_ast_as_new_raw(engine, &mut Scope::new(), global, ast);
        DEPTH.set(DEPTH.get() - 1);
        module.map(Shared::new).map_err(|error| here(errors::from_rhai(*error, &chunk.path)))
    }
}
