//! The requests that rmcp dispatches: handshakes, listings, completions and subscriptions.

use std::sync::Arc;
use std::time::Duration;

use axum::http::request::Parts;
use parking_lot::Mutex;
use rmcp::model::{
    CompleteRequestParams, CompleteResult, Extensions, ListPromptsResult, ListResourceTemplatesResult,
    ListResourcesResult, ListToolsResult, PaginatedRequestParams, ResourceUpdatedNotificationParam, ServerConfig,
    SetLevelRequestParams, SubscribeRequestParams, SubscriptionFilter, UnsubscribeRequestParams,
};
use rmcp::service::{NotificationContext, Peer, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};

use super::calls;
use super::changes::{Change, ChangeWatcher, SubscribedUris};
use super::convert::{self, decode_result};
use super::message::McpResult;
use super::parked::ParkedCalls;
use crate::domain::{Caller, DefinitionKind, ListedTool, Origin};
use crate::hub::Hub;
use crate::value::json;

/// How often a session's notification task checks whether the session has closed.
const CLOSED_CHECK_INTERVAL: Duration = Duration::from_secs(30);
const MAX_SUBSCRIPTIONS: usize = 1000;

type RmcpContext = RequestContext<RoleServer>;

#[derive(Clone)]
pub struct McpHandler {
    pub hub: Hub,
    /// The caller on stdio. Over HTTP this is `None`, and each request carries its caller.
    pub stdio_caller: Option<Arc<Caller>>,
    pub parked: Arc<ParkedCalls>,
    /// The resources that a client of a 2025 protocol version has subscribed to.
    subscribed: SubscribedUris,
}

impl McpHandler {
    pub fn new(hub: Hub, stdio_caller: Option<Caller>) -> Self {
        Self { hub, stdio_caller: stdio_caller.map(Arc::new), parked: Arc::default(), subscribed: Arc::default() }
    }

    pub fn for_new_session(&self) -> Self {
        Self { subscribed: Arc::default(), ..self.clone() }
    }

    fn caller(&self, extensions: &Extensions) -> McpResult<Arc<Caller>> {
        let http_caller = || extensions.get::<Parts>()?.extensions.get::<Arc<Caller>>();
        let caller = self.stdio_caller.as_ref().or_else(http_caller);
        caller.cloned().ok_or_else(|| ErrorData::invalid_request("the request has no caller", None))
    }

    fn list(&self, kind: DefinitionKind, context: &RmcpContext) -> McpResult<Vec<ListedTool>> {
        let caller = self.caller(&context.extensions)?;
        Ok(self.hub.snapshot().list_kind(kind, &caller))
    }
}

impl ServerHandler for McpHandler {
    fn get_info(&self) -> ServerConfig {
        let snapshot = self.hub.snapshot();
        let catalog = snapshot.catalog();
        let capabilities = json!({
            "tools": { "listChanged": true },
            "prompts": { "listChanged": true },
            "resources": { "listChanged": true, "subscribe": true },
            "completions": {},
            "logging": {},
        });
        let mut info = ServerConfig::new(serde_json::from_value(capabilities).unwrap_or_default());
        info.server_info = convert::server_info().with_title(&catalog.settings.name);
        let agent = self.stdio_caller.as_ref().and_then(|caller| catalog.agents.get(caller.agent.as_ref()?));
        let agent_instructions = agent.and_then(|agent| agent.instructions.clone());
        info.instructions = agent_instructions.or_else(|| catalog.settings.description.clone());
        info
    }

    async fn list_tools(&self, _: Option<PaginatedRequestParams>, context: RmcpContext) -> McpResult<ListToolsResult> {
        let caller = self.caller(&context.extensions)?;
        self.hub.snapshot_for(&caller).await_connectors(&caller).await;
        let tools = self.hub.snapshot_for(&caller).list(&caller);
        Ok(ListToolsResult::with_all_items(tools.into_iter().map(convert::tool).collect()))
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RmcpContext,
    ) -> McpResult<ListPromptsResult> {
        let prompts = self.list(DefinitionKind::Prompt, &context)?;
        decode_result(prompts.iter().map(convert::prompt).collect()).map(ListPromptsResult::with_all_items)
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RmcpContext,
    ) -> McpResult<ListResourcesResult> {
        let resources = self.list(DefinitionKind::Resource, &context)?;
        decode_result(convert::resources(&resources)).map(ListResourcesResult::with_all_items)
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RmcpContext,
    ) -> McpResult<ListResourceTemplatesResult> {
        let resources = self.list(DefinitionKind::Resource, &context)?;
        decode_result(convert::resource_templates(&resources)).map(ListResourceTemplatesResult::with_all_items)
    }

