//! Takes an agent from a prompt to its answer, and checks that answer against the type that the caller asked for.

use std::sync::Arc;

use super::config::AgentConfig;
use super::model_request::ModelRequest;
use super::resume;
use super::session::AgentSession;
use super::transcript::SHORTENED;
use crate::domain::{Call, Message, Role};
use crate::error::{Error, ErrorKind, Result};
use crate::schema::Schema;
use crate::store::Store;
use crate::value::{self, Value};

/// How many times a model is asked again after an answer of the wrong type.
const MAX_CORRECTIONS: usize = 2;
/// How much of an error a conversation keeps, to say why a turn has no answer.
const MAX_REASON_BYTES: usize = 300;

/// Returns the agent's answer to `prompt`. The tokens that it used go into the audit log, even if it fails.
pub async fn answer(call: &Arc<Call>, config: &AgentConfig, prompt: &str, store: &Arc<Store>) -> Result<Value> {
    check_delegation_depth(call)?;
    let session = AgentSession::new(call, config, store).await?;
    let result = tokio::select! {
        biased;
        reason = call.stopped() => Err(reason),
        reason = session.toolbox.wait_for_interruption() => Err(reason),
        // A fast model can finish before the interruption is noticed.
        result = take_turn(&session, prompt, store) => match session.toolbox.interruption() {
            Some(reason) => Err(reason),
            None => result,
        },
    };
    session.end_paragraph();
    if session.transcript.was_shortened() {
        session.warn(SHORTENED);
    }
    if let Err(error) = &result {
        session
            .transcript
            .end_without_answer(&value::truncate(&call.context.mask.text(error.message()), MAX_REASON_BYTES));
    }
    session.transcript.save()?;
    session.usage.write_audit_rows()?;
    result
}

fn check_delegation_depth(call: &Call) -> Result<()> {
    let max_delegations = call.context.hub.limits().delegation;
    let agent_calls = call.self_and_ancestors().filter(|outer| outer.agent_options.is_some()).count();
    // The first call to an agent is not a delegation.
    if agent_calls > max_delegations + 1 {
        return Err(Error::failed(format!("work was delegated more than {max_delegations} times"))
            .hint("to allow more, raise the hub's `limits.delegation`"));
    }
    Ok(())
}

async fn take_turn(session: &AgentSession<'_>, prompt: &str, store: &Store) -> Result<Value> {
    let options = session.call.agent_options.clone().unwrap_or_default();
    match (&options.resumed_call, &options.conversation) {
        (Some(resumed), Some(conversation)) => {
            session.add_prompt(Role::Notice, prompt);
            resume::finish_call(session, store, conversation, resumed).await?;
        }
        (Some(resumed), None) => return Ok(resume::make_call(session, resumed).await?.text().into()),
        (None, _) => {
            // A question that is refused leaves no trace in a conversation.
            session.usage.check_budget()?;
            for message in options.history.iter().filter(|message| !message.text.trim().is_empty()) {
                session.add_prompt(if message.by_agent { Role::Assistant } else { Role::User }, &message.text);
            }
            let message = options.prompt_message.clone().unwrap_or_else(|| Message::new(Role::User, ""));
            session.add_message(message, prompt);
        }
    }
    ask_with_corrections(session, options.returns.as_deref()).await
}

/// Asks the model, and asks again with the validation error if its answer does not match `returns`.
async fn ask_with_corrections(session: &AgentSession<'_>, returns: Option<&Schema>) -> Result<Value> {
    let mut corrections = 0;
    loop {
        let answer = session.call.perform(ModelRequest(session)).await?;
        let text = answer.text.clone();
        session.transcript.push(answer);
        let Some(returns) = returns else { return Ok(text.into()) };
        let error = match parse_typed_answer(returns, &text) {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        if corrections == MAX_CORRECTIONS {
            return Err(error.with_kind(ErrorKind::Failed).about("the agent's answer does not match `returns`"));
        }
        let correction = format!("That answer cannot be used: {}. Reply with only the JSON.", error.message());
        session.add_prompt(Role::User, &correction);
        corrections += 1;
    }
}

/// Returns the first reading of `text` that matches `returns`. Models wrap JSON in a code block or a sentence, and
/// write a string without its quotes.
fn parse_typed_answer(returns: &Schema, text: &str) -> Result<Value> {
    let text = text.trim();
    let code_block = text.split("```").nth(1).map(|block| block.trim_start_matches("json"));
    let delimited = |open, close| text.get(text.find(open)?..=text.rfind(close)?);
    let json_texts = [Some(text), code_block, delimited('{', '}'), delimited('[', ']')].into_iter().flatten();
    let candidates = json_texts.filter_map(|json| serde_json::from_str(json).ok()).chain([Value::from(text)]);

    let mut first_error = None;
    for mut value in candidates {
        returns.prepare(&mut value);
        let Err(error) = returns.check(&value) else { return Ok(value) };
        first_error.get_or_insert(error);
    }
    Err(first_error.unwrap_or_else(|| Error::failed("it is not JSON")))
}
