//! The interface between a flow's script and its journal.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::Call;
use crate::error::Result;
use crate::value::Value;

/// A flow's `run`. It blocks, so it is called on a worker.
pub trait FlowBody: Send + Sync {
    fn run(&self, call: Arc<Call>, job: Arc<dyn Job>, args: &Value) -> Result<Value>;

    /// Whether its script has `text` as a whole string literal. Any other text may come from the run's values.
    fn has_string_literal(&self, text: &str) -> bool;
}

/// A function that a flow passed to `job`. It is called on the worker that runs the body.
#[async_trait]
pub trait StepFunction: Send + Sync {
    /// If `in_parallel` is set, other steps run at the same time, so this one must not block the thread.
    async fn call(&self, call: Arc<Call>, argument: Option<Value>, in_parallel: bool) -> Result<Value>;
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

/// The journaled operations that a flow's script calls through `job`.
#[async_trait]
pub trait Job: Send + Sync {
    async fn step(&self, name: &str, work: Arc<dyn StepFunction>, options: StepOptions) -> Result<Value>;

    /// Returns the values in the order of `steps`.
    async fn parallel(
        &self,
        name: &str,
        steps: Vec<BranchSpec>,
        limit: usize,
        options: StepOptions,
    ) -> Result<Vec<Value>>;

    async fn approve(&self, name: &str, by: Option<String>, show: Value, within: Duration) -> Result<Value>;

    async fn sleep(&self, name: &str, duration: Duration) -> Result<()>;

    async fn wait(&self, name: &str, key: &str, within: Option<Duration>) -> Result<Value>;

    async fn flow(&self, name: &str, args: Value) -> Result<Value>;
}
