//! The hub as an MCP server, for clients of both eras.

use std::sync::Arc;
use std::time::Duration;

use axum::http::request::Parts;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Extensions, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ProgressToken, ServerCapabilities, ServerConfig,
    SubscriptionFilter, Tool,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::sync::{mpsc, watch};

use crate::domain::{Caller, Event, Flow, Listed, Observer, Output};
use crate::error::{Error, Result};
use crate::hub::{Hub, Request};
use crate::store::{Run, RunStatus};
use crate::value::{Value, json};

/// Progress that a client has not taken yet is dropped past this many notices.
const PROGRESS_BACKLOG: usize = 256;
const NOTICE_A_CLOSED_SESSION_WITHIN: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Mcp {
    hub: Hub,
    /// Over HTTP there is none, and each request says who makes it.
    caller: Option<Arc<Caller>>,
}

impl Mcp {
    pub fn new(hub: Hub, caller: Option<Caller>) -> Self {
        Self { hub, caller: caller.map(Arc::new) }
    }

    fn caller(&self, request: &Extensions) -> Result<Arc<Caller>, ErrorData> {
        let bearer = || request.get::<Parts>()?.extensions.get::<Arc<Caller>>();
        self.caller
            .as_ref()
            .or_else(bearer)
            .cloned()
            .ok_or_else(|| ErrorData::invalid_request("the request has no caller", None))
    }

    pub async fn answer(&self, request: Request<'_>) -> Result<CallToolResult, ErrorData> {
        let (caller, name) = (request.caller.clone(), request.tool);
        let result = match name.starts_with(Flow::PREFIX) {
            true => self.hub.run_flow(request).await.map(|run| run_result(&run)),
            false => self.hub.request(request).await.and_then(tool_result),
        };
        match result {
            Err(error) if self.hub.snapshot_for(&caller).hides(&caller, name, &error) => {
                Err(ErrorData::invalid_params(error.to_string(), None))
            }
            Err(error) => Ok(CallToolResult::error(vec![ContentBlock::text(error.to_string())])),
            Ok(result) => Ok(result),
        }
    }
}

impl ServerHandler for Mcp {
    fn get_info(&self) -> ServerConfig {
        let snapshot = self.hub.snapshot();
        let (settings, agents) = (&snapshot.catalog().settings, &snapshot.catalog().agents);
        let mut info =
            ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build());
        info.server_info = Implementation::new("hubrun", env!("CARGO_PKG_VERSION")).with_title(&settings.name);
        let agent = self.caller.as_ref().and_then(|caller| agents.get(caller.agent.as_ref()?));
        info.instructions = agent.and_then(|agent| agent.instructions.clone()).or_else(|| settings.description.clone());
        info
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let caller = self.caller(&context.extensions)?;
        self.hub.snapshot_for(&caller).await_connectors(&caller).await;
        Ok(ListToolsResult::with_all_items(tools(&self.hub, &caller)))
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let args = params.arguments.unwrap_or_default().into();
        let request = Request {
            cancel: Some(&context.ct),
            ..Request::new(self.caller(&context.extensions)?, &params.name, args)
        };
        let Some(token) = context.meta.get_progress_token() else { return self.answer(request).await.map(Into::into) };

        let (sender, mut notices) = mpsc::channel(PROGRESS_BACKLOG);
        let mut answer = Box::pin(self.answer(Request { observer: Some(progress(token, sender)), ..request }));
        let result = loop {
            tokio::select! {
                result = &mut answer => break result,
                Some(notice) = notices.recv() => drop(context.peer.notify_progress(notice).await),
            }
        };
        while let Ok(notice) = notices.try_recv() {
            _ = context.peer.notify_progress(notice).await;
        }
        result.map(Into::into)
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let Ok(caller) = self.caller(&context.extensions) else { return };
        let (mut list, peer) = (ListWatch::new(&self.hub, caller), context.peer);
        tokio::spawn(async move {
            while !peer.is_transport_closed() {
                if tokio::time::timeout(NOTICE_A_CLOSED_SESSION_WITHIN, list.changed()).await.is_ok() {
                    _ = peer.notify_tool_list_changed().await;
                }
            }
        });
    }

    fn accepted_subscription_filter(&self, requested: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut list = ListWatch::new(&self.hub, self.caller(&context.request_context().extensions)?);
        loop {
            tokio::select! {
                () = list.changed() => drop(context.sink().notify_tool_list_changed().await),
                () = context.cancelled() => return Ok(()),
                () = self.hub.shutdown().draining.cancelled() => return Ok(()),
            }
        }
    }
}

