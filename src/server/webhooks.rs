//! `/hooks/<flow>`: webhook deliveries, signed as GitHub signs them. The signature is their only authentication.

use std::sync::Arc;
use std::time::Instant;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use tokio::sync::mpsc;

use super::ServerState;
use super::api::parse_arguments;
use super::errors::{error_response, status_of};
use crate::domain::{DefinitionKind, Event, Flow, Observer};
use crate::error::{Error, Result};
use crate::hub::{Hub, HubRequest};
use crate::value::{digest, json};

struct StartedRun {
    id: String,
    /// False if an earlier copy of the delivery started the run.
    is_new: bool,
}

pub async fn receive(
    State(server): State<Arc<ServerState>>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let snapshot = server.hub.snapshot();
    let not_found = || error_response(StatusCode::NOT_FOUND, &Error::denied("there is no such webhook"));
    let Some(flow) = snapshot.catalog().flows.get(&name) else { return not_found() };
    let Some(secret_variable) = &flow.webhook else { return not_found() };
    let is_restricted = !flow.restricted.is_empty();
    let secret = snapshot.catalog().environment.get(secret_variable, is_restricted);
    let Some(secret) = secret.filter(|secret| !secret.is_empty()) else {
        return refuse(&name, &format!("{secret_variable} is not set"));
    };
    if !has_valid_signature(&secret, &headers, &body) {
        return refuse(&name, "its signature is missing or wrong");
    }
    // GitHub sends a ping when the webhook is created. It reports no event.
    if headers.get("x-github-event").is_some_and(|event| event == "ping") {
        return Json(json!({ "status": "ok" })).into_response();
    }
    let delivery_id = headers.get("x-github-delivery").map_or(&body[..], |id| id.as_bytes());
    let idempotency_key = digest([name.as_bytes(), delivery_id]);
    let began = Instant::now();
    match start_run(&server.hub, flow, idempotency_key, &body).await {
        Ok(run) => (StatusCode::ACCEPTED, Json(json!({ "id": run.id, "duplicate": !run.is_new }))).into_response(),
        Err(error) if server.hub.store().had_outage_since(began) => {
            error_response(StatusCode::SERVICE_UNAVAILABLE, &error)
        }
        Err(error) => error_response(status_of(&error), &error),
    }
}

/// Only the log gets the reason. The sender gets the same response whatever it is.
fn refuse(flow_name: &str, reason: &str) -> Response {
    tracing::warn!("a delivery to flow \"{flow_name}\" is refused: {reason}");
    error_response(StatusCode::UNAUTHORIZED, &Error::denied("the X-Hub-Signature-256 header is missing or wrong"))
}

fn has_valid_signature(secret: &str, headers: &HeaderMap, body: &[u8]) -> bool {
    let Some(signature) = parse_signature(headers) else { return false };
    let Ok(mac) = Hmac::<Sha256>::new_from_slice(secret.as_bytes()) else { return false };
    mac.chain_update(body).verify_slice(&signature).is_ok()
}

fn parse_signature(headers: &HeaderMap) -> Option<Vec<u8>> {
    let header = headers.get("x-hub-signature-256")?;
    hex::decode(header.as_bytes().strip_prefix(b"sha256=")?).ok()
}

/// Returns as soon as the run is stored, since senders give up after a few seconds.
async fn start_run(hub: &Hub, flow: &Flow, idempotency_key: String, body: &[u8]) -> Result<StartedRun> {
    let mut args = parse_arguments(body)?;
    flow.params.remove_undeclared(&mut args);
    let hub = hub.clone();
    let caller = flow.unattended_caller();
    let tool = DefinitionKind::Flow.qualify(&flow.name);

    let (sender, mut receiver) = mpsc::channel(1);
    let observer_sender = sender.clone();
    let observer: Observer = Arc::new(move |event| {
        if let Event::RunStarted { id, is_new } = event {
            _ = observer_sender.try_send(Ok(StartedRun { id: id.to_owned(), is_new }));
        }
    });
    tokio::spawn(async move {
        let request = HubRequest {
            observer: Some(observer),
            idempotency_key: Some(idempotency_key),
            ..HubRequest::new(caller, &tool, args)
        };
        if let Err(error) = hub.request(request).await {
            _ = sender.try_send(Err(error));
        }
    });
    receiver.recv().await.unwrap_or_else(|| Err(Error::failed("the run did not start")))
}
