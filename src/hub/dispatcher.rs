//! What a running call can ask of the hub. Every nested call goes back through the gate.

use std::sync::Arc;

use async_trait::async_trait;

use super::request::HubRequest;
use super::snapshot::{Snapshot, callable_tools};
use crate::agent::{self, AgentConfig};
use crate::domain::{
    Agent, AgentOptions, Call, Caller, DefinitionKind, Dispatcher, Environment, Fakes, Layout, ListedTool, Output,
    Principal, Settings, Surface,
};
use crate::error::{Error, Result};
use crate::gate::CallSource;
use crate::secrets::url_password;
use crate::telemetry::Metrics;
use crate::value::{Value, json};

#[async_trait]
impl Dispatcher for Snapshot {
    fn environment(&self) -> &Environment {
        &self.catalog().environment
    }

    fn layout(&self) -> &Layout {
        &self.catalog().layout
    }

    fn settings(&self) -> &Settings {
        &self.catalog().settings
    }

    fn metrics(&self) -> &Metrics {
        &self.base_gate.metrics
    }

    fn fakes(&self) -> Option<&Fakes> {
        self.fakes.as_deref()
    }

    async fn call(&self, parent: &Arc<Call>, tool: &str, args: Value) -> Result<Output> {
        let gate = self.gate_for(tool, &parent.context.caller, Some(parent), &parent.cancel).await;
        gate.call(CallSource::Nested(parent), tool, args).await
    }

    async fn call_database(&self, parent: &Arc<Call>, name: &str, request: Value) -> Result<Output> {
        self.gate().call(CallSource::Database(parent), &DefinitionKind::Database.qualify(name), request).await
    }

    fn has_database(&self, name: &str) -> bool {
        !self.catalog().definitions(&DefinitionKind::Database.qualify(name)).is_empty()
    }

    fn is_database_credential(&self, text: &str) -> bool {
        self.catalog()
            .database_urls()
            .any(|url| url == text.trim() || url_password(url).is_some_and(|password| password == text))
    }

    async fn list_tools(&self, parent: &Arc<Call>) -> Result<Vec<ListedTool>> {
        let caller = &parent.context.caller;
        self.await_connectors(caller).await;
        let gate = self.gate();
        let policy = gate.policy(caller).nested_in(parent.as_ref());
        policy.check_scopes()?;
        Ok(callable_tools(&policy))
    }

    async fn ask_agent(
        &self,
        parent: &Arc<Call>,
        name: &str,
        prompt: String,
        agent_options: AgentOptions,
    ) -> Result<Output> {
        let source = CallSource::AskAgent(parent, agent_options);
        self.gate().call(source, &Agent::tool_name(name), json!({ "prompt": prompt })).await
    }

    async fn run_agent(&self, call: Arc<Call>, prompt: &str) -> Result<Output> {
        let config = AgentConfig::for_call(self.catalog(), &call)?;
        agent::answer(&call, &config, prompt, &self.base_gate.store).await.map(Output::from)
    }

    async fn call_base(&self, parent: &Arc<Call>, args: Value) -> Result<Output> {
        self.gate().call(CallSource::Base(parent), &parent.tool, args).await
    }

    async fn spend_deferred_approvals(&self, call: &Arc<Call>) -> Result<()> {
        self.gate().spend_deferred_approvals(call).await
    }

    fn refund_or_fail_if_held(&self, call: &Call, error: Error) -> Error {
        self.gate().refund_or_fail_if_held(call, error)
    }

    async fn start_flow(&self, call: Arc<Call>, name: &str, args: Value) -> Result<Output> {
        let flow =
            self.catalog().flows.get(name).ok_or_else(|| Error::denied(format!("there is no flow \"{name}\"")))?;
        self.hub()?.flow_runner().start(&call, flow, self, args).await
    }

    fn notify(&self, event: &str, text: String, id: &str) {
        let Some(tool) = self.catalog().settings.notify.clone() else { return };
        let Ok(hub) = self.hub() else { return };
        let args = hub.mask().value(json!({ "event": event, "text": text, "id": id }));
        hub.clone().shutdown().work.spawn(async move {
            let caller = Caller::on_surface(Principal::notifier(), Surface::Workflow);
            if let Err(error) = hub.request(HubRequest::new(caller, &tool, args)).await {
                tracing::warn!("the hub's `notify` tool failed: {error}");
            }
        });
    }
}
