//! A Lua function as a flow's step. Steps that run side by side are coroutines of the flow's VM.

use std::future::poll_fn;
use std::sync::Arc;

use async_trait::async_trait;
use mlua::Function;

use super::convert::{self, Converter};
use super::errors;
use super::vm::Vm;
use crate::domain::{Call, StepFunction};
use crate::error::{Location, Result};
use crate::host::Ctx;
use crate::script::Script;
use crate::script::conversion::Purpose;
use crate::script::frame::{Frame, Stage};
use crate::value::Value;

struct Step {
    function: Function,
    vm: Arc<Vm>,
    script: Arc<Script>,
    body: Ctx,
}

pub fn closures(lua: &mlua::Lua, frame: &Frame, functions: Vec<Function>) -> Result<Vec<Arc<dyn StepFunction>>> {
    let Stage::Replaying { ctx, .. } = &frame.stage else { return Ok(Vec::new()) };
    let vm = Vm::of(lua)?;
    let step =
        |function| Arc::new(Step { function, vm: vm.clone(), script: frame.script.clone(), body: ctx.clone() }) as _;
    Ok(functions.into_iter().map(step).collect())
}

#[async_trait]
impl StepFunction for Step {
    async fn call(&self, call: Arc<Call>, argument: Option<Value>, among_others: bool) -> Result<Value> {
        let (vm, frame) = (&self.vm, Frame::for_step(&self.script, &self.body, call));
        let argument = convert::to_lua(&vm.lua, &argument.unwrap_or_default())?;
        let result = if among_others {
            let ctx = frame.enter(|| vm.yielding_ctx())?;
            let mut running = Box::pin(vm.sandbox.protected.call_async((&self.function, ctx, argument)));
            let returned = poll_fn(|waker| frame.enter(|| running.as_mut().poll(waker))).await;
            frame.enter(|| errors::outcome(&vm.lua, returned))
        } else {
            frame.enter(|| vm.protected(&self.function, (&vm.sandbox.ctx, argument)))
        };
        let value = frame
            .finish(result)
            .and_then(|value| Converter::new(&vm.lua, &frame, Purpose::Result).json(&value, "result"));
        value.map_err(|error| {
            let about = self.function.info();
            let file = about.source.and_then(|source| source.strip_prefix('@').map(String::from));
            if error.approval().is_some() {
                error
            } else {
                error.at(file.map(|file| Location::new(file, about.line_defined)))
            }
        })
    }
}
