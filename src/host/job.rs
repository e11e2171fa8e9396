//! `job`: decodes the arguments of a flow's steps, approvals, sleeps and child flows, and passes them to the run.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::{HostFunctionBody, JobCall, Table};
use crate::domain::{ApprovalRule, BranchSpec, StepFunction, StepOptions};
use crate::error::{Error, Result};
use crate::value::{self, HumanDuration, List, Map, Value, marker};

const DEFAULT_BACKOFF: Duration = Duration::from_secs(1);
const DEFAULT_STEP_TIMEOUT: Duration = Duration::from_secs(3600);
const DEFAULT_MAP_CONCURRENCY: usize = 8;
/// In Rhai, each running step takes a thread.
const MAX_CONCURRENT_STEPS: usize = 256;

/// A function argument, as its index in [`JobCall::functions`].
struct FunctionIndex(usize);

impl<'de> Deserialize<'de> for FunctionIndex {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let argument = Value::deserialize(deserializer)?;
        match value::marked(&argument, marker::FUNCTION).and_then(Value::as_u64) {
            Some(index) => Ok(Self(index as usize)),
            None => Err(D::Error::custom("expected a function")),
        }
    }
}

/// A step's options as the script wrote them, before defaults are applied.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "struct Options")]
struct RawStepOptions {
    retries: u32,
    backoff: Option<HumanDuration>,
    timeout: Option<HumanDuration>,
    once: bool,
    undo: Option<FunctionIndex>,
    pivot: bool,
    limit: Option<NonZeroUsize>,
}

