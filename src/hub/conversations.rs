//! Turns of stored conversations. Those of one conversation run one at a time.

use tokio_util::sync::CancellationToken;

use super::{ChatRequest, ChatResponse, Hub};
use crate::domain::{Caller, ConversationId, Dispatcher};
use crate::error::{Error, ErrorKind, Result};
use crate::store::{Conversation, Lock};

impl Hub {
    pub(super) async fn chat_in_conversation(
        &self,
        caller: &Caller,
        name: &str,
        mut chat: ChatRequest,
    ) -> Result<ChatResponse> {
        let id = ConversationId::new(caller, name)?;
        let _lock = self.wait_for_turn(&id, &chat.cancel).await?;
        let stored = self.open_conversation(caller, &id)?;
        self.resume_due_calls(&id).await?;
        // Its turns share a browser context.
        let mut caller = Caller { session: Some(id.key()), ..caller.clone() };
        if let Some(stored) = stored.filter(|_| chat.to.is_none()) {
            stored.supply_agent(&mut caller);
        }
        chat.agent_options.conversation = Some(id);
        self.ask_agent(&caller, chat).await
    }

    /// Returns `None` if the conversation is new. Fails if the caller may not see it on this surface.
    pub(crate) fn open_conversation(&self, caller: &Caller, id: &ConversationId) -> Result<Option<Conversation>> {
        let Some(stored) = self.store().find_conversation(id)? else { return Ok(None) };
        if self.snapshot().permissions(caller).may_see_conversation(stored.surface.as_ref()) {
            return Ok(Some(stored));
        }
        Err(Error::denied("this conversation has been used on another surface")
            .hint(format!("to allow it, add \"{}\" to the hub's `restricted_surfaces`", caller.surface)))
    }

    pub(super) async fn wait_for_turn(&self, id: &ConversationId, cancel: &CancellationToken) -> Result<Lock> {
        let timeout = self.snapshot().limits().ask;
        let cancelled = || Error::new(ErrorKind::Cancelled, "the call was cancelled");
        tokio::select! {
            lock = self.store().lock_conversation(id) => lock,
            () = cancel.cancelled() => Err(cancelled()),
            () = self.shutdown().stopping.cancelled() => Err(cancelled()),
            () = tokio::time::sleep(timeout.0) => {
                Err(Error::new(ErrorKind::Timeout, format!("the conversation was busy with other prompts for {timeout}")))
            }
        }
    }
}
