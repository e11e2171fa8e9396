//! Turns what a server lists into the hub's definitions, each under the connector's scope and guards.

use std::sync::Arc;

use super::forward::{ForwardingHandler, RemoteOperation};
use super::remote_tool::RemoteTool;
use super::supervisor::Supervisor;
use crate::domain::{BrowserSettings, Connector, ConnectorTools, DefinitionKind, Origin, Tool};
use crate::schema::Schema;

impl Supervisor {
    /// Returns the definitions that `connector` offers now, or the reason why it has none.
    pub fn connector_tools(self: &Arc<Self>, connector: &Arc<Connector>) -> ConnectorTools {
        let status = self.status();
        if let Some(api) = &status.api {
            return ConnectorTools { connector: connector.clone(), tools: Ok(api.tools(connector)) };
        }
        let Some(listing) = &status.listing else {
            let tools = Err(status.unavailable_error(&connector.name));
            return ConnectorTools { connector: connector.clone(), tools };
        };
        let mut tools = Vec::new();
        for remote in listing.tools.iter().filter(|remote| is_offered(connector, remote)) {
            let operation = RemoteOperation::CallTool {
                name: remote.remote_name.clone(),
                params: remote.params.clone(),
                is_read_only: remote.is_read_only(),
                header_params: remote.header_params.clone(),
            };
            let tool = self.definition(connector, operation, remote.is_in(&connector.relay));
            tools.push(described_by(remote, DefinitionKind::Tool, tool));
        }
        for remote in &listing.prompts {
            let prompt =
                self.definition(connector, RemoteOperation::GetPrompt { name: remote.remote_name.clone() }, true);
            tools.push(described_by(remote, DefinitionKind::Prompt, prompt));
        }
        // A server may have thousands of resources, so one definition stands for them all. Its argument is the URI.
        if let Some(lists) = &listing.resources {
            tools.push(Tool {
                name: DefinitionKind::Resource.qualify(&connector.placeholder.name),
                params: Some(Schema::any_object()),
                listing: Some(lists.clone()),
                ..self.definition(connector, RemoteOperation::ReadResource, true)
            });
        }
        ConnectorTools { connector: connector.clone(), tools: Ok(tools) }
    }

    fn definition(self: &Arc<Self>, connector: &Connector, operation: RemoteOperation, relayed: bool) -> Tool {
        Tool {
            origin: Origin::Connector { server: connector.name.clone(), relayed },
            handler: Some(Arc::new(ForwardingHandler { supervisor: self.clone(), operation })),
            disabled: None,
            ..Tool::clone(&connector.placeholder)
        }
    }
}

fn described_by(remote: &RemoteTool, kind: DefinitionKind, definition: Tool) -> Tool {
    Tool {
        name: kind.qualify(&remote.name),
        description: Some(remote.description.clone()),
        params: Some(remote.params.clone()),
        annotations: remote.annotations.clone(),
        listing: Some(remote.listing.clone()),
        ..definition
    }
}

fn is_offered(connector: &Connector, remote: &RemoteTool) -> bool {
    let runs_code_on_host =
        connector.name == BrowserSettings::CONNECTOR && remote.remote_name.starts_with("browser_run_code");
    !runs_code_on_host && connector.imports(|allowlist| remote.is_in(allowlist))
}