/// Tells of changes to one caller's list, and of no others: those would hint at tools that it cannot see.
struct ListWatch {
    hub: Hub,
    caller: Arc<Caller>,
    changes: watch::Receiver<()>,
    seen: Vec<Listed>,
}

impl ListWatch {
    fn new(hub: &Hub, caller: Arc<Caller>) -> Self {
        Self { hub: hub.clone(), changes: hub.changes(), seen: hub.snapshot_for(&caller).list(&caller), caller }
    }

    async fn changed(&mut self) {
        while self.changes.changed().await.is_ok() {
            let now = self.hub.snapshot_for(&self.caller).list(&self.caller);
            if std::mem::replace(&mut self.seen, now) != self.seen {
                return;
            }
        }
    }
}

fn tools(hub: &Hub, caller: &Caller) -> Vec<Tool> {
    let object = |schema: &Value| schema.as_object().filter(|_| schema["type"] == "object").cloned().map(Arc::new);
    let tool = |listed: Listed| {
        let mut tool = Tool::new(listed.name, listed.description, object(listed.params.json()).unwrap_or_default());
        tool.output_schema = listed.returns.and_then(|returns| object(returns.json()));
        tool.annotations = listed.annotations.and_then(|hints| serde_json::from_value(hints.into()).ok());
        tool
    };
    hub.snapshot_for(caller).list(caller).into_iter().map(tool).collect()
}

fn tool_result(output: Output) -> Result<CallToolResult> {
    let blocks = match &output.content {
        Some(blocks) => crate::value::decode(json!(blocks))
            .map_err(|error| Error::failed(format!("the rich result is not valid: {error}")))?,
        None => vec![ContentBlock::text(output.text())],
    };
    let mut result = CallToolResult::success(blocks);
    result.structured_content = output.into_structured();
    Ok(result)
}

/// A run that waits is no error: a model that took it for one might start the flow again.
fn run_result(run: &Run) -> CallToolResult {
    let mut result = CallToolResult::structured(run.to_json());
    match run.status {
        RunStatus::Done => {}
        RunStatus::Failed | RunStatus::Cancelled => result.is_error = Some(true),
        RunStatus::Running | RunStatus::Waiting => {
            let advice = format!(
                "The run is not over. Do not start it again: call run_status with the id \"{}\" to see how it ends.",
                run.id
            );
            result.content.push(ContentBlock::text(advice));
        }
    }
    result
}

fn progress(token: ProgressToken, notices: mpsc::Sender<ProgressNotificationParam>) -> Observer {
    let highest = parking_lot::Mutex::new(None::<f64>);
    Arc::new(move |event| {
        let mut highest = highest.lock();
        let (done, total, text) = match event {
            Event::Progress { done, total, text } => (done, total, text),
            Event::StepStarted { name, .. } => (highest.map_or(0.0, |done| done.floor() + 1.0), None, Some(name)),
            _ => return,
        };
        // The protocol wants each notice to be further on than the last.
        if highest.is_none_or(|before| done > before) {
            *highest = Some(done);
            let mut notice = ProgressNotificationParam::new(token.clone(), done);
            (notice.total, notice.message) = (total, text.map(String::from));
            _ = notices.try_send(notice);
        }
    })
}
