//! `hubrun chat`.

use std::time::Duration;

use super::ask::{ChatArgs, send_prompt};
use super::terminal::{self, Severity};
use super::{Exit, Invocation, conversations};
use crate::domain::{AgentOptions, ChatMessage, ConversationId};
use crate::error::{ErrorKind, Result};
use crate::hub::{ChatRequest, Hub};

/// How often a stored conversation is checked for messages that another process has added.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How many of its messages are shown when a stored conversation is opened.
const RECALLED_MESSAGES: usize = 6;

/// A stored conversation, and how much of it this terminal has shown.
struct OpenConversation {
    id: ConversationId,
    shown_messages: usize,
}

impl OpenConversation {
    /// Prints the messages that have not been shown, but no more than the newest `limit`. Returns whether it did.
    fn catch_up(&mut self, hub: &Hub, limit: usize) -> Result<bool> {
        let mut messages = hub.store().conversation_messages(&self.id)?;
        // A turn that is under way is shown when it has ended.
        messages.truncate(messages.iter().rposition(|message| message.is_answer()).map_or(0, |last| last + 1));
        let new_messages =
            &messages[self.shown_messages.max(messages.len().saturating_sub(limit)).min(messages.len())..];
        for message in new_messages {
            terminal::print_stderr(&conversations::describe(message));
        }
        self.shown_messages = messages.len();
        Ok(!new_messages.is_empty())
    }

    /// Shows what is added while the person is at the prompt, such as the answer after an approval.
    async fn follow(&mut self, hub: &Hub) -> Result<std::convert::Infallible> {
        let mut last_update = None;
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let update = hub.store().find_conversation(&self.id)?.map(|conversation| conversation.updated);
            if std::mem::replace(&mut last_update, update) != update && self.catch_up(hub, usize::MAX)? {
                terminal::show_prompt(">");
            }
        }
    }
}

pub async fn run(cli: &Invocation, ChatArgs { model, conversation, who }: ChatArgs) -> Result<Exit> {
    let hub = cli.open_hub().await?;
    let mut caller = who.cli_caller().in_new_session();
    let id = conversation.map(|name| ConversationId::new(&caller, &name)).transpose()?;
    // The agent stays the same after `/new`, too.
    if let Some(id) = &id
        && let Some(stored) = hub.store().find_conversation(id)?
    {
        stored.supply_agent(&mut caller);
    }
    let target = hub.snapshot().catalog().default_chat_target(&caller).to_owned();
    hub.watch();
    terminal::print_stderr(&format!(
        "You are talking to \"{}\". /new starts a new conversation, and /exit or Ctrl-D quits.",
        terminal::escape_control_chars(&target)
    ));
    let mut stored = id.map(|id| OpenConversation { id, shown_messages: 0 });
    if let Some(stored) = &mut stored {
        stored.catch_up(&hub, RECALLED_MESSAGES)?;
    }

    let mut history = Vec::new();
    let mut exit = Exit::Done;
    while let Some(line) = read_line(&hub, stored.as_mut()).await? {
        let prompt = match line.trim() {
            "" => continue,
            "/exit" | "/quit" => break,
            "/new" => {
                history.clear();
                if stored.take().is_some() {
                    terminal::print_stderr("The stored conversation is kept. This new one is not stored.");
                }
                continue;
            }
            prompt => prompt.to_owned(),
        };
        let request = ChatRequest {
            prompt: prompt.clone(),
            conversation: stored.as_ref().map(|stored| stored.id.name.clone()),
            agent_options: AgentOptions { model: model.clone(), history: history.clone(), ..AgentOptions::default() },
            ..ChatRequest::default()
        };
        match send_prompt(cli, &hub, &caller, request).await {
            Ok(_) if stored.is_some() => {}
            Ok(response) => {
                history.push(ChatMessage { by_agent: false, text: prompt });
                history.push(ChatMessage { by_agent: true, text: response.text });
            }
            Err(error) if error.kind() == ErrorKind::Cancelled => break,
            Err(error) => {
                terminal::print_diagnostic(Severity::Error, &error);
                if !terminal::is_interactive() {
                    exit = Exit::from(&error);
                }
            }
        }
        if let Some(stored) = &mut stored {
            stored.catch_up(&hub, 0)?;
        }
    }
    Ok(exit)
}

async fn read_line(hub: &Hub, stored: Option<&mut OpenConversation>) -> Result<Option<String>> {
    let line = terminal::prompt(">", &hub.shutdown().draining);
    let Some(stored) = stored else { return Ok(line.await) };
    tokio::select! {
        line = line => Ok(line),
        Err(error) = stored.follow(hub) => Err(error),
    }
}
