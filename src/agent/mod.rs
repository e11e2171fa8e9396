//! An agent at work: a model, and the tools that it calls through the gate as the asker.

mod anthropic;
mod claude;
mod codex;
mod fakes;
mod openai;
mod probe;
mod program;
mod role;
mod toolbox;
mod wire;

use std::sync::Arc;

pub use openai::Endpoint;
pub use probe::probe;
pub use role::AgentConfig;

use crate::domain::{Call, ChatMessage, Effect, Event, Fakes, Impact, Provider, Usage};
use crate::error::{Error, ErrorKind, Result};
use crate::schema::Schema;
use crate::store::{AuditRow, Store};
use crate::value::{Value, json};
use toolbox::Toolbox;

/// How often a model is told that its answer has the wrong type.
const CORRECTIONS: usize = 2;

/// What a provider needs to take an agent from a prompt to an answer.
struct Work<'a> {
    call: &'a Arc<Call>,
    role: &'a AgentConfig,
    toolbox: Arc<Toolbox>,
    usage: parking_lot::Mutex<Usage>,
    shown: parking_lot::Mutex<Shown>,
}

#[derive(Default)]
struct Shown {
    has_spoken: bool,
    /// A tool was called since.
    paused: bool,
    /// Words that may turn out to begin a secret.
    pending: String,
}

impl Work<'_> {
    fn count(&self, usage: Usage) {
        *self.usage.lock() += usage;
        self.call.context.emit(Event::Used(usage));
    }

    fn show(&self, text: &str) {
        if self.call.parent.is_none() && !text.is_empty() {
            let mut shown = self.shown.lock();
            let gap = if shown.has_spoken && shown.paused { "\n\n" } else { "" };
            shown.pending.extend([gap, text]);
            (shown.has_spoken, shown.paused) = (true, false);
            self.say(&self.call.context.mask.take_safe_prefix(&mut shown.pending));
        }
    }

    /// What was held back is shown, and the next words begin a paragraph.
    fn pause(&self) {
        let mut shown = self.shown.lock();
        shown.paused = true;
        self.say(&std::mem::take(&mut shown.pending));
    }

    fn say(&self, text: &str) {
        if !text.is_empty() {
            self.call.context.emit(Event::Text { text });
        }
    }

    fn out_of_turns(&self) -> Error {
        Error::failed(format!("the agent had no answer after {} turns", self.role.max_turns))
            .hint("its `max_turns` sets this")
    }

    async fn answer(&self, prompt: &str) -> Result<Value> {
        let agent_options = self.call.agent_options.clone().unwrap_or_default();
        let said =
            |by_agent, text: &str| ChatMessage { by_agent, text: self.call.context.mask.text(text).into_owned() };
        let earlier = agent_options
            .history
            .iter()
            .filter(|one| !one.text.trim().is_empty())
            .map(|one| said(one.by_agent, &one.text));
        let (mut conversation, mut corrections) = (earlier.chain([said(false, prompt)]).collect::<Vec<_>>(), 0);
        loop {
            let text = self.call.perform(ModelRequest { work: self, conversation: &conversation }).await?;
            let Some(returns) = &agent_options.returns else { return Ok(text.into()) };
            match typed(returns, &text) {
                Err(mistake) if corrections < CORRECTIONS => {
                    let correction = format!("That answer cannot be used: {}. Give the JSON alone.", mistake.message());
                    conversation.extend([said(true, &text), said(false, &correction)]);
                    corrections += 1;
                }
                answer => {
                    return answer.map_err(|mistake| {
                        mistake.with_kind(ErrorKind::Failed).about("the agent's answer does not match `returns`")
                    });
                }
            }
        }
    }
}

/// Asks the agent's model for its next answer. `conversation` ends with the user's message.
struct ModelRequest<'a> {
    work: &'a Work<'a>,
    conversation: &'a [ChatMessage],
}

impl Effect for ModelRequest<'_> {
    type Output = String;

    /// The tools that the model calls declare their own effects.
    fn impact(&self) -> Impact {
        Impact::ReadOnly
    }

    fn dry_run(self) -> Result<String> {
        Ok(String::new())
    }

    async fn fake(self, fakes: &Fakes) -> Result<String> {
        fakes::converse(self.work, fakes, self.conversation).await
    }

    async fn run(self) -> Result<String> {
        let Self { work, conversation } = self;
        let model = work.role.model()?;
        match model.provider {
            Provider::OpenAi | Provider::Ollama => {
                let api = openai::Chat::new(work, model)?;
                wire::converse(work, &api, conversation).await
            }
            Provider::Anthropic => {
                let api = anthropic::Messages::new(work.call.context.hub.environment(), model)?;
                wire::converse(work, &api, conversation).await
            }
            Provider::ClaudeLocal => claude::converse(work, model, conversation).await,
            Provider::CodexLocal => codex::converse(work, model, conversation).await,
        }
    }
}

pub async fn answer(call: &Arc<Call>, role: &AgentConfig, prompt: &str, store: &Store) -> Result<Value> {
    let most = call.context.hub.limits().delegation;
    if call.self_and_ancestors().filter(|outer| outer.agent_options.is_some()).count() > most + 1 {
        return Err(Error::failed(format!("work was handed on over {most} times"))
            .hint("the hub's `limits.delegation` sets this"));
    }
    let work =
        Work { call, role, toolbox: Toolbox::open(call).await?, usage: Default::default(), shown: Default::default() };
    let answer = tokio::select! {
        biased;
        reason = call.stopped() => Err(reason),
        reason = work.toolbox.halted() => Err(reason),
        // A quick model can have its answer before the halt is noticed.
        answer = work.answer(prompt) => work.toolbox.halt().map_or(answer, Err),
    };
    work.pause();
    let Usage { input_tokens, output_tokens } = *work.usage.lock();
    if input_tokens > 0 || output_tokens > 0 {
        let usage = json!({ "model": role.model, "input_tokens": input_tokens, "output_tokens": output_tokens });
        store.record(&AuditRow {
            parent: Some(call.id.clone()),
            ..AuditRow::action(&call.context.caller, "usage", usage)
        })?;
    }
    answer
}

/// Models put JSON in a code block, or a sentence around it, and give a string without its quotes.
fn typed(returns: &Schema, text: &str) -> Result<Value> {
    let text = text.trim();
    let fenced = text.split("```").nth(1).map(|block| block.trim_start_matches("json"));
    let inner = |open, close| text.get(text.find(open)?..=text.rfind(close)?);
    let readings = [Some(text), fenced, inner('{', '}'), inner('[', ']')].into_iter().flatten();
    let mut first_mistake = None;
    for mut value in readings.filter_map(|json| serde_json::from_str(json).ok()).chain([Value::from(text)]) {
        returns.prepare(&mut value);
        match returns.check(&value) {
            Ok(()) => return Ok(value),
            Err(mistake) => _ = first_mistake.get_or_insert(mistake),
        }
    }
    Err(first_mistake.unwrap_or_else(|| Error::failed("it is not JSON")))
}
