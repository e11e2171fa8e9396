//! The handler of a Python tool, which is also its approval condition.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Semaphore;

use super::module::PythonModule;
use super::protocol::{Request, ToolCall};
use crate::domain::{Call, Condition, Handler, HandlerEffect, Output};
use crate::error::Result;
use crate::value::Value;

/// The limit is for each tool, so that one that hangs cannot use up the workers of the others in its file.
const MAX_CONCURRENT_CALLS: usize = 16;

pub struct PythonTool {
    module: Arc<PythonModule>,
    attribute: String,
    permits: Semaphore,
}

impl PythonTool {
    /// `attribute` is the tool's name in its module.
    pub fn new(module: Arc<PythonModule>, attribute: String) -> Self {
        Self { module, attribute, permits: Semaphore::new(MAX_CONCURRENT_CALLS) }
    }

    fn tool_call<'a>(&'a self, call: &'a Call, args: &Value) -> ToolCall<'a> {
        ToolCall { attribute: &self.attribute, id: call.key(), arguments: args.to_string() }
    }

    async fn request(&self, call: &Call, request: Request<'_>) -> Result<Output> {
        let work = async {
            let _permit = self.permits.acquire().await;
            self.module.request(&request, call.context.hub.limits()).await
        };
        tokio::select! {
            biased;
            result = work => result,
            reason = call.stopped() => Err(reason),
        }
    }
}

#[async_trait]
impl Handler for PythonTool {
    fn effect(&self, call: &Call) -> HandlerEffect {
        HandlerEffect::external_call(call, false)
    }

    async fn run(&self, call: Arc<Call>, args: Value) -> Result<Output> {
        self.request(&call, Request::Call(self.tool_call(&call, &args))).await
    }
}

#[async_trait]
impl Condition for PythonTool {
    async fn evaluate(&self, call: Arc<Call>, args: Value) -> Result<bool> {
        let output = self.request(&call, Request::NeedsApproval(self.tool_call(&call, &args))).await?;
        Ok(output.value != false)
    }
}
