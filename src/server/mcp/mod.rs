//! The hub as an MCP server.
//!
//! A *call* (`tools/call`, `prompts/get` or `resources/read`) is answered by an [`exchange::Exchange`], whatever the
//! client and the transport. rmcp's own dispatch costs more than a quick call does, so it answers only the rest:
//! handshakes, listings, completions and subscriptions, which are in this file.
#![allow(deprecated)] // Logging, and the older era's subscriptions, are still in use.

mod calls;
mod changes;
mod convert;
mod exchange;
mod headers;
pub mod http;
mod message;
mod outbox;
mod session;
mod stdio;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use axum::http::request::Parts;
use parking_lot::Mutex;
use rmcp::model::{
    CompleteRequestParams, CompleteResult, Extensions, Implementation, ListPromptsResult, ListResourceTemplatesResult,
    ListResourcesResult, ListToolsResult, PaginatedRequestParams, ResourceUpdatedNotificationParam, ServerConfig,
    SetLevelRequestParams, SubscribeRequestParams, SubscriptionFilter, UnsubscribeRequestParams,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::de::DeserializeOwned;

pub use stdio::serve as stdio;

use crate::domain::{Caller, DefinitionKind, ListedTool, Origin};
use crate::hub::Hub;
use crate::value::{self, Value, json};
use changes::{Change, ChangeWatcher};

const NOTICE_A_CLOSED_SESSION_WITHIN: Duration = Duration::from_secs(30);
const MOST_SUBSCRIPTIONS: usize = 1000;

type McpResult<T> = Result<T, ErrorData>;
type Context = RequestContext<RoleServer>;

#[derive(Clone)]
pub struct McpHandler {
    hub: Hub,
    /// Over HTTP there is none, and each request says who makes it.
    caller: Option<Arc<Caller>>,
    parked: Arc<exchange::Parked>,
    /// The resources that a client of a 2025 revision has subscribed to.
    subscribed: Arc<Mutex<BTreeSet<String>>>,
}

fn decode_result<T: DeserializeOwned>(shape: Value) -> McpResult<T> {
    value::decode(shape).map_err(|error| ErrorData::internal_error(format!("the result is not valid: {error}"), None))
}

impl McpHandler {
    pub fn new(hub: Hub, caller: Option<Caller>) -> Self {
        Self { hub, caller: caller.map(Arc::new), parked: Arc::default(), subscribed: Arc::default() }
    }

    pub fn for_new_session(&self) -> Self {
        Self { subscribed: Arc::default(), ..self.clone() }
    }

    fn caller(&self, request: &Extensions) -> McpResult<Arc<Caller>> {
        let bearer = || request.get::<Parts>()?.extensions.get::<Arc<Caller>>();
        self.caller
            .as_ref()
            .or_else(bearer)
            .cloned()
            .ok_or_else(|| ErrorData::invalid_request("the request has no caller", None))
    }

    fn listed(&self, kind: DefinitionKind, context: &Context) -> McpResult<Vec<ListedTool>> {
        Ok(self.hub.snapshot().list_kind(kind, &*self.caller(&context.extensions)?))
    }
}

fn server_info() -> Implementation {
    Implementation::new("hubrun", env!("CARGO_PKG_VERSION"))
}

impl ServerHandler for McpHandler {
    fn get_info(&self) -> ServerConfig {
        let snapshot = self.hub.snapshot();
        let (settings, agents, changing) =
            (&snapshot.catalog().settings, &snapshot.catalog().agents, json!({ "listChanged": true }));
        let resources = json!({ "listChanged": true, "subscribe": true });
        let offered =
            json!({ "tools": changing, "prompts": changing, "resources": resources, "completions": {}, "logging": {} });
        let mut info = ServerConfig::new(serde_json::from_value(offered).unwrap_or_default());
        info.server_info = server_info().with_title(&settings.name);
        let agent = self.caller.as_ref().and_then(|caller| agents.get(caller.agent.as_ref()?));
        info.instructions = agent.and_then(|agent| agent.instructions.clone()).or_else(|| settings.description.clone());
        info
    }

    async fn list_tools(&self, _: Option<PaginatedRequestParams>, context: Context) -> McpResult<ListToolsResult> {
        let caller = self.caller(&context.extensions)?;
        self.hub.snapshot_for(&caller).await_connectors(&caller).await;
        Ok(ListToolsResult::with_all_items(
            self.hub.snapshot_for(&caller).list(&caller).into_iter().map(convert::tool).collect(),
        ))
    }

    async fn list_prompts(&self, _: Option<PaginatedRequestParams>, context: Context) -> McpResult<ListPromptsResult> {
        decode_result(self.listed(DefinitionKind::Prompt, &context)?.iter().map(convert::prompt).collect())
            .map(ListPromptsResult::with_all_items)
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> McpResult<ListResourcesResult> {
        decode_result(convert::resources(&self.listed(DefinitionKind::Resource, &context)?, false))
            .map(ListResourcesResult::with_all_items)
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> McpResult<ListResourceTemplatesResult> {
        decode_result(convert::resources(&self.listed(DefinitionKind::Resource, &context)?, true))
            .map(ListResourceTemplatesResult::with_all_items)
    }

    async fn complete(&self, params: CompleteRequestParams, context: Context) -> McpResult<CompleteResult> {
        let (wanted, argument) = (json!(params.r#ref), params.argument);
        let is_it = |listed: &ListedTool| match &listed.origin {
            Origin::Resource(address) => wanted["uri"] == address.uri,
            _ => DefinitionKind::Prompt.unqualify(&listed.name) == wanted["name"].as_str(),
        };
        let found = self
            .listed(DefinitionKind::Prompt, &context)?
            .into_iter()
            .chain(self.listed(DefinitionKind::Resource, &context)?)
            .find(is_it);
        decode_result(convert::completion(found.as_ref(), &argument.name, &argument.value))
    }

    /// The session has taken note of it.
    async fn set_level(&self, _: SetLevelRequestParams, _: Context) -> McpResult<()> {
        Ok(())
    }

    async fn subscribe(&self, params: SubscribeRequestParams, context: Context) -> McpResult<()> {
        calls::find_resource(&self.hub, &*self.caller(&context.extensions)?, &params.uri)?;
        let mut subscribed = self.subscribed.lock();
        let too_many =
            || ErrorData::invalid_request(format!("a session has at most {MOST_SUBSCRIPTIONS} subscriptions"), None);
        (subscribed.len() < MOST_SUBSCRIPTIONS).then(|| _ = subscribed.insert(params.uri)).ok_or_else(too_many)
    }

    async fn unsubscribe(&self, params: UnsubscribeRequestParams, _: Context) -> McpResult<()> {
        self.subscribed.lock().remove(&params.uri);
        Ok(())
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let Ok(caller) = self.caller(&context.extensions) else { return };
        let (mut changes, peer) = (ChangeWatcher::new(&self.hub, caller, self.subscribed.clone()), context.peer);
        tokio::spawn(async move {
            while !peer.is_transport_closed() {
                for change in
                    tokio::time::timeout(NOTICE_A_CLOSED_SESSION_WITHIN, changes.next()).await.unwrap_or_default()
                {
                    _ = match change {
                        Change::List(DefinitionKind::Prompt) => peer.notify_prompt_list_changed().await,
                        Change::List(DefinitionKind::Resource) => peer.notify_resource_list_changed().await,
                        Change::List(_) => peer.notify_tool_list_changed().await,
                        Change::Resource(uri) => {
                            peer.notify_resource_updated(ResourceUpdatedNotificationParam::new(uri)).await
                        }
                    };
                }
            }
        });
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> McpResult<()> {
        let uris =
            context.accepted().resource_subscriptions.iter().flatten().take(MOST_SUBSCRIPTIONS).cloned().collect();
        let mut changes = ChangeWatcher::new(
            &self.hub,
            self.caller(&context.request_context().extensions)?,
            Arc::new(Mutex::new(uris)),
        );
        loop {
            let changed = tokio::select! {
                changed = changes.next() => changed,
                () = context.cancelled() => return Ok(()),
                () = self.hub.shutdown().draining.cancelled() => return Ok(()),
            };
            for change in changed {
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
