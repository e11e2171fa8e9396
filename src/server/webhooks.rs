//! `/hooks/<flow>`: webhook deliveries. Their signature is their only authentication.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};

use super::ServerState;
use super::errors::{error_response, status_of};
use crate::error::Error;
use crate::hub::WebhookOutcome;
use crate::value::json;
use crate::webhook::Delivery;

pub async fn receive(
    State(server): State<Arc<ServerState>>,
    Path(flow): Path<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let delivery = Delivery { headers: header_texts(&headers), body: body.into() };
    let began = Instant::now();
    match server.hub.receive_webhook(&flow, &delivery).await {
        // For a slash command or a button, Slack takes any other status as a failure, and shows a body to the user.
        Ok(WebhookOutcome::Run { .. }) if delivery.is_form() && headers.contains_key("x-slack-signature") => {
            StatusCode::OK.into_response()
        }
        Ok(WebhookOutcome::Run { id, is_new }) => {
            (StatusCode::ACCEPTED, Json(json!({ "id": id, "duplicate": !is_new }))).into_response()
        }
        Ok(WebhookOutcome::Handshake(answer)) => Json(answer).into_response(),
        Ok(WebhookOutcome::Unverified(error)) => error_response(StatusCode::UNAUTHORIZED, &error),
        Ok(WebhookOutcome::NotFound) => {
            error_response(StatusCode::NOT_FOUND, &Error::denied("there is no such webhook"))
        }
        Err(error) if server.hub.store().had_outage_since(began) => {
            error_response(StatusCode::SERVICE_UNAVAILABLE, &error)
        }
        Err(error) => error_response(status_of(&error), &error),
    }
}

/// A header that is repeated has its values joined, as HTTP defines.
pub(super) fn header_texts(headers: &HeaderMap) -> BTreeMap<String, String> {
    let joined = |name| {
        Vec::from_iter(headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()))).join(", ")
    };
    headers.keys().map(|name| (name.to_string(), joined(name))).collect()
}
