//! The state of one replay, and how it reads and writes the run's journal.
//!
//! Every use of `job` follows the same pattern:
//!
//! 1. [`Replay::next_entries`] takes the next position, and checks that the journal has the same thing there.
//! 2. [`Replay::recorded_result`] returns the result if the entry has ended. Then there is nothing more to do.
//! 3. [`Replay::check_may_start_work`] stops here if the run is ending.
//! 4. The work is done, and [`Replay::finish_entry`] records its result.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::runner::FlowRunner;
use super::stop_reason::StopReason;
use crate::clock::{self, Millis};
use crate::domain::{ActiveRun, Call, Event, Flow, Limits, Observer, RequestContext, StepFunction};
use crate::error::{Error, Result};
use crate::secrets::Mask;
use crate::store::{JournalEntry, Lease, Run, StepStatus, Store, StoredValue};
use crate::value::{HumanDuration, Value, digest};

pub(super) struct Replay {
    pub runner: FlowRunner,
    /// The run as it was when the replay began. If it has an `error`, it is replayed only to undo its steps.
    pub run: Run,
    pub lease: Arc<Lease>,
    pub flow: Arc<Flow>,
    pub args: Value,
    pub mask: Mask,
    /// The call that the flow's body runs in. Its deadline is the run's.
    pub body: Arc<Call>,
    /// The first reason for which the body was aborted.
    pub stop_reason: OnceLock<StopReason>,
    /// When the run is due again, if it stopped in a `job.sleep` or a backoff.
    pub wake_at: Mutex<Option<Millis>>,
    /// Since when the body has run without using `job`. It is `None` during a use of `job`, and during undo.
    pub outside_steps_since: Mutex<Option<Instant>>,
    /// The finished steps to undo if the run fails.
    pub undoable_steps: Mutex<Vec<UndoableStep>>,
    /// The journal's entries that the replay has not reached yet, by position.
    unreplayed: Mutex<BTreeMap<u32, Vec<JournalEntry>>>,
    next_position: AtomicU32,
    /// The step whose result was written with `Durability::WithNextWrite`, until that write.
    unwritten: Mutex<Option<JournalEntry>>,
}

pub(super) struct UndoableStep {
    pub step: JournalEntry,
    pub undo: Arc<dyn StepFunction>,
    pub timeout: Duration,
}

/// What a write to the journal must survive.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Durability {
    /// A crash of the process.
    Normal,
    /// A power cut too.
    Synced,
    /// Nothing yet. A step's result shares a commit with the next step's start, which saves a round trip to
    /// PostgreSQL. Nothing can act on the result before that, since the script has no effects between its steps.
    WithNextWrite,
}

impl Replay {
    /// Loads the run's scripts, arguments and journal.
    pub fn open(runner: FlowRunner, run: Run, lease: Arc<Lease>, observer: Option<Observer>) -> Result<Self> {
        let version = runner.pinned_scripts.open(&run)?;
        let mask = runner.pinned_scripts.mask(&run.caller);
        let flow = version.flow;
        let mut args = runner.store.decrypt_value(&run.args, &mask)?;
        flow.params.visit_secrets(&mut args, &mut |secret| mask.add_argument(secret));

        let mut unreplayed = BTreeMap::<_, Vec<_>>::new();
        for step in runner.store.steps(&run.id)? {
            unreplayed.entry(step.position).or_default().push(step);
        }

        let context = RequestContext {
            hub: version.hub,
            caller: Arc::new(run.caller.clone()),
            mask: mask.clone(),
            elicitor: None,
            client: None,
            observer,
            dry_run: run.dry_run,
            trigger: Some(run.trigger.clone()),
            span: run.span(),
            run: Some(Arc::new(LeasedRun { store: runner.store.clone(), lease: lease.clone() })),
        };
        let timeout = match flow.timeout {
            Some(timeout) if run.error.is_none() => timeout,
            // A run that is being undone has to be replayed even when its time is up.
            _ => HumanDuration::MAX,
        };
        let cancel = runner.shutdown.stopping.child_token();
        let mut body = Call::new(run.call.clone(), Arc::new(context), None, cancel, timeout);
        body.params = Some(flow.params.clone());
        body.deadline = Instant::now() + timeout.saturating_sub(run.active_time);

        Ok(Self {
            runner,
            run,
            lease,
            flow,
            args,
            mask,
            body: Arc::new(body),
            stop_reason: OnceLock::new(),
            wake_at: Mutex::default(),
            outside_steps_since: Mutex::new(Some(Instant::now())),
            undoable_steps: Mutex::default(),
            unreplayed: Mutex::new(unreplayed),
            next_position: AtomicU32::new(0),
            unwritten: Mutex::default(),
        })
    }

