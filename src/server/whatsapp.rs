//! `/webhooks/whatsapp`: Meta's verification of the address, and its deliveries.

use std::collections::HashMap;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};

use super::ServerState;
use super::errors::error_response;
use super::webhooks::header_texts;
use crate::domain::Service;
use crate::error::Error;
use crate::messaging::WhatsAppWebhook;
use crate::process::blocking;
use crate::webhook::Delivery;

fn webhook(server: &ServerState) -> Result<WhatsAppWebhook<'_>, (StatusCode, Error)> {
    if !server.hub.snapshot().catalog().settings.messaging.contains_key(&Service::WhatsApp) {
        return Err((StatusCode::NOT_FOUND, Error::denied("there is no such webhook")));
    }
    // Meta sends a delivery again that gets this answer.
    WhatsAppWebhook::new(&server.hub)
        .map_err(|_| (StatusCode::SERVICE_UNAVAILABLE, Error::failed("the webhook is not set up")))
}

pub async fn verify(State(server): State<Arc<ServerState>>, Query(query): Query<HashMap<String, String>>) -> Response {
    let field = |name| query.get(name).map_or("", String::as_str);
    match webhook(&server) {
        Ok(webhook) if field("hub.mode") == "subscribe" && webhook.is_verify_token(field("hub.verify_token")) => {
            ([("x-content-type-options", "nosniff")], field("hub.challenge").to_owned()).into_response()
        }
        Ok(_) => error_response(StatusCode::FORBIDDEN, &Error::denied("the verify token is wrong")),
        Err((status, error)) => error_response(status, &error),
    }
}

pub async fn receive(State(server): State<Arc<ServerState>>, headers: HeaderMap, body: Bytes) -> Response {
    let delivery = Delivery { headers: header_texts(&headers), body: body.into() };
    match blocking(|| store_delivery(&server, &delivery)) {
        Ok(()) => StatusCode::OK.into_response(),
        Err((status, error)) => error_response(status, &error),
    }
}

fn store_delivery(server: &ServerState, delivery: &Delivery) -> Result<(), (StatusCode, Error)> {
    let webhook = webhook(server)?;
    webhook.check_signature(delivery).map_err(|error| {
        tracing::warn!(
            "WhatsApp: a delivery is refused: {}",
            error.hint("WHATSAPP_APP_SECRET is the app's secret, under App settings")
        );
        (StatusCode::UNAUTHORIZED, Error::denied("the signature is wrong"))
    })?;
    let payload = serde_json::from_slice(&delivery.body)
        .map_err(|_| (StatusCode::BAD_REQUEST, Error::invalid("the body is not JSON")))?;
    webhook.receive(&payload).map_err(|error| {
        tracing::error!("WhatsApp: a delivery cannot be stored: {error}");
        (StatusCode::SERVICE_UNAVAILABLE, Error::failed("the delivery cannot be stored"))
    })
}
