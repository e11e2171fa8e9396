//! `job.approve`: a journal entry that waits for a person's decision.
//!
//! Unlike a tool's approval, this one is never spent. Each replay asks the store again until there is a decision, and
//! from then on the journal has the result.

use std::time::Duration;

use super::replay::{Durability, Replay};
use super::stop_reason::StopReason;
use crate::clock;
use crate::domain::{DefinitionKind, Event};
use crate::store::{ApprovalOutcome, ApprovalRequest, Wait};
use crate::value::{Value, digest, json};

/// `show` is part of it, so a replay that would show something else needs a new approval.
pub(super) fn fingerprint(run_id: &str, position: u32, tries: u32, show: &Value) -> String {
    digest([format!("{run_id}:{position}:{tries}:{show}")])
}

impl Replay {
    /// Returns who approved and when. `show` is what the approver sees.
    pub(super) fn run_approval(
        &self,
        name: &str,
        by: Option<&str>,
        show: Value,
        within: Duration,
    ) -> Result<Value, StopReason> {
        let was_requested_before = self.is_next_entry_recorded();
        let mut step = self.next_entry("approve", name)?;
        if let Some(result) = self.recorded_result(&step) {
            return result;
        }
        self.check_may_start_work()?;
        // An approval that is already pending stays valid, even if the limit has been lowered since.
        if self.limits().check_result(&show).is_err() && !was_requested_before {
            let error = self.limits().too_large("the approval's `show`");
            return self.finish_entry(&mut step, Err(error), Durability::Normal);
        }
        if self.run.dry_run {
            self.body.context.emit(Event::ApprovalSkipped { name: &step.name, show: &self.mask.value(show) });
            return self.finish_entry(&mut step, Ok(json!({ "by": null, "time": null })), Durability::Normal);
        }

        let outcome = self.runner.store.ask_approval(ApprovalRequest {
            fingerprint: fingerprint(&self.run.id, step.position, step.tries, &show),
            is_secret: self.mask.value(show.clone()) != show,
            caller: &self.run.caller,
            tool: &DefinitionKind::Flow.qualify(&self.flow.name),
            step: Some(&step.name),
            source: self.flow.source.label(),
            args: self.mask.value(show),
            by,
            within,
            run: Some(&self.run.id),
            call: &self.run.call,
        })?;
        let decision = match outcome {
            ApprovalOutcome::Pending(pending) => {
                self.write_entry(&step, Durability::Normal)?;
                let approval = &pending[0];
                if approval.is_new {
                    self.body.context.hub.notify("approval", approval.notification_text(), &approval.id);
                }
                return Err(StopReason::Waiting(Wait::for_held_call(approval.held_error(false))));
            }
            ApprovalOutcome::Approved(granted) => {
                let approval = &granted[0];
                Ok(json!({ "by": approval.decided_by, "time": approval.decided.map(clock::format) }))
            }
            ApprovalOutcome::Refused(reason) => Err(reason),
        };
        step.tries += 1;
        self.finish_entry(&mut step, decision, Durability::Normal)
    }
}
