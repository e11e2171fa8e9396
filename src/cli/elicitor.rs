//! A script's question, put to the person at the terminal.

use std::sync::Arc;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::terminal;
use crate::domain::{Elicitor, Question};
use crate::error::Result;
use crate::hub::Hub;
use crate::schema::{describe, typed};
use crate::value::{self, Map};

struct AtTerminal {
    stop: CancellationToken,
    /// One question at a time.
    turn: tokio::sync::Mutex<()>,
}

pub fn for_terminal(hub: &Hub) -> Option<Arc<dyn Elicitor>> {
    terminal::is_interactive()
        .then(|| Arc::new(AtTerminal { stop: hub.shutdown().draining.clone(), turn: Default::default() }) as _)
}

#[async_trait]
impl Elicitor for AtTerminal {
    async fn elicit(&self, Question { text, fields, .. }: Question) -> Result<Option<Map>> {
        let (_turn, mut answer) = (self.turn.lock().await, Map::new());
        terminal::print_stderr(&terminal::escape_control_chars(&text));
        if fields.properties().next().is_none() {
            let said = terminal::prompt("[y/N]", &self.stop).await;
            return Ok(said.filter(|said| matches!(said.trim().to_lowercase().as_str(), "y" | "yes")).map(|_| answer));
        }
        for (name, schema) in fields.properties() {
            let about = schema["description"].as_str().map_or_else(|| describe(schema), String::from);
            let default =
                schema.get("default").map(|default| format!(" [{}]", value::text(default))).unwrap_or_default();
            let Some(said) =
                terminal::prompt(&terminal::escape_control_chars(&format!("{name} ({about}){default}:")), &self.stop)
                    .await
            else {
                return Ok(None);
            };
            answer.extend((!said.trim().is_empty()).then(|| (name.clone(), typed(schema, said.trim()))));
        }
        Ok(Some(answer))
    }
}
