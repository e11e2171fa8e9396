//! `desk.webhook`: a delivery, signed as its sender would sign it.

use std::collections::BTreeMap;

use crate::domain::Verification;
use crate::error::Result;
use crate::hub::{Hub, WebhookOutcome};
use crate::value::{self, Bytes, Value};
use crate::webhook::{self, Delivery};

/// It is valid for every scheme.
const DEFAULT_SECRET: &str = "whsec_dGhlIHNlY3JldCBvZiBhIHRlc3Qh";

/// A string is the body as it is, and anything else is sent as JSON.
pub async fn deliver(
    hub: &Hub,
    flow_name: &str,
    body: Value,
    headers: BTreeMap<String, String>,
) -> Result<WebhookOutcome> {
    let body = match value::decode(body.clone()) {
        Ok(Bytes(bytes)) => bytes,
        Err(_) if body.as_array().is_some_and(Vec::is_empty) || body.is_null() => b"{}".into(),
        Err(_) => body.to_string().into_bytes(),
    };
    let headers = headers.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect();
    let mut delivery = Delivery { headers, body };

    let snapshot = hub.snapshot();
    let Some((flow, webhook)) = snapshot.webhook(flow_name) else { return Ok(WebhookOutcome::NotFound) };
    if let Verification::Scheme(scheme) = webhook.verification {
        if snapshot.webhook_secret(flow, webhook).is_err() {
            hub.reload_for_test([(webhook.secret.clone(), DEFAULT_SECRET.into())].into()).await?;
        }
        webhook::sign(scheme, &mut delivery, &hub.snapshot().webhook_secret(flow, webhook)?)?;
    }
    hub.receive_webhook(flow_name, &delivery).await
}
