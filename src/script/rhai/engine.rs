//! The engine, with its limits, and without the stock functions that would get round them.

use std::cell::Cell;
use std::sync::LazyLock;

use rhai::packages::{Package, StandardPackage};
use rhai::{
    Array, Blob, Dynamic, Engine, EvalAltResult, GlobalRuntimeState, ImmutableString, Module, ModuleResolver, Position,
    Scope, Shared,
};

use super::errors::{self, RhaiResult};
use super::{ast_of, at_top_level, bindings};
use crate::error::{Error, Result};
use crate::process::memory;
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
        let stop = has_room(0).and_then(|()| if due { frame::current()?.check() } else { Ok(()) });
        stop.err().map(Dynamic::from)
    });
    bound_stock_functions(&mut engine);
    errors::register(&mut engine);
    bindings::register(&mut engine);
    engine
}

fn print(text: &str) {
    if let Ok(frame) = frame::current() {
        frame.print(text, at_top_level());
    }
}

/// Rhai's own size limits make `push` quadratic, so the allocator's count is used instead.
fn has_room(bytes: usize) -> Result<()> {
    const ALWAYS_FINE: usize = 256 << 10;
    let needed = memory::used().saturating_add(bytes);
    if needed <= ALWAYS_FINE {
        return Ok(());
    }
    let frame = frame::current()?;
    if needed > frame.memory_limit().0 { Err(frame.out_of_memory()) } else { Ok(()) }
}

fn reserve(count: i64, bytes_each: usize) -> RhaiResult<usize> {
    let count = usize::try_from(count).unwrap_or(0);
    has_room(count.saturating_mul(bytes_each)).map(|()| count).map_err(errors::terminate)
}

/// Replaces the stock functions that can wait, read the clock, or take any amount of memory in one operation.
fn bound_stock_functions(engine: &mut Engine) {
    let no_sleep = || -> RhaiResult<()> {
        Err(errors::raise(Error::failed("`sleep` would ignore the deadline").hint("use `ctx.sleep`")))
    };
    engine.register_fn("sleep", move |_: i64| no_sleep()).register_fn("sleep", move |_: f64| no_sleep());
    engine.register_fn("timestamp", || {
        frame::current().and_then(|frame| frame.ctx().map(|_| std::time::Instant::now())).map_err(errors::raise)
    });

    engine.register_fn("blob", |length: i64| -> RhaiResult<Blob> { Ok(vec![0; reserve(length, 1)?]) });
    engine.register_fn("blob", |length: i64, byte: i64| -> RhaiResult<Blob> {
        Ok(vec![byte as u8; reserve(length, 1)?])
    });
    engine.register_fn("pad", |blob: &mut Blob, length: i64, byte: i64| {
        reserve(length, 1).map(|length| blob.resize(length.max(blob.len()), byte as u8))
    });
    engine.register_fn("pad", |list: &mut Array, length: i64, item: Dynamic| -> RhaiResult<()> {
        let length = reserve(length, size_of::<Dynamic>())?;
        while list.len() < length {
            reserve(0, 0).map(|_| list.push(item.clone()))?;
        }
        Ok(())
    });
    engine.register_fn("pad", |text: &mut ImmutableString, length: i64, filler: char| {
        pad_text(text, length, &filler.to_string())
    });
    engine.register_fn("pad", |text: &mut ImmutableString, length: i64, filler: &str| pad_text(text, length, filler));
    engine.register_fn("replace", |text: &mut ImmutableString, old: &str, new: &str| replace(text, old, new));
    engine.register_fn("replace", |text: &mut ImmutableString, old: char, new: &str| {
        replace(text, &old.to_string(), new)
    });
}

fn pad_text(text: &mut ImmutableString, length: i64, filler: &str) -> RhaiResult<()> {
    let missing = reserve(length, 1)?.saturating_sub(text.chars().count());
    text.make_mut().extend(filler.chars().cycle().take(missing));
    Ok(())
}

fn replace(text: &mut ImmutableString, old: &str, new: &str) -> RhaiResult<()> {
    reserve(text.matches(old).count() as i64, new.len())?;
    *text = text.replace(old, new).into();
    Ok(())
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
