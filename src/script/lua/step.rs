//! The functions of `job`, and the Lua functions that they take as steps. Steps that run in parallel are coroutines
//! of the flow's VM.

use std::future::poll_fn;
use std::sync::Arc;

use async_trait::async_trait;
use mlua::{Function, Lua, MultiValue};

use super::convert::{self, LuaConverter};
use super::vm::Vm;
use super::{errors, host_functions};
use crate::domain::{Call, StepFunction};
use crate::error::{Location, Result};
use crate::host::{self, Ctx};
use crate::process::workers;
use crate::script::Script;
use crate::script::conversion::Purpose;
use crate::script::frame::{Frame, Stage};
use crate::value::Value;

/// Wraps a function of `job`, which receives the Lua functions among its arguments as steps.
pub fn bind_job_function(lua: &Lua, entry: &'static host::HostFunction) -> mlua::Result<Function> {
    host_functions::create_function(lua, move |lua, frame, lua_args: MultiValue| {
        let mut converter = LuaConverter::new(lua, frame, Purpose::WithFunctions);
        let args = host_functions::convert_args(&mut converter, entry, &lua_args)?;
        let steps = to_steps(lua, frame, converter.functions)?;
        let result = workers::wait(frame.call_host(entry, args, steps)?)?;
        convert::to_lua(lua, &result)
    })
}

fn to_steps(lua: &Lua, frame: &Frame, functions: Vec<Function>) -> Result<Vec<Arc<dyn StepFunction>>> {
    let Stage::Replaying { ctx, .. } = &frame.stage else { return Ok(Vec::new()) };
    let vm = Vm::of(lua)?;
    let to_step = |function| -> Arc<dyn StepFunction> {
        Arc::new(LuaStep { function, vm: vm.clone(), script: frame.script.clone(), flow_ctx: ctx.clone() })
    };
    Ok(functions.into_iter().map(to_step).collect())
}

struct LuaStep {
    function: Function,
    vm: Arc<Vm>,
    script: Arc<Script>,
    flow_ctx: Ctx,
}

impl LuaStep {
    /// Returns where the function is defined.
    fn location(&self) -> Option<Location> {
        let info = self.function.info();
        let file = info.source.as_deref()?.strip_prefix('@')?;
        Some(Location::new(file, info.line_defined))
    }
}

#[async_trait]
impl StepFunction for LuaStep {
    async fn call(&self, call: Arc<Call>, argument: Option<Value>, in_parallel: bool) -> Result<Value> {
        let vm = &self.vm;
        let frame = Frame::for_step(&self.script, &self.flow_ctx, call);
        let argument = convert::to_lua(&vm.lua, &argument.unwrap_or_default())?;
        let result = if in_parallel {
            let ctx = frame.enter(|| vm.yielding_ctx())?;
            let mut coroutine = Box::pin(vm.sandbox.protected_call.call_async((&self.function, ctx, argument)));
            // Other steps run on this thread between polls, so each poll enters the frame again.
            let returned = poll_fn(|context| frame.enter(|| coroutine.as_mut().poll(context))).await;
            frame.enter(|| errors::from_protected_call(&vm.lua, returned))
        } else {
            frame.enter(|| vm.protected_call(&self.function, (&vm.sandbox.ctx, argument)))
        };
        let result = frame
            .finish(result)
            .and_then(|value| LuaConverter::new(&vm.lua, &frame, Purpose::Result).convert(&value, "result"));
        result.map_err(|error| if error.approval().is_some() { error } else { error.at(self.location()) })
    }
}
