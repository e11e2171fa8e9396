//! Turns of stored conversations. Those of one conversation run one at a time.

use tokio_util::sync::CancellationToken;

use super::{ChatRequest, ChatResponse, Hub};
use crate::domain::{Caller, ConversationId, Dispatcher};
use crate::error::{Error, ErrorKind, Result};
use crate::store::FileLock;

impl Hub {
    pub(super) async fn chat_in_conversation(
        &self,
        caller: &Caller,
        name: &str,
        mut chat: ChatRequest,
    ) -> Result<ChatResponse> {
        let id = ConversationId::new(caller, name)?;
        let _lock = self.wait_for_turn(&id, &chat.cancel).await?;
        self.resume_due_calls(&id).await?;
        // Its turns share a browser context.
        let mut caller = Caller { session: Some(id.key()), ..caller.clone() };
        let names_nobody = chat.to.is_none() && caller.agent.is_none() && caller.team.is_none();
        if names_nobody && let Some(conversation) = self.store().find_conversation(&id)? {
            (caller.agent, caller.team) = (conversation.agent, conversation.team);
        }
        chat.agent_options.conversation = Some(id);
        self.ask_agent(&caller, chat).await
    }

    pub(super) async fn wait_for_turn(&self, id: &ConversationId, cancel: &CancellationToken) -> Result<FileLock> {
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
