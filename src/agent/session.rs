//! The state of one call to an agent, which every provider reads and reports to.

use std::sync::Arc;

use parking_lot::Mutex;

use super::config::AgentConfig;
use super::toolbox::Toolbox;
use crate::domain::{Call, Event, TokenUsage};
use crate::error::{Error, Result};

/// What a provider needs to take an agent from a prompt to an answer.
pub struct AgentSession<'a> {
    pub call: &'a Arc<Call>,
    pub config: &'a AgentConfig,
    pub toolbox: Arc<Toolbox>,
    usage: Mutex<TokenUsage>,
    stream: Mutex<TextStream>,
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
    pub async fn new(call: &'a Arc<Call>, config: &'a AgentConfig) -> Result<Self> {
        let toolbox = Toolbox::new(call).await?;
        Ok(Self { call, config, toolbox, usage: Mutex::default(), stream: Mutex::default() })
    }

    pub fn add_usage(&self, usage: TokenUsage) {
        *self.usage.lock() += usage;
        self.call.context.emit(Event::TokensUsed(usage));
    }

    pub fn total_usage(&self) -> TokenUsage {
        *self.usage.lock()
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
