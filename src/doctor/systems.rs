//! The checks of the other systems that a hub reaches. Each only connects, and there is no finding for one not in use.

use futures::future::join_all;

use super::{CONNECT_TIMEOUT, Finding};
use crate::catalog::Catalog;
use crate::database::Pools;
use crate::domain::{Origin, SMTP_URL_VARIABLE, Tool};
use crate::error::{Error, Result};
use crate::host::SmtpServer;
use crate::process::blocking;
use crate::telemetry;

pub(super) async fn check_systems(catalog: &Catalog) -> Vec<Finding> {
    let databases = join_all(catalog.databases().map(|database| check_database(database)));
    let (databases, mail) = tokio::join!(databases, check_mail(catalog));
    databases.into_iter().flatten().chain(mail).chain(check_traces(catalog)).collect()
}

async fn in_time(check: impl Future<Output = Result<()>>) -> Result<&'static str> {
    let result = tokio::time::timeout(CONNECT_TIMEOUT, check).await;
    result.unwrap_or_else(|_| Err(Error::failed("it does not answer"))).map(|()| "accepts a connection")
}

/// An unset variable is reported with the others, here and for mail.
async fn check_database(database: &Tool) -> Option<Finding> {
    let Origin::Database { url } = &database.origin else { return None };
    if url.is_empty() || database.disabled.is_some() {
        return None;
    }
    let result = in_time(async { Pools::default().get(url, 1)?.check().await }).await;
    let result = result.map_err(|error| error.at(database.source.location.clone()));
    Some(Finding::from_result("sql", &format!("\"{}\"", database.name), result))
}

async fn check_mail(catalog: &Catalog) -> Option<Finding> {
    let url =
        catalog.environment.get(SMTP_URL_VARIABLE, true).filter(|url| catalog.sends_email() && !url.is_empty())?;
    let result = in_time(async { SmtpServer::from_url(&url)?.check().await }).await;
    Some(Finding::from_result("mail", "the mail server", result))
}

fn check_traces(catalog: &Catalog) -> Option<Finding> {
    match blocking(telemetry::check_collector) {
        Ok(false) => {
            let is_in_file = |name: &&str| catalog.environment.unrestricted.contains_key(*name);
            let name = telemetry::ENDPOINT_VARIABLES.into_iter().find(is_in_file)?;
            let warning = Error::invalid(format!("there are none, because {name} is not read from .env"));
            Some(Finding::warning("traces", warning.hint("set it in the environment")))
        }
        result => Some(Finding::from_result("traces", "the collector", result.map(|_| "takes spans"))),
    }
}
