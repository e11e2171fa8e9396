//! Elicitation at the terminal: asks the user a script's question, one field at a time.

use std::sync::Arc;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::terminal;
use crate::domain::{Elicitor, Question};
use crate::error::Result;
use crate::hub::Hub;
use crate::schema::{self, parse_user_input};
use crate::value::{self, Map, Value};

struct TerminalElicitor {
    cancel: CancellationToken,
    /// Ensures that only one question is asked at a time.
    lock: tokio::sync::Mutex<()>,
}

/// Returns `None` if there is no terminal at which to ask.
pub fn for_terminal(hub: &Hub) -> Option<Arc<dyn Elicitor>> {
    if !terminal::is_interactive() {
        return None;
    }
    Some(Arc::new(TerminalElicitor { cancel: hub.shutdown().draining.clone(), lock: Default::default() }))
}

/// Returns what a prompt says about a field: its description, or else its type.
pub fn field_help(schema: &Value) -> String {
    match schema["description"].as_str() {
        Some(description) => description.to_owned(),
        None => schema::describe(schema),
    }
}

#[async_trait]
impl Elicitor for TerminalElicitor {
    async fn elicit(&self, Question { text, fields, .. }: Question) -> Result<Option<Map>> {
        let _guard = self.lock.lock().await;
        terminal::print_stderr(&terminal::escape_control_chars(&text));
        if fields.properties().next().is_none() {
            let answer = terminal::prompt("[y/N]", &self.cancel).await;
            let is_confirmed = answer.is_some_and(|answer| terminal::is_yes(&answer));
            return Ok(is_confirmed.then(Map::new));
        }
        let mut answers = Map::new();
        for (name, schema) in fields.properties() {
            let default = schema.get("default").map(|default| format!(" [{}]", value::text(default)));
            let question = format!("{name} ({}){}:", field_help(schema), default.unwrap_or_default());
            let Some(answer) = terminal::prompt(&terminal::escape_control_chars(&question), &self.cancel).await else {
                return Ok(None);
            };
            let answer = answer.trim();
            if !answer.is_empty() {
                answers.insert(name.clone(), parse_user_input(schema, answer));
            }
        }
        Ok(Some(answers))
    }
}
