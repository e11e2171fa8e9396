//! The state of one call to an agent, which every provider reads and reports to.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

use parking_lot::Mutex;

use super::config::AgentConfig;
use super::toolbox::Toolbox;
use super::transcript::Transcript;
use super::usage::UsageMeter;
use crate::domain::{Call, Event, FinishReason, Message, Model, Role};
use crate::error::{Error, Result};
use crate::store::Store;

/// What a provider needs to take an agent from a prompt to an answer.
pub struct AgentSession<'a> {
    pub call: &'a Arc<Call>,
    pub config: &'a AgentConfig,
    pub toolbox: Arc<Toolbox>,
    pub transcript: Arc<Transcript>,
    pub usage: UsageMeter<'a>,
    /// How many replies the model has given since it was last prompted.
    turns: AtomicU32,
    /// The position of the model in use, among the agent's model and its fallbacks.
    model_index: AtomicUsize,
    stream: Mutex<TextStream>,
    warnings: Mutex<HashSet<String>>,
}

/// The state of the model's text as it is streamed to the caller.
#[derive(Default)]
struct TextStream {
    has_text: bool,
    /// True if a tool was called after the last text.
    paragraph_ended: bool,
    /// Text that is not sent yet, because it may turn out to be the start of a secret.
    buffer: String,
}

impl<'a> AgentSession<'a> {
    pub async fn new(call: &'a Arc<Call>, config: &'a AgentConfig, store: &'a Arc<Store>) -> Result<Self> {
        let transcript = Arc::new(Transcript::open(call, store)?);
        let toolbox = Toolbox::new(call, store, transcript.clone()).await?;
        let usage = UsageMeter::new(call, store);
        let (turns, model_index, stream, warnings) = Default::default();
        Ok(Self { call, config, toolbox, transcript, turns, model_index, usage, stream, warnings })
    }

    pub fn model(&self) -> Result<&Model> {
        let first = self.config.model.as_ref().map_err(Error::clone)?;
        Ok(first.with_fallbacks().nth(self.model_index.load(Ordering::Relaxed)).unwrap_or(first))
    }

    pub fn next_fallback(&self) -> Option<&Model> {
        self.config.model.as_ref().ok()?.fallback.get(self.model_index.load(Ordering::Relaxed))
    }

    /// Changes to the next fallback for the rest of this call.
    pub fn fall_back(&self) {
        self.model_index.fetch_add(1, Ordering::Relaxed);
    }

    /// Adds a prompt, which the model has `max_turns` replies to answer. A notice does not start the count again, or a
    /// model that repeats an expired request would go on for ever.
    pub fn add_prompt(&self, role: Role, text: &str) {
        self.add_message(Message::new(role, ""), text);
    }

    pub fn add_message(&self, message: Message, text: &str) {
        self.transcript.push(Message { text: self.call.context.mask.text(text).into_owned(), ..message });
        self.turns.store(self.transcript.replies_since_prompt(), Ordering::Relaxed);
    }

    /// Counts a reply that is not the answer. Fails if the model may not be asked again, since it could not see the
    /// results of its calls.
    pub fn count_turn(&self) -> Result<()> {
        let turns = self.turns.fetch_add(1, Ordering::Relaxed) + 1;
        if turns < self.config.max_turns { self.usage.check_budget() } else { Err(self.max_turns_error()) }
    }

    /// Gives each warning once.
    pub fn warn(&self, text: &str) {
        let text = &self.call.context.mask.text(text);
        if self.warnings.lock().insert(text.to_string()) {
            self.call.warn(text);
            self.call.context.emit(Event::Warning { text });
        }
    }

    pub fn report_stop(&self, reason: FinishReason) {
        if self.call.parent.is_none() {
            self.call.context.emit(Event::AnswerStopped(reason));
        }
    }

    /// Streams the model's text to the caller, with secrets masked. A nested call streams nothing.
    pub fn stream_text(&self, text: &str) {
        if self.call.parent.is_some() || text.is_empty() {
            return;
        }
        let mut stream = self.stream.lock();
        if stream.has_text && stream.paragraph_ended {
            stream.buffer.push_str("\n\n");
        }
        stream.buffer.push_str(text);
        stream.has_text = true;
        stream.paragraph_ended = false;
        self.emit_text(&self.call.context.mask.take_safe_prefix(&mut stream.buffer));
    }

    /// Flushes the buffered text, and makes the next text begin a new paragraph.
    pub fn end_paragraph(&self) {
        let mut stream = self.stream.lock();
        stream.paragraph_ended = true;
        self.emit_text(&self.call.context.mask.text(&std::mem::take(&mut stream.buffer)));
    }

    fn emit_text(&self, text: &str) {
        if !text.is_empty() {
            self.call.context.emit(Event::Text { text });
        }
    }

    pub fn max_turns_error(&self) -> Error {
        Error::failed(format!("the agent had no answer after {} turns", self.config.max_turns))
            .hint("to allow more, raise the agent's `max_turns`")
    }
}
