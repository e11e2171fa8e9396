//! A declared function as a tool's handler, an approval's condition or a flow's body.

use std::sync::Arc;

use async_trait::async_trait;

use super::frame::{Frame, Stage};
use super::{FunctionAddress, Language, Script, lua, rhai};
use crate::domain::{Call, Condition, FlowBody, Handler, HandlerEffect, Job, Output, Verifier};
use crate::error::{Error, Location, Result};
use crate::host::{Ctx, Services};
use crate::process::workers;
use crate::value::{self, Value};

/// A declared function, as the rest of the hub calls it.
#[derive(Clone)]
pub struct ScriptFunction {
    pub script: Arc<Script>,
    pub target: FunctionAddress,
    pub location: Location,
    pub services: Arc<Services>,
}

impl ScriptFunction {
    /// It blocks, so call it on a worker.
    pub(super) fn call(&self, stage: Stage, args: &Value) -> Result<Value> {
        let result = Frame::new(self.script.clone(), stage).run(|frame| match self.script.main.language() {
            Language::Lua => lua::call(frame, self.target, args),
            Language::Rhai => rhai::call(frame, self.target, args),
        });
        result.map_err(|error| if error.approval().is_some() { error } else { error.at(self.location.clone()) })
    }

    fn ctx(&self, call: Arc<Call>) -> Ctx {
        Ctx { call, services: self.services.clone(), is_from_model: false }
    }
}

#[async_trait]
impl Handler for ScriptFunction {
    fn effect(&self, _: &Call) -> HandlerEffect {
        HandlerEffect::Indirect
    }

    async fn run(&self, call: Arc<Call>, args: Value) -> Result<Output> {
        let function = self.clone();
        workers::run(move || function.call(Stage::Executing(function.ctx(call)), &args).map(Output::from)).await
    }
}

#[async_trait]
impl Condition for ScriptFunction {
    async fn evaluate(&self, call: Arc<Call>, args: Value) -> Result<bool> {
        let function = self.clone();
        let result = workers::run(move || function.call(Stage::EvaluatingCondition(call), &args)).await?;
        // Null is an error rather than false, because a misspelt argument or a missing `return` also produces it.
        result.as_bool().ok_or_else(|| Error::failed("it must return true or false").at(self.location.clone()))
    }
}

#[async_trait]
impl Verifier for ScriptFunction {
    async fn verify(&self, call: Arc<Call>, request: Value, secret: String) -> Result<Value> {
        let function = self.clone();
        workers::run(move || function.call(Stage::Verifying { call, secret }, &request)).await
    }
}

impl FlowBody for ScriptFunction {
    fn run(&self, call: Arc<Call>, job: Arc<dyn Job>, args: &Value) -> Result<Value> {
        self.call(Stage::Replaying { ctx: self.ctx(call), job }, args)
    }

    fn has_string_literal(&self, text: &str) -> bool {
        self.script.texts().any(|source| value::has_string_literal(source, text))
    }
}
