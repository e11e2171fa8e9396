//! What `check` finds in the specs of `openapi` connectors. It needs none of their credentials.

use std::time::Duration;

use super::Hub;
use super::diagnostics::HubDiagnostics;
use crate::catalog::Catalog;
use crate::connector::Api;
use crate::domain::{Allowlist, Connector};
use crate::error::Error;

const LOAD_TIMEOUT: Duration = Duration::from_secs(30);

impl Hub {
    pub(crate) async fn api_diagnostics(&self) -> HubDiagnostics {
        let snapshot = self.snapshot();
        let catalog = snapshot.catalog();
        let mut diagnostics = HubDiagnostics::default();
        for connector in &catalog.connectors {
            let Some(settings) = &connector.api else { continue };
            let about = |error: Error| {
                let error = error.about(format_args!("openapi \"{}\"", connector.name));
                self.mask().error(error.at(connector.placeholder.source.location.clone()))
            };
            let loaded =
                tokio::time::timeout(LOAD_TIMEOUT, Api::load(&connector.name, settings, &catalog.layout)).await;
            match loaded.map_or_else(|_| Err(Error::failed("its `spec` took too long to load")), |(api, _)| api) {
                Ok(api) => {
                    diagnostics.errors.extend(unknown_operations(catalog, connector, &api));
                    // A disabled connector may lack its `url` only until a variable is set.
                    diagnostics.errors.extend(api.url_error.filter(|_| connector.transport.is_some()).map(about));
                    diagnostics.warnings.extend(api.warnings.into_iter().map(about));
                }
                Err(error) if settings.spec_file().is_some() => diagnostics.errors.push(about(error)),
                Err(error) => diagnostics.warnings.push(about(error)),
            }
        }
        diagnostics
    }
}

/// A misspelled override would leave its operation unguarded.
fn unknown_operations(catalog: &Catalog, connector: &Connector, api: &Api) -> Vec<Error> {
    if catalog.connectors.iter().filter(|other| other.name == connector.name).count() > 1 {
        return Vec::new();
    }
    let mut mentions = Vec::new();
    let listed_in =
        |list: &Allowlist| Vec::from_iter(list.entries().iter().filter(|it| !it.is_glob()).map(|it| it.text.clone()));
    for tool in catalog.all_tools() {
        let used = tool.uses.iter().flat_map(|uses| listed_in(&uses.tools));
        mentions.extend(used.chain(tool.is_override.then(|| tool.name.clone())).map(|name| (name, &tool.source)));
    }
    for agent in catalog.agents.values() {
        mentions.extend(agent.tools.iter().flat_map(listed_in).map(|name| (name, &agent.source)));
    }
    mentions.retain(|(name, _)| connector.strip_prefix(name).is_some() && !api.all_names.contains(name));
    let error = |name: &str| {
        Error::invalid(format!("\"{name}\" is not an operation of openapi \"{}\"", connector.name))
            .suggest(name, &api.all_names)
    };
    mentions.iter().map(|(name, source)| error(name).at(source.location.clone())).collect()
}
