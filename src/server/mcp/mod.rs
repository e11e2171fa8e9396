//! The hub as an MCP server, for clients of both eras.
#![allow(deprecated)] // Logging, and the older era's subscriptions, are still in use.

mod changes;
mod exchange;
mod shapes;
mod shortcut;
mod stdio;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::http::request::Parts;
use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CompleteRequestParams, CompleteResult, Extensions, GetPromptRequestParams,
    GetPromptResponse, Implementation, ListPromptsResult, ListResourceTemplatesResult, ListResourcesResult,
    ListToolsResult, LoggingLevel, PaginatedRequestParams, ReadResourceRequestParams, ReadResourceResponse,
    ResourceUpdatedNotificationParam, ServerConfig, SetLevelRequestParams, SubscribeRequestParams, SubscriptionFilter,
    UnsubscribeRequestParams,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::de::DeserializeOwned;

pub use shortcut::{Plain, Shortcut};
pub use stdio::serve as stdio;

use crate::access::Door;
use crate::domain::{Caller, Flow, Listed, Origin};
use crate::error::Error;
use crate::hub::{Hub, Request};
use crate::schema::typed;
use crate::store::AuditRow;
use crate::value::{self, Map, Value, json};
use changes::{Change, Changes};
use exchange::{Asked, Reply};

const NOTICE_A_CLOSED_SESSION_WITHIN: Duration = Duration::from_secs(30);
const MOST_SUBSCRIPTIONS: usize = 1000;

type Answer<T> = Result<T, ErrorData>;
type Context = RequestContext<RoleServer>;

#[derive(Clone)]
pub struct Mcp {
    hub: Hub,
    /// Over HTTP there is none, and each request says who makes it.
    caller: Option<Arc<Caller>>,
    parked: Arc<exchange::Parked>,
    session: Arc<Session>,
}

/// What a 2025 client has asked for.
#[derive(Default)]
struct Session {
    wants_log: AtomicBool,
    subscribed: Arc<Mutex<BTreeSet<String>>>,
}

fn typed_as<T: DeserializeOwned>(shape: Value) -> Answer<T> {
    value::decode(shape).map_err(|error| ErrorData::internal_error(format!("the result is not valid: {error}"), None))
}

impl Mcp {
    pub fn new(hub: Hub, caller: Option<Caller>) -> Self {
        Self { hub, caller: caller.map(Arc::new), parked: Arc::default(), session: Arc::default() }
    }

    pub fn for_new_session(&self) -> Self {
        Self { session: Arc::default(), ..self.clone() }
    }

    fn caller(&self, request: &Extensions) -> Answer<Arc<Caller>> {
        let bearer = || request.get::<Parts>()?.extensions.get::<Arc<Caller>>();
        self.caller
            .as_ref()
            .or_else(bearer)
            .cloned()
            .ok_or_else(|| ErrorData::invalid_request("the request has no caller", None))
    }

    fn listed(&self, door: Door, context: &Context) -> Answer<Vec<Listed>> {
        Ok(self.hub.snapshot().list_behind(door, &*self.caller(&context.extensions)?))
    }

    /// A `CallToolResult`. A tool that does not exist for the caller is an error of the protocol.
    async fn tool_result(&self, request: Request<'_>) -> Answer<Value> {
        let (caller, name) = (request.caller.clone(), request.tool);
        let result = match name.starts_with(Flow::PREFIX) {
            true => Box::pin(self.hub.run_flow(request)).await.map(|run| shapes::run_result(&run)),
            false => self.hub.request(request).await.map(shapes::tool_result),
        };
        result.or_else(|error| match self.hub.snapshot_for(&caller).hides(&caller, name, &error) {
            true => Err(ErrorData::invalid_params(error.to_string(), None)),
            false => Ok(shapes::tool_error(&error)),
        })
    }

    /// A resource with no variables comes before a template that matches too.
    fn resource_at(&self, uri: &str, context: &Context) -> Answer<(Listed, Map)> {
        let matching = self.listed(Door::Resource, context)?.into_iter().filter_map(|listed| match &listed.origin {
            Origin::Resource(address) => address.arguments(uri).map(|args| (listed, args)),
            _ => None,
        });
        let unknown =
            || ErrorData::resource_not_found(format!("there is no resource {uri:.200}"), Some(json!({ "uri": uri })));
        matching.min_by_key(|(_, args)| args.len()).ok_or_else(unknown)
    }

