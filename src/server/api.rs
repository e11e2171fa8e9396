//! `/api`: the body is the arguments, and the answer is what `--json` prints.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use super::ServerState;
use super::auth::Bearer;
use crate::domain::{Caller, DefinitionKind, ListedTool, Output};
use crate::error::{Error, ErrorKind, Result};
use crate::hub::Request;
use crate::store::{Run, RunStatus};
use crate::value::{Map, Value};

pub fn error_response(status: StatusCode, error: &Error) -> Response {
    (status, Json(Output::report(Err(error)))).into_response()
}

pub fn status_of(error: &Error) -> StatusCode {
    match error.kind() {
        ErrorKind::Held => StatusCode::ACCEPTED,
        ErrorKind::Invalid => StatusCode::BAD_REQUEST,
        ErrorKind::Denied => StatusCode::FORBIDDEN,
        ErrorKind::Failed => StatusCode::UNPROCESSABLE_ENTITY,
        ErrorKind::Unknown => StatusCode::BAD_GATEWAY,
        ErrorKind::Cancelled => StatusCode::SERVICE_UNAVAILABLE,
        ErrorKind::Timeout => StatusCode::GATEWAY_TIMEOUT,
    }
}

pub fn parse_arguments(body: &[u8]) -> Result<Value> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii();
    let args = if body.is_empty() { Ok(Map::new()) } else { serde_json::from_slice(body) };
    // serde's own words would quote the body, which may hold a secret.
    args.map(Value::from).map_err(|error| {
        Error::invalid(format!(
            "the body is not a JSON object of arguments: see line {}, column {}",
            error.line(),
            error.column()
        ))
    })
}

impl ServerState {
    fn failure(&self, caller: &Caller, tool: &str, error: &Error) -> Response {
        error_response(
            if self.hub.snapshot_for(caller).hides(caller, tool, error) {
                StatusCode::NOT_FOUND
            } else {
                status_of(error)
            },
            error,
        )
    }
}

pub async fn tools(State(server): State<Arc<ServerState>>, Bearer(caller): Bearer) -> Json<Value> {
    server.hub.snapshot_for(&caller).await_connectors(&caller).await;
    Json(server.hub.snapshot_for(&caller).list(&caller).iter().map(ListedTool::to_json).collect())
}

pub async fn call(
    State(server): State<Arc<ServerState>>,
    Bearer(caller): Bearer,
    Path(name): Path<String>,
    body: Bytes,
) -> Response {
    match async { server.hub.request(Request::new(caller.clone(), &name, parse_arguments(&body)?)).await }.await {
        Ok(output) => Json(Output::report(Ok(output))).into_response(),
        Err(error) => server.failure(&caller, &name, &error),
    }
}

pub async fn flow(
    State(server): State<Arc<ServerState>>,
    Bearer(caller): Bearer,
    Path(name): Path<String>,
    body: Bytes,
) -> Response {
    let tool = DefinitionKind::Flow.qualify(&name);
    match async { server.hub.run_flow(Request::new(caller.clone(), &tool, parse_arguments(&body)?)).await }.await {
        Ok(run) => (status_of_run(&run), Json(run.to_json())).into_response(),
        Err(error) => server.failure(&caller, &tool, &error),
    }
}

fn status_of_run(run: &Run) -> StatusCode {
    match run.status {
        RunStatus::Done => StatusCode::OK,
        RunStatus::Running | RunStatus::Waiting => StatusCode::ACCEPTED,
        RunStatus::Failed | RunStatus::Cancelled => StatusCode::UNPROCESSABLE_ENTITY,
    }
}

pub async fn run(State(server): State<Arc<ServerState>>, Bearer(caller): Bearer, Path(id): Path<String>) -> Response {
    match server.hub.store().run_report_for(&server.hub.snapshot().permissions(&caller), &id) {
        Ok(run) => Json(run).into_response(),
        Err(error) if error.kind() == ErrorKind::Denied => error_response(StatusCode::NOT_FOUND, &error),
        Err(error) => error_response(StatusCode::SERVICE_UNAVAILABLE, &error),
    }
}
