//! `hubrun ask` and `hubrun chat`.

use std::io::{IsTerminal, Read, Write, stdin, stdout};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::caller_args::CallerArgs;
use super::terminal::{self, Severity};
use super::{Exit, Invocation, elicitor, progress};
use crate::domain::{AgentOptions, Caller, ChatMessage, Event, Observer};
use crate::error::{Context, Error, ErrorKind, Result};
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
    model: Option<String>,
    #[command(flatten)]
    who: CallerArgs,
}

pub async fn ask(cli: &Invocation, Args { prompt, with: ChatArgs { model, who } }: Args) -> Result<Exit> {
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
    send_prompt(cli, &hub, &who.cli_caller(), prompt, agent_options).await?;
    Ok(Exit::Done)
}

pub async fn chat(cli: &Invocation, ChatArgs { model, who }: ChatArgs) -> Result<Exit> {
    let hub = cli.open_hub().await?;
    let caller = who.cli_caller().in_new_session();
    let mut agent_options = AgentOptions { model, ..AgentOptions::default() };
    hub.watch();
    let target = hub.snapshot().catalog().default_chat_target(&caller).to_owned();
    terminal::print_stderr(&format!(
        "You are talking to \"{}\". /new starts a new conversation, and /exit or Ctrl-D quits.",
        terminal::escape_control_chars(&target)
    ));
    let mut exit = Exit::Done;
    while let Some(line) = terminal::prompt(">", &hub.shutdown().draining).await {
        match line.trim() {
            "" => {}
            "/exit" | "/quit" => break,
            "/new" => agent_options.history.clear(),
            prompt => match send_prompt(cli, &hub, &caller, prompt.to_owned(), agent_options.clone()).await {
                Ok(response) => {
                    agent_options.history.push(ChatMessage { by_agent: false, text: prompt.to_owned() });
                    agent_options.history.push(ChatMessage { by_agent: true, text: response.text });
                }
                Err(error) if error.kind() == ErrorKind::Cancelled => break,
                Err(error) => {
                    terminal::print_diagnostic(Severity::Error, &error);
                    if !terminal::is_interactive() {
                        exit = Exit::from(&error);
                    }
                }
            },
        }
    }
    Ok(exit)
}

/// At a terminal the answer is streamed. Otherwise stdout gets only the final answer.
async fn send_prompt(
    cli: &Invocation,
    hub: &Hub,
    caller: &Caller,
    prompt: String,
    agent_options: AgentOptions,
) -> Result<ChatResponse> {
    let is_streaming = !cli.json && stdout().is_terminal();
    let printer = Arc::new(StreamPrinter::default());
    let request = ChatRequest {
        prompt,
        agent_options,
        observer: Some(chat_observer(printer.clone(), is_streaming)),
        elicitor: elicitor::for_terminal(hub),
        ..ChatRequest::default()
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
