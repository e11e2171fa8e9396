//! `job`, as a flow's script sees it.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::{JobUse, Table};
use crate::domain::{ApprovalRule, BranchSpec, StepFunction, StepOptions};
use crate::error::{Error, Result};
use crate::value::{self, HumanDuration, List, Map, Value, marker};

const DEFAULT_BACKOFF: Duration = Duration::from_secs(1);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);
const DEFAULT_MAP_LIMIT: usize = 8;
/// In Rhai each step under way takes a thread.
const MOST_AT_ONCE: usize = 256;

/// Which of a use's functions an argument is.
struct Passed(usize);

impl<'de> Deserialize<'de> for Passed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let index = value::marked(&Value::deserialize(deserializer)?, marker::FUNCTION).and_then(Value::as_u64);
        index.map(|index| Self(index as usize)).ok_or_else(|| D::Error::custom("expected a function"))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    retries: u32,
    backoff: Option<HumanDuration>,
    timeout: Option<HumanDuration>,
    once: bool,
    undo: Option<Passed>,
    pivot: bool,
    limit: Option<NonZeroUsize>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ApproveOptions {
    by: Option<String>,
    show: Option<Value>,
    within: Option<HumanDuration>,
}

pub fn register(table: &mut Table) {
    table.class(
        "StepOptions",
        &[
            ("retries?: integer", "How often to try again after an error or a timeout. The default is 0."),
            ("backoff?: Duration", "The pause before the first retry, which then doubles. The default is 1 s."),
            ("timeout?: Duration", "For each try. The default is an hour."),
            ("once?: boolean", "If the step is cut short, the run fails and the step is not run again."),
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
                "The permission whose holders decide, other than the starter. With none, the starter confirms.",
            ),
            ("show?: any", "What the approver sees."),
            ("within?: Duration", "How long there is to decide. The default is a day."),
        ],
    );
    table.class("Decision", &[("by: string", "Who approved."), ("time: string", "When, in RFC 3339.")]);
    table.job(
        "job.step(name: string, work: Step, options?: StepOptions): any",
        "Runs `work(ctx)` and journals its value. A finished step never runs again.",
        |used, (name, work, options): (String, Passed, Option<Options>)| async move {
            used.job.step(&name, used.function(work)?, used.options(options, 1)?.0).await
        },
    );
    table.job(
        "job.parallel(name: string, steps: Steps, options?: StepOptions): table",
        "Runs steps side by side, and gives their values by key.",
        parallel,
    );
    table.job(
        "job.map(name: string, list: any[], work: Step, options?: StepOptions): any[]",
        "Runs `work(ctx, item)` as a step for each item, side by side, and gives the values in order.",
        map,
    );
    table.job(
        "job.approve(name: string, options?: ApproveOptions): Decision",
        "Waits for a person. Raises on rejection or expiry.",
        |used, (name, options): (String, Option<ApproveOptions>)| async move {
            let ApproveOptions { by, show, within } = options.unwrap_or_default();
            let within = within.map_or(ApprovalRule::DEFAULT_WITHIN, |within| within.0);
            used.job.approve(&name, by, show.unwrap_or_else(|| Map::new().into()), within).await
        },
    );
    table.job(
        "job.sleep(name: string, duration: Duration)",
        "A wait that survives a restart.",
        |used, (name, duration): (String, HumanDuration)| async move {
            used.job.sleep(&name, duration.0).await.map(|()| Value::Null)
        },
    );
    table.job(
        "job.flow(name: string, args?: table): any",
        "Runs a flow in `uses.flows` as a child, and gives its value.",
        |used, (name, args): (String, Option<Map>)| async move {
            used.job.flow(&name, args.unwrap_or_default().into()).await
        },
    );
}

impl JobUse {
    fn function(&self, Passed(index): Passed) -> Result<Arc<dyn StepFunction>> {
        self.functions.get(index).cloned().ok_or_else(|| Error::failed("expected a function"))
    }

    fn options(&self, options: Option<Options>, default_limit: usize) -> Result<(StepOptions, usize)> {
        let Options { retries, backoff, timeout, once, undo, pivot, limit } = options.unwrap_or_default();
        let options = StepOptions {
            retries,
            backoff: backoff.map_or(DEFAULT_BACKOFF, |backoff| backoff.0),
            timeout: timeout.map_or(DEFAULT_TIMEOUT, |timeout| timeout.0),
            once,
            pivot,
            undo: undo.map(|undo| self.function(undo)).transpose()?,
        };
        Ok((options, limit.map_or(default_limit, usize::from).min(MOST_AT_ONCE)))
    }
}

async fn parallel(
    used: JobUse,
    (name, steps, options): (String, BTreeMap<String, Passed>, Option<Options>),
) -> Result<Value> {
    let (keys, (options, limit)) = (steps.keys().cloned().collect::<Vec<_>>(), used.options(options, MOST_AT_ONCE)?);
    let wanted =
        steps.into_iter().map(|(branch, work)| Ok(BranchSpec { branch, work: used.function(work)?, argument: None }));
    let values = used.job.parallel(&name, wanted.collect::<Result<_>>()?, limit, options).await?;
    Ok(keys.into_iter().zip(values).collect())
}

async fn map(
    used: JobUse,
    (name, List(items), work, options): (String, List<Value>, Passed, Option<Options>),
) -> Result<Value> {
    let (work, (options, limit)) = (used.function(work)?, used.options(options, DEFAULT_MAP_LIMIT)?);
    let wanted = (1..).zip(items).map(|(number, item): (u32, _)| BranchSpec {
        branch: number.to_string(),
        work: work.clone(),
        argument: Some(item),
    });
    Ok(used.job.parallel(&name, wanted.collect(), limit, options).await?.into())
}
