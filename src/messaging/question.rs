//! A message to the hub becomes a turn of its author's conversation. A turn that has begun is never begun again.

use super::adapter::{Address, Attempt, Author};
use super::messenger::Messenger;
use super::task::{AwaitConnection, Question, Recipient};
use crate::domain::{AgentOptions, Caller, ConversationId, Message, Role};
use crate::error::{Error, ErrorKind, Result};
use crate::hub::ChatRequest;
use crate::value::{digest, json};

const IN_PUBLIC: &str = "Everyone in this channel reads your answer, so say nothing private in it. If the person needs \
                         something that you have no tool for here, tell them to ask you in a direct message.";

struct Turn<'a> {
    /// The same each time that its task is tried.
    key: String,
    caller: Caller,
    conversation: &'a str,
    at: &'a Address,
}

impl Turn<'_> {
    fn id(&self) -> Result<ConversationId> {
        ConversationId::new(&self.caller, self.conversation)
    }

    fn prompt_id(&self) -> String {
        digest([&self.key])
    }
}

impl Messenger {
    pub async fn ask(&self, question: Question) -> Attempt<()> {
        let Question { id, user, at, .. } = &question;
        let Some(caller) = self.identify(user, at.is_private, "message").await? else { return Ok(()) };
        let at = &Address { author: Some(Author { user: user.clone(), name: caller.name().into() }), ..at.clone() };
        let conversation = &self.usable_conversation(&caller, &question.conversation)?;
        let turn = Turn { key: question.key(), caller, conversation, at };
        let mut result = Ok(());
        if !self.end_if_begun(&turn).await? {
            self.try_to_show_progress(at, id, true).await;
            result = self.read_and_ask(&turn, &question).await;
        }
        self.try_to_show_progress(at, id, false).await;
        result
    }

    /// A conversation that its person has carried on where more is allowed cannot come back, so another takes its place.
    fn usable_conversation(&self, caller: &Caller, first: &str) -> Result<String> {
        let mut name = first.to_owned();
        for number in 2.. {
            match self.hub.open_conversation(caller, &ConversationId::new(caller, &name)?) {
                Err(error) if error.kind() == ErrorKind::Denied => name = format!("{first}:{number}"),
                Err(error) => return Err(error),
                Ok(_) => break,
            }
        }
        Ok(name)
    }

    async fn try_to_show_progress(&self, at: &Address, message_id: &str, is_working: bool) {
        if let Err(failure) = self.adapter.show_progress(at, message_id, is_working).await {
            tracing::debug!("{}: {}", self.service.name(), failure.error());
        }
    }

    async fn read_and_ask(&self, turn: &Turn<'_>, question: &Question) -> Attempt<()> {
        let _permits = self.wait_for_turn(turn.caller.name()).await;
        let attached = self.read_attachments(&question.attachments).await?;
        let prompt = format!("{}{}", question.text, attached.text).trim().to_owned();
        let mut remarks = attached.problems;
        if prompt.is_empty() && remarks.is_empty() {
            remarks.push("I can read text, images, text files and spreadsheets. What would you like to know?".into());
        }
        self.queue(&self.text_tasks(
            &format!("{} files", turn.key),
            &Recipient::Chat(turn.at.clone()),
            &remarks.join("\n"),
        ))?;
        if !prompt.is_empty() {
            self.take_turn(turn, prompt, Message { images: attached.images, ..Message::new(Role::User, "") }).await?;
        }
        Ok(())
    }

    pub fn is_connected(&self, wait: &AwaitConnection) -> Result<bool> {
        Ok(self.hub.store().connections()?.connected_since(&wait.after.person, &wait.app).is_some())
    }

    pub async fn go_on_after(&self, AwaitConnection { after, app, .. }: &AwaitConnection) -> Result<()> {
        let caller = self.caller(&after.person, after.to.is_private);
        let connected_at = self.hub.store().connections()?.connected_since(&after.person, app).unwrap_or_default();
        // A conversation that got several links goes on once.
        let key = format!("connected {app} {connected_at} {} {}", after.person, after.conversation);
        let turn = Turn { key, caller, conversation: &after.conversation, at: &after.to };
        if self.hub.store().find_conversation(&turn.id()?)?.is_none() || self.end_if_begun(&turn).await? {
            return Ok(());
        }
        self.hub.refresh_connections()?;
        let notice = format!("{} has connected their account to {app}", after.person);
        self.take_turn(&turn, notice, Message::new(Role::Notice, "")).await
    }

    /// The store queues the answer. An error that leaves no trace in the conversation is sent from here.
    async fn take_turn(&self, turn: &Turn<'_>, prompt: String, message: Message) -> Result<()> {
        let Turn { caller, at, .. } = turn;
        self.hub.store().set_messaging_thread(&turn.id()?, self.service, &caller.surface, &json!(at))?;
        let place = format!("The person writes to you in {}. Keep your answers short.", self.service.name());
        let request = ChatRequest {
            to: self.settings().agent,
            prompt,
            conversation: Some(turn.conversation.into()),
            agent_options: AgentOptions {
                prompt_message: Some(Message { id: turn.prompt_id(), ..message }),
                extra_instructions: Some(if at.is_private { place } else { format!("{place} {IN_PUBLIC}") }),
                ..AgentOptions::default()
            },
            ..ChatRequest::default()
        };
        let Err(error) = self.hub.chat(caller, request).await else { return Ok(()) };
        tracing::warn!("{}: {} has no answer: {error}", self.service.name(), caller.name());
        match self.end_if_begun(turn).await? {
            true => Ok(()),
            // The hub is stopping, and the next server takes the turn.
            false if error.kind() == ErrorKind::Cancelled => Err(error),
            false => self.report(turn, &error),
        }
    }

    fn report(&self, turn: &Turn, error: &Error) -> Result<()> {
        let text = Message::no_answer(error.message()).text;
        self.queue(&self.text_tasks(&turn.key, &Recipient::Chat(turn.at.clone()), &text))
    }

    /// Returns whether the turn has begun before. A prompt is stored before any call that it leads to.
    async fn end_if_begun(&self, turn: &Turn<'_>) -> Result<bool> {
        let (store, id) = (self.hub.store(), turn.id()?);
        if !store.has_message(&turn.prompt_id())? {
            return Ok(false);
        }
        let _lock = store.lock_conversation(&id).await?;
        let messages = store.conversation_messages(&id)?;
        if !messages.iter().skip_while(|message| message.id != turn.prompt_id()).any(Message::is_answer) {
            let end =
                Message::no_answer("the hub was stopped. What it had begun may have taken effect, and is not repeated");
            store.save_messages(&id, &turn.caller, &[&end], &self.hub.mask())?;
        }
        Ok(true)
    }
}
