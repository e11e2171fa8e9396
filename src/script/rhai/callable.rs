//! A script's function, stored so that it can be called later as a tool's `run` or a flow's step.
#![allow(deprecated)] // Rhai uses `deprecated` to mark the stored call context as an unstable API.

use std::sync::Arc;

use rhai::{Dynamic, Engine, FnPtr, NativeCallContext, NativeCallContextStore};

use super::convert::RhaiConverter;
use super::errors;
use crate::error::Result;
use crate::script::conversion::Purpose;
use crate::script::frame::Frame;
use crate::value::Value;

#[derive(Clone)]
pub struct Callable {
    /// The values that a closure captured are its curried arguments.
    pub function: FnPtr,
    /// The imports and functions that were in scope where the script passed the function.
    context: Arc<NativeCallContextStore>,
}

impl Callable {
    pub fn new(context: &NativeCallContext, function: FnPtr) -> Self {
        Self { function, context: Arc::new(context.store_data()) }
    }

    /// Rhai requires exactly as many arguments as the function declares, so `args` is truncated or padded to fit.
    pub fn call(&self, engine: &Engine, frame: &Frame, mut args: Vec<Dynamic>) -> Result<Value> {
        let name = self.function.fn_name();
        let declared_arity = frame.script.chunks().filter_map(|chunk| chunk.rhai_code()?.max_arity(name)).max();
        let arity = declared_arity.unwrap_or(args.len());
        args.resize(arity.saturating_sub(self.function.curry().len()), Dynamic::UNIT);
        let result = self.function.call_raw(&self.context.create_context(engine), None, args);
        let value = result.map_err(|error| errors::from_rhai(engine, *error, &frame.script.main.path))?;
        RhaiConverter::new(engine, frame, Purpose::Result).convert(&value, "result")
    }
}
