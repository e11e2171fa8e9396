//! Keeps a transcript in the store, as a conversation that later calls carry on.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::domain::{Call, ConversationId, Message, Role};
use crate::error::Result;
use crate::store::Store;

pub struct StoredConversation {
    id: ConversationId,
    call: Arc<Call>,
    store: Arc<Store>,
    /// Each message as it is in the store, whole and masked, by its id.
    saved: Mutex<HashMap<String, [Message; 2]>>,
}

impl StoredConversation {
    /// Returns the conversation, and the messages that it has so far.
    pub fn open(id: &ConversationId, call: &Arc<Call>, store: &Arc<Store>) -> Result<(Self, Vec<Message>)> {
        let mut messages = store.load_messages(id, &call.context.mask)?;
        let conversation = Self { id: id.clone(), call: call.clone(), store: store.clone(), saved: Mutex::default() };
        // The hub may have gained a secret since.
        let hub_mask = call.context.mask.without_arguments();
        for message in &mut messages {
            conversation.saved.lock().insert(message.id.clone(), [message.clone(), message.masked(&call.context.mask)]);
            if message.role != Role::Assistant {
                *message = message.masked(&hub_mask);
            }
            for result in message.results_mut() {
                result.text = hub_mask.text(&result.text).into_owned();
            }
        }
        Ok((conversation, messages))
    }

    /// Writes the messages that have changed. That includes an earlier one whose text has since turned out to be a
    /// secret argument.
    pub fn save(&self, messages: &[Message]) -> Result<()> {
        let context = &self.call.context;
        let mut saved = self.saved.lock();
        let is_saved = |message: &Message| {
            saved
                .get(&message.id)
                .is_some_and(|[whole, masked]| whole == message && *masked == message.masked(&context.mask))
        };
        let changed: Vec<_> = messages.iter().filter(|message| !is_saved(message)).collect();
        if !changed.is_empty() {
            self.store.save_messages(&self.id, &context.caller, &changed, &context.mask)?;
        }
        for message in changed {
            saved.insert(message.id.clone(), [message.clone(), message.masked(&context.mask)]);
        }
        Ok(())
    }
}
