//! `job`: each use is answered from the journal if it is there, and done and written down if it is not.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;

use super::{Runner, SHORT_SLEEP};
use crate::clock::{self, Millis};
use crate::domain::{
    ActiveRun, BranchSpec, Call, DefinitionKind, Event, Flow, Job, Observer, RequestContext, StepFunction, StepOptions,
};
use crate::error::{Error, ErrorKind, Result};
use crate::secrets::Mask;
use crate::store::{
    ApprovalOutcome, ApprovalRequest, Lease, Run, Step, StepStatus, Store, StoredValue, Wait, WaitReason,
};
use crate::value::{HumanDuration, Value, digest, json};

/// Uses of `job`.
const QUICK_TO_REPLAY: u32 = 32;
const IN_PLACE_PER_STEP: Duration = Duration::from_millis(10);

/// Why a use of `job` gave no value, from the least final to the most.
#[derive(Clone)]
pub(super) enum Break {
    Waiting(Wait),
    /// A step failed. This alone can be caught by the script.
    Raised(Error),
    /// The hub is stopping.
    Interrupted(Error),
    /// The journal cannot be read or written.
    Stalled(Error),
    Fatal(Error),
}

impl From<Error> for Break {
    fn from(trouble: Error) -> Self {
        Self::Stalled(trouble)
    }
}

impl Break {
    pub fn interrupted() -> Self {
        Self::Interrupted(Error::new(ErrorKind::Cancelled, "the hub is stopping"))
    }

    fn parts(&self) -> (u8, &Error) {
        match self {
            Self::Waiting(wait) => (0, &wait.explanation),
            Self::Raised(error) => (1, error),
            Self::Interrupted(error) => (2, error),
            Self::Stalled(error) => (3, error),
            Self::Fatal(error) => (4, error),
        }
    }
}

struct LeasedRun {
    store: Arc<Store>,
    lease: Arc<Lease>,
}

impl ActiveRun for LeasedRun {
    fn id(&self) -> &str {
        &self.lease.run
    }

    fn check_lease(&self) -> Result<()> {
        self.store.heartbeat(&self.lease).map(drop)
    }
}

/// A finished step, the function that undoes it, and how long that may take.
type Undo = (Step, Arc<dyn StepFunction>, Duration);

pub(super) struct Journal {
    pub runner: Runner,
    pub run: Run,
    pub lease: Arc<Lease>,
    pub flow: Arc<Flow>,
    pub args: Value,
    pub mask: Mask,
    /// The call that the body runs in. Its deadline is the run's.
    pub body: Arc<Call>,
    pub stop: OnceLock<Break>,
    pub wake: Mutex<Option<Millis>>,
    /// Since when the body has run without using `job`.
    pub thinking_since: Mutex<Option<Instant>>,
    pub undos: Mutex<Vec<Undo>>,
    /// The entries that the replay has not reached yet, by position.
    past: Mutex<BTreeMap<u32, Vec<Step>>>,
    position: AtomicU32,
}

impl Journal {
    pub fn open(runner: Runner, run: Run, lease: Arc<Lease>, observer: Option<Observer>) -> Result<Self> {
        let (version, mask) = (runner.versions.open(&run)?, runner.versions.mask(&run.caller));
        let flow = version.flow;
        let mut args = runner.store.open_value(&run.args, &mask)?;
        flow.params.visit_secrets(&mut args, &mut |secret| mask.add_argument(secret));
        let mut past = BTreeMap::<_, Vec<_>>::new();
        for step in runner.store.steps(&run.id)? {
            past.entry(step.position).or_default().push(step);
        }
        let caller = Arc::new(run.caller.clone());
        let context = RequestContext {
            hub: version.hub,
            caller,
            mask: mask.clone(),
            elicitor: None,
            observer,
            dry_run: run.dry_run,
            run: Some(Arc::new(LeasedRun { store: runner.store.clone(), lease: lease.clone() })),
        };
        // A run that is being undone has to be replayed even when its time is up.
        let timeout = flow.timeout.filter(|_| run.error.is_none()).unwrap_or(HumanDuration::MAX);
        let mut body =
            Call::new(run.call.clone(), Arc::new(context), None, runner.shutdown.stopping.child_token(), timeout);
        body.params = Some(flow.params.clone());
        body.deadline = Instant::now() + timeout.saturating_sub(run.worked);
        Ok(Self {
            runner,
            run,
            lease,
            flow,
            args,
            mask,
            body: Arc::new(body),
            stop: OnceLock::new(),
            wake: Mutex::default(),
            thinking_since: Mutex::new(Some(Instant::now())),
            undos: Mutex::default(),
            past: Mutex::new(past),
            position: AtomicU32::new(0),
        })
    }

    pub fn halt(&self, stop: Break) -> Error {
        self.body.abort(self.stop.get_or_init(|| stop).parts().1.clone())
    }

