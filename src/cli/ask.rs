//! `hubrun ask` and `hubrun chat`.

use std::io::{Read, Write, stdin, stdout};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::caller_args::CallerArgs;
use super::terminal::{self, Severity};
use super::{Exit, Invocation, progress};
use crate::domain::{AgentOptions, Caller, ChatMessage, Event};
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
    answer(cli, &cli.open_hub().await?, &who.cli_caller(), prompt, AgentOptions { model, ..AgentOptions::default() })
        .await
        .map(|_| Exit::Done)
}

pub async fn chat(cli: &Invocation, ChatArgs { model, who }: ChatArgs) -> Result<Exit> {
    let (hub, caller, mut agent_options) =
        (cli.open_hub().await?, who.cli_caller().in_new_session(), AgentOptions { model, ..AgentOptions::default() });
    hub.watch();
    let name = hub.snapshot().catalog().default_chat_target(&caller).to_owned();
    terminal::print_stderr(&format!(
        "You are talking to \"{}\". /new forgets what was said, and /exit or Ctrl-D ends.",
        terminal::escape_control_chars(&name)
    ));
    let mut exit = Exit::Done;
    while let Some(line) = terminal::prompt(">", &hub.shutdown().draining).await {
        match line.trim() {
            "" => {}
            "/exit" | "/quit" => break,
            "/new" => agent_options.history.clear(),
            prompt => match answer(cli, &hub, &caller, prompt.to_owned(), agent_options.clone()).await {
                Ok(ChatResponse { text, .. }) => agent_options.history.extend([
                    ChatMessage { by_agent: false, text: prompt.to_owned() },
                    ChatMessage { by_agent: true, text },
                ]),
                Err(error) if error.kind() == ErrorKind::Cancelled => break,
                Err(error) => {
                    terminal::print_diagnostic(Severity::Error, &error);
                    exit = if terminal::is_interactive() { exit } else { Exit::from(&error) };
                }
            },
        }
    }
    Ok(exit)
}

/// At a terminal the words are shown as they come. Elsewhere stdout gets the final answer alone.
async fn answer(
    cli: &Invocation,
    hub: &Hub,
    caller: &Caller,
    prompt: String,
    agent_options: AgentOptions,
) -> Result<ChatResponse> {
    let (streams, others) = (!cli.json && std::io::IsTerminal::is_terminal(&stdout()), progress::observer());
    let in_line = Arc::new(AtomicBool::new(false));
    let end_line = {
        let in_line = in_line.clone();
        move || in_line.swap(false, Ordering::Relaxed).then(|| terminal::print(""))
    };
    let before_others = end_line.clone();
    let observer = Arc::new(move |event: Event| match event {
        Event::Text { text } if streams => {
            let text = if in_line.swap(true, Ordering::Relaxed) { text } else { text.trim_start_matches('\n') };
            _ = write!(stdout(), "{}", terminal::escape_control_chars(text)).and_then(|()| stdout().flush());
        }
        Event::Text { .. } | Event::Used(_) => {}
        other => {
            before_others();
            others(other);
        }
    });
    let answer = hub
        .chat(
            caller,
            ChatRequest {
                prompt,
                agent_options,
                observer: Some(observer),
                elicitor: super::elicitor::for_terminal(hub),
                ..ChatRequest::default()
            },
        )
        .await;
    end_line();
    answer.inspect(|answer| {
        if !streams {
            cli.print_result(&json!(answer), || answer.text.clone());
        }
    })
}
