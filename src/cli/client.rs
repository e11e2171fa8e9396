//! `hubrun client`.

use std::path::Path;

use clap::ValueEnum;

use super::caller_args::CallerArgs;
use super::{Exit, Invocation, terminal};
use crate::domain::{Caller, Connector, Principal};
use crate::error::{Context, Error, Result};
use crate::value::{Value, json};

#[derive(clap::Args)]
pub struct Args {
    /// The MCP client
    #[arg(ignore_case = true)]
    client: McpClientApp,
    #[command(flatten)]
    who: CallerArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum McpClientApp {
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    Vscode,
    Codex,
}

impl McpClientApp {
    fn config_file(self) -> &'static str {
        match self {
            Self::ClaudeCode => "your project's .mcp.json",
            Self::ClaudeDesktop => "claude_desktop_config.json (Settings, Developer, Edit Config)",
            Self::Cursor => "your project's .cursor/mcp.json, or ~/.cursor/mcp.json",
            Self::Vscode => "your project's .vscode/mcp.json",
            Self::Codex => "~/.codex/config.toml",
        }
    }

    fn config(self, name: &str, command: &Value, args: &[String]) -> Value {
        let server = json!({ "command": command, "args": args });
        let typed_server = json!({ "type": "stdio", "command": command, "args": args });
        match self {
            Self::ClaudeDesktop | Self::Cursor => json!({ "mcpServers": { name: server } }),
            Self::ClaudeCode => json!({ "mcpServers": { name: typed_server } }),
            Self::Vscode => json!({ "servers": { name: typed_server } }),
            Self::Codex => json!({ "mcp_servers": { name: server } }),
        }
    }
}

/// The configuration has absolute paths, since a client starts the hub with a different working directory and `PATH`.
pub async fn run(cli: &Invocation, Args { client, mut who }: Args) -> Result<Exit> {
    let hub = cli.open_hub().await?;
    let program = std::env::current_exe().context(|| "cannot find hubrun's own path")?;
    if who.name.is_none() {
        who.name = client.to_possible_value().map(|value| value.get_name().into());
    }
    let snapshot = hub.snapshot();
    let caller = who.cli_caller();
    if caller.name().trim().is_empty() {
        return Err(Error::invalid("--as takes a name"));
    }
    if caller.principal == Principal::Local {
        return Err(Error::invalid("a client named `local` would have all of your permissions")
            .hint("choose another name with --as"));
    }
    if let Err(error) = snapshot.gate().policy(&caller).check_scopes() {
        tracing::warn!("this client cannot call any tool yet: {error}");
    }

    let args = server_args(&cli.hub_root()?, &caller);
    let name = Connector::sanitize_name(&snapshot.catalog().settings.name);
    let command = json!(program.to_string_lossy());
    let config = client.config(&name, &command, &args);
    cli.print_result(&config, || match client {
        // A JSON string, or a list of them, is also valid TOML.
        McpClientApp::Codex => format!("[mcp_servers.{name}]\ncommand = {command}\nargs = {}", json!(args)),
        _ => format!("{config:#}"),
    });
    terminal::print_stderr(&format!(
        "Put this in {}. Its calls are made as `{1}`, which has only the permissions that you give it \
         with `hubrun grant {1} PERMISSION`.",
        client.config_file(),
        terminal::escape_control_chars(caller.name())
    ));
    Ok(Exit::Done)
}

/// Returns the arguments that make `hubrun` serve MCP on stdio as `caller`.
fn server_args(root: &Path, caller: &Caller) -> Vec<String> {
    let mut args = vec!["--hub".into(), root.display().to_string(), "mcp".into(), "--as".into(), caller.name().into()];
    for scope in caller.scopes() {
        args.push(format!("--{}", scope.kind()));
        args.push(scope.owner().unwrap_or_default().into());
    }
    args
}