    pub fn limits(&self) -> &Limits {
        self.body.context.hub.limits()
    }

    /// Aborts the body with an error that the script cannot catch, and returns that error. The first reason wins.
    pub fn abort_body(&self, reason: StopReason) -> Error {
        let first_reason = self.stop_reason.get_or_init(|| reason);
        self.body.abort(first_reason.error().clone())
    }

    /// Advances to the next position, and returns an entry for each of `branches`: the recorded one, or a new one.
    /// Fails the run if the journal shows that an earlier replay took another path.
    pub fn next_entries(&self, kind: &str, name: &str, branches: &[&str]) -> Result<Vec<JournalEntry>, StopReason> {
        let position = self.next_position.fetch_add(1, Ordering::Relaxed);
        let name = self.mask.text(name);
        let branches: Vec<_> = branches.iter().map(|branch| self.mask.text(branch)).collect();
        let mut unreplayed = self.unreplayed.lock();
        let recorded = unreplayed.remove(&position).unwrap_or_default();

        let conflicting_entry = if recorded.is_empty() && !branches.is_empty() {
            // New work may begin only at the end of the journal.
            unreplayed.values().flatten().next()
        } else {
            let branch_names: HashSet<&str> = branches.iter().map(AsRef::as_ref).collect();
            recorded.iter().find(|step| {
                step.kind != kind
                    || self.mask.text(&step.name) != name
                    || !branch_names.contains(&*self.mask.text(&step.branch))
            })
        };
        if let Some(expected) = conflicting_entry {
            return Err(replay_mismatch(expected, &format!("{kind} \"{name}\"")));
        }

        let mut recorded_by_branch: BTreeMap<_, _> =
            recorded.into_iter().map(|step| (self.mask.text(&step.branch).into_owned(), step)).collect();
        let entries = branches.iter().map(|branch| {
            recorded_by_branch.remove(branch.as_ref()).unwrap_or_else(|| new_entry(position, kind, &name, branch))
        });
        Ok(entries.collect())
    }

    /// Like [`Self::next_entries`], for a use of `job` that has no branches.
    pub fn next_entry(&self, kind: &str, name: &str) -> Result<JournalEntry, StopReason> {
        Ok(self.next_entries(kind, name, &[""])?.remove(0))
    }

    pub fn is_next_entry_recorded(&self) -> bool {
        self.unreplayed.lock().contains_key(&self.next_position.load(Ordering::Relaxed))
    }

    /// Fails the run if the body has returned before it reached every entry of the journal.
    pub fn check_fully_replayed(&self) -> Result<(), StopReason> {
        match self.unreplayed.lock().values().flatten().next() {
            Some(expected) => Err(replay_mismatch(expected, "its end")),
            None => Ok(()),
        }
    }

    /// Returns the result of an entry that has ended, or `None` if its work is still to be done.
    pub fn recorded_result(&self, step: &JournalEntry) -> Option<Result<Value, StopReason>> {
        let error = || step.error.clone().unwrap_or_else(|| Error::failed("the step failed"));
        // This also adds the step's secrets to the mask.
        let value = || self.runner.store.decrypt_value(&step.value, &self.mask).map_err(StopReason::from);
        match step.status {
            StepStatus::Running | StepStatus::Waiting => None,
            StepStatus::Failed => Some(value().and_then(|_| Err(StopReason::Raised(error())))),
            StepStatus::Unknown => Some(Err(StopReason::Fatal(error()))),
            StepStatus::Done | StepStatus::Undone | StepStatus::UndoFailed => Some(value()),
        }
    }

    /// Call this before any work that the journal has no result for.
    pub fn check_may_start_work(&self) -> Result<(), StopReason> {
        if let Some(reason) = self.stop_reason.get() {
            return Err(reason.clone());
        }
        if let Some(run_error) = &self.run.error {
            return Err(StopReason::Fatal(run_error.clone()));
        }
        if self.runner.shutdown.draining.is_cancelled() {
            return Err(StopReason::interrupted());
        }
        self.body.check().map_err(StopReason::Fatal)
    }