    async fn complete(&self, params: CompleteRequestParams, context: RmcpContext) -> McpResult<CompleteResult> {
        let reference = json!(params.r#ref);
        let is_referenced = |listed: &ListedTool| match &listed.origin {
            Origin::Resource(template) => reference["uri"] == template.uri,
            _ => DefinitionKind::Prompt.unqualify(&listed.name) == reference["name"].as_str(),
        };
        let prompts = self.list(DefinitionKind::Prompt, &context)?;
        let resources = self.list(DefinitionKind::Resource, &context)?;
        let target = prompts.into_iter().chain(resources).find(is_referenced);
        decode_result(convert::completion(target.as_ref(), &params.argument.name, &params.argument.value))
    }

    /// `ServerSession::route` has already recorded the level.
    async fn set_level(&self, _: SetLevelRequestParams, _: RmcpContext) -> McpResult<()> {
        Ok(())
    }

    async fn subscribe(&self, params: SubscribeRequestParams, context: RmcpContext) -> McpResult<()> {
        let caller = self.caller(&context.extensions)?;
        calls::find_resource(&self.hub, &caller, &params.uri)?;
        let mut subscribed = self.subscribed.lock();
        if subscribed.len() >= MAX_SUBSCRIPTIONS {
            let message = format!("a session has at most {MAX_SUBSCRIPTIONS} subscriptions");
            return Err(ErrorData::invalid_request(message, None));
        }
        subscribed.insert(params.uri);
        Ok(())
    }

    async fn unsubscribe(&self, params: UnsubscribeRequestParams, _: RmcpContext) -> McpResult<()> {
        self.subscribed.lock().remove(&params.uri);
        Ok(())
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let Ok(caller) = self.caller(&context.extensions) else { return };
        let watcher = ChangeWatcher::new(&self.hub, caller, self.subscribed.clone());
        tokio::spawn(notify_until_closed(context.peer, watcher));
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> McpResult<()> {
        let requested_uris = context.accepted().resource_subscriptions.iter().flatten();
        let uris = requested_uris.take(MAX_SUBSCRIPTIONS).cloned().collect();
        let caller = self.caller(&context.request_context().extensions)?;
        let mut watcher = ChangeWatcher::new(&self.hub, caller, Arc::new(Mutex::new(uris)));
        loop {
            let changes = tokio::select! {
                changes = watcher.next() => changes,
                () = context.cancelled() => return Ok(()),
                () = self.hub.shutdown().draining.cancelled() => return Ok(()),
            };
            for change in changes {
                _ = match change {
                    Change::List(DefinitionKind::Prompt) => context.sink().notify_prompt_list_changed().await,
                    Change::List(DefinitionKind::Resource) => context.sink().notify_resource_list_changed().await,
                    Change::List(_) => context.sink().notify_tool_list_changed().await,
                    Change::Resource(uri) => context.sink().notify_resource_updated(uri).await,
                };
            }
        }
    }
}

/// Sends change notifications to a client that has a session. A stateless client uses `listen` instead.
async fn notify_until_closed(peer: Peer<RoleServer>, mut watcher: ChangeWatcher) {
    while !peer.is_transport_closed() {
        let changes = tokio::time::timeout(CLOSED_CHECK_INTERVAL, watcher.next()).await.unwrap_or_default();
        for change in changes {
            _ = match change {
                Change::List(DefinitionKind::Prompt) => peer.notify_prompt_list_changed().await,
                Change::List(DefinitionKind::Resource) => peer.notify_resource_list_changed().await,
                Change::List(_) => peer.notify_tool_list_changed().await,
                Change::Resource(uri) => peer.notify_resource_updated(ResourceUpdatedNotificationParam::new(uri)).await,
            };
        }
    }
}
