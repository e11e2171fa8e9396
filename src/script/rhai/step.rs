//! A Rhai function as a flow's step. Steps that run in parallel take a worker thread each.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use rhai::{Dynamic, Engine, FnPtr, NativeCallContext};

use super::callable::Callable;
use super::captures::CleanupGuard;
use super::convert;
use super::namespace::Namespace;
use crate::domain::{Call, StepFunction};
use crate::error::{Error, Result};
use crate::host::Ctx;
use crate::process::{memory, workers};
use crate::script::Script;
use crate::script::frame::{Frame, Stage};
use crate::value::{MAX_DEPTH, Value};

/// The engine that runs steps. A step outlives the host call that received it, so it cannot borrow that call's engine.
pub type StaticEngine = &'static LazyLock<Engine>;

struct RhaiStep {
    callable: Callable,
    engine: StaticEngine,
    script: Arc<Script>,
    flow_ctx: Ctx,
}

pub fn to_steps(
    engine: StaticEngine,
    context: &NativeCallContext,
    frame: &Frame,
    functions: Vec<FnPtr>,
) -> Vec<Arc<dyn StepFunction>> {
    let Stage::Replaying { ctx, .. } = &frame.stage else { return Vec::new() };
    let to_step = |function| -> Arc<dyn StepFunction> {
        let callable = Callable::new(context, function);
        Arc::new(RhaiStep { callable, engine, script: frame.script.clone(), flow_ctx: ctx.clone() })
    };
    functions.into_iter().map(to_step).collect()
}

#[async_trait]
impl StepFunction for RhaiStep {
    async fn call(&self, call: Arc<Call>, argument: Option<Value>, in_parallel: bool) -> Result<Value> {
        let engine = self.engine;
        let frame = Frame::for_step(&self.script, &self.flow_ctx, call);
        let mut callable = self.callable.clone();
        if in_parallel {
            unshare_all(callable.function.iter_curry_mut(), 0)?;
        }
        let run = move || {
            frame.run(|frame| {
                let argument = argument.unwrap_or_default();
                callable.call(engine, frame, vec![Namespace::value("ctx"), convert::to_rhai(&argument)])
            })
        };
        if !in_parallel {
            return run();
        }
        workers::run(|| {
            memory::reset();
            let _cleanup = CleanupGuard::new();
            run()
        })
        .await
    }
}

fn unshare_all<'a>(values: impl Iterator<Item = &'a mut Dynamic>, depth: usize) -> Result<()> {
    for value in values {
        unshare(value, depth)?;
    }
    Ok(())
}

/// Replaces a captured value with a private copy. Rhai raises "data race" when threads share one.
fn unshare(value: &mut Dynamic, depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        return Err(Error::failed("a parallel step captured a value that contains itself"));
    }
    *value = std::mem::take(value).flatten();
    if let Some(mut function) = value.write_lock::<FnPtr>() {
        return unshare_all(function.iter_curry_mut(), depth + 1);
    }
    if let Ok(mut fields) = value.as_map_mut() {
        return unshare_all(fields.values_mut(), depth + 1);
    }
    if let Ok(mut items) = value.as_array_mut() {
        return unshare_all(items.iter_mut(), depth + 1);
    }
    Ok(())
}
