//! `hubrun connectors` and `hubrun connect`.

use std::time::Duration;

use futures::future::join_all;
use url::Url;

use super::{Exit, Invocation, terminal};
use crate::connector::oauth;
use crate::domain::{Caller, Connector, RemoteAccess, Transport};
use crate::error::{Error, Result};
use crate::store::AuditRow;
use crate::value::{self, json};

const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub struct ConnectArgs {
    /// The connector's name
    server: String,
}

pub async fn list(cli: &Invocation) -> Result<Exit> {
    let hub = cli.open_hub().await?;
    let rows = join_all(hub.snapshot().catalog().connectors.iter().map(|connector| hub.connect_to(connector))).await;
    cli.print_table(rows, &["name", "scope", "state", "revision", "tools", "error"], "The hub has no connectors.");
    Ok(Exit::Done)
}

pub async fn connect(cli: &Invocation, ConnectArgs { server }: ConnectArgs) -> Result<Exit> {
    let hub = cli.open_hub().await?;
    let snapshot = hub.snapshot();
    let connectors = &snapshot.catalog().connectors;
    let Some(connector) = connectors.iter().find(|connector| connector.name == server) else {
        let names = connectors.iter().map(|connector| &connector.name);
        return Err(Error::denied(format!("there is no connector \"{server}\"")).suggest(&server, names));
    };
    let (url, access) = sign_in_target(connector)?;
    let sign_in = oauth::sign_in(hub.store(), url, access, print_sign_in_page);
    let sign_in = tokio::time::timeout(SIGN_IN_TIMEOUT, sign_in);
    let result = match hub.shutdown().draining.run_until_cancelled(sign_in).await {
        Some(Ok(result)) => result,
        None | Some(Err(_)) => Err(Error::failed("the sign-in was not completed")),
    };
    result.map_err(|error| hub.mask().error(error))?;
    hub.store().record_in_database(&AuditRow::action(&Caller::local(), "connect", json!({ "server": server })))?;
    let health = hub.connect_to(connector).await;
    cli.print_result(&health, || format!("signed in to \"{server}\", which is {}", value::text(&health["state"])));
    Ok(Exit::Done)
}

/// Returns the connector's URL and OAuth settings, or why the hub cannot sign in to it.
fn sign_in_target(connector: &Connector) -> Result<(&Url, &RemoteAccess)> {
    let name = &connector.name;
    if connector.per_user {
        return Err(Error::invalid(format!("each person signs in to \"{name}\" for themselves"))
            .hint("run `hubrun login NAME`, open the link, and go to the console's Connectors page"));
    }
    match (&connector.transport, &connector.placeholder.disabled) {
        (Some(Transport::Remote { url, access, .. }), _) => Ok((url, access)),
        (Some(Transport::OpenApi(_)), _) => Err(Error::invalid(format!(
            "the connector \"{name}\" is an API, which signs in with its `headers` or `auth`"
        ))),
        (None, Some(reason)) => Err(reason.clone().about(format_args!("the connector \"{name}\" is disabled"))),
        _ => Err(Error::invalid(format!("the connector \"{name}\" is a program, so there is nothing to sign in to"))),
    }
}

fn print_sign_in_page(url: &str) {
    let url = terminal::escape_control_chars(url);
    terminal::print_stderr(&format!("Open this page in a browser on this machine, and sign in:\n\n{url}\n"));
}