    /// Turns what a use of `job` gave into what the script sees.
    async fn answer<T>(&self, work: impl Future<Output = Result<T, Break>>) -> Result<T> {
        *self.thinking_since.lock() = None;
        let result = work.await;
        *self.thinking_since.lock() = Some(Instant::now());
        result.map_err(|stop| if let Break::Raised(error) = stop { error } else { self.halt(stop) })
    }

    /// The next position's entries, one for each of `branches`: as the journal has them, or else new.
    fn next(&self, kind: &str, name: &str, branches: &[&str]) -> Result<Vec<Step>, Break> {
        let (position, name) = (self.position.fetch_add(1, Ordering::Relaxed), self.mask.text(name));
        let branches: Vec<_> = branches.iter().map(|branch| self.mask.text(branch)).collect();
        let mut past = self.past.lock();
        let written = past.remove(&position).unwrap_or_default();
        let wanted: HashSet<&str> = branches.iter().map(AsRef::as_ref).collect();
        let other = written.iter().find(|step| {
            step.kind != kind || self.mask.text(&step.name) != name || !wanted.contains(&*self.mask.text(&step.branch))
        });
        let skipped = || past.values().flatten().next().filter(|_| written.is_empty() && !branches.is_empty());
        if let Some(expected) = other.or_else(skipped) {
            return Err(left_the_path(expected, &format!("{kind} \"{name}\"")));
        }
        let mut written: BTreeMap<_, _> =
            written.into_iter().map(|step| (self.mask.text(&step.branch).into_owned(), step)).collect();
        let new = |branch: &str| Step {
            position,
            branch: branch.to_owned(),
            kind: kind.to_owned(),
            name: name.to_string(),
            status: StepStatus::Waiting,
            tries: 0,
            undoable: false,
            value: StoredValue::default(),
            error: None,
            started: clock::now(),
            duration_ms: None,
        };
        Ok(branches.iter().map(|branch| written.remove(branch.as_ref()).unwrap_or_else(|| new(branch))).collect())
    }

    fn next_one(&self, kind: &str, name: &str) -> Result<Step, Break> {
        Ok(self.next(kind, name, &[""])?.remove(0))
    }

    pub fn check_nothing_skipped(&self) -> Result<(), Break> {
        self.past.lock().values().flatten().next().map_or(Ok(()), |expected| Err(left_the_path(expected, "its end")))
    }

    async fn side_by_side(
        &self,
        name: &str,
        wanted: Vec<BranchSpec>,
        limit: usize,
        options: StepOptions,
    ) -> Result<Vec<Value>, Break> {
        let steps = self.next("step", name, &wanted.iter().map(|one| one.branch.as_str()).collect::<Vec<_>>())?;
        let mut stopping = steps.iter().any(|step| step.status == StepStatus::Failed);
        let (mut values, mut breaks) = (vec![Value::Null; steps.len()], Vec::new());
        let (mut queue, mut under_way, options) =
            (steps.into_iter().zip(wanted).enumerate(), FuturesUnordered::new(), &options);
        loop {
            while under_way.len() < limit
                && let Some((index, (step, one))) =
                    queue.find(|(_, (step, _))| !stopping || step.status != StepStatus::Waiting)
            {
                under_way.push(async move { (index, self.perform(step, one, options, true).await) });
            }
            match under_way.next().await {
                Some((index, Ok(value))) => values[index] = value,
                Some((index, Err(stop))) => {
                    stopping |= !matches!(stop, Break::Waiting(_));
                    breaks.push((index, stop));
                }
                None => break,
            }
        }
        // The choice must not depend on timing, or a replay could raise another error.
        let worst = breaks.into_iter().max_by_key(|(index, stop)| (stop.parts().0, std::cmp::Reverse(*index)));
        worst.map_or(Ok(values), |(_, stop)| Err(stop))
    }

    fn wait_for_person(&self, name: &str, by: Option<&str>, show: Value, within: Duration) -> Result<Value, Break> {
        let is_journalled = self.past.lock().contains_key(&self.position.load(Ordering::Relaxed));
        let mut step = self.next_one("approve", name)?;
        if let Some(result) = self.replayed(&step) {
            return result;
        }
        self.may_go_on()?;
        // One that already waits is let be, whatever the limit is now.
        if self.body.context.hub.limits().check_result(&show).is_err() && !is_journalled {
            let error = self.body.context.hub.limits().too_large("the approval's `show`");
            return self.conclude(&mut step, Err(error), false);
        }
        if self.run.dry_run {
            self.body.context.emit(Event::ApprovalSkipped { name: &step.name, show: &self.mask.value(show) });
            return self.conclude(&mut step, Ok(json!({ "by": null, "time": null })), false);
        }
        let verdict = self.runner.store.ask_approval(ApprovalRequest {
            // If a replay would show something else, that has not been approved.
            fingerprint: digest([format!("{}:{}:{}:{show}", self.run.id, step.position, step.tries)]),
            is_secret: self.mask.value(show.clone()) != show,
            caller: &self.run.caller,
            tool: &DefinitionKind::Flow.qualify(&self.flow.name),
            step: Some(&step.name),
            source: self.flow.source.label(),
            args: self.mask.value(show),
            by,
            within,
            run: Some(&self.run.id),
        })?;
        let decision = match verdict {
            ApprovalOutcome::Waiting(pending) => {
                self.write(&step, false)?;
                if pending[0].is_new {
                    self.body.context.hub.notify("approval", pending[0].notification_text(), &pending[0].id);
                }
                return Err(Break::Waiting(Wait::for_held_call(pending[0].held_error())));
            }
            ApprovalOutcome::Granted(granted) => {
                Ok(json!({ "by": granted[0].decided_by, "time": granted[0].decided.map(clock::format) }))
            }
            ApprovalOutcome::Refused(reason) => Err(reason),
        };
        step.tries += 1;
        self.conclude(&mut step, decision, false)
    }

