//! `/hooks/<flow>`: deliveries signed as GitHub signs them. The signature is the only check that they need.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use tokio::sync::mpsc;

use super::ServerState;
use super::api::{error_response, parse_arguments, status_of};
use crate::domain::{DefinitionKind, Event, Flow, Observer};
use crate::error::{Error, Result};
use crate::hub::Request;
use crate::value::{digest, json};

fn is_signed(secret: &str, headers: &HeaderMap, body: &[u8]) -> bool {
    let signature = headers
        .get("x-hub-signature-256")
        .and_then(|header| hex::decode(header.as_bytes().strip_prefix(b"sha256=")?).ok());
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).ok();
    mac.zip(signature).is_some_and(|(mac, signature)| mac.chain_update(body).verify_slice(&signature).is_ok())
}

pub async fn deliver(
    State(server): State<Arc<ServerState>>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let snapshot = server.hub.snapshot();
    let Some((flow, variable)) =
        snapshot.catalog().flows.get(&name).and_then(|flow| Some((flow, flow.webhook.as_ref()?)))
    else {
        return error_response(StatusCode::NOT_FOUND, &Error::denied("there is no such webhook"));
    };
    let secret =
        snapshot.catalog().environment.get(variable, !flow.restricted.is_empty()).filter(|secret| !secret.is_empty());
    if !secret.as_ref().is_some_and(|secret| is_signed(secret, &headers, &body)) {
        let why = if secret.is_some() {
            "its signature is missing or wrong".to_owned()
        } else {
            format!("{variable} is not set")
        };
        tracing::warn!("a delivery to flow \"{name}\" is refused: {why}");
        return error_response(
            StatusCode::UNAUTHORIZED,
            &Error::denied("the X-Hub-Signature-256 header is missing or wrong"),
        );
    }
    // GitHub sends this when the hook is made, and nothing has happened.
    if headers.get("x-github-event").is_some_and(|event| event == "ping") {
        return Json(json!({ "status": "ok" })).into_response();
    }
    let delivery = headers.get("x-github-delivery").map_or(&body[..], |id| id.as_bytes());
    match start(&server, flow, digest([name.as_bytes(), delivery]), &body).await {
        Ok((id, is_new)) => (StatusCode::ACCEPTED, Json(json!({ "id": id, "duplicate": !is_new }))).into_response(),
        Err(error) => error_response(status_of(&error), &error),
    }
}

/// Answers as soon as the run is stored, since senders give up after a few seconds.
async fn start(server: &ServerState, flow: &Flow, key: String, body: &[u8]) -> Result<(String, bool)> {
    let mut args = parse_arguments(body)?;
    flow.params.remove_undeclared(&mut args);
    let (sender, mut started) = mpsc::channel(1);
    let (hub, caller, tool, told) =
        (server.hub.clone(), flow.unattended_caller(), DefinitionKind::Flow.qualify(&flow.name), sender.clone());
    let observer: Observer = Arc::new(move |event| {
        if let Event::RunStarted { id, is_new } = event {
            _ = told.try_send(Ok((id.to_owned(), is_new)));
        }
    });
    tokio::spawn(async move {
        if let Err(error) =
            hub.request(Request { observer: Some(observer), key: Some(key), ..Request::new(caller, &tool, args) }).await
        {
            _ = sender.try_send(Err(error));
        }
    });
    started.recv().await.unwrap_or_else(|| Err(Error::failed("the run did not start")))
}
