//! `/api`: the request body is the arguments, and the response is what `--json` prints.

use std::sync::Arc;
use std::time::Instant;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use super::ServerState;
use super::auth::{Bearer, BearerWithBody};
use super::errors::{error_response, status_of};
use super::trace_context::CallerSpan;
use crate::domain::{Caller, DefinitionKind, ListedTool, Output};
use crate::error::{Error, ErrorKind};
use crate::hub::{Hub, HubRequest};
use crate::store::{Run, RunStatus};
use crate::value::{Value, parse_arguments};

pub async fn list_tools(State(server): State<Arc<ServerState>>, Bearer(caller): Bearer) -> Json<Value> {
    server.hub.snapshot_for(&caller).await_connectors(&caller).await;
    Json(server.hub.snapshot_for(&caller).list(&caller).iter().map(ListedTool::to_json).collect())
}

pub async fn call_tool(
    State(server): State<Arc<ServerState>>,
    Path(name): Path<String>,
    CallerSpan(span): CallerSpan,
    BearerWithBody(caller, body): BearerWithBody,
) -> Response {
    let began = Instant::now();
    let result = match parse_arguments(&body) {
        Ok(args) => server.hub.request(HubRequest { span, ..HubRequest::new(caller.clone(), &name, args) }).await,
        Err(error) => Err(error),
    };
    match result {
        Ok(output) => Json(Output::report(Ok(output))).into_response(),
        Err(error) => call_error_response(&server.hub, &caller, &name, &error, began),
    }
}

pub async fn run_flow(
    State(server): State<Arc<ServerState>>,
    Path(name): Path<String>,
    CallerSpan(span): CallerSpan,
    BearerWithBody(caller, body): BearerWithBody,
) -> Response {
    let tool = DefinitionKind::Flow.qualify(&name);
    let began = Instant::now();
    let result = match parse_arguments(&body) {
        Ok(args) => server.hub.run_flow(HubRequest { span, ..HubRequest::new(caller.clone(), &tool, args) }).await,
        Err(error) => Err(error),
    };
    match result {
        Ok(run) => (status_of_run(&run), Json(run.to_json())).into_response(),
        Err(error) => call_error_response(&server.hub, &caller, &tool, &error, began),
    }
}

/// A tool that is hidden from the caller gets a 404, like one that does not exist.
fn call_error_response(hub: &Hub, caller: &Caller, tool: &str, error: &Error, began: Instant) -> Response {
    if error.kind() == ErrorKind::Failed && hub.store().had_outage_since(began) {
        return error_response(StatusCode::SERVICE_UNAVAILABLE, error);
    }
    let is_hidden = hub.snapshot_for(caller).is_hidden_tool_error(caller, tool, error);
    let status = if is_hidden { StatusCode::NOT_FOUND } else { status_of(error) };
    error_response(status, error)
}

fn status_of_run(run: &Run) -> StatusCode {
    match run.status {
        RunStatus::Done => StatusCode::OK,
        RunStatus::Running | RunStatus::Waiting => StatusCode::ACCEPTED,
        RunStatus::Failed | RunStatus::Cancelled => StatusCode::UNPROCESSABLE_ENTITY,
    }
}