    /// Waking a run replays it, which takes longer with each step. A flow that polls would cost the square of its
    /// rounds, so a sleep that is short beside the journal is spent in place.
    async fn sleep_in_place(&self, position: u32, left: Duration) {
        let is_short = position >= QUICK_TO_REPLAY && left <= SHORT_SLEEP.min(IN_PLACE_PER_STEP * position);
        // The body's deadline stands still only between replays, so this may cost a hundredth of the timeout.
        let has_room = self.flow.timeout.is_none_or(|timeout| *self.lease.slept.lock() + left <= timeout / 100);
        if is_short && has_room && !left.is_zero() {
            let began = Instant::now();
            let sleep = self.runner.shutdown.draining.run_until_cancelled(clock::sleep(left));
            self.body.cancel.run_until_cancelled(sleep).await;
            *self.lease.slept.lock() += began.elapsed();
        }
    }

    async fn wait_for_time(&self, name: &str, duration: Duration) -> Result<Value, Break> {
        let mut step = self.next_one("sleep", name)?;
        if let Some(result) = self.replayed(&step) {
            return result;
        }
        self.may_go_on()?;
        let until = step.started + duration.as_millis() as Millis;
        if self.run.dry_run {
            self.body.context.emit(Event::Skipped { change: &format!("sleep for {}", HumanDuration(duration)) });
        } else if until > clock::now() {
            self.write(&step, false)?;
            self.sleep_in_place(step.position, clock::time_until(until)).await;
        }
        if !self.run.dry_run && until > clock::now() {
            *self.wake.lock() = Some(until);
            let asleep = format!("run {} sleeps in \"{}\" until {}", self.run.id, step.name, clock::format(until));
            let how = format!(
                "a running `hubrun serve` then carries it on, and so does `hubrun runs resume {}`",
                self.run.id
            );
            let explanation = Error::new(ErrorKind::Held, asleep).hint(how);
            return Err(Break::Waiting(Wait::new(WaitReason::Sleep, explanation)));
        }
        step.tries = 1;
        self.conclude(&mut step, Ok(Value::Null), false)
    }
}

fn left_the_path(expected: &Step, reached: &str) -> Break {
    let message =
        format!("the replay reached {reached} where the journal has {} \"{}\"", expected.kind, expected.label());
    Break::Fatal(
        Error::failed(message)
            .hint("a flow's path may depend only on its arguments and on the values that its steps return"),
    )
}

#[async_trait]
impl Job for Journal {
    async fn step(&self, name: &str, work: Arc<dyn StepFunction>, options: StepOptions) -> Result<Value> {
        let wanted = BranchSpec { branch: String::new(), work, argument: None };
        self.answer(async { self.perform(self.next_one("step", name)?, wanted, &options, false).await }).await
    }

    async fn parallel(
        &self,
        name: &str,
        steps: Vec<BranchSpec>,
        limit: usize,
        options: StepOptions,
    ) -> Result<Vec<Value>> {
        self.answer(self.side_by_side(name, steps, limit, options)).await
    }

    async fn approve(&self, name: &str, by: Option<String>, show: Value, within: Duration) -> Result<Value> {
        self.answer(async { self.wait_for_person(name, by.as_deref(), show, within) }).await
    }

    async fn sleep(&self, name: &str, duration: Duration) -> Result<()> {
        self.answer(self.wait_for_time(name, duration)).await.map(drop)
    }

    async fn flow(&self, name: &str, args: Value) -> Result<Value> {
        let wanted = BranchSpec {
            branch: String::new(),
            work: Arc::new(Child(DefinitionKind::Flow.qualify(name))),
            argument: Some(args),
        };
        let options = StepOptions {
            retries: 0,
            backoff: Duration::ZERO,
            timeout: HumanDuration::MAX,
            once: false,
            undo: None,
            pivot: false,
        };
        self.answer(async { self.perform(self.next_one("flow", name)?, wanted, &options, false).await }).await
    }
}

/// A child run is a step that calls the flow through the gate. The step's key finds the same child every time.
struct Child(String);

#[async_trait]
impl StepFunction for Child {
    async fn call(&self, call: Arc<Call>, args: Option<Value>, _among_others: bool) -> Result<Value> {
        Ok(call.context.hub.call(&call, &self.0, args.unwrap_or_default()).await?.value)
    }
}
