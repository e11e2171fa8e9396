//! Replays a run's journal on newer scripts, to see whether the run can go on with them. No step runs.
//!
//! Every finished entry must come again, in its place. The check ends at the first entry that is not finished. If the
//! scripts differ there, and the entry cannot have had an effect that is still unknown, it is dropped.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::approval::fingerprint;
use super::pinned::PinnedVersion;
use super::replay::input_hash;
use super::runner::FlowRunner;
use crate::domain::{BranchSpec, Call, Job, RequestContext, StepFunction, StepOptions};
use crate::error::{Error, Result};
use crate::process::workers;
use crate::secrets::Mask;
use crate::store::{CheckedRun, JournalEntry, Run, StepStatus, Store};
use crate::value::Value;

struct JournalCheck {
    store: Arc<Store>,
    run_id: String,
    mask: Mask,
    body: Arc<Call>,
    state: Mutex<State>,
}

struct State {
    /// The entries that the scripts have not reached yet, by position.
    remaining: BTreeMap<u32, Vec<JournalEntry>>,
    next_position: u32,
    /// It is set once the body has been stopped: to why the scripts are refused, or else to the position to drop.
    verdict: Option<Result<Option<u32>>>,
}

impl FlowRunner {
    /// Fails, naming the step, if the run cannot go on with `version`.
    pub async fn check_journal(&self, run: Run, version: PinnedVersion) -> Result<CheckedRun> {
        let (store, mask) = (self.store.clone(), self.pinned_scripts.mask(&run.caller));
        let PinnedVersion { hub, flow, .. } = version;
        let journal = store.steps(&run.id)?;
        let mut args = store.decrypt_value(&run.args, &mask)?;
        flow.params.visit_secrets(&mut args, &mut |secret| mask.add_argument(secret));
        flow.params.check(&args).map_err(|error| mask.error(error).about("its arguments no longer fit"))?;

        let timeout = hub.limits().timeout.0;
        let context =
            RequestContext { trigger: Some(run.trigger), ..RequestContext::new(hub, run.caller, mask.clone()) };
        let mut body = Call::new(run.call, Arc::new(context), None, CancellationToken::new(), timeout);
        body.params = Some(flow.params.clone());
        let mut remaining = BTreeMap::<_, Vec<_>>::new();
        for step in &journal {
            remaining.entry(step.position).or_default().push(step.clone());
        }
        let state = Mutex::new(State { remaining, next_position: 0, verdict: None });
        let check = Arc::new(JournalCheck { store, run_id: run.id.clone(), mask, body: Arc::new(body), state });

        let dropped_position = workers::run(move || {
            let result = flow.body.run(check.body.clone(), check.clone(), &args);
            let mut state = check.state.lock();
            state.verdict.take().unwrap_or_else(|| match result {
                Ok(_) => state.differ("end"),
                Err(error) => {
                    Err(check.mask.error(error).about("the latest scripts fail before they reach a new step"))
                }
            })
        });
        Ok(CheckedRun { id: run.id, journal, dropped_position: dropped_position.await? })
    }
}

/// A child run that has begun would be left behind, and another would repeat its steps.
fn may_change(step: &JournalEntry) -> bool {
    match step.status {
        StepStatus::Failed if step.kind == "flow" => step.error.as_ref().is_some_and(|error| error.run().is_none()),
        StepStatus::Failed | StepStatus::Waiting => step.kind != "flow",
        _ => false,
    }
}

fn refusal(step: &JournalEntry, action: &str) -> Error {
    Error::failed(format!("where the journal has {} \"{}\", the latest scripts {action}", step.kind, step.label()))
        .hint("keep what the run has already done as it was, or start a new run")
}

impl State {
    /// Decides what it means that the scripts `action` at the first remaining entry.
    fn differ(&self, action: &str) -> Result<Option<u32>> {
        let Some((position, entries)) = self.remaining.first_key_value() else { return Ok(None) };
        let may_drop = |step: &JournalEntry| self.remaining.len() == 1 && may_change(step);
        let Some(kept) = entries.iter().find(|step| !may_drop(step)) else { return Ok(Some(*position)) };
        Err(refusal(kept, action))
    }

    /// A step that failed last is tried again, and an earlier one was caught by the script.
    fn is_finished(&self, step: &JournalEntry) -> bool {
        step.status == StepStatus::Done || step.status == StepStatus::Failed && !self.remaining.is_empty()
    }
}

impl JournalCheck {
    fn stop(&self, state: &mut State, verdict: Result<Option<u32>>) -> Error {
        state.verdict.get_or_insert(verdict);
        self.body.abort(Error::failed("the check has ended"))
    }

