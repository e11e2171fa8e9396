//! A tool's or a flow's arguments, as they are typed at the shell.

use super::terminal;
use crate::domain::{Caller, DefinitionKind};
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::schema::{self, Schema, typed};
use crate::value::{Map, Value};

#[derive(clap::Args)]
pub struct Arguments {
    /// Arguments, typed by the schema; a list is JSON, or its items with commas between
    #[arg(value_name = "NAME=VALUE")]
    pairs: Vec<String>,
    /// Arguments as a JSON object
    #[arg(long, value_name = "JSON")]
    args: Option<String>,
    /// Show what would change something, and leave it undone
    #[arg(long)]
    pub dry_run: bool,
}

impl Arguments {
    /// At a terminal, one that is missing is asked for.
    pub async fn read(&self, hub: &Hub, caller: &Caller, tool: &str) -> Result<Value> {
        let gate = hub.snapshot_for(caller).gate_for(tool, caller, None, &hub.shutdown().draining).await;
        let params = match gate.policy(caller).for_kind(DefinitionKind::of(tool).listed_as()).authorize(tool) {
            Ok(chain) => chain.top().params().clone(),
            Err(_) => Schema::empty(),
        };
        let mut args: Map = serde_json::from_str(self.args.as_deref().unwrap_or("{}")).map_err(|error| {
            Error::invalid(format!("--args is not a JSON object: see column {}", error.column()))
                .hint(r#"for example --args '{"sku": "LMP-2041"}'"#)
        })?;
        for (position, pair) in (1..).zip(&self.pairs) {
            let unnamed = || Error::invalid(format!("argument {position} has no name")).hint("write it as NAME=VALUE");
            let (name, text) = pair.split_once('=').ok_or_else(unnamed)?;
            match (args.get_mut(name), typed(&params.json()["properties"][name], text)) {
                (Some(Value::Array(items)), Value::Array(more)) => items.extend(more),
                (Some(_), _) => return Err(Error::invalid(format!("`{name}` is given twice"))),
                (None, value) => _ = args.insert(name.to_owned(), value),
            }
        }
        let has_stray = args.keys().any(|given| params.properties().all(|(name, _)| name != given));
        for (name, schema) in
            params.properties().filter(|(name, _)| params.requires(name) && !has_stray && terminal::is_interactive())
        {
            if !args.contains_key(name) {
                let about = schema["description"].as_str().map_or_else(|| schema::describe(schema), String::from);
                let Some(text) = terminal::prompt(
                    &terminal::escape_control_chars(&format!("{name} ({about}):")),
                    &hub.shutdown().draining,
                )
                .await
                else {
                    break;
                };
                args.insert(name.clone(), typed(schema, text.trim()));
            }
        }
        Ok(args.into())
    }
}
