//! The messages of one call to an agent, which grow as its model and its tools work.

use std::sync::Arc;

use parking_lot::Mutex;

use super::conversation::StoredConversation;
use super::images;
use super::shorten::shorten;
use crate::domain::{Call, Message, Role, ToolResult};
use crate::error::{ErrorKind, Result};
use crate::store::Store;
use crate::value;

pub const SHORTENED: &str =
    "the conversation is too long for the model, so its oldest tool results or turns are left out";
const INTERRUPTED: &str = "the call was interrupted, and may or may not have taken effect";

pub struct Transcript {
    pub conversation: Option<StoredConversation>,
    messages: Mutex<Vec<Message>>,
    /// How many of them are from earlier calls.
    loaded_count: usize,
    /// The messages as they were, while it is not known whether shortening them helps.
    before_shortening: Mutex<Option<Vec<Message>>>,
}

impl Transcript {
    /// It begins with the messages of the call's conversation, if the call has one.
    pub fn open(call: &Arc<Call>, store: &Arc<Store>) -> Result<Self> {
        let id = call.agent_options.as_ref().and_then(|options| options.conversation.as_ref());
        let (conversation, messages) = id.map(|id| StoredConversation::open(id, call, store)).transpose()?.unzip();
        let loaded_count = messages.as_ref().map_or(0, Vec::len);
        let messages = Mutex::new(messages.unwrap_or_default());
        let transcript = Self { conversation, messages, loaded_count, before_shortening: Mutex::default() };
        transcript.end_without_answer("the hub was stopped");
        Ok(transcript)
    }

    /// Does nothing unless this is a stored conversation.
    pub fn save(&self) -> Result<()> {
        self.conversation.as_ref().map_or(Ok(()), |conversation| conversation.save(&self.messages.lock()))
    }

    /// Ends a turn that has no answer, so that the model does not take it for one that it should finish.
    pub fn end_without_answer(&self, reason: &str) {
        let mut messages = self.messages.lock();
        if let Some(last) = messages.iter().rfind(|message| message.role != Role::Notice)
            && !last.is_answer()
        {
            let is_omitted = last.is_omitted;
            messages.push(Message { is_omitted, ..Message::no_answer(reason) });
        }
    }

    /// Omits the prompt or the results that the model could not take, since every later turn would fail on them too.
    pub fn omit_newest(&self) {
        let mut messages = self.messages.lock();
        let Some(newest) = messages.iter_mut().rfind(|message| !message.is_omitted) else { return };
        newest.is_omitted = newest.role == Role::User;
        newest.results_mut().for_each(|result| result.limit_to(0));
    }

    pub fn edit<T>(&self, edit: impl FnOnce(&mut Vec<Message>) -> T) -> T {
        edit(&mut self.messages.lock())
    }

    pub fn push(&self, message: Message) {
        *self.before_shortening.lock() = None;
        self.messages.lock().push(message);
    }

    pub fn set_result(&self, message_id: &str, call_index: usize, result: ToolResult) -> Result<()> {
        if let Some(message) = self.messages.lock().iter_mut().rfind(|message| message.id == message_id) {
            message.calls[call_index].result = Some(result);
        }
        self.save()
    }

    /// Returns false if there is nothing left to omit. It then puts back what it has omitted in vain, so that one
    /// oversized prompt does not cost a conversation its history.
    pub fn shorten(&self) -> bool {
        let mut before = self.before_shortening.lock();
        let mut messages = self.messages.lock();
        if before.is_none() {
            *before = Some(messages.clone());
            messages.push(Message { is_omitted: true, ..Message::new(Role::Notice, SHORTENED) });
        }
        let is_shorter = shorten(&mut messages);
        if let Some(original) = before.take_if(|_| !is_shorter) {
            *messages = original;
        }
        is_shorter
    }

    /// Whether this call has shortened it.
    pub fn was_shortened(&self) -> bool {
        self.messages.lock()[self.loaded_count..]
            .iter()
            .any(|message| message.role == Role::Notice && message.is_omitted)
    }

    /// Counts the replies with calls since the user last spoke.
    pub fn replies_since_prompt(&self) -> u32 {
        let messages = self.messages.lock();
        let since_prompt = messages.iter().rev().take_while(|message| message.role != Role::User);
        since_prompt.filter(|message| !message.calls.is_empty()).count() as u32
    }

    /// Returns the messages to send to a model. Every call in them has a result, and none is blank.
    pub fn for_model(&self) -> Vec<Message> {
        let mut messages: Vec<Message> = Vec::new();
        for message in self.messages.lock().iter().filter(|message| !message.is_omitted) {
            let message = prepare_for_model(message.clone());
            match messages.last_mut() {
                // Some models refuse two messages in a row from the user's side.
                Some(last) if last.role == Role::Notice && message.role != Role::Assistant => {
                    last.text = format!("{}\n\n{}", last.text, message.text);
                    last.images.extend(message.images);
                }
                _ => messages.push(message),
            }
        }
        images::keep_newest(&mut messages);
        messages
    }
}

fn prepare_for_model(mut message: Message) -> Message {
    if message.calls.is_empty() && message.text.trim().is_empty() {
        message.text = "(no text)".into();
        message.original = None;
    }
    if message.role == Role::Notice {
        message.text = format!("[From the hub: {}]", message.text);
    }
    if message.follows_omitted {
        message.text = format!("[Earlier messages are left out to fit the context window.]\n\n{}", message.text);
    }
    for call in &mut message.calls {
        let result = call.result.get_or_insert_with(|| ToolResult::failed(ErrorKind::Unknown, INTERRUPTED));
        match result.max_bytes {
            Some(0) => result.text = "[The call has ended. Its result is left out of this conversation.]".into(),
            Some(max_bytes) => result.text = value::truncate(&result.text, max_bytes).into_owned(),
            None => {}
        }
    }
    message
}
