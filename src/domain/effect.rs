//! Effects: what a host function, a tool or a model request does outside the script.
//!
//! [`Call::perform`] is the only way to run one. It applies the dry run, deferred approvals, the run's lease and a
//! test's fakes, so no effect has to remember them.

use std::sync::Arc;

use super::{Call, Event, Fakes};
use crate::error::Result;

/// What an effect does to the world.
#[derive(Clone)]
pub enum Impact {
    /// It only reads, so it also runs in a dry run.
    ReadOnly,
    /// It tells others about a change. A dry run skips it silently, and repeating it is harmless.
    Notification,
    /// It changes something. A dry run shows the text in its place, as in "write 12 bytes to a.txt".
    Change(String),
}

impl Impact {
    pub fn change_unless(is_read_only: bool, describe: impl FnOnce() -> String) -> Self {
        if is_read_only { Self::ReadOnly } else { Self::Change(describe()) }
    }
}

/// An action whose arguments and permissions have been checked, and that has not run yet.
pub trait Effect: Send + Sized {
    type Output;

    fn impact(&self) -> Impact;

    /// The result when a dry run skips the effect.
    fn dry_run(self) -> Result<Self::Output>;

    /// Runs in place of `run` under `hubrun test`. It must reach nothing outside the test's copy of the hub.
    fn fake(self, fakes: &Fakes) -> impl Future<Output = Result<Self::Output>> + Send;

    fn run(self) -> impl Future<Output = Result<Self::Output>> + Send;
}

/// An effect on the hub's own folder or database. A test has its own copy of both, so it needs no fake.
pub struct LocalEffect<T, Work> {
    pub impact: Impact,
    pub dry_run_result: T,
    pub work: Work,
}

impl<T: Send, Work: Future<Output = Result<T>> + Send> Effect for LocalEffect<T, Work> {
    type Output = T;

    fn impact(&self) -> Impact {
        self.impact.clone()
    }

    fn dry_run(self) -> Result<T> {
        Ok(self.dry_run_result)
    }

    async fn fake(self, _: &Fakes) -> Result<T> {
        self.work.await
    }

    async fn run(self) -> Result<T> {
        self.work.await
    }
}

impl Call {
    pub async fn perform<E: Effect>(self: &Arc<Self>, effect: E) -> Result<E::Output> {
        match effect.impact() {
            Impact::Notification if self.context.dry_run => return effect.dry_run(),
            Impact::Change(description) if self.context.dry_run => {
                self.context.emit(Event::ChangeSkipped { change: &self.context.mask.text(&description) });
                return effect.dry_run();
            }
            // The rare branches are boxed to keep every call's future small.
            Impact::Change(_) => Box::pin(self.prepare_for_change()).await?,
            Impact::ReadOnly | Impact::Notification => {}
        }
        match self.context.hub.fakes() {
            Some(fakes) => Box::pin(effect.fake(fakes)).await,
            None => effect.run().await,
        }
    }

    async fn prepare_for_change(self: &Arc<Self>) -> Result<()> {
        // Another process may have taken the run over while this one was paused.
        if let Some(run) = &self.context.run {
            run.check_lease()?;
        }
        let calls: Vec<_> = std::iter::successors(Some(self), |call| call.parent.as_ref()).collect();
        for call in &calls {
            if call.deferred_approval.lock().is_due() {
                self.context.hub.spend_deferred_approvals(call).await?;
            }
        }
        for call in calls {
            call.mark_changed();
        }
        Ok(())
    }
}
