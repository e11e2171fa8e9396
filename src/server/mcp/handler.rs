//! The requests that rmcp dispatches: handshakes, listings, completions and subscriptions.

use std::sync::Arc;
use std::time::Duration;

use axum::http::request::Parts;
use parking_lot::Mutex;
use rmcp::model::{
    CompleteRequestParams, CompleteResult, CustomNotification, DiscoverResult, Extensions, InitializeRequestParams,
    InitializeResult, ListPromptsResult, ListResourceTemplatesResult, ListResourcesResult, ListToolsResult,
    PaginatedRequestParams, ResourceUpdatedNotificationParam, ServerConfig, ServerNotification, SetLevelRequestParams,
    SubscribeRequestParams, SubscriptionFilter, UnsubscribeRequestParams,
};
use rmcp::service::{NotificationContext, Peer, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};

use super::changes::{Change, ChangeWatcher};
use super::convert::{self, decode_result};
use super::message::McpResult;
use super::parked::ParkedCalls;
use super::session::ServerSession;
use super::{calls, outbox, resources};
use crate::domain::{Caller, DefinitionKind, ListedTool, LogLevel};
use crate::hub::Hub;
use crate::process::blocking;
use crate::value::{Map, json};

/// How often a session's notification task checks whether the session has closed.
const CLOSED_CHECK_INTERVAL: Duration = Duration::from_secs(30);
const MAX_SUBSCRIPTIONS: usize = 1000;

type RmcpContext = RequestContext<RoleServer>;

#[derive(Clone)]
pub struct McpHandler {
    pub hub: Hub,
    /// The caller of a `Connection`. Over streamable HTTP this is `None`, and each request carries its caller.
    pub connection_caller: Option<Arc<Caller>>,
    /// Likewise, its session.
    pub connection_session: Arc<ServerSession>,
    pub parked: Arc<ParkedCalls>,
}

impl McpHandler {
    pub fn new(hub: Hub, connection_caller: Option<Arc<Caller>>) -> Self {
        Self { hub, connection_caller, parked: Arc::default(), connection_session: Arc::default() }
    }

    fn session(&self, extensions: &Extensions) -> Arc<ServerSession> {
        match extensions.get::<Parts>() {
            Some(request) => request.extensions.get().cloned().unwrap_or_default(),
            None => self.connection_session.clone(),
        }
    }

    fn caller(&self, extensions: &Extensions) -> McpResult<Arc<Caller>> {
        let http_caller = || extensions.get::<Parts>()?.extensions.get::<Arc<Caller>>();
        let caller = self.connection_caller.as_ref().or_else(http_caller);
        caller.cloned().ok_or_else(|| ErrorData::invalid_request("the request has no caller", None))
    }

    async fn list(&self, kind: DefinitionKind, context: &RmcpContext) -> McpResult<Vec<ListedTool>> {
        let caller = self.caller(&context.extensions)?;
        Ok(calls::list(&self.hub, kind, &caller).await)
    }

    /// Adds the instructions of the connectors that the caller can use to the hub's own.
    async fn instructions(&self, own: Option<String>, context: &RmcpContext) -> Option<String> {
        let Ok(caller) = self.caller(&context.extensions) else { return own };
        let of_connectors = self.hub.snapshot_for(&caller).connector_instructions(&caller).await;
        if let (None, [(_, only)]) = (&own, &of_connectors[..]) {
            return Some(only.clone());
        }
        let sections = of_connectors.iter().map(|(name, text)| format!("# The connector \"{name}\"\n\n{text}"));
        own.into_iter().chain(sections).reduce(|all, section| format!("{all}\n\n{section}"))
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
        let agent = self.connection_caller.as_ref().and_then(|caller| catalog.agents.get(caller.agent.as_ref()?));
        let agent_instructions = agent.and_then(|agent| agent.instructions.clone());
        info.instructions = agent_instructions.or_else(|| catalog.settings.description.clone());
        info
    }

    async fn initialize(&self, request: InitializeRequestParams, context: RmcpContext) -> McpResult<InitializeResult> {
        context.peer.set_peer_info(request.clone());
        let mut result = self.negotiate_initialize(&request)?;
        result.instructions = self.instructions(result.instructions, &context).await;
        Ok(result)
    }

    async fn discover(&self, context: RmcpContext) -> McpResult<DiscoverResult> {
        let mut info = self.get_info();
        info.instructions = self.instructions(info.instructions, &context).await;
        Ok(DiscoverResult::from_server_info(self.supported_protocol_versions().into_owned(), info))
    }

