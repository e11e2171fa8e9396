//! `hubrun connectors` and `hubrun connect`.

use std::time::Duration;

use futures::future::join_all;

use super::{Exit, Invocation, terminal};
use crate::connector::oauth;
use crate::domain::{Caller, Transport};
use crate::error::{Error, Result};
use crate::store::AuditRow;
use crate::value::json;

const WAIT_FOR_PERSON: Duration = Duration::from_secs(600);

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
    let all = &snapshot.catalog().connectors;
    let unknown = || {
        Error::denied(format!("there is no connector \"{server}\""))
            .suggest(&server, all.iter().map(|connector| &connector.name))
    };
    let connector = all.iter().find(|connector| connector.name == server).ok_or_else(unknown)?;
    let (url, access) = match (&connector.transport, &connector.placeholder.disabled) {
        _ if connector.per_user => {
            return Err(Error::invalid(format!("each person signs in to \"{server}\" for themselves"))
                .hint("`hubrun login NAME` leads to the console, and its Connectors page"));
        }
        (Some(Transport::Remote { url, access, .. }), _) => (url, access),
        (None, Some(why)) => return Err(why.clone().about(format_args!("the connector \"{server}\" is disabled"))),
        _ => {
            return Err(Error::invalid(format!(
                "the connector \"{server}\" is a program, so there is nothing to sign in to"
            )));
        }
    };
    let show = |page: &str| {
        terminal::print_stderr(&format!(
            "Open this page in a browser on this machine, and sign in:\n\n{}\n",
            terminal::escape_control_chars(page)
        ))
    };
    let signing_in = tokio::time::timeout(WAIT_FOR_PERSON, oauth::sign_in(hub.store(), url, access, show));
    let signed_in = hub.shutdown().draining.run_until_cancelled(signing_in).await.and_then(Result::ok);
    signed_in.unwrap_or_else(|| Err(Error::failed("nobody signed in"))).map_err(|error| hub.mask().error(error))?;
    hub.store().record_now(&AuditRow::action(&Caller::local(), "connect", json!({ "server": server })))?;
    let report = hub.connect_to(connector).await;
    cli.print_result(&report, || {
        format!("signed in to \"{server}\", which is {}", crate::value::text(&report["state"]))
    });
    Ok(Exit::Done)
}
