//! What a long-lived process does between calls.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Hub, Request};
use crate::clock::{self, Millis};
use crate::domain::{DefinitionKind, Dispatcher, Flow, Schedule};
use crate::error::{Context, Error, Result};
use crate::store::AuditRow;
use crate::value::json;

const EVERY: Duration = Duration::from_millis(200);
const PRUNE_EVERY: Duration = Duration::from_secs(600);

impl Hub {
    /// Folds and prunes the audit log, and notices grants and connections that other processes change.
    pub(crate) fn spawn_maintenance(&self) {
        let (mut grants, mut pruned) = (self.store().access_version().ok(), None::<Instant>);
        self.repeat(move |hub| {
            hub.store().detect_state_loss()?;
            let now = Some(hub.store().access_version()?);
            if std::mem::replace(&mut grants, now) != grants {
                hub.refresh_connections()?;
                hub.0.changes.send_replace(());
            }
            hub.store().import_audit_files()?;
            if let Some(keep) = hub.snapshot().limits().audit_retention
                && pruned.is_none_or(|then| then.elapsed() > PRUNE_EVERY.min(keep.0))
            {
                pruned = Some(Instant::now());
                hub.store().prune_audit(clock::now() - keep.0.as_millis() as Millis)?;
            }
            Ok(())
        });
    }

    /// Carries on waiting and interrupted runs, and starts scheduled ones.
    pub(crate) fn spawn_scheduler(&self) -> Result<()> {
        let presence = self.store().register_as_server()?;
        self.repeat(move |hub| {
            let _kept_while_this_repeats = &presence;
            hub.runner().resume_due_runs()?;
            let snapshot = hub.snapshot();
            let scheduled = snapshot.catalog().flows.values().filter_map(|flow| Some((flow, flow.schedule.as_ref()?)));
            { scheduled }.try_for_each(|(flow, schedule)| hub.start_if_due(flow, schedule))
        });
        Ok(())
    }

    /// A trouble is logged when it begins, and not again while it lasts.
    fn repeat(&self, chore: impl FnMut(&Hub) -> Result<()> + Send + 'static) {
        let (hub, chore) = (self.clone(), Arc::new(parking_lot::Mutex::new(chore)));
        self.0.background.spawn(async move {
            let mut last = None::<Error>;
            while tokio::time::timeout(EVERY, hub.0.shutdown.draining.cancelled()).await.is_err() {
                let (hub, chore) = (hub.clone(), chore.clone());
                let trouble = tokio::task::spawn_blocking(move || chore.lock()(&hub))
                    .await
                    .context(|| "upkeep failed")
                    .flatten()
                    .err();
                trouble
                    .iter()
                    .filter(|trouble| last.as_ref() != Some(trouble))
                    .for_each(|trouble| tracing::error!("{trouble}"));
                last = trouble;
            }
        });
    }

    /// Any number of missed slots make one run.
    fn start_if_due(&self, flow: &Arc<Flow>, schedule: &Schedule) -> Result<()> {
        let (store, now) = (self.store(), clock::now());
        let state = store.schedule(&flow.name, &schedule.identity())?;
        let Some(slot) = schedule.next_after(state.last_slot).filter(|slot| *slot <= now && !state.paused) else {
            return Ok(());
        };
        if !store.claim_schedule_slot(&flow.name, state.last_slot, now)? {
            return Ok(());
        }
        if store.has_open_run(&flow.name)? {
            let reason = format!("the slot at {} is skipped: the last run has not ended", schedule.show(slot));
            tracing::warn!("flow \"{}\": {reason}", flow.name);
            let row = AuditRow::new(&flow.unattended_caller(), DefinitionKind::Flow.qualify(&flow.name));
            return store.record_now(&AuditRow {
                args: "{}".into(),
                outcome: "cancelled".into(),
                reason: Some(reason),
                ..row
            });
        }
        let (hub, flow) = (self.clone(), flow.clone());
        self.0.shutdown.work.spawn(async move {
            match hub
                .request(Request::new(flow.unattended_caller(), &DefinitionKind::Flow.qualify(&flow.name), json!({})))
                .await
            {
                Ok(_) => tracing::info!("the scheduled run of flow \"{}\" is done", flow.name),
                // A run that began tells of its own failure.
                Err(error) if error.run().is_some() => {
                    tracing::warn!("the scheduled run of flow \"{}\": {error}", flow.name)
                }
                Err(error) => {
                    let text = format!("the scheduled run of flow \"{}\" could not start: {error}", flow.name);
                    tracing::error!("{text}");
                    hub.snapshot().notify("run_failed", text, &flow.name);
                }
            }
        });
        Ok(())
    }
}
