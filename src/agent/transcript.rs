//! The messages of one call to an agent, which grow as its model and its tools work.

use parking_lot::Mutex;

use super::images;
use crate::domain::{Message, ToolResult};
use crate::error::{ErrorKind, Result};

const INTERRUPTED: &str = "the call was interrupted, and may or may not have taken effect";

#[derive(Default)]
pub struct Transcript {
    messages: Mutex<Vec<Message>>,
}

impl Transcript {
    pub fn edit<T>(&self, edit: impl FnOnce(&mut Vec<Message>) -> T) -> T {
        edit(&mut self.messages.lock())
    }

    pub fn push(&self, message: Message) {
        self.messages.lock().push(message);
    }

    pub fn set_result(&self, message_id: &str, call_index: usize, result: ToolResult) -> Result<()> {
        if let Some(message) = self.messages.lock().iter_mut().rfind(|message| message.id == message_id) {
            message.calls[call_index].result = Some(result);
        }
        Ok(())
    }

    /// Returns the messages to send to a model. Every call in them has a result, and none is blank.
    pub fn for_model(&self) -> Vec<Message> {
        let mut messages = self.messages.lock().clone();
        for message in &mut messages {
            if message.calls.is_empty() && message.text.trim().is_empty() {
                message.text = "(no text)".into();
                message.original = None;
            }
            for call in &mut message.calls {
                call.result.get_or_insert_with(|| ToolResult::failed(ErrorKind::Unknown, INTERRUPTED));
            }
        }
        images::keep_newest(&mut messages);
        messages
    }
}
