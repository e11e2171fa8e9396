//! Carries a conversation on when an approval that it waits for is decided, or a run that it started ends.

use std::sync::Arc;

use futures::FutureExt;
use tokio_util::sync::CancellationToken;

use super::{ChatRequest, Hub};
use crate::domain::{
    AgentOptions, Caller, ConversationId, Dispatcher, HeldCall, Message, ResumedCall, Role, ToolResult,
};
use crate::error::{Error, ErrorKind, Result};
use crate::store::{Approval, DueCall, RunStatus};
use crate::value;

impl Hub {
    /// Starts a task for each conversation that can go on. One that is in a turn is left for the next time.
    pub(super) fn spawn_due_conversations(&self) -> Result<()> {
        for id in self.store().due_conversations()? {
            let Some(lock) = self.store().lock_conversation(&id).now_or_never().transpose()? else { continue };
            let hub = self.clone();
            self.shutdown().work.spawn(async move {
                if let Err(error) = hub.resume_due_calls(&id).await {
                    tracing::warn!("a conversation of {} cannot go on: {error}", id.owner);
                }
                drop(lock);
            });
        }
        Ok(())
    }

    /// Does the work of a server, for a command that finds none.
    pub(crate) async fn resume_conversation(&self, id: &ConversationId) -> Result<()> {
        let _lock = self.wait_for_turn(id, &CancellationToken::new()).await?;
        self.resume_due_calls(id).await
    }

    /// The caller must hold the conversation's lock. A turn that fails says so in the conversation.
    pub(super) async fn resume_due_calls(&self, id: &ConversationId) -> Result<()> {
        while let Some(due) = self.store().oldest_due_call(id)? {
            let Err(error) = self.resume_call(id, &due).await else { continue };
            if error.kind() == ErrorKind::Cancelled {
                return Err(error);
            }
            tracing::warn!("a conversation of {} has no answer: {error}", id.owner);
            if self.store().conversation_waits(id)?.contains(&due.waits_for) {
                self.give_up(id, &due, &error)?;
            }
        }
        Ok(())
    }

    async fn resume_call(&self, id: &ConversationId, due: &DueCall) -> Result<()> {
        let held = self.store().decrypt_held_call(due, &self.mask())?;
        let approvals = held.approvals.iter().map(|approval| self.store().approval(approval));
        let (pending, decided): (Vec<_>, Vec<_>) =
            approvals.collect::<Result<Vec<_>>>()?.into_iter().partition(Approval::is_pending);
        let refused = decided.iter().find_map(|approval| Some((approval, approval.check_spendable().err()?)));
        let (notice, result) = match (&held.run, refused) {
            // With the approval that it started the run with, a script finds that run again.
            (Some(run), None) if !decided.is_empty() => (format!("run {run} has ended"), None),
            (Some(run), _) => {
                (format!("run {run} has ended, and was not repeated"), Some(self.run_result(&held, run)?))
            }
            (None, Some((approval, refusal))) => {
                self.store().spend_rejection(approval)?;
                (describe_decision(approval), Some(ToolResult::failed(refusal.kind(), refusal.message())))
            }
            (None, None) if pending.is_empty() => {
                (decided.iter().map(describe_decision).collect::<Vec<_>>().join(", and "), None)
            }
            (None, None) => return self.store().remove_waits(id, std::slice::from_ref(&due.waits_for)),
        };
        let caller = Caller { session: Some(id.key()), ..held.caller.clone() };
        let agent_options = AgentOptions {
            model: held.model.clone(),
            conversation: Some(id.clone()),
            resumed_call: Some(Arc::new(ResumedCall { held, masked_args: due.masked()?.args, result })),
            ..AgentOptions::default()
        };
        self.ask_agent(&caller, ChatRequest { prompt: notice, agent_options, ..ChatRequest::default() }).await?;
        Ok(())
    }

    fn run_result(&self, held: &HeldCall, run_id: &str) -> Result<ToolResult> {
        let run = self.store().run(run_id)?;
        let mut result = match &run.error {
            Some(error) if run.status != RunStatus::Done => ToolResult::failed(error.kind(), error.message()),
            _ if held.is_flow() => ToolResult { text: run.value.masked.to_string(), ..ToolResult::default() },
            _ => {
                let text = format!(
                    "the run of flow \"{}\" is done, but \"{}\" stopped when the run began to wait, and the rest of it did \
                     not run. Calling it again would start another run.",
                    run.flow, held.tool
                );
                ToolResult::failed(ErrorKind::Failed, &text)
            }
        };
        result.text = value::truncate(&result.text, self.snapshot().limits().model_result.0).into_owned();
        Ok(result)
    }

    /// The turn failed before the call was taken up, and trying again would fail in the same way.
    fn give_up(&self, id: &ConversationId, due: &DueCall, error: &Error) -> Result<()> {
        let held = due.masked()?;
        self.store().remove_waits(id, held.waits_for())?;
        let text = format!("the conversation could not go on after {}: {}", due.waits_for, error.message());
        self.store().save_messages(id, &held.caller, &[&Message::new(Role::Notice, text)], &self.mask())
    }
}

fn describe_decision(approval: &Approval) -> String {
    let outcome = match &approval.decided_by {
        Some(_) if approval.is_withdrawn() => "was withdrawn".to_owned(),
        Some(decider) => format!("was {} by {decider}", approval.status.as_str()),
        None => "has expired".to_owned(),
    };
    format!("approval {} of {} {outcome}", approval.id, approval.subject())
}
