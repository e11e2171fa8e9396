//! Connectors as a hub's own tests have them: no server runs, and each has the tools that the test fakes.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;

use super::Catalog;
use crate::domain::{Call, Connector, ConnectorTools, Handler, HandlerEffect, Origin, Output, Tool};
use crate::error::{Error, Result};
use crate::schema::Schema;
use crate::value::{Value, json};

impl Catalog {
    pub fn with_faked_connector_tools(&self, names: &BTreeSet<String>) -> Self {
        self.with_connector_tools(self.connectors.iter().map(|connector| offer(connector, names)))
    }
}

fn offer(connector: &Arc<Connector>, names: &BTreeSet<String>) -> ConnectorTools {
    let prefix = format!("{}{}__", Connector::PREFIX, connector.name);
    let tool = |name: &String| {
        let own_name = name.strip_prefix(&prefix)?;
        let is_in = |list: &crate::domain::Allowlist| list.matches(own_name) || list.matches(name);
        connector.only.as_ref().is_none_or(is_in).then(|| {
            Arc::new(Tool {
                name: name.clone(),
                origin: Origin::Connector { server: connector.name.clone(), relayed: is_in(&connector.relay) },
                params: Some(Schema::new(json!({ "type": "object" }))),
                handler: Some(Arc::new(NoServer)),
                disabled: None,
                ..Tool::clone(&connector.placeholder)
            })
        })
    };
    let tools: Vec<_> = names.iter().filter_map(tool).collect();
    let unfaked = || not_faked().hint(format!("add desk.fake.tool(\"{prefix}NAME\", reply)"));
    ConnectorTools { connector: connector.clone(), tools: if tools.is_empty() { Err(unfaked()) } else { Ok(tools) } }
}

fn not_faked() -> Error {
    Error::denied("it is not faked, and a test starts no server")
}

struct NoServer;

#[async_trait]
impl Handler for NoServer {
    /// Only the server could say that a tool is read-only.
    fn effect(&self, call: &Call) -> HandlerEffect {
        HandlerEffect::external_call(call, false)
    }

    async fn run(&self, _: Arc<Call>, _: Value) -> Result<Output> {
        Err(not_faked())
    }
}
