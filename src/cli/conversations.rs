//! `hubrun conversations`.

use super::caller_args::CallerArgs;
use super::{Exit, Invocation, render, terminal};
use crate::domain::{ConversationId, Message, Role};
use crate::error::Result;
use crate::hub::Hub;
use crate::store::Store;
use crate::value::{self, Value, json};

const MAX_RESULT_WIDTH: usize = 200;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Whose conversations [default: local]
    #[arg(long = "as", value_name = "NAME", global = true)]
    owner: Option<String>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show a conversation's messages and tool calls
    #[command(after_help = "Example: hubrun conversations show lamps")]
    Show {
        /// The conversation's name
        name: String,
    },
    /// Delete a conversation
    #[command(after_help = "Example: hubrun conversations delete lamps")]
    Delete {
        /// The conversation's name
        name: String,
    },
}

pub async fn run(cli: &Invocation, Args { command, owner }: Args) -> Result<Exit> {
    let caller = CallerArgs::named(owner).cli_caller();
    let store = cli.open_store()?;
    match command {
        None => {
            let rows = store.conversations_of(&caller.principal, u32::MAX)?.iter().map(|row| json!(row)).collect();
            let none = "There are no conversations. `hubrun chat --conversation NAME` starts one.";
            cli.print_table(rows, &["name", "agent", "updated", "title"], none);
        }
        Some(Command::Show { name }) => {
            let id = ConversationId::new(&caller, &name)?;
            let mut shown = json!(store.conversation(&id)?);
            let messages = store.conversation_messages(&id)?;
            shown["messages"] = messages.iter().map(Message::to_json).collect();
            shown["waits_for"] = store.conversation_waits(&id)?.into();
            cli.print_result(&shown, || messages.iter().map(describe).collect::<Vec<_>>().join("\n"));
        }
        Some(Command::Delete { name }) => {
            let deleted = store.delete_conversation(&caller, &ConversationId::new(&caller, &name)?).await?;
            let text = || format!("deleted conversation {}", terminal::escape_control_chars(&deleted.name));
            cli.print_result(&json!(deleted), text);
        }
    }
    Ok(Exit::Done)
}

/// Carries on the conversations whose wait is over, unless a server will. Their answers are for their owners, and are
/// not printed.
pub async fn resume_due(cli: &Invocation, store: &Store, open_hub: Option<&Hub>) -> Result<()> {
    let due = store.due_conversations()?;
    if due.is_empty() || store.has_server() {
        return Ok(());
    }
    let hub = match open_hub {
        Some(hub) => hub.clone(),
        None => match cli.open_hub().await {
            Ok(hub) => hub,
            // They stay due until the hub loads.
            Err(_) => return Ok(()),
        },
    };
    for id in due {
        let text = format!("A conversation of {} waited for this.", id.owner);
        terminal::print_stderr(&terminal::escape_control_chars(&text));
        hub.resume_conversation(&id).await?;
    }
    Ok(())
}

/// Returns a message as `chat` would have shown it.
pub fn describe(message: &Message) -> String {
    let prefix = match message.role {
        Role::User => "> ",
        Role::Notice => "note: ",
        Role::Assistant => "",
    };
    let text = (!message.text.trim().is_empty()).then(|| format!("{prefix}{}", message.text.trim()));
    let shown = message.to_json();
    let describe_call = |call: &Value| {
        let result = if call["result"].is_null() { &call["outcome"] } else { &call["result"] };
        format!("· {} {}\n  {}", value::text(&call["tool"]), call["args"], render::cell(result, MAX_RESULT_WIDTH))
    };
    let lines: Vec<_> =
        text.into_iter().chain(shown["calls"].as_array().into_iter().flatten().map(describe_call)).collect();
    terminal::escape_control_chars(&lines.join("\n")).into_owned()
}
