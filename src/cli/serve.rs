//! `hubrun mcp` and `hubrun serve`.

use std::io::{IsTerminal, stderr};
use std::net::{IpAddr, SocketAddr};

use super::caller_args::CallerArgs;
use super::{Exit, Invocation, log, login, terminal};
use crate::domain::{Caller, Principal, Surface};
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::messaging;
use crate::server::{self, Access};

#[derive(clap::Args)]
pub struct StdioArgs {
    #[command(flatten)]
    who: CallerArgs,
}

#[derive(clap::Args)]
pub struct HttpArgs {
    /// The port; 0 picks a free one
    #[arg(long, default_value_t = 7878)]
    port: u16,
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// A name by which clients or a proxy reach the server; may be repeated
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// The address at which people reach the console, if it is behind a proxy
    #[arg(long, value_name = "URL")]
    url: Option<url::Url>,
    /// Let a client with no token use /mcp, with no permissions (on loopback only)
    #[arg(long, conflicts_with_all = ["allow_host", "url"])]
    anonymous: bool,
    /// Have OAuth clients register, instead of fetching their metadata documents from the internet
    #[arg(long)]
    no_client_documents: bool,
}

pub async fn stdio(cli: &Invocation, StdioArgs { who }: StdioArgs) -> Result<Exit> {
    let hub = cli.open_hub().await?;
    let caller = who.caller_on(Surface::Mcp).in_new_session();
    let caller_on_cli = Caller { surface: Surface::Cli, ..caller.clone() };
    if let Err(error) = hub.snapshot().gate().policy(&caller_on_cli).check_scopes() {
        tracing::warn!("this client cannot call any tool: {error}");
    }
    hub.watch();
    // The server runs as a task, so that no message has to cross from the I/O thread to this one.
    let task = tokio::spawn(async move { server::stdio(&hub, caller).await });
    let Ok(result) = task.await else { return Err(Error::failed("the MCP connection broke")) };
    result?;
    Ok(Exit::Done)
}

pub async fn http(cli: &Invocation, args: HttpArgs) -> Result<Exit> {
    let HttpArgs { port, host, allow_host: mut allowed_hosts, url, anonymous, no_client_documents } = args;
    let hub = cli.open_hub().await?;
    if anonymous && !is_loopback(&host) {
        return Err(Error::invalid("--anonymous is for loopback only")
            .hint("give each client a token: `hubrun token create NAME`"));
    }
    let (listener, address) = server::listen(&host, port).await?;
    if let Some(public_host) = url.as_ref().and_then(|url| url.host_str()) {
        allowed_hosts.push(public_host.to_owned());
    }
    allowed_hosts.push(host);
    let public_url = url.map(|url| url.origin().ascii_serialization());
    let console_url = public_url.clone().unwrap_or_else(|| local_url(address));
    hub.store().set_console_url(&console_url)?;
    hub.watch();
    hub.spawn_scheduler()?;
    messaging::spawn(&hub);
    print_startup_messages(&hub, address, anonymous)?;
    let access = Access { anonymous, hosts: allowed_hosts, url: public_url, client_documents: !no_client_documents };
    server::http(&hub, listener, access).await?;
    tracing::info!("stopped");
    Ok(Exit::Done)
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn local_url(address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        format!("http://localhost:{}", address.port())
    } else {
        format!("http://{address}")
    }
}

fn print_startup_messages(hub: &Hub, address: SocketAddr, allows_anonymous: bool) -> Result<()> {
    tracing::info!("serving \"{}\" at http://{address}/mcp", hub.snapshot().catalog().settings.name);
    let has_provider = hub.snapshot().catalog().settings.auth.is_some();
    if !allows_anonymous && !has_provider && hub.store().tokens().is_ok_and(|tokens| tokens.is_empty()) {
        tracing::info!("clients need a token, and there is none yet: create one with `hubrun token create NAME`");
    }
    if stderr().is_terminal() {
        let link = login::create_link(hub.store(), Principal::Local.name(), login::DEFAULT_LINK_LIFETIME)?;
        log::flush();
        terminal::print_stderr(&format!("\nThis link signs you in to the console, once:\n\n  {link}\n"));
    }
    Ok(())
}
