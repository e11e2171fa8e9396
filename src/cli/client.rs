//! `hubrun client`.

use std::path::Path;

use clap::ValueEnum;
use url::Url;

use super::caller_args::CallerArgs;
use super::{Exit, Invocation, terminal};
use crate::domain::{Caller, Connector, Principal};
use crate::error::{Context, Error, Result};
use crate::hub::Hub;
use crate::net;
use crate::value::{self, Map, Value, json};

#[derive(clap::Args)]
pub struct Args {
    /// The MCP client
    #[arg(ignore_case = true)]
    client: McpClientApp,
    /// Connect to a served hub with OAuth, instead of starting one [default URL: where the hub was last served]
    #[arg(long, value_name = "URL", conflicts_with_all = ["name", "agent", "team", "flow"])]
    url: Option<Option<Url>>,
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
    ClaudeAi,
    Chatgpt,
}

impl McpClientApp {
    fn config_file(self) -> &'static str {
        match self {
            Self::ClaudeCode => "your project's .mcp.json",
            Self::ClaudeDesktop => "claude_desktop_config.json (Settings, Developer, Edit Config)",
            Self::Cursor => "your project's .cursor/mcp.json, or ~/.cursor/mcp.json",
            Self::Vscode => "your project's .vscode/mcp.json",
            Self::Codex => "~/.codex/config.toml",
            Self::ClaudeAi => "a custom connector, in Claude's settings",
            Self::Chatgpt => "a new app with OAuth, in the developer mode of ChatGPT's settings",
        }
    }

    /// Whether it connects from its maker's servers, so that it cannot start the hub.
    fn is_hosted(self) -> bool {
        matches!(self, Self::ClaudeAi | Self::Chatgpt)
    }

    /// `fields` say how to reach the server.
    fn print_config(self, cli: &Invocation, name: &str, transport: &str, fields: &[(&str, Value)]) {
        let server: Map = fields.iter().map(|(field, value)| (field.to_string(), value.clone())).collect();
        let typed_server: Map = [("type".into(), transport.into())].into_iter().chain(server.clone()).collect();
        let config = match self {
            Self::ClaudeDesktop | Self::Cursor => json!({ "mcpServers": { name: server } }),
            Self::ClaudeCode => json!({ "mcpServers": { name: typed_server } }),
            Self::Vscode => json!({ "servers": { name: typed_server } }),
            Self::Codex => json!({ "mcp_servers": { name: server } }),
            Self::ClaudeAi | Self::Chatgpt => server.into(),
        };
        cli.print_result(&config, || match self {
            // A JSON string, or a list of them, is also valid TOML.
            Self::Codex => {
                let lines: String = fields.iter().map(|(field, value)| format!("\n{field} = {value}")).collect();
                format!("[mcp_servers.{name}]{lines}")
            }
            Self::ClaudeAi | Self::Chatgpt => value::text(&config["url"]).into_owned(),
            _ => format!("{config:#}"),
        });
    }
}

pub async fn run(cli: &Invocation, Args { client, url, who }: Args) -> Result<Exit> {
    let hub = cli.open_hub().await?;
    let name = Connector::sanitize_name(&hub.snapshot().catalog().settings.name);
    if url.is_none() && !client.is_hosted() {
        return print_stdio_config(cli, &hub, client, &name, who);
    }
    if who.name.is_some() || who.cli_caller().scopes().next().is_some() {
        return Err(Error::invalid("with OAuth, a client calls as whoever signs in, so it takes no other caller"));
    }
    let url = match url.flatten() {
        Some(url) => url,
        None => hub.store().console_url().parse().context(|| "the hub's last address is not valid")?,
    };
    print_oauth_config(cli, client, &name, &url)
}

fn print_oauth_config(cli: &Invocation, client: McpClientApp, name: &str, url: &Url) -> Result<Exit> {
    // Claude Desktop's file has only programs. It shares its remote connectors with claude.ai.
    let client = if client == McpClientApp::ClaudeDesktop { McpClientApp::ClaudeAi } else { client };
    if !net::is_secure(url) || (client.is_hosted() && net::is_loopback(url.as_str())) {
        return Err(Error::invalid(format!("this client cannot use OAuth at {url}"))
            .hint("put an HTTPS proxy before the hub, and run `hubrun serve --url https://NAME`"));
    }
    let endpoint = format!("{}/mcp", url.origin().ascii_serialization());
    client.print_config(cli, name, "http", &[("url", endpoint.into())]);
    let first_step = match client {
        McpClientApp::ClaudeCode => "Run /mcp there".into(),
        McpClientApp::Codex => format!("Run `codex mcp login {name}`"),
        _ => "Connect to it there".into(),
    };
    terminal::print_stderr(&format!(
        "Put this in {}. {first_step}, sign in and press Allow. Its calls are then made under your name.",
        client.config_file()
    ));
    Ok(Exit::Done)
}

/// The configuration has absolute paths, since a client starts the hub with a different working directory and `PATH`.
fn print_stdio_config(
    cli: &Invocation,
    hub: &Hub,
    client: McpClientApp,
    name: &str,
    mut who: CallerArgs,
) -> Result<Exit> {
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
    client.print_config(cli, name, "stdio", &[("command", json!(program.to_string_lossy())), ("args", args.into())]);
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
