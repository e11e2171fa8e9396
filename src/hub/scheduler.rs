//! A server's scheduler: it resumes the runs and conversations that are due, and starts scheduled flows.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use super::Hub;
use super::request::HubRequest;
use crate::clock::{self, Millis};
use crate::domain::{DefinitionKind, Dispatcher, Flow, Schedule, Trigger, TriggerKind};
use crate::error::{Error, ErrorKind, Result};
use crate::store::{AuditRow, RunStatus, ScheduleState, SlotClaim};
use crate::value::json;

impl Hub {
    /// Registers this process as a server, and runs the scheduler until the hub closes.
    pub(crate) fn spawn_scheduler(&self) -> Result<()> {
        let registration = self.store().register_as_server()?;
        let hub = self.clone();
        self.0.background.spawn(async move { hub.flow_runner().serve_queue(|| hub.snapshot().limits().calls).await });
        let mut resets = HashMap::new();
        self.spawn_periodic(move |hub| {
            // This moves the registration into the closure, so that it lasts as long as the scheduler.
            let _registration = &registration;
            hub.spawn_due_conversations()?;
            let snapshot = hub.snapshot();
            for flow in snapshot.catalog().flows.values() {
                if let Some(schedule) = &flow.schedule {
                    let state = hub.store().schedule(&flow.name, &schedule.identity())?;
                    if state.is_reset {
                        warn_if_contested(&mut resets, flow, schedule);
                    }
                    hub.start_if_due(flow, schedule, &state)?;
                }
            }
            Ok(())
        });
        Ok(())
    }

    /// Starts one run, however many slots were missed.
    fn start_if_due(&self, flow: &Arc<Flow>, schedule: &Schedule, state: &ScheduleState) -> Result<()> {
        let store = self.store();
        let now = clock::now();
        let Some(slot) = schedule.next_after(state.last_slot) else { return Ok(()) };
        if slot > now || state.paused {
            return Ok(());
        }
        let skipped = skipped_slot_row(flow, schedule, slot);
        match store.claim_schedule_slot(&flow.name, state, &skipped)? {
            SlotClaim::Taken => {}
            SlotClaim::Skipped => tracing::warn!("flow \"{}\": {}", flow.name, skipped.reason.unwrap_or_default()),
            SlotClaim::Claimed { run_key } => {
                let hub = self.clone();
                let flow = flow.clone();
                self.0.shutdown.work.spawn(async move { hub.run_scheduled_flow(&flow, slot, run_key).await });
            }
        }
        Ok(())
    }

    async fn run_scheduled_flow(&self, flow: &Flow, slot: Millis, run_key: String) {
        let name = &flow.name;
        let tool = DefinitionKind::Flow.qualify(name);
        let request = HubRequest::new(flow.unattended_caller(), &tool, json!({}))
            .triggered_by(Trigger::new(TriggerKind::Schedule, slot));
        let began = Instant::now();
        match self.request(HubRequest { idempotency_key: Some(run_key.clone()), ..request }).await {
            Ok(_) => tracing::info!("the scheduled run of flow \"{name}\" is done"),
            Err(error) if error.kind() == ErrorKind::Held && error.run().is_some() => {
                tracing::info!("the scheduled run of flow \"{name}\": {error}");
            }
            Err(error) if error.run().is_some() => {
                // A run that has failed logs that, and sends the notification, itself.
                if !self.has_failed(&error) {
                    tracing::warn!("the scheduled run of flow \"{name}\": {error}");
                }
            }
            // The hub is stopping, and the next server will take the slot.
            Err(error) if error.kind() == ErrorKind::Cancelled => return,
            // The claim expires, and the slot is taken again.
            Err(_) if self.store().had_outage_since(began) => return,
            Err(error) => {
                let text = format!("the scheduled run of flow \"{name}\" could not start: {error}");
                tracing::error!("{text}");
                self.snapshot().notify("run_failed", text, name);
            }
        }
        if let Err(error) = self.store().drop_schedule_slot(&run_key) {
            tracing::error!("{error}");
        }
    }

    /// Whether the run that `error` names has ended as failed.
    fn has_failed(&self, error: &Error) -> bool {
        error.run().is_some_and(|id| self.store().run(id).is_ok_and(|run| run.status == RunStatus::Failed))
    }
}

/// A schedule that this server has to store again and again is another on some other server.
fn warn_if_contested(resets: &mut HashMap<(String, String), u32>, flow: &Flow, schedule: &Schedule) {
    let count = resets.entry((flow.name.clone(), schedule.identity())).or_default();
    *count = count.saturating_add(1);
    if *count == 5 {
        let name = &flow.name;
        tracing::warn!(
            "another server has a different `schedule` for flow \"{name}\"; until they agree, its times are missed"
        );
    }
}

fn skipped_slot_row(flow: &Flow, schedule: &Schedule, slot: Millis) -> AuditRow {
    let time = schedule.format_slot(slot);
    AuditRow {
        args: "{}".into(),
        outcome: "cancelled".into(),
        reason: Some(format!("the run scheduled for {time} is skipped: the previous run has not ended")),
        ..AuditRow::new(&flow.unattended_caller(), DefinitionKind::Flow.qualify(&flow.name))
    }
}
