//! `hubrun mcp` and `hubrun serve`.

use super::caller_args::CallerArgs;
use super::{Exit, Invocation, log, login, terminal};
use crate::domain::{Caller, Principal, Surface};
use crate::error::{Error, Result};
use crate::server::{self, Access};

#[derive(clap::Args)]
pub struct StdioArgs {
    #[command(flatten)]
    who: CallerArgs,
}

#[derive(clap::Args)]
pub struct HttpArgs {
    /// The port; 0 takes any that is free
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
    /// Let a client with no token use /mcp, holding nothing (on loopback only)
    #[arg(long, conflicts_with_all = ["allow_host", "url"])]
    anonymous: bool,
}

pub async fn stdio(cli: &Invocation, StdioArgs { who }: StdioArgs) -> Result<Exit> {
    let (hub, caller) = (cli.open_hub().await?, who.caller_on(Surface::Mcp).in_new_session());
    let as_at_shell = Caller { surface: Surface::Cli, ..caller.clone() };
    if let Err(why) = hub.snapshot().gate().policy(&as_at_shell).check_scopes() {
        tracing::warn!("this client can call nothing: {why}");
    }
    hub.watch();
    // On a task, so that no message has to cross from the I/O thread to this one.
    let serving = tokio::spawn(async move { server::stdio(&hub, caller).await });
    serving.await.unwrap_or_else(|_| Err(Error::failed("the MCP connection broke"))).map(|()| Exit::Done)
}

pub async fn http(cli: &Invocation, HttpArgs { port, host, mut allow_host, url, anonymous }: HttpArgs) -> Result<Exit> {
    let hub = cli.open_hub().await?;
    let is_loopback = host == "localhost"
        || host.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback());
    if anonymous && !is_loopback {
        return Err(Error::invalid("--anonymous is for loopback only")
            .hint("give each client a token: `hubrun token create NAME`"));
    }
    let (listener, address) = server::listen(&host, port).await?;
    allow_host.extend(url.as_ref().and_then(|url| url.host_str()).map(String::from));
    let url = url.map(|url| url.origin().ascii_serialization());
    let own = if address.ip().is_unspecified() {
        format!("http://localhost:{}", address.port())
    } else {
        format!("http://{address}")
    };
    hub.store().set_console_url(url.as_ref().unwrap_or(&own))?;
    hub.watch();
    hub.spawn_scheduler()?;
    tracing::info!("serving \"{}\" at http://{address}/mcp", hub.snapshot().catalog().settings.name);
    if !anonymous && hub.store().tokens().is_ok_and(|tokens| tokens.is_empty()) {
        tracing::info!("clients need a token, and there is none yet: `hubrun token create NAME` makes one");
    }
    if std::io::IsTerminal::is_terminal(&std::io::stderr()) {
        let link = login::link(hub.store(), Principal::Local.name(), login::LINK_LASTS)?;
        log::flush();
        terminal::print_stderr(&format!("\nThis link signs you in to the console, once:\n\n  {link}\n"));
    }
    allow_host.push(host);
    server::http(&hub, listener, Access { anonymous, hosts: allow_host, url }).await?;
    tracing::info!("stopped");
    Ok(Exit::Done)
}