    fn record_unknown(&self, uri: &str, context: &Context) {
        let Ok(caller) = self.caller(&context.extensions) else { return };
        let row =
            AuditRow::action(&caller, "resource-read", json!({ "uri": value::cut(&self.hub.mask().text(uri), 500) }));
        _ = self.hub.store().record(&row.refused(&Error::denied("the caller has no resource at that URI")));
    }
}

/// The arguments of prompts and resources are all text.
fn by_schema(listed: Option<&Listed>, args: Map) -> Value {
    let retyped = |(name, given): (String, Value)| match (listed, given.as_str()) {
        (Some(listed), Some(text)) => (name.clone(), typed(&listed.params.json()["properties"][&name], text)),
        _ => (name, given),
    };
    // A client's form sends a field that was left blank.
    let is_given =
        |(name, given): &(String, Value)| given != "" || listed.is_none_or(|listed| listed.params.requires(name));
    args.into_iter().filter(is_given).map(retyped).collect()
}

fn protocol_error(error: &Error) -> ErrorData {
    match error.kind() {
        crate::error::ErrorKind::Invalid | crate::error::ErrorKind::Denied => {
            ErrorData::invalid_params(error.to_string(), None)
        }
        _ => ErrorData::internal_error(error.to_string(), None),
    }
}

fn implementation() -> Implementation {
    Implementation::new("hubrun", env!("CARGO_PKG_VERSION"))
}

impl ServerHandler for Mcp {
    fn get_info(&self) -> ServerConfig {
        let snapshot = self.hub.snapshot();
        let (settings, agents, changing) =
            (&snapshot.catalog().settings, &snapshot.catalog().agents, json!({ "listChanged": true }));
        let resources = json!({ "listChanged": true, "subscribe": true });
        let offered =
            json!({ "tools": changing, "prompts": changing, "resources": resources, "completions": {}, "logging": {} });
        let mut info = ServerConfig::new(serde_json::from_value(offered).unwrap_or_default());
        info.server_info = implementation().with_title(&settings.name);
        let agent = self.caller.as_ref().and_then(|caller| agents.get(caller.agent.as_ref()?));
        info.instructions = agent.and_then(|agent| agent.instructions.clone()).or_else(|| settings.description.clone());
        info
    }

    async fn list_tools(&self, _: Option<PaginatedRequestParams>, context: Context) -> Answer<ListToolsResult> {
        let caller = self.caller(&context.extensions)?;
        self.hub.snapshot_for(&caller).await_connectors(&caller).await;
        Ok(ListToolsResult::with_all_items(
            self.hub.snapshot_for(&caller).list(&caller).into_iter().map(shapes::tool).collect(),
        ))
    }

    async fn call_tool(&self, params: CallToolRequestParams, context: Context) -> Answer<CallToolResponse> {
        let args = params.arguments.unwrap_or_default().into();
        let asked = Asked {
            name: params.name.into_owned(),
            door: Door::Tool,
            args,
            answers: params.input_responses,
            state: params.request_state,
        };
        let reply = self.exchange(asked, &context, |mcp, request| Box::pin(mcp.tool_result(request))).await?;
        reply.into_response::<rmcp::model::CallToolResult, _>()
    }

    async fn list_prompts(&self, _: Option<PaginatedRequestParams>, context: Context) -> Answer<ListPromptsResult> {
        typed_as(self.listed(Door::Prompt, &context)?.iter().map(shapes::prompt).collect())
            .map(ListPromptsResult::with_all_items)
    }

    async fn get_prompt(&self, params: GetPromptRequestParams, context: Context) -> Answer<GetPromptResponse> {
        let (name, all) = (format!("{}{}", Origin::PROMPT, params.name), self.listed(Door::Prompt, &context)?);
        let args = by_schema(all.iter().find(|listed| listed.name == name), params.arguments.unwrap_or_default());
        let asked =
            Asked { name, door: Door::Prompt, args, answers: params.input_responses, state: params.request_state };
        let reply = self.exchange(asked, &context, |mcp, request| {
            Box::pin(async {
                mcp.hub.request(request).await.map(shapes::prompt_result).map_err(|error| protocol_error(&error))
            })
        });
        reply.await?.into_response::<rmcp::model::GetPromptResult, _>()
    }

