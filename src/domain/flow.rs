//! A flow's definition, and what passes between its script and its journal.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use croner::Cron;
use jiff::tz::TimeZone;

use super::{Call, Caller, Principal, Source, Surface, Uses};
use crate::error::{Error, Result};
use crate::schema::Schema;
use crate::value::Value;

pub struct Flow {
    pub name: String,
    pub source: Source,
    pub description: String,
    pub params: Arc<Schema>,
    pub uses: Arc<Uses>,
    pub restricted: Vec<String>,
    pub schedule: Option<Schedule>,
    pub run_as: Option<String>,
    /// The name of the secret that signs its webhook.
    pub webhook: Option<String>,
    pub concurrency: Option<u32>,
    pub timeout: Option<Duration>,
    pub body: Arc<dyn FlowBody>,
    pub disabled: Option<Error>,
}

impl Flow {
    /// Whom a scheduled run or a webhook's run is made as.
    pub fn unattended_caller(&self) -> Caller {
        let principal = self.run_as.clone().map_or_else(|| Principal::workflow(&self.name), Principal::from);
        Caller::on_surface(principal, Surface::Workflow)
    }
}

#[derive(Clone)]
pub struct Schedule {
    pub text: String,
    pub cron: Cron,
    pub zone: TimeZone,
}

/// A flow's `run`. It blocks, so it is called on a worker.
pub trait FlowBody: Send + Sync {
    fn run(&self, call: Arc<Call>, job: Arc<dyn Job>, args: &Value) -> Result<Value>;
}

/// A function that a flow gave to `job`. It is called on the worker that runs the body.
#[async_trait]
pub trait StepFunction: Send + Sync {
    /// `among_others` says that other steps run meanwhile, so this one must not block the thread.
    async fn call(&self, call: Arc<Call>, argument: Option<Value>, among_others: bool) -> Result<Value>;
}

#[derive(Clone)]
pub struct StepOptions {
    pub retries: u32,
    pub backoff: Duration,
    pub timeout: Duration,
    pub once: bool,
    pub undo: Option<Arc<dyn StepFunction>>,
    /// Once the step is done, the steps before it are never undone.
    pub pivot: bool,
}

/// One of the steps of a `parallel` or a `map`.
pub struct BranchSpec {
    pub branch: String,
    pub work: Arc<dyn StepFunction>,
    pub argument: Option<Value>,
}

/// What a flow's body can ask of its journal.
#[async_trait]
pub trait Job: Send + Sync {
    async fn step(&self, name: &str, work: Arc<dyn StepFunction>, options: StepOptions) -> Result<Value>;
    /// Gives the values in the order of `steps`.
    async fn parallel(
        &self,
        name: &str,
        steps: Vec<BranchSpec>,
        limit: usize,
        options: StepOptions,
    ) -> Result<Vec<Value>>;
    async fn approve(&self, name: &str, by: Option<String>, show: Value, within: Duration) -> Result<Value>;
    async fn sleep(&self, name: &str, duration: Duration) -> Result<()>;
    async fn flow(&self, name: &str, args: Value) -> Result<Value>;
}
