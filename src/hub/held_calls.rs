//! Carries a conversation on when an approval that it waits for is decided, or a run that it started ends.

use std::sync::Arc;

use futures::FutureExt;
use tokio_util::sync::CancellationToken;

use super::{ChatRequest, Hub};
use crate::domain::{
    AgentOptions, Caller, ConversationId, Dispatcher, Message, ResumedCall, Role, ToolResult, WaitsFor,
};
use crate::error::{Error, ErrorKind, Result};
use crate::store::{DueCall, RunStatus};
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
        for due in self.store().due_calls(id)? {
            match self.resume_call(id, &due).await {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
                Err(error) => {
                    tracing::warn!("a conversation of {} has no answer: {error}", id.owner);
                    self.give_up_if_held(id, &due, &error)?;
                }
            }
        }
        Ok(())
    }

    async fn resume_call(&self, id: &ConversationId, due: &DueCall) -> Result<()> {
        let held = self.store().decrypt_held_call(due, &self.mask())?;
        let (notice, result) = match &held.waits_for {
            WaitsFor::Approval(approval) => self.approval_outcome(approval)?,
            WaitsFor::Run(run) => self.run_outcome(run)?,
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

    /// Returns the notice for the conversation, and the call's result unless it can be made now.
    fn approval_outcome(&self, id: &str) -> Result<(String, Option<ToolResult>)> {
        let approval = self.store().approval(id)?;
        let notice = match &approval.decided_by {
            Some(decider) => {
                format!("approval {id} of {} was {} by {decider}", approval.subject(), approval.status.as_str())
            }
            None => format!("approval {id} of {} has expired", approval.subject()),
        };
        self.store().spend_rejection(&approval)?;
        let refusal = approval.check_spendable().err();
        Ok((notice, refusal.map(|error| ToolResult::failed(error.kind(), error.message()))))
    }

    fn run_outcome(&self, id: &str) -> Result<(String, Option<ToolResult>)> {
        let run = self.store().run(id)?;
        let notice = format!(
            "run {id} of flow \"{}\" has ended; the call that started it follows with its result, and was not repeated",
            run.flow
        );
        let mut result = match &run.error {
            Some(error) if run.status != RunStatus::Done => ToolResult::failed(error.kind(), error.message()),
            _ => ToolResult { text: run.value.masked.to_string(), ..ToolResult::default() },
        };
        result.text = value::truncate(&result.text, self.snapshot().limits().model_result.0).into_owned();
        Ok((notice, Some(result)))
    }

    /// If the turn failed before the call was taken up, trying again would fail in the same way.
    fn give_up_if_held(&self, id: &ConversationId, due: &DueCall, error: &Error) -> Result<()> {
        let store = self.store();
        if !store.remove_held_call(id, &due.waits_for)? {
            return Ok(());
        }
        let held = due.masked()?;
        let text = format!("the conversation could not go on after {}: {}", due.waits_for, error.message());
        store.save_messages(id, &held.caller, &[&Message::new(Role::Notice, text)], &self.mask())
    }
}
