//! The periodic background work of a long-lived process.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Hub;
use crate::clock::{self, Millis};
use crate::domain::Dispatcher;
use crate::error::{Context, RepeatingErrorLog, Result};

const TASK_INTERVAL: Duration = Duration::from_millis(200);
const COUNT_INTERVAL: Duration = Duration::from_secs(10);
const PRUNE_INTERVAL: Duration = Duration::from_secs(600);

impl Hub {
    /// Imports audit files, deletes what is old, and picks up the grants and connections that other processes change.
    pub(crate) fn spawn_maintenance(&self) {
        let mut last_access_version = self.store().access_version().ok();
        let mut last_pruned = None;
        self.spawn_periodic(move |hub| {
            hub.store().detect_state_loss()?;
            let access_version = Some(hub.store().access_version()?);
            if access_version != last_access_version {
                last_access_version = access_version;
                hub.refresh_connections()?;
                hub.0.changes.send_replace(());
            }
            hub.store().import_audit_files()?;
            hub.prune_audit_if_due(&mut last_pruned)
        });
        let mut last_counted = Instant::now();
        self.spawn_periodic(move |hub| {
            if last_counted.elapsed() > COUNT_INTERVAL && !hub.store().count_new_calls()? {
                last_counted = Instant::now();
            }
            Ok(())
        });
        let mut last_finished = None;
        self.spawn_periodic(move |hub| hub.delete_old_state_if_due(&mut last_finished));
    }

    /// Works for a part of each interval, so that a large backlog leaves the database to others in between.
    fn delete_old_state_if_due(&self, last_finished: &mut Option<Instant>) -> Result<()> {
        let retention = self.snapshot().limits().run_retention;
        let interval = retention.map_or(PRUNE_INTERVAL, |retention| PRUNE_INTERVAL.min(retention.0));
        if last_finished.is_some_and(|time| time.elapsed() < interval) {
            return Ok(());
        }
        let began = Instant::now();
        while began.elapsed() < TASK_INTERVAL / 2 {
            if !self.delete_old_state()? {
                *last_finished = Some(Instant::now());
                break;
            }
        }
        Ok(())
    }

    /// Deletes one batch, and returns whether there may be more.
    pub(crate) fn delete_old_state(&self) -> Result<bool> {
        let has_more_runs = match self.snapshot().limits().run_retention {
            Some(retention) => self.store().delete_old_runs(clock::now() - retention.0.as_millis() as Millis)?,
            None => false,
        };
        Ok(self.store().delete_expired()? || has_more_runs)
    }

    fn prune_audit_if_due(&self, last_pruned: &mut Option<Instant>) -> Result<()> {
        let Some(retention) = self.snapshot().limits().audit_retention else { return Ok(()) };
        if last_pruned.is_none_or(|time| time.elapsed() > PRUNE_INTERVAL.min(retention.0)) {
            *last_pruned = Some(Instant::now());
            self.store().prune_audit(clock::now() - retention.0.as_millis() as Millis)?;
        }
        Ok(())
    }

    /// Runs `task` on a blocking thread again and again, until the hub closes.
    /// An error is logged when it first occurs, and not again while it repeats.
    pub(super) fn spawn_periodic(&self, task: impl FnMut(&Hub) -> Result<()> + Send + 'static) {
        let hub = self.clone();
        let task = Arc::new(Mutex::new(task));
        self.0.background.spawn(async move {
            let mut error_log = RepeatingErrorLog::default();
            while tokio::time::timeout(TASK_INTERVAL, hub.0.shutdown.draining.cancelled()).await.is_err() {
                let hub = hub.clone();
                let task = task.clone();
                let joined = tokio::task::spawn_blocking(move || task.lock()(&hub)).await;
                error_log.record(&joined.context(|| "upkeep failed").flatten());
            }
        });
    }
}
