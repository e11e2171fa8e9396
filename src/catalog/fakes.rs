//! Connectors under `hubrun test` and `hubrun diff`. No server runs, so each has the tools that are faked or assumed.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;

use super::Catalog;
use crate::domain::{
    Allowlist, Call, Connector, ConnectorTools, DefinitionSource, Handler, HandlerEffect, Origin, Output, Scope, Tool,
};
use crate::error::{Error, Result};
use crate::schema::Schema;
use crate::value::Value;

impl Catalog {
    /// `known_tools` returns a connector's real tools, if they can be known without its server.
    pub fn with_faked_connector_tools(
        &self,
        faked_names: &BTreeSet<String>,
        known_tools: impl Fn(&Connector) -> Option<Result<Vec<Tool>>>,
    ) -> Self {
        self.with_connector_tools(self.connectors.iter().map(|connector| match known_tools(connector) {
            Some(tools) => ConnectorTools { connector: connector.clone(), tools },
            None => faked_tools(connector, faked_names),
        }))
    }

    /// Adds a global tool with no guard for each name.
    pub fn with_assumed_tools(mut self, names: &BTreeSet<String>) -> Self {
        for name in names {
            let source = DefinitionSource::built_in("(unknown)");
            self.add_tool(Arc::new(Tool::new(name.clone(), Scope::Global, source, Origin::External)));
        }
        self.sort_tools();
        self
    }

    /// Each connector also gets a tool with its own name, such as `mcp__tickets`, which stands for all its others.
    pub fn with_assumed_connector_tools(
        &self,
        names: &BTreeSet<String>,
        known_tools: impl Fn(&Connector) -> Option<Vec<Tool>>,
    ) -> Self {
        self.with_connector_tools(self.connectors.iter().map(|connector| {
            let assumed = || names.iter().filter_map(|name| faked_tool(connector, name)).collect();
            let mut tools = known_tools(connector).unwrap_or_else(assumed);
            tools.push(Tool { disabled: None, ..Tool::clone(&connector.placeholder) });
            if connector.placeholder.is_turned_off() {
                tools.clear();
            }
            ConnectorTools { connector: connector.clone(), tools: Ok(tools) }
        }))
    }
}

fn faked_tools(connector: &Arc<Connector>, faked_names: &BTreeSet<String>) -> ConnectorTools {
    let prefix = if connector.uses_prefix { format!("{}__", connector.placeholder.name) } else { String::new() };
    let tools: Vec<_> = faked_names.iter().filter_map(|name| faked_tool(connector, name)).collect();
    let tools = if tools.is_empty() {
        Err(not_faked_error().hint(format!("add desk.fake.tool(\"{prefix}NAME\", reply)")))
    } else {
        Ok(tools)
    };
    ConnectorTools { connector: connector.clone(), tools }
}

/// Returns `None` if the name belongs to another connector, or if this one does not import it.
fn faked_tool(connector: &Connector, faked_name: &str) -> Option<Tool> {
    let is_own_name = !connector.uses_prefix && !faked_name.starts_with(Connector::PREFIX);
    let unprefixed_name = if is_own_name { faked_name } else { connector.strip_prefix(faked_name)? };
    let name = &format!("{}__{unprefixed_name}", connector.placeholder.name);
    let is_listed_in = |allowlist: &Allowlist| allowlist.matches(unprefixed_name) || allowlist.matches(name);
    if !connector.imports(is_listed_in) {
        return None;
    }
    Some(Tool {
        name: name.to_owned(),
        origin: Origin::Connector { server: connector.name.clone(), relayed: is_listed_in(&connector.relay) },
        params: Some(Schema::any_object()),
        handler: Some(Arc::new(FakedToolHandler)),
        disabled: None,
        ..Tool::clone(&connector.placeholder)
    })
}

fn not_faked_error() -> Error {
    Error::denied("it is not faked, and a test does not start connectors")
}

/// The gate answers from the test's fakes, so this only declares the tool's effect.
struct FakedToolHandler;

#[async_trait]
impl Handler for FakedToolHandler {
    /// Only the server could say that a tool is read-only.
    fn effect(&self, call: &Call) -> HandlerEffect {
        HandlerEffect::external_call(call, false)
    }

    fn validates_arguments(&self) -> bool {
        true
    }

    async fn run(&self, _: Arc<Call>, _: Value) -> Result<Output> {
        Err(not_faked_error())
    }
}
