//! A tool's or a flow's arguments, as they are typed at the shell.

use super::{elicitor, terminal};
use crate::domain::{Caller, DefinitionKind};
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::schema::{Schema, parse_user_input};
use crate::value::{Map, Value};

#[derive(clap::Args)]
pub struct ToolArguments {
    /// Arguments, typed by the schema; a list is JSON, or its items with commas between
    #[arg(value_name = "NAME=VALUE")]
    pairs: Vec<String>,
    /// Arguments as a JSON object
    #[arg(long, value_name = "JSON")]
    args: Option<String>,
    /// Show each change without making it
    #[arg(long)]
    pub dry_run: bool,
}

impl ToolArguments {
    /// Parses the arguments by the tool's schema. At a terminal, it prompts for required ones that are missing.
    pub async fn read(&self, hub: &Hub, caller: &Caller, tool: &str) -> Result<Value> {
        let gate = hub.snapshot_for(caller).gate_for(tool, caller, None, &hub.shutdown().draining).await;
        let params = match gate.policy(caller).for_kind(DefinitionKind::of(tool).listed_as()).authorize(tool) {
            Ok(chain) => chain.top().params().clone(),
            Err(_) => Schema::empty(),
        };
        let mut args = self.parse(&params)?;
        let has_unknown_name = args.keys().any(|given| params.properties().all(|(name, _)| name != given));
        if !has_unknown_name && terminal::is_interactive() {
            prompt_for_missing(hub, &params, &mut args).await;
        }
        Ok(args.into())
    }

    /// Merges `--args` and the `NAME=VALUE` pairs. Only a list may be given more than once.
    fn parse(&self, params: &Schema) -> Result<Map> {
        let mut args: Map = serde_json::from_str(self.args.as_deref().unwrap_or("{}")).map_err(|error| {
            Error::invalid(format!("--args is not a JSON object: see column {}", error.column()))
                .hint(r#"for example --args '{"sku": "LMP-2041"}'"#)
        })?;
        for (position, pair) in (1..).zip(&self.pairs) {
            let Some((name, text)) = pair.split_once('=') else {
                return Err(Error::invalid(format!("argument {position} has no name")).hint("write it as NAME=VALUE"));
            };
            let value = parse_user_input(&params.json()["properties"][name], text);
            match (args.get_mut(name), value) {
                (Some(Value::Array(items)), Value::Array(more)) => items.extend(more),
                (Some(_), _) => return Err(Error::invalid(format!("`{name}` is given twice"))),
                (None, value) => _ = args.insert(name.to_owned(), value),
            }
        }
        Ok(args)
    }
}

async fn prompt_for_missing(hub: &Hub, params: &Schema, args: &mut Map) {
    for (name, schema) in params.properties() {
        if !params.requires(name) || args.contains_key(name) {
            continue;
        }
        let question = format!("{name} ({}):", elicitor::field_help(schema));
        let question = terminal::escape_control_chars(&question);
        let Some(answer) = terminal::prompt(&question, &hub.shutdown().draining).await else { return };
        args.insert(name.clone(), parse_user_input(schema, answer.trim()));
    }
}