    /// Writes an entry to the journal. If the run has been ordered to end, an entry that is `Running` is refused.
    pub fn write_entry(&self, step: &JournalEntry, durability: Durability) -> Result<(), StopReason> {
        if durability == Durability::WithNextWrite {
            *self.unwritten.lock() = Some(step.clone());
            return Ok(());
        }
        match self.write_with_unwritten(Some(step), durability)? {
            Some(run_error) if step.status == StepStatus::Running => Err(StopReason::Fatal(run_error)),
            _ => Ok(()),
        }
    }

    /// Call this before anything but a single step follows a step.
    pub fn flush_journal(&self) -> Result<()> {
        self.write_with_unwritten(None, Durability::Normal).map(drop)
    }

    fn write_with_unwritten(&self, step: Option<&JournalEntry>, durability: Durability) -> Result<Option<Error>> {
        let write = |steps: &[&JournalEntry]| {
            self.runner.store.write_steps(&self.lease, steps, durability == Durability::Synced)
        };
        let mut unwritten = self.unwritten.lock();
        let Some(previous) = unwritten.as_ref() else {
            drop(unwritten);
            return step.map_or(Ok(None), |step| write(&[step]));
        };
        let end_reason = write(&Vec::from_iter([previous].into_iter().chain(step)))?;
        *unwritten = None;
        Ok(end_reason)
    }

    /// Records how an entry ended, and returns the result that every later replay will get too.
    pub fn finish_entry(
        &self,
        step: &mut JournalEntry,
        result: Result<Value>,
        durability: Durability,
    ) -> Result<Value, StopReason> {
        self.finish_entry_with(step, result, durability, &[])
    }

    /// A replay does not run the step, so it learns the step's `secrets` from the entry.
    pub fn finish_entry_with(
        &self,
        step: &mut JournalEntry,
        result: Result<Value>,
        durability: Durability,
        secrets: &[String],
    ) -> Result<Value, StopReason> {
        let result = result.map_err(|error| self.mask.error(error));
        step.duration_ms = Some(clock::now() - step.started);
        step.interruptions = 0;
        step.error = result.as_ref().err().cloned();
        step.status = if result.is_ok() { StepStatus::Done } else { StepStatus::Failed };
        let value = result.as_ref().unwrap_or(&Value::Null);
        step.value = self.runner.store.encrypt_value_with(value, &self.mask, secrets)?;
        self.write_entry(step, durability)?;
        self.emit_step_ended(step, step.error.as_ref());
        result.map_err(StopReason::Raised)
    }

    pub fn emit_step_ended(&self, step: &JournalEntry, error: Option<&Error>) {
        let duration = Duration::from_millis((clock::now() - step.started).unsigned_abs());
        self.body.context.emit(Event::StepEnded { name: &step.label(), duration, error });
    }
}

/// It is a hash of the masked value, so that a secret cannot be guessed from it.
pub(super) fn input_hash(input: &Value, mask: &Mask) -> String {
    format!("{:.16}", digest([mask.value(input.clone()).to_string()]))
}

fn new_entry(position: u32, kind: &str, name: &str, branch: &str) -> JournalEntry {
    JournalEntry {
        position,
        branch: branch.to_owned(),
        kind: kind.to_owned(),
        name: name.to_owned(),
        input: None,
        status: StepStatus::Waiting,
        tries: 0,
        once: false,
        interruptions: 0,
        retry_at: None,
        undoable: false,
        value: StoredValue::default(),
        error: None,
        started: clock::now(),
        duration_ms: None,
    }
}

fn replay_mismatch(expected: &JournalEntry, reached: &str) -> StopReason {
    let message =
        format!("the replay reached {reached} where the journal has {} \"{}\"", expected.kind, expected.label());
    let hint = "a flow's path may depend only on its arguments and on the values that its steps return";
    StopReason::Fatal(Error::failed(message).hint(hint))
}

/// Lets the effects in a step check that this process still owns the run's lease.
struct LeasedRun {
    store: Arc<Store>,
    lease: Arc<Lease>,
}

impl ActiveRun for LeasedRun {
    fn id(&self) -> &str {
        &self.lease.run
    }

    fn lease_owner(&self) -> &str {
        &self.lease.owner
    }

    fn check_lease(&self) -> Result<()> {
        self.store.heartbeat(&self.lease).map(drop)
    }
}