impl RawStepOptions {
    fn concurrency(&self, default: usize) -> usize {
        self.limit.map_or(default, usize::from).min(MAX_CONCURRENT_STEPS)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ApproveOptions {
    by: Option<String>,
    show: Option<Value>,
    within: Option<HumanDuration>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct WaitOptions {
    key: Option<String>,
    within: Option<HumanDuration>,
}

pub fn register(table: &mut Table) {
    table.class(
        "StepOptions",
        &[
            ("retries?: integer", "How often to retry after an error or a timeout. The default is 0."),
            ("backoff?: Duration", "The pause before the first retry, which then doubles. The default is 1 s."),
            ("timeout?: Duration", "The timeout for each attempt. The default is an hour."),
            ("once?: boolean", "If the step is interrupted, the run fails and the step is not run again."),
            ("undo?: Step", "Runs with the step's value if the run later fails or is cancelled."),
            ("pivot?: boolean", "Once the step is done, the steps before it are never undone."),
            ("limit?: integer", "How many steps of a `map` or `parallel` run at once. For `map` the default is 8."),
        ],
    );
    table.class(
        "ApproveOptions",
        &[
            (
                "by?: string",
                "The permission that the approver needs. The approver cannot be whoever started the run. \
                 Without `by`, whoever started it confirms.",
            ),
            ("show?: any", "What the approver sees."),
            ("within?: Duration", "How long there is to decide. The default is a day."),
        ],
    );
    table.class(
        "WaitOptions",
        &[
            ("key?: string", "The signal's key. The default is the wait's name."),
            ("within?: Duration", "How long to wait. The default is for ever."),
        ],
    );
    table.class("Decision", &[("by: string", "Who approved."), ("time: string", "When, in RFC 3339.")]);
    table.class(
        "Trigger",
        &[
            ("kind: string", "`call`, `schedule` or `webhook`."),
            ("time: string", "The scheduled time, or else when the run was started, in RFC 3339."),
            ("event?: string", "The type of a webhook's event, as its sender names it."),
            ("id?: string", "The sender's id for the delivery."),
            (
                "headers: table<string, string>",
                "A delivery's headers by lower-case name, without credentials or signatures.",
            ),
        ],
    );
    table.add("job.trigger: Trigger", "What started the run.", HostFunctionBody::Trigger);
    table.job(
        "job.step(name: string, work: Step, options?: StepOptions): any",
        "Runs `work(ctx)` and journals its value. A finished step never runs again.",
        step,
    );
    table.job(
        "job.parallel(name: string, steps: Steps, options?: StepOptions): table",
        "Runs steps in parallel, and gives their values by key.",
        parallel,
    );
    table.job(
        "job.map(name: string, list: any[], work: Step, options?: StepOptions): any[]",
        "Runs `work(ctx, item)` as a step for each item, in parallel, and gives the values in order.",
        map,
    );
    table.job(
        "job.approve(name: string, options?: ApproveOptions): Decision",
        "Waits for a person. Raises on rejection or expiry.",
        approve,
    );
    table.job("job.sleep(name: string, duration: Duration)", "A wait that survives a restart.", sleep);
    table.job(
        "job.wait(name: string, options?: WaitOptions): any",
        "Waits for a signal, and gives its value. Raises when the time is up.",
        wait,
    );
    table.job(
        "job.flow(name: string, args?: table): any",
        "Runs a flow in `uses.flows` as a child, and gives its value.",
        run_child_flow,
    );
}

impl JobCall {
    fn function(&self, FunctionIndex(index): FunctionIndex) -> Result<Arc<dyn StepFunction>> {
        self.functions.get(index).cloned().ok_or_else(|| Error::failed("expected a function"))
    }

    fn step_options(&self, options: RawStepOptions) -> Result<StepOptions> {
        Ok(StepOptions {
            retries: options.retries,
            backoff: options.backoff.map_or(DEFAULT_BACKOFF, |backoff| backoff.0),
            timeout: options.timeout.map_or(DEFAULT_STEP_TIMEOUT, |timeout| timeout.0),
            once: options.once,
            pivot: options.pivot,
            undo: options.undo.map(|undo| self.function(undo)).transpose()?,
        })
    }
}

async fn step(
    job_call: JobCall,
    (name, work, options): (String, FunctionIndex, Option<RawStepOptions>),
) -> Result<Value> {
    let work = job_call.function(work)?;
    let options = job_call.step_options(options.unwrap_or_default())?;
    job_call.job.step(&name, work, options).await
}

async fn parallel(
    job_call: JobCall,
    (name, steps, options): (String, BTreeMap<String, FunctionIndex>, Option<RawStepOptions>),
) -> Result<Value> {
    let options = options.unwrap_or_default();
    let concurrency = options.concurrency(MAX_CONCURRENT_STEPS);
    let options = job_call.step_options(options)?;

    let keys: Vec<_> = steps.keys().cloned().collect();
    let mut branches = Vec::new();
    for (branch, work) in steps {
        branches.push(BranchSpec { branch, work: job_call.function(work)?, argument: None });
    }
    let values = job_call.job.parallel(&name, branches, concurrency, options).await?;
    Ok(keys.into_iter().zip(values).collect())
}

async fn map(
    job_call: JobCall,
    (name, List(items), work, options): (String, List<Value>, FunctionIndex, Option<RawStepOptions>),
) -> Result<Value> {
    let work = job_call.function(work)?;
    let options = options.unwrap_or_default();
    let concurrency = options.concurrency(DEFAULT_MAP_CONCURRENCY);
    let options = job_call.step_options(options)?;

    let branches = (1_u32..).zip(items).map(|(number, item)| BranchSpec {
        branch: number.to_string(),
        work: work.clone(),
        argument: Some(item),
    });
    let values = job_call.job.parallel(&name, branches.collect(), concurrency, options).await?;
    Ok(values.into())
}

async fn approve(job_call: JobCall, (name, options): (String, Option<ApproveOptions>)) -> Result<Value> {
    let ApproveOptions { by, show, within } = options.unwrap_or_default();
    let details = show.unwrap_or_else(|| Map::new().into());
    let timeout = within.map_or(ApprovalRule::DEFAULT_WITHIN, |within| within.0);
    job_call.job.approve(&name, by, details, timeout).await
}

async fn sleep(job_call: JobCall, (name, duration): (String, HumanDuration)) -> Result<Value> {
    job_call.job.sleep(&name, duration.0).await?;
    Ok(Value::Null)
}

async fn wait(job_call: JobCall, (name, options): (String, Option<WaitOptions>)) -> Result<Value> {
    let WaitOptions { key, within } = options.unwrap_or_default();
    job_call.job.wait(&name, key.as_ref().unwrap_or(&name), within.map(|within| within.0)).await
}

async fn run_child_flow(job_call: JobCall, (name, args): (String, Option<Map>)) -> Result<Value> {
    job_call.job.flow(&name, args.unwrap_or_default().into()).await
}
