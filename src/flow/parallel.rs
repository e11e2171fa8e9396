//! `job.parallel` and `job.map`: steps that share one position in the journal, with a branch each.

use std::cmp::Reverse;

use futures::stream::{FuturesUnordered, StreamExt};

use super::replay::Replay;
use super::stop_reason::StopReason;
use crate::domain::{BranchSpec, StepOptions};
use crate::store::StepStatus;
use crate::value::Value;

impl Replay {
    /// Runs up to `limit` branches at a time, and returns their values in the order of `specs`.
    ///
    /// Once a branch has stopped for any reason but a wait, no further branch starts. Those that the journal has as
    /// running or ended are still finished or replayed, so that they can be undone.
    pub(super) async fn run_parallel_steps(
        &self,
        name: &str,
        specs: Vec<BranchSpec>,
        limit: usize,
        options: StepOptions,
    ) -> Result<Vec<Value>, StopReason> {
        let branches: Vec<_> = specs.iter().map(|spec| spec.branch.as_str()).collect();
        let steps = self.next_entries("step", name, &branches)?;
        let options = &options;
        let in_parallel = true;

        let mut is_stopping = steps.iter().any(|step| step.status == StepStatus::Failed);
        let mut values = vec![Value::Null; steps.len()];
        let mut stop_reasons = Vec::new();
        let mut queue = steps.into_iter().zip(specs).enumerate();
        let mut running = FuturesUnordered::new();
        loop {
            while running.len() < limit {
                let Some((index, (step, spec))) = queue.next() else { break };
                if is_stopping && step.status == StepStatus::Waiting {
                    continue;
                }
                running.push(async move { (index, self.run_step(step, spec, options, in_parallel).await) });
            }
            let Some((index, result)) = running.next().await else { break };
            match result {
                Ok(value) => values[index] = value,
                Err(reason) => {
                    is_stopping |= !matches!(reason, StopReason::Waiting(_));
                    stop_reasons.push((index, reason));
                }
            }
        }

        // A tie goes to the first branch. The choice must not depend on timing, or a replay could raise another error.
        match stop_reasons.into_iter().max_by_key(|(index, reason)| (reason.severity(), Reverse(*index))) {
            Some((_, reason)) => Err(reason),
            None => Ok(values),
        }
    }
}