    async fn list_tools(&self, _: Option<PaginatedRequestParams>, context: RmcpContext) -> McpResult<ListToolsResult> {
        let tools = self.list(DefinitionKind::Tool, &context).await?;
        Ok(ListToolsResult::with_all_items(tools.into_iter().map(convert::tool).collect()))
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RmcpContext,
    ) -> McpResult<ListPromptsResult> {
        let prompts = self.list(DefinitionKind::Prompt, &context).await?;
        decode_result(prompts.iter().map(convert::prompt).collect()).map(ListPromptsResult::with_all_items)
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RmcpContext,
    ) -> McpResult<ListResourcesResult> {
        let definitions = self.list(DefinitionKind::Resource, &context).await?;
        decode_result(resources::list(&definitions)).map(ListResourcesResult::with_all_items)
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RmcpContext,
    ) -> McpResult<ListResourceTemplatesResult> {
        let definitions = self.list(DefinitionKind::Resource, &context).await?;
        decode_result(resources::list_templates(&definitions)).map(ListResourceTemplatesResult::with_all_items)
    }

    async fn complete(&self, params: CompleteRequestParams, context: RmcpContext) -> McpResult<CompleteResult> {
        let mut reference = json!(params.r#ref);
        let kind = if reference["uri"].is_string() { DefinitionKind::Resource } else { DefinitionKind::Prompt };
        let definitions = self.list(kind, &context).await?;
        let target = match reference["uri"].as_str() {
            Some(uri) => resources::find_for_completion(&definitions, uri),
            None => definitions.iter().find(|listed| kind.unqualify(&listed.name) == reference["name"].as_str()),
        };
        if let Some(listed @ ListedTool { listing: Some(listing), .. }) = target {
            if let Some(remote_name) = listing.get("name") {
                reference["name"] = remote_name.clone();
            }
            let mut forwarded =
                Map::from_iter([("ref".into(), reference), ("argument".into(), json!(params.argument))]);
            forwarded.extend(params.context.map(|arguments| ("context".into(), json!(arguments))));
            let caller = self.caller(&context.extensions)?;
            if let Some(result) = self.hub.snapshot_for(&caller).complete(listed, &caller, forwarded).await {
                return decode_result(json!({ "completion": result["completion"] }));
            }
        }
        decode_result(convert::completion(target, &params.argument.name, &params.argument.value))
    }

    /// `ServerSession::route` has already recorded the level.
    async fn set_level(&self, _: SetLevelRequestParams, _: RmcpContext) -> McpResult<()> {
        Ok(())
    }

    async fn subscribe(&self, params: SubscribeRequestParams, context: RmcpContext) -> McpResult<()> {
        let caller = self.caller(&context.extensions)?;
        let definitions = self.list(DefinitionKind::Resource, &context).await?;
        let (resource, _) = resources::find(&definitions, &params.uri)?;
        let session = self.session(&context.extensions);
        if session.subscribed.lock().len() >= MAX_SUBSCRIPTIONS {
            let message = format!("a session has at most {MAX_SUBSCRIPTIONS} subscriptions");
            return Err(ErrorData::invalid_request(message, None));
        }
        let at_server = self.hub.snapshot_for(&caller).subscribe(resource, &caller, &params.uri);
        session.subscribed.lock().insert(params.uri, at_server.clone());
        if let Some(subscription) = at_server {
            subscription.wait_until_active().await;
        }
        Ok(())
    }

    async fn unsubscribe(&self, params: UnsubscribeRequestParams, context: RmcpContext) -> McpResult<()> {
        self.session(&context.extensions).subscribed.lock().remove(&params.uri);
        Ok(())
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let Ok(caller) = self.caller(&context.extensions) else { return };
        let session = self.session(&context.extensions);
        let watcher = ChangeWatcher::new(&self.hub, caller, session.subscribed.clone());
        tokio::spawn(notify_until_closed(context.peer, watcher, session));
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> McpResult<()> {
        let requested_uris = context.accepted().resource_subscriptions.iter().flatten();
        let uris = requested_uris.take(MAX_SUBSCRIPTIONS).map(|uri| (uri.clone(), None)).collect();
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
                    // A stateless client gets log messages only in the response to a request.
                    Change::Log(_) => continue,
                };
            }
        }
    }
}

/// Sends change notifications to a client that has a session. A stateless client uses `listen` instead.
async fn notify_until_closed(peer: Peer<RoleServer>, mut watcher: ChangeWatcher, session: Arc<ServerSession>) {
    let log_level = || session.features().and_then(|features| features.log_level).unwrap_or(LogLevel::Debug);
    while !peer.is_transport_closed() {
        let changes = tokio::select! {
            changes = tokio::time::timeout(CLOSED_CHECK_INTERVAL, watcher.next()) => changes.unwrap_or_default(),
            () = session.subscriptions_replaced.notified() => blocking(|| watcher.refresh_lists()),
        };
        for change in changes {
            _ = match change {
                Change::List(DefinitionKind::Prompt) => peer.notify_prompt_list_changed().await,
                Change::List(DefinitionKind::Resource) => peer.notify_resource_list_changed().await,
                Change::List(_) => peer.notify_tool_list_changed().await,
                Change::Resource(uri) => peer.notify_resource_updated(ResourceUpdatedNotificationParam::new(uri)).await,
                Change::Log(params) if outbox::is_at_level(&params, log_level()) => {
                    let message = CustomNotification::new("notifications/message", Some(params));
                    peer.send_notification(ServerNotification::CustomNotification(message)).await
                }
                Change::Log(_) => continue,
            };
        }
    }
}
