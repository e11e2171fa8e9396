//! Running a tool's handler, as an effect. In a test, a fake replaces only this part: guards, overrides and the schema
//! are the real ones.

use std::sync::Arc;

use crate::domain::{Call, Effect, Fakes, Handler, HandlerEffect, Impact, Output};
use crate::error::Result;
use crate::value::{Value, json};

pub(super) struct HandlerExecution<'a> {
    pub handler: &'a dyn Handler,
    /// An override is never faked. The fake replaces the tool that it wraps.
    pub is_override: bool,
    pub call: Arc<Call>,
    pub args: Value,
}

impl Effect for HandlerExecution<'_> {
    type Output = Output;

    fn impact(&self) -> Impact {
        match self.handler.effect(&self.call) {
            HandlerEffect::Indirect => Impact::ReadOnly,
            HandlerEffect::Local(impact) | HandlerEffect::External(impact) => impact,
        }
    }

    fn dry_run(self) -> Result<Output> {
        Ok(Output::default())
    }

    async fn fake(self, fakes: &Fakes) -> Result<Output> {
        if self.is_override {
            return self.run().await;
        }
        let request = json!({ "name": self.call.tool, "args": self.args });
        if let Some(reply) = fakes.reply("tool", request).await? {
            return Ok(reply.into());
        }
        match self.handler.effect(&self.call) {
            HandlerEffect::External(_) => Err(fakes.refuse("tool", Some(&self.call.tool))),
            HandlerEffect::Indirect | HandlerEffect::Local(_) => self.run().await,
        }
    }

    fn run(self) -> impl Future<Output = Result<Output>> + Send {
        self.handler.run(self.call, self.args)
    }
}