    /// Takes each branch with its input. Returns their recorded values, or stops the body.
    fn replay(&self, kind: &str, name: &str, branches: &[(&str, Option<&Value>)]) -> Result<Vec<Value>> {
        let mut state = self.state.lock();
        let position = state.next_position;
        state.next_position += 1;
        let entries = state.remaining.get(&position).cloned().unwrap_or_default();
        if entries.is_empty() && branches.is_empty() {
            return Ok(Vec::new());
        }
        let by_branch = BTreeMap::from_iter(entries.iter().map(|step| (self.mask.text(&step.branch), step)));
        let recorded = Vec::from_iter(branches.iter().filter_map(|(branch, _)| by_branch.get(&self.mask.text(branch))));
        let is_same = |step: &JournalEntry| step.kind == kind && self.mask.text(&step.name) == self.mask.text(name);
        let has_failed = entries.iter().any(|step| step.status == StepStatus::Failed);
        // A branch may be added only where the journal ends, and none may be left out.
        let has_new_branch = recorded.len() < branches.len();
        let is_inserted = has_new_branch && !has_failed && state.remaining.len() > 1;
        if entries.is_empty() || !entries.iter().all(is_same) || recorded.len() < entries.len() || is_inserted {
            let action =
                if entries.iter().any(is_same) { "have other branches" } else { &format!("have {kind} \"{name}\"") };
            let verdict = state.differ(&self.mask.text(action));
            return Err(self.stop(&mut state, verdict));
        }

        state.remaining.remove(&position);
        for (branch, input) in branches {
            let Some(step) = by_branch.get(&self.mask.text(branch)).filter(|step| step.input.is_some()) else {
                continue;
            };
            let has_changed = step.input != input.map(|input| input_hash(input, &self.mask));
            if has_changed && (state.is_finished(step) || !may_change(step)) {
                return Err(self.stop(&mut state, Err(refusal(step, "give it another item, key or arguments"))));
            }
        }
        let failure = recorded.iter().find(|step| step.status == StepStatus::Failed && state.is_finished(step));
        if let Some(step) = failure {
            return Err(step.error.clone().unwrap_or_else(|| Error::failed("the step failed")));
        }
        if has_new_branch || !recorded.iter().all(|step| state.is_finished(step)) {
            return Err(self.stop(&mut state, Ok(None)));
        }
        recorded.iter().map(|step| self.store.decrypt_value(&step.value, &self.mask)).collect()
    }

    fn replay_one(&self, kind: &str, name: &str, input: Option<&Value>) -> Result<Value> {
        Ok(self.replay(kind, name, &[("", input)])?.pop().unwrap_or_default())
    }

    /// Stops the body if the next entry is an approval of something else, or by another permission.
    fn check_approval(&self, name: &str, by: Option<&str>, show: &Value) -> Result<()> {
        let mut state = self.state.lock();
        let Some([step]) = state.remaining.get(&state.next_position).map(Vec::as_slice) else { return Ok(()) };
        let tries = match step.status {
            StepStatus::Done if step.tries > 0 => step.tries - 1,
            StepStatus::Waiting => step.tries,
            _ => return Ok(()),
        };
        let fingerprint = fingerprint(&self.run_id, step.position, tries, show);
        let is_secret = self.mask.value(show.clone()) != *show;
        if step.kind != "approve"
            || step.name != name
            || self.store.has_approval(&self.run_id, &fingerprint, is_secret, by)?
        {
            return Ok(());
        }
        let verdict = state.differ("change its `show` or `by`");
        Err(self.stop(&mut state, verdict))
    }
}

#[async_trait]
impl Job for JournalCheck {
    async fn step(&self, name: &str, _: Arc<dyn StepFunction>, _: StepOptions) -> Result<Value> {
        self.replay_one("step", name, None)
    }

    async fn parallel(&self, name: &str, steps: Vec<BranchSpec>, _: usize, _: StepOptions) -> Result<Vec<Value>> {
        self.replay(
            "step",
            name,
            &Vec::from_iter(steps.iter().map(|spec| (spec.branch.as_str(), spec.argument.as_ref()))),
        )
    }

    async fn approve(&self, name: &str, by: Option<String>, show: Value, _: Duration) -> Result<Value> {
        self.check_approval(name, by.as_deref(), &show)?;
        self.replay_one("approve", name, None)
    }

    async fn sleep(&self, name: &str, _: Duration) -> Result<()> {
        self.replay_one("sleep", name, None).map(drop)
    }

    async fn wait(&self, name: &str, key: &str, _: Option<Duration>) -> Result<Value> {
        self.replay_one("wait", name, Some(&key.into()))
    }

    async fn flow(&self, name: &str, args: Value) -> Result<Value> {
        self.replay_one("flow", name, Some(&args))
    }
}
