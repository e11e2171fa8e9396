//! Forwards a call to a server: to one of its tools, prompts or resources.

use std::sync::Arc;

use async_trait::async_trait;

use super::connection::RequestOptions;
use super::errors::RequestError;
use super::inbox::Response;
use super::supervisor::Supervisor;
use super::transport::HeaderParams;
use super::{elicitation, tool_result};
use crate::domain::{Call, Handler, HandlerEffect, Output};
use crate::error::{Error, ErrorKind, Result};
use crate::schema::Schema;
use crate::telemetry::{self, Span, SpanKind, TRACESTATE};
use crate::value::{Map, Value, json};

/// How many times a server may ask for more input during one call.
const MAX_INPUT_ROUNDS: usize = 10;

pub(super) enum RemoteOperation {
    CallTool {
        name: String,
        params: Arc<Schema>,
        is_read_only: bool,
        header_params: Arc<HeaderParams>,
    },
    GetPrompt {
        name: String,
    },
    /// The call's argument `uri` says which.
    ReadResource,
}

pub(super) struct ForwardingHandler {
    pub supervisor: Arc<Supervisor>,
    pub operation: RemoteOperation,
}

#[async_trait]
impl Handler for ForwardingHandler {
    fn effect(&self, call: &Call) -> HandlerEffect {
        HandlerEffect::external_call(
            call,
            !matches!(self.operation, RemoteOperation::CallTool { is_read_only: false, .. }),
        )
    }

    fn validates_arguments(&self) -> bool {
        true
    }

    /// The value of a prompt or a resource is the server's whole result.
    async fn run(&self, call: Arc<Call>, args: Value) -> Result<Output> {
        let named = |name: &str, args| Map::from_iter([("name".into(), name.into()), ("arguments".into(), args)]);
        let (method, mut params) = match &self.operation {
            RemoteOperation::CallTool { name, .. } => ("tools/call", named(name, args)),
            RemoteOperation::GetPrompt { name } => ("prompts/get", named(name, args)),
            RemoteOperation::ReadResource => ("resources/read", Map::from_iter([("uri".into(), args["uri"].clone())])),
        };
        let result = self.request_until_complete(&call, method, &mut params).await;
        let RemoteOperation::CallTool { params: schema, .. } = &self.operation else {
            return Ok(Output { value: tool_result::without_protocol_fields(result?).into(), ..Output::default() });
        };
        let output = result.and_then(tool_result::into_output);
        output.map_err(|error| blame_arguments(error, schema, &params["arguments"]))
    }
}

impl ForwardingHandler {
    /// Answers the server's questions, and repeats the request with the answers, until it has a result.
    async fn request_until_complete(&self, call: &Arc<Call>, method: &str, params: &mut Map) -> Result<Value> {
        for _ in 0..MAX_INPUT_ROUNDS {
            let response = self.send_with_retry(call, method, params).await;
            let result = response.map_err(|failure| call_error(&failure))?;
            match result["resultType"].as_str() {
                None | Some("complete") if result["task"].is_null() => return Ok(result),
                Some("input_required") => {
                    let responses = elicitation::answer_all(&call.context, &result["inputRequests"]).await?;
                    params.insert(
                        "inputResponses".into(),
                        if responses.is_empty() { Value::Null } else { responses.into() },
                    );
                    params.insert("requestState".into(), result["requestState"].clone());
                    params.retain(|_, value| !value.is_null());
                }
                _ => return Err(Error::failed("the server answered with a task, which the hub cannot follow")),
            }
        }
        Err(Error::failed(format!("the server asked for more input over {MAX_INPUT_ROUNDS} times")))
    }

    /// Sends the request again, on a new connection, if the server did not run it.
    async fn send_with_retry(&self, call: &Arc<Call>, method: &str, params: &Map) -> Response {
        let failure = match self.send(call, method, params.clone()).await {
            Err(failure @ RequestError::NotDelivered(_)) => failure,
            response => return response,
        };
        match Box::pin(self.send(call, method, params.clone())).await {
            // Only the first failure says why the credentials stopped working.
            Err(RequestError::Failed(_)) if failure.is_unauthorized() && self.supervisor.status().is_down => {
                Err(failure)
            }
            response => response,
        }
    }