    async fn list_resources(&self, _: Option<PaginatedRequestParams>, context: Context) -> Answer<ListResourcesResult> {
        typed_as(shapes::resources(&self.listed(Door::Resource, &context)?, false))
            .map(ListResourcesResult::with_all_items)
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        context: Context,
    ) -> Answer<ListResourceTemplatesResult> {
        typed_as(shapes::resources(&self.listed(Door::Resource, &context)?, true))
            .map(ListResourceTemplatesResult::with_all_items)
    }

    async fn read_resource(&self, params: ReadResourceRequestParams, context: Context) -> Answer<ReadResourceResponse> {
        let (listed, args) =
            self.resource_at(&params.uri, &context).inspect_err(|_| self.record_unknown(&params.uri, &context))?;
        let args = by_schema(Some(&listed), args);
        let asked = Asked {
            name: listed.name.clone(),
            door: Door::Resource,
            args,
            answers: params.input_responses,
            state: params.request_state,
        };
        let reply = self.exchange(asked, &context, |mcp, request| {
            Box::pin(async {
                mcp.hub.request(request).await.map(|output| output.value).map_err(|error| protocol_error(&error))
            })
        });
        match reply.await? {
            Reply::Done(value) => Reply::Done(shapes::resource_result(&listed, &params.uri, value.into())),
            question => question,
        }
        .into_response::<rmcp::model::ReadResourceResult, _>()
    }

    async fn complete(&self, params: CompleteRequestParams, context: Context) -> Answer<CompleteResult> {
        let (wanted, argument) = (json!(params.r#ref), params.argument);
        let is_it = |listed: &Listed| match &listed.origin {
            Origin::Resource(address) => wanted["uri"] == address.uri,
            _ => listed.name.strip_prefix(Origin::PROMPT) == wanted["name"].as_str(),
        };
        let found =
            self.listed(Door::Prompt, &context)?.into_iter().chain(self.listed(Door::Resource, &context)?).find(is_it);
        typed_as(shapes::completion(found.as_ref(), &argument.name, &argument.value))
    }

    async fn set_level(&self, params: SetLevelRequestParams, _: Context) -> Answer<()> {
        self.session
            .wants_log
            .store(matches!(params.level, LoggingLevel::Debug | LoggingLevel::Info), Ordering::Relaxed);
        Ok(())
    }

    async fn subscribe(&self, params: SubscribeRequestParams, context: Context) -> Answer<()> {
        self.resource_at(&params.uri, &context)?;
        let mut subscribed = self.session.subscribed.lock();
        let too_many =
            || ErrorData::invalid_request(format!("a session has at most {MOST_SUBSCRIPTIONS} subscriptions"), None);
        (subscribed.len() < MOST_SUBSCRIPTIONS).then(|| _ = subscribed.insert(params.uri)).ok_or_else(too_many)
    }

    async fn unsubscribe(&self, params: UnsubscribeRequestParams, _: Context) -> Answer<()> {
        self.session.subscribed.lock().remove(&params.uri);
        Ok(())
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let Ok(caller) = self.caller(&context.extensions) else { return };
        let (mut changes, peer) = (Changes::new(&self.hub, caller, self.session.subscribed.clone()), context.peer);
        tokio::spawn(async move {
            while !peer.is_transport_closed() {
                for change in
                    tokio::time::timeout(NOTICE_A_CLOSED_SESSION_WITHIN, changes.next()).await.unwrap_or_default()
                {
                    _ = match change {
                        Change::List(Door::Prompt) => peer.notify_prompt_list_changed().await,
                        Change::List(Door::Resource) => peer.notify_resource_list_changed().await,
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

    async fn listen(&self, context: SubscriptionContext) -> Answer<()> {
        let uris =
            context.accepted().resource_subscriptions.iter().flatten().take(MOST_SUBSCRIPTIONS).cloned().collect();
        let mut changes =
            Changes::new(&self.hub, self.caller(&context.request_context().extensions)?, Arc::new(Mutex::new(uris)));
        loop {
            let changed = tokio::select! {
                changed = changes.next() => changed,
                () = context.cancelled() => return Ok(()),
                () = self.hub.shutdown().draining.cancelled() => return Ok(()),
            };
            for change in changed {
                _ = match change {
                    Change::List(Door::Prompt) => context.sink().notify_prompt_list_changed().await,
                    Change::List(Door::Resource) => context.sink().notify_resource_list_changed().await,
                    Change::List(_) => context.sink().notify_tool_list_changed().await,
                    Change::Resource(uri) => context.sink().notify_resource_updated(uri).await,
                };
            }
        }
    }
}
