//! Where each sender puts an event's type and id.

use super::delivery::Delivery;
use crate::clock;
use crate::domain::{Scheme, Trigger, TriggerKind};
use crate::error::Result;
use crate::secrets::Mask;
use crate::value::{Value, digest, json, truncate};

const MAX_ID_LENGTH: usize = 500;

/// What a verified delivery asks for.
pub enum Received {
    Event(WebhookEvent),
    /// The sender checks the URL, and expects this answer.
    Handshake(Value),
}

#[derive(PartialEq)]
pub enum Sender {
    Known(Scheme),
    /// A script's `verify` has accepted the delivery, and may have found its id.
    Other {
        id: Option<String>,
    },
}

pub struct WebhookEvent {
    pub payload: Value,
    pub trigger: Trigger,
    /// The same for every repeat of the delivery. It is a stored format.
    pub idempotency_key: String,
}

impl Received {
    pub fn read(flow: &str, sender: Sender, delivery: &Delivery, secret: &str, mask: &Mask) -> Result<Self> {
        let header = |names: &[&str]| delivery.header(names);
        if sender == Sender::Known(Scheme::Github) && header(&["x-github-event"]) == Some("ping") {
            return Ok(Self::Handshake(json!({ "status": "ok" })));
        }
        let payload = delivery.payload()?;
        let field = |pointers: &[&str]| pointers.iter().find_map(|pointer| payload.pointer(pointer)?.as_str());
        if sender == Sender::Known(Scheme::Slack) && payload["type"] == "url_verification" {
            return Ok(Self::Handshake(json!({ "challenge": payload["challenge"] })));
        }
        let (event, id) = match &sender {
            Sender::Known(Scheme::Github) => (header(&["x-github-event"]), header(&["x-github-delivery"])),
            Sender::Known(Scheme::Stripe) => (field(&["/type"]), field(&["/id"])),
            Sender::Known(Scheme::Slack) => {
                (field(&["/event/type", "/type", "/command"]), field(&["/event_id", "/trigger_id"]))
            }
            Sender::Known(Scheme::Standard) => (field(&["/type"]), header(&["webhook-id", "svix-id"])),
            Sender::Known(Scheme::Shopify) => {
                (header(&["x-shopify-topic"]), header(&["x-shopify-webhook-id", "x-shopify-event-id"]))
            }
            Sender::Known(Scheme::Gitlab) => {
                (header(&["x-gitlab-event"]), header(&["idempotency-key", "x-gitlab-event-uuid"]))
            }
            Sender::Other { id } => (None, id.as_deref()),
        };
        let mut key_parts = vec![flow.as_bytes(), id.map_or(&delivery.body, str::as_bytes)];
        // An event that a GitLab webhook's receiver causes has the UUID of the first.
        if sender == Sender::Known(Scheme::Gitlab) && header(&["idempotency-key"]).is_none() {
            key_parts.push(&delivery.body);
        }
        let idempotency_key = digest(key_parts);

        let masked = |text: &str| truncate(&mask.text(text), MAX_ID_LENGTH).into_owned();
        let mut headers = delivery.headers_without_credentials(secret);
        headers.values_mut().for_each(|value| *value = mask.text(value).into_owned());
        let (event, id) = (event.map(masked), id.map(masked));
        let trigger = Trigger { event, id, headers, ..Trigger::new(TriggerKind::Webhook, clock::now()) };
        Ok(Self::Event(WebhookEvent { payload, trigger, idempotency_key }))
    }
}
