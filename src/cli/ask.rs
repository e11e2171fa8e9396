//! `hubrun ask`.

use std::io::{IsTerminal, Read, Write, stdin, stdout};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::caller_args::CallerArgs;
use super::{Exit, Invocation, elicitor, progress, terminal};
use crate::domain::{AgentOptions, Caller, Event, Observer};
use crate::error::{Context, Error, Result};
use crate::hub::{ChatRequest, ChatResponse, Hub};
use crate::value::json;

#[derive(clap::Args)]
pub struct Args {
    /// The question or task; `-` reads it from stdin
    #[arg(required = true)]
    prompt: Vec<String>,
    #[command(flatten)]
    with: ChatArgs,
}

#[derive(clap::Args)]
pub struct ChatArgs {
    /// Use this model in place of the agent's own
    #[arg(long)]
    pub model: Option<String>,
    /// Carry on the stored conversation of this name, or start it
    #[arg(long, value_name = "NAME")]
    pub conversation: Option<String>,
    #[command(flatten)]
    pub who: CallerArgs,
}

pub async fn ask(cli: &Invocation, Args { prompt, with: ChatArgs { model, conversation, who } }: Args) -> Result<Exit> {
    let mut prompt = prompt.join(" ");
    if prompt == "-" {
        prompt.clear();
        stdin().read_to_string(&mut prompt).context(|| "cannot read the prompt")?;
    }
    if prompt.trim().is_empty() {
        return Err(Error::invalid("the prompt is empty"));
    }
    let hub = cli.open_hub().await?;
    let agent_options = AgentOptions { model, ..AgentOptions::default() };
    let request = ChatRequest { prompt, conversation, agent_options, ..ChatRequest::default() };
    send_prompt(cli, &hub, &who.cli_caller(), request).await?;
    Ok(Exit::Done)
}

/// At a terminal the answer is streamed. Otherwise stdout gets only the final answer.
pub async fn send_prompt(cli: &Invocation, hub: &Hub, caller: &Caller, request: ChatRequest) -> Result<ChatResponse> {
    let is_streaming = !cli.json && stdout().is_terminal();
    let printer = Arc::new(StreamPrinter::default());
    let request = ChatRequest {
        observer: Some(chat_observer(printer.clone(), is_streaming)),
        elicitor: elicitor::for_terminal(hub),
        ..request
    };
    let result = hub.chat(caller, request).await;
    printer.end_line();
    let response = result?;
    if !is_streaming {
        cli.print_result(&json!(response), || response.text.clone());
    }
    Ok(response)
}

fn chat_observer(printer: Arc<StreamPrinter>, is_streaming: bool) -> Observer {
    let print_progress = progress::observer();
    Arc::new(move |event: Event| match event {
        Event::Text { text } if is_streaming => printer.print(text),
        Event::Text { .. } | Event::TokensUsed(_) => {}
        other => {
            printer.end_line();
            print_progress(other);
        }
    })
}

/// Prints a model's text as it arrives, and tracks whether the line must be ended before other output.
#[derive(Default)]
struct StreamPrinter {
    is_mid_line: AtomicBool,
}

impl StreamPrinter {
    fn print(&self, text: &str) {
        let was_mid_line = self.is_mid_line.swap(true, Ordering::Relaxed);
        let text = if was_mid_line { text } else { text.trim_start_matches('\n') };
        if write!(stdout(), "{}", terminal::escape_control_chars(text)).is_ok() {
            _ = stdout().flush();
        }
    }

    fn end_line(&self) {
        if self.is_mid_line.swap(false, Ordering::Relaxed) {
            terminal::print("");
        }
    }
}