    async fn send(&self, call: &Arc<Call>, method: &str, mut params: Map) -> Response {
        let session = tokio::select! {
            biased;
            session = self.supervisor.session() => session.map_err(RequestError::Failed)?,
            reason = call.stopped() => return Err(RequestError::Failed(reason)),
        };
        // A nested call, or an override's `base`, is the script's own request.
        if let Some(client) = call.context.client.as_ref().filter(|_| call.parent.is_none()) {
            // An approval covers only the arguments, so nothing else may steer the server.
            let mut meta = if call.is_subject_to_approval { Map::new() } else { client.meta.clone() };
            if let Some(level) = client.log_level {
                Box::pin(session.request_logs(level, &mut meta)).await;
            }
            params.insert("_meta".into(), meta.into());
        }
        let header_params = match &self.operation {
            RemoteOperation::CallTool { header_params, .. } => Some(&**header_params),
            _ => None,
        };
        let span = start_span(call, method, &mut params);
        span.set("mcp.protocol.version", &session.info.protocol_version);
        let options = RequestOptions { call: Some(call), header_params, ..Default::default() };
        let response = session.request(method, params, options).await;
        span.end(error_type(&response).as_deref());
        response
    }
}

/// Starts a span by OpenTelemetry's conventions for MCP, and puts it in the request's `_meta`.
fn start_span(call: &Call, method: &str, params: &mut Map) -> Span {
    if !telemetry::is_tracing() {
        return Span::default();
    }
    let name = params.get("name").and_then(Value::as_str).unwrap_or_default();
    let span = call.span.child(SpanKind::Client, format!("{method} {name}").trim_end());
    span.set("mcp.method.name", method);
    match method {
        "tools/call" => {
            span.set("gen_ai.operation.name", "execute_tool");
            span.set("gen_ai.tool.name", name);
        }
        "prompts/get" => span.set("gen_ai.prompt.name", name),
        _ => {}
    }
    // The caller wrote the state, and an approval does not cover it.
    let is_passed_on = |(key, _): &(String, String)| key != TRACESTATE || !call.is_subject_to_approval;
    for (key, value) in span.fields().into_iter().filter(is_passed_on) {
        params.entry("_meta").or_insert(Value::Null)[key] = value.into();
    }
    span
}

fn error_type(response: &Response) -> Option<String> {
    match response {
        Ok(result) => (result["isError"] == true).then(|| "tool_error".into()),
        Err(failure) => Some(match failure.rpc_error().and_then(|error| error["code"].as_i64()) {
            Some(code) => code.to_string(),
            None => failure.to_error().kind().as_str().into(),
        }),
    }
}

fn call_error(failure: &RequestError) -> Error {
    let error = failure.to_error();
    let may_have_run = match failure {
        RequestError::Lost(_) => true,
        RequestError::Status(status, rpc_error) => status.is_server_error() && rpc_error.is_none(),
        _ => false,
    };
    if may_have_run {
        return error
            .with_kind(ErrorKind::Unknown)
            .about("the server may already have run the call, so it was not retried");
    }
    if error.kind() == ErrorKind::Denied {
        // It is the hub that the server refused, and not the caller.
        return error.with_kind(ErrorKind::Failed);
    }
    error.with_relayed_response(failure.rpc_error().map(|rpc_error| json!({ "error": rpc_error })))
}

/// The server validates the arguments. If it fails a call whose arguments break its schema, the outcome is `invalid`.
fn blame_arguments(error: Error, schema: &Schema, args: &Value) -> Error {
    match error.relayed_response().and_then(|_| schema.mismatch(args)) {
        Some(mismatch) => {
            error.with_kind(ErrorKind::Invalid).hint(mismatch.message()).with_hints(mismatch.hints().to_vec())
        }
        None => error,
    }
}
