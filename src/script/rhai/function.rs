//! A script's function, kept so that it can be called later: as a tool's `run`, or as a flow's step.
#![allow(deprecated)] // Rhai marks the stored call context as volatile in this way.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use rhai::{Dynamic, FnPtr, NativeCallContext, NativeCallContextStore};

use super::bindings::Namespace;
use super::convert::{self, Converter};
use super::engine::ENGINE;
use super::{captures, errors};
use crate::domain::{Call, StepFunction};
use crate::error::{Error, Result};
use crate::host::Ctx;
use crate::process::{memory, workers};
use crate::script::Script;
use crate::script::conversion::Purpose;
use crate::script::frame::{Frame, Stage};
use crate::value::{MAX_DEPTH, Value};

#[derive(Clone)]
pub struct Callable {
    function: FnPtr,
    /// The imports and the functions that were in reach where it was given.
    context: Arc<NativeCallContextStore>,
}

/// A function from which each call gets a copy of its own.
pub struct Prototype {
    /// Without what it captured.
    bare: Callable,
    /// Each captured value, and whether it was a variable. Functions that captured the same variable share it here.
    captured: Vec<(Arc<Dynamic>, bool)>,
}

impl Prototype {
    /// Leaves out a function whose captured values are not plain data.
    pub fn of_all(functions: &HashMap<usize, Callable>) -> HashMap<usize, Arc<Self>> {
        let mut copies = HashMap::<usize, Option<Arc<Dynamic>>>::new();
        let mut copy = |captured: &Dynamic| {
            let value = captured.read_lock::<Dynamic>()?;
            let copied = copies.entry(std::ptr::from_ref(&*value).addr()).or_insert_with(|| {
                captures::holds_plain_data(captured).then(|| Arc::new(with_access_of(&value, value.clone())))
            });
            Some((copied.clone()?, captured.is_shared()))
        };
        let mut prototype = |callable: &Callable| {
            let captured = callable.function.curry().iter().map(&mut copy).collect::<Option<_>>()?;
            let mut bare = callable.clone();
            bare.function.set_curry([]);
            Some(Arc::new(Self { bare, captured }))
        };
        functions.iter().filter_map(|(position, callable)| Some((*position, prototype(callable)?))).collect()
    }

    pub fn instantiate(&self) -> Callable {
        let mut callable = self.bare.clone();
        for (value, is_variable) in &self.captured {
            let copy = with_access_of(value, Dynamic::clone(value));
            callable.function.add_curry(if *is_variable { copy.into_shared() } else { copy });
        }
        callable
    }
}

/// A clone of a constant can be changed, unless it is told otherwise.
fn with_access_of(original: &Dynamic, copy: Dynamic) -> Dynamic {
    if original.is_read_only() { copy.into_read_only() } else { copy }
}

impl Callable {
    pub fn new(context: &NativeCallContext, function: FnPtr) -> Self {
        Self { function, context: Arc::new(context.store_data()) }
    }

    /// Rhai wants exactly as many arguments as the function declares, so it gets the first of `given`.
    pub fn call(&self, frame: &Frame, mut given: Vec<Dynamic>) -> Result<Value> {
        let declared = frame.script.chunks().filter_map(|chunk| super::arity_of(chunk, self.function.fn_name())).max();
        given.resize(declared.unwrap_or(given.len()).saturating_sub(self.function.curry().len()), Dynamic::UNIT);
        let result = self.function.call_raw(&self.context.create_context(&ENGINE), None, given);
        let result = result.map_err(|error| errors::from_rhai(*error, &frame.script.main.path))?;
        Converter::new(frame, Purpose::Result).json(&result, "result")
    }
}

struct Step {
    work: Callable,
    script: Arc<Script>,
    body: Ctx,
}

pub fn closures(context: &NativeCallContext, frame: &Frame, functions: Vec<FnPtr>) -> Vec<Arc<dyn StepFunction>> {
    let Stage::Replaying { ctx, .. } = &frame.stage else { return Vec::new() };
    let step = |function| {
        Arc::new(Step { work: Callable::new(context, function), script: frame.script.clone(), body: ctx.clone() }) as _
    };
    functions.into_iter().map(step).collect()
}

#[async_trait]
impl StepFunction for Step {
    async fn call(&self, call: Arc<Call>, argument: Option<Value>, among_others: bool) -> Result<Value> {
        let (frame, mut work) = (Frame::for_step(&self.script, &self.body, call), self.work.clone());
        if among_others {
            work.function.iter_curry_mut().try_for_each(|captured| unshare(captured, 0))?;
        }
        let run = move || {
            frame.run(|frame| {
                work.call(frame, vec![Namespace::of("ctx"), convert::to_rhai(&argument.unwrap_or_default())])
            })
        };
        if !among_others {
            return run();
        }
        workers::run(|| {
            memory::reset();
            let _captures = captures::Scope::begin();
            run()
        })
        .await
    }
}

/// Gives a closure its own copy of what it captured. Threads that shared it would raise "data race".
fn unshare(value: &mut Dynamic, depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        return Err(Error::failed("a step that runs among others captured a value that contains itself"));
    }
    *value = std::mem::take(value).flatten();
    let inner = |inner: &mut Dynamic| unshare(inner, depth + 1);
    if let Some(mut function) = value.write_lock::<FnPtr>() {
        return function.iter_curry_mut().try_for_each(inner);
    }
    if let Ok(mut fields) = value.as_map_mut() {
        return fields.values_mut().try_for_each(inner);
    }
    value.as_array_mut().map_or(Ok(()), |mut items| items.iter_mut().try_for_each(inner))
}
