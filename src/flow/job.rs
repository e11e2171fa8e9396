//! The `job` object that a flow's script sees.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::replay::Replay;
use super::stop_reason::StopReason;
use crate::domain::{BranchSpec, Call, DefinitionKind, Job, StepFunction, StepOptions};
use crate::error::Result;
use crate::value::{HumanDuration, Value};

#[async_trait]
impl Job for Replay {
    async fn step(&self, name: &str, work: Arc<dyn StepFunction>, options: StepOptions) -> Result<Value> {
        let spec = BranchSpec { branch: String::new(), work, argument: None };
        self.run_for_script(self.run_single_step("step", name, spec, &options)).await
    }

    async fn parallel(
        &self,
        name: &str,
        steps: Vec<BranchSpec>,
        limit: usize,
        options: StepOptions,
    ) -> Result<Vec<Value>> {
        self.flush_and_run(self.run_parallel_steps(name, steps, limit, options)).await
    }

    async fn approve(&self, name: &str, by: Option<String>, show: Value, within: Duration) -> Result<Value> {
        self.flush_and_run(async { self.run_approval(name, by.as_deref(), show, within) }).await
    }

    async fn sleep(&self, name: &str, duration: Duration) -> Result<()> {
        self.flush_and_run(self.run_sleep(name, duration)).await.map(drop)
    }

    async fn wait(&self, name: &str, key: &str, within: Option<Duration>) -> Result<Value> {
        self.flush_and_run(async { self.run_wait(name, key, within) }).await
    }

    async fn flow(&self, name: &str, args: Value) -> Result<Value> {
        let work = Arc::new(ChildFlow { tool_name: DefinitionKind::Flow.qualify(name) });
        let spec = BranchSpec { branch: String::new(), work, argument: Some(args) };
        let options = StepOptions {
            retries: 0,
            backoff: Duration::ZERO,
            timeout: HumanDuration::MAX,
            once: false,
            undo: None,
            pivot: false,
        };
        self.run_for_script(self.run_single_step("flow", name, spec, &options)).await
    }
}

impl Replay {
    /// Runs one use of `job`. A step's failure becomes an error that the script can catch. Any other reason to stop
    /// aborts the body.
    async fn run_for_script<T>(&self, work: impl Future<Output = Result<T, StopReason>>) -> Result<T> {
        *self.outside_steps_since.lock() = None;
        let result = work.await;
        *self.outside_steps_since.lock() = Some(Instant::now());
        result.map_err(|reason| match reason {
            StopReason::Raised(error) => error,
            other => self.abort_body(other),
        })
    }

    async fn flush_and_run<T>(&self, work: impl Future<Output = Result<T, StopReason>>) -> Result<T> {
        self.run_for_script(async {
            self.flush_journal()?;
            work.await
        })
        .await
    }

    async fn run_single_step(
        &self,
        kind: &str,
        name: &str,
        spec: BranchSpec,
        options: &StepOptions,
    ) -> Result<Value, StopReason> {
        let step = self.next_entry(kind, name)?;
        let in_parallel = false;
        self.run_step(step, spec, options, in_parallel).await
    }
}

/// A child run is a step that calls the flow through the gate. The step's stable key finds the same child every time.
struct ChildFlow {
    tool_name: String,
}

#[async_trait]
impl StepFunction for ChildFlow {
    async fn call(&self, call: Arc<Call>, args: Option<Value>, _in_parallel: bool) -> Result<Value> {
        let output = call.context.hub.call(&call, &self.tool_name, args.unwrap_or_default()).await?;
        Ok(output.value)
    }
}
