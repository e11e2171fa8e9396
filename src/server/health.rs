//! `/healthz` says whether a restart would help, and `/readyz` whether to send this server requests.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;

use super::ServerState;
use crate::error::{Error, Result};
use crate::process::blocking;
use crate::value::{Value, json};

type Report = (StatusCode, Json<Value>);

pub async fn liveness(State(server): State<Arc<ServerState>>) -> Report {
    report(blocking(|| server.hub.store().check_health()))
}

pub async fn readiness(State(server): State<Arc<ServerState>>) -> Report {
    if server.hub.shutdown().draining.is_cancelled() {
        return report(Err(Error::failed("the server is stopping")));
    }
    report(blocking(|| server.hub.store().check_ready()))
}

fn report(check: Result<()>) -> Report {
    match check {
        Ok(()) => (StatusCode::OK, Json(json!({ "status": "ok" }))),
        Err(error) => {
            (StatusCode::SERVICE_UNAVAILABLE, Json(json!({ "status": "unavailable", "error": error.message() })))
        }
    }
}
