//! `hubrun connectors` and `hubrun connect`.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;

use super::{Exit, Invocation, terminal};
use crate::connector::oauth;
use crate::domain::{Caller, Connector, Transport};
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::store::AuditRow;
use crate::value::{Value, json};

const WAIT_FOR_EACH: Duration = Duration::from_secs(10);
const WAIT_FOR_PERSON: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub struct ConnectArgs {
    /// The connector's name
    server: String,
}

pub async fn list(cli: &Invocation) -> Result<Exit> {
    let hub = cli.hub().await?;
    let rows = join_all(hub.snapshot().catalog().connectors.iter().map(|connector| describe(&hub, connector))).await;
    cli.table(rows, &["name", "scope", "state", "revision", "tools", "error"], "The hub has no connectors.");
    Ok(Exit::Done)
}

async fn describe(hub: &Hub, connector: &Arc<Connector>) -> Value {
    let (snapshot, declared) = (hub.snapshot(), &connector.stand_in);
    let link = snapshot.link_of(connector);
    if let Some(link) = link {
        hub.shutdown().draining.run_until_cancelled(tokio::time::timeout(WAIT_FOR_EACH, link.settled())).await;
    }
    let (status, tools) =
        (link.map(|link| link.status()), link.and_then(|link| link.offer(connector).tools.ok()).unwrap_or_default());
    let error = status.as_ref().map_or(&declared.disabled, |status| &status.last_error);
    hub.mask().value(json!({
        "name": connector.name,
        "scope": declared.scope.kind(),
        "source": declared.source.place.file,
        "state": status.as_ref().map_or("disabled", |status| status.state()),
        "revision": status.as_ref().and_then(|status| status.revision()),
        "tools": tools.iter().map(|tool| &tool.name).collect::<Vec<_>>(),
        "error": error.as_ref().map(Error::to_string),
    }))
}

pub async fn connect(cli: &Invocation, ConnectArgs { server }: ConnectArgs) -> Result<Exit> {
    let hub = cli.hub().await?;
    let snapshot = hub.snapshot();
    let all = &snapshot.catalog().connectors;
    let unknown = || {
        Error::denied(format!("there is no connector \"{server}\""))
            .suggest(&server, all.iter().map(|connector| &connector.name))
    };
    let connector = all.iter().find(|connector| connector.name == server).ok_or_else(unknown)?;
    let url = match (&connector.transport, &connector.stand_in.disabled) {
        (Some(Transport::Remote { url, .. }), _) => url,
        (None, Some(why)) => return Err(why.clone().about(format_args!("the connector \"{server}\" is disabled"))),
        _ => {
            return Err(Error::invalid(format!(
                "the connector \"{server}\" is a program, so there is nothing to sign in to"
            )));
        }
    };
    let show = |page: &str| {
        terminal::note(&format!(
            "Open this page in a browser on this machine, and sign in:\n\n{}\n",
            terminal::harmless(page)
        ))
    };
    let signing_in = tokio::time::timeout(WAIT_FOR_PERSON, oauth::sign_in(hub.store(), url, show));
    let signed_in = hub.shutdown().draining.run_until_cancelled(signing_in).await.and_then(Result::ok);
    signed_in.unwrap_or_else(|| Err(Error::failed("nobody signed in"))).map_err(|error| hub.mask().error(error))?;
    hub.store().record_now(&AuditRow::action(
        &Caller::new(Caller::LOCAL, "cli"),
        "connect",
        json!({ "server": server }),
    ))?;
    let report = describe(&hub, connector).await;
    cli.report(&report, || format!("signed in to \"{server}\", which is {}", crate::value::text(&report["state"])));
    Ok(Exit::Done)
}
