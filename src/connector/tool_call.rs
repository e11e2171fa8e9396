//! Offers a server's tools as the hub's, and forwards their calls to the server.

use std::sync::Arc;

use async_trait::async_trait;
use rmcp::ServiceError;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CallToolResult, CancelledNotificationParam, ClientRequest, ServerResult,
};
use rmcp::service::PeerRequestOptions;

use super::errors::{TransportFailure, unauthorized};
use super::session::ConnectorSession;
use super::supervisor::Supervisor;
use super::tool_list::RemoteTool;
use super::{elicitation, oauth};
use crate::domain::{BrowserSettings, Call, Connector, ConnectorTools, Handler, HandlerEffect, Origin, Output, Tool};
use crate::error::{Error, ErrorKind, Result};
use crate::value::{Value, json};

/// How many times a server may ask for more input during one call.
const MAX_INPUT_ROUNDS: usize = 10;

impl Supervisor {
    /// Returns the tools that `connector` offers now, or the reason why it has none.
    pub fn connector_tools(self: &Arc<Self>, connector: &Arc<Connector>) -> ConnectorTools {
        let status = self.status();
        let tools = match &status.tools {
            Some(remote_tools) => {
                let offered = remote_tools.iter().filter(|remote| is_offered(connector, remote));
                Ok(offered.map(|remote| self.hub_tool(connector, remote)).collect())
            }
            None => Err(status.unavailable_error(&connector.name)),
        };
        ConnectorTools { connector: connector.clone(), tools }
    }

    fn hub_tool(self: &Arc<Self>, connector: &Connector, remote: &RemoteTool) -> Arc<Tool> {
        let handler = RemoteToolHandler {
            supervisor: self.clone(),
            remote_name: remote.remote_name.clone(),
            is_read_only: remote.is_read_only(),
        };
        Arc::new(Tool {
            name: remote.name.clone(),
            origin: Origin::Connector { server: connector.name.clone(), relayed: remote.is_in(&connector.relay) },
            description: Some(remote.description.clone()),
            params: Some(remote.params.clone()),
            annotations: remote.annotations.clone(),
            handler: Some(Arc::new(handler)),
            disabled: None,
            ..Tool::clone(&connector.placeholder)
        })
    }
}

fn is_offered(connector: &Connector, remote: &RemoteTool) -> bool {
    let runs_code_on_host =
        connector.name == BrowserSettings::CONNECTOR && remote.remote_name.starts_with("browser_run_code");
    !runs_code_on_host && connector.only.as_ref().is_none_or(|allowlist| remote.is_in(allowlist))
}

struct RemoteToolHandler {
    supervisor: Arc<Supervisor>,
    remote_name: String,
    is_read_only: bool,
}

enum SendError {
    /// The server is known not to have received the request, so it is safe to send it again.
    NotDelivered(Error),
    /// The request must not be sent again.
    Final(Error),
}

#[async_trait]
impl Handler for RemoteToolHandler {
    fn effect(&self, call: &Call) -> HandlerEffect {
        HandlerEffect::external_call(call, self.is_read_only)
    }

    async fn run(&self, call: Arc<Call>, args: Value) -> Result<Output> {
        let mut params = request_params(&self.remote_name, &args);
        for _ in 0..MAX_INPUT_ROUNDS {
            match self.send_with_retry(&call, &params).await? {
                ServerResult::CallToolResult(result) => return into_output(result),
                ServerResult::InputRequiredResult(required) => {
                    let responses = elicitation::answer_all(&call.context, &json!(required.input_requests)).await?;
                    params.input_responses = if responses.is_empty() { None } else { Some(responses) };
                    params.request_state = required.request_state;
                }
                _ => return Err(Error::failed("the server answered with a task, which the hub cannot follow")),
            }
        }
        Err(Error::failed(format!("the server asked for more input over {MAX_INPUT_ROUNDS} times")))
    }
}

impl RemoteToolHandler {
    /// Sends the request a second time if the first was not delivered.
    async fn send_with_retry(&self, call: &Call, params: &CallToolRequestParams) -> Result<ServerResult> {
        let mut result = self.send(call, params).await;
        if matches!(result, Err(SendError::NotDelivered(_))) {
            result = self.send(call, params).await;
        }
        result.map_err(|error| match error {
            SendError::NotDelivered(error) => error.with_kind(ErrorKind::Failed),
            SendError::Final(error) => error,
        })
    }

    async fn send(&self, call: &Call, params: &CallToolRequestParams) -> Result<ServerResult, SendError> {
        let session = tokio::select! {
            biased;
            session = self.supervisor.session() => session.map_err(SendError::Final)?,
            reason = call.stopped() => return Err(SendError::Final(reason)),
        };
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(params.clone()));
        let Ok(pending) = session.peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await else {
            return Err(SendError::NotDelivered(Error::failed("the connection to the server has closed")));
        };
        let request_id = pending.id.clone();
        let progress_token = pending.progress_token.clone();

        let active_requests = &session.listener.active_requests;
        active_requests.lock().insert(progress_token.clone(), call.context.clone());
        let response_unless_stopped = tokio::select! {
            biased;
            response = pending.await_response() => Ok(response),
            reason = call.stopped() => Err(reason),
        };
        active_requests.lock().remove(&progress_token);

        match response_unless_stopped {
            Ok(response) => response.map_err(|failure| self.handle_failure(&session, failure)),
            Err(reason) => {
                let cancellation = CancelledNotificationParam::new(Some(request_id), Some(reason.message().into()));
                _ = session.peer.notify_cancelled(cancellation).await;
                Err(SendError::Final(reason))
            }
        }
    }

    /// Decides whether a failed request may be sent again, and invalidates the session if it is at fault.
    fn handle_failure(&self, session: &ConnectorSession, failure: ServiceError) -> SendError {
        if let ServiceError::McpError(error) = failure {
            return SendError::Final(Error::failed(error.message));
        }
        let challenge_error =
            failure.auth_challenge().map(|challenge| oauth::handle_challenge(self.supervisor.server(), challenge));
        let TransportFailure { error, maybe_delivered } = if failure.is_authorization_required() {
            TransportFailure::not_delivered(challenge_error.unwrap_or_else(unauthorized))
        } else if let Some(insufficient_scope) = challenge_error {
            return SendError::Final(insufficient_scope.with_kind(ErrorKind::Failed));
        } else if let ServiceError::TransportSend(error) = &failure {
            TransportFailure::classify(error)
        } else {
            TransportFailure::maybe_delivered(Error::failed(failure.to_string()))
        };
        session.invalidate(error.clone());
        if maybe_delivered {
            let explanation = "the server may already have run the call, so it was not retried";
            SendError::Final(error.with_kind(ErrorKind::Unknown).about(explanation))
        } else {
            SendError::NotDelivered(error)
        }
    }
}

pub(super) fn request_params(remote_name: &str, args: &Value) -> CallToolRequestParams {
    CallToolRequestParams::new(remote_name.to_owned()).with_arguments(args.as_object().cloned().unwrap_or_default())
}

/// The output's value is the structured content if there is any, and otherwise the text.
pub(super) fn into_output(result: CallToolResult) -> Result<Output> {
    let blocks = result.content.iter().map(|block| json!(block)).collect();
    let mut output = Output { value: Value::Null, content: Some(blocks) };
    if result.is_error == Some(true) {
        return Err(Error::failed(output.text()));
    }
    output.value = result.structured_content.unwrap_or_else(|| output.text().into());
    if result.content.is_empty() {
        output.content = None;
    }
    Ok(output)
}
