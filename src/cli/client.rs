//! `hubrun client`.

use clap::ValueEnum;

use super::caller_args::CallerArgs;
use super::{Exit, Invocation, terminal};
use crate::domain::{Connector, Principal};
use crate::error::{Context, Error, Result};
use crate::value::json;

#[derive(clap::Args)]
pub struct Args {
    /// The MCP client
    #[arg(ignore_case = true)]
    client: Client,
    #[command(flatten)]
    who: CallerArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Client {
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    Vscode,
    Codex,
}

impl Client {
    fn file(self) -> &'static str {
        match self {
            Self::ClaudeCode => "your project's .mcp.json",
            Self::ClaudeDesktop => "claude_desktop_config.json (Settings, Developer, Edit Config)",
            Self::Cursor => "your project's .cursor/mcp.json, or ~/.cursor/mcp.json",
            Self::Vscode => "your project's .vscode/mcp.json",
            Self::Codex => "~/.codex/config.toml",
        }
    }
}

/// Paths are absolute, since a client starts the hub with a folder and a `PATH` of its own.
pub async fn run(cli: &Invocation, Args { client, mut who }: Args) -> Result<Exit> {
    let (hub, program) = (cli.open_hub().await?, std::env::current_exe().context(|| "cannot find hubrun's own path")?);
    who.name = who.name.or(client.to_possible_value().map(|value| value.get_name().into()));
    let (snapshot, caller) = (hub.snapshot(), who.cli_caller());
    if caller.name().trim().is_empty() {
        return Err(Error::invalid("--as takes a name"));
    }
    if caller.principal == Principal::Local {
        return Err(Error::invalid("a client named `local` would hold all that you do").hint("give --as another name"));
    }
    if let Err(why) = snapshot.gate().policy(&caller).check_scopes() {
        tracing::warn!("this client can call nothing yet: {why}");
    }
    let mut args = vec![
        "--hub".into(),
        cli.hub_root()?.display().to_string(),
        "mcp".into(),
        "--as".into(),
        caller.name().to_owned(),
    ];
    args.extend(
        caller.scopes().flat_map(|scope| [format!("--{}", scope.kind()), scope.owner().unwrap_or_default().into()]),
    );

    let (name, command) =
        (Connector::sanitize_name(&snapshot.catalog().settings.name), json!(program.to_string_lossy()));
    let config = match client {
        Client::ClaudeDesktop | Client::Cursor => {
            json!({ "mcpServers": { &name: { "command": command, "args": args } } })
        }
        Client::ClaudeCode => json!({ "mcpServers": { &name: { "type": "stdio", "command": command, "args": args } } }),
        Client::Vscode => json!({ "servers": { &name: { "type": "stdio", "command": command, "args": args } } }),
        Client::Codex => json!({ "mcp_servers": { &name: { "command": command, "args": args } } }),
    };
    cli.print_result(&config, || match client {
        // A JSON string, or a list of them, is also TOML.
        Client::Codex => format!("[mcp_servers.{name}]\ncommand = {command}\nargs = {}", json!(args)),
        _ => format!("{config:#}"),
    });
    terminal::print_stderr(&format!(
        "Put this in {}. Its calls are made as `{1}`, which holds only what `hubrun grant {1} PERMISSION` gives it.",
        client.file(),
        terminal::escape_control_chars(caller.name())
    ));
    Ok(Exit::Done)
}
