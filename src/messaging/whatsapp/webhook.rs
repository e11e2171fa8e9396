//! The deliveries to `/webhooks/whatsapp`.

use super::api;
use crate::clock::{self, Millis};
use crate::domain::{Caller, Principal, Scheme, Service};
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::messaging::adapter::{Address, Attachment};
use crate::messaging::http::variable;
use crate::messaging::task::{self, Content, Press, Question, Recipient, Task};
use crate::store::{AuditRow, NewTask};
use crate::value::{self, Value, digest, json};
use crate::webhook::{Delivery, check_signature};

/// A little under WhatsApp's 24 hours.
const WINDOW: Millis = 86_400_000 - 120_000;
const MEDIA_TYPES: [&str; 5] = ["image", "document", "sticker", "audio", "video"];

pub struct WhatsAppWebhook<'a> {
    hub: &'a Hub,
    phone_id: String,
    app_secret: String,
    verify_token: String,
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

impl<'a> WhatsAppWebhook<'a> {
    pub fn new(hub: &'a Hub) -> Result<Self> {
        let snapshot = hub.snapshot();
        let variable = |name| variable(&snapshot.catalog().environment, name);
        let (app_secret, verify_token) = (variable("WHATSAPP_APP_SECRET")?, variable("WHATSAPP_VERIFY_TOKEN")?);
        Ok(Self { hub, phone_id: variable("WHATSAPP_PHONE_NUMBER_ID")?, app_secret, verify_token })
    }

    /// Comparing digests keeps the comparison's timing from revealing the token.
    pub fn is_verify_token(&self, token: &str) -> bool {
        digest([token]) == digest([&self.verify_token])
    }

    /// Meta signs as GitHub does.
    pub fn check_signature(&self, delivery: &Delivery) -> Result<()> {
        check_signature(Scheme::Github, delivery, &self.app_secret)
    }

    /// Its messages are on the disk when this returns. An app's webhook also gets those of its other numbers.
    pub fn receive(&self, payload: &Value) -> Result<()> {
        let changes = list(&payload["entry"]).flat_map(|entry| list(&entry["changes"])).map(|change| &change["value"]);
        let own: Vec<_> = changes.filter(|change| change["metadata"]["phone_number_id"] == self.phone_id).collect();
        let mut messages: Vec<_> = own.iter().flat_map(|change| list(&change["messages"])).collect();
        messages.sort_by_key(|message| time_of(message));
        let tasks = messages.into_iter().filter_map(|message| self.read_message(message).transpose());
        self.hub.store().add_messaging_tasks(Service::WhatsApp, &tasks.collect::<Result<Vec<_>>>()?)?;
        let statuses = own.iter().flat_map(|change| list(&change["statuses"]));
        statuses.filter(|status| status["status"] == "failed").try_for_each(|status| self.record_failure(status))
    }

    fn read_message(&self, message: &Value) -> Result<Option<NewTask>> {
        let (Some(id), Some(phone), Some(kind)) =
            (message["id"].as_str(), message["from"].as_str(), message["type"].as_str())
        else {
            tracing::warn!("WhatsApp: a message is ignored, because its sender's number is hidden");
            return Ok(None);
        };
        if matches!(kind, "system" | "reaction") || message["group_id"].is_string() {
            return Ok(None);
        }
        let written = time_of(message);
        let opened = self.hub.store().open_messaging_window(phone, written, written + WINDOW)?;
        if let Some(value) = message["interactive"]["button_reply"]["id"].as_str() {
            return Ok(Some(Press { id: id.into(), user: phone.into(), value: value.into() }.into_task()));
        }
        // A template's button has done its work by opening the window.
        if kind == "button" {
            return Ok(None);
        }
        let content = &message[kind];
        let attachment = MEDIA_TYPES.contains(&kind).then(|| Attachment {
            name: content["filename"].as_str().unwrap_or(kind).into(),
            source: value::text(&content["id"]).into_owned(),
        });
        let text = content["body"].as_str().or(content["caption"].as_str()).unwrap_or_default();
        let question = Question {
            id: id.into(),
            user: phone.into(),
            at: Address::of_user(phone),
            conversation: format!("whatsapp:{}", clock::format(opened)),
            text: self.hub.mask().text(text).into_owned(),
            attachments: attachment.into_iter().collect(),
        };
        Ok(Some(question.into_task()))
    }

    /// WhatsApp accepts a message first, and says later that it could not deliver it.
    fn record_failure(&self, status: &Value) -> Result<()> {
        let store = self.hub.store();
        if !store.claim_messaging_key(Service::WhatsApp, &format!("failure {}", status["id"]))? {
            return Ok(());
        }
        let (phone, reason) = (value::text(&status["recipient_id"]), api::describe(&status["errors"][0]));
        let error = Error::failed(format!("{phone} could not be reached: {reason}"));
        tracing::warn!("WhatsApp: {error}");
        let request = store.record_undelivered_request(&status["id"], &reason)?;
        if status["errors"][0]["code"] == api::OUTSIDE_WINDOW {
            store.close_messaging_window(&phone)?;
            let again = request.map(|(approval, person)| task::Delivery {
                to: Recipient::Person(person),
                content: Content::Request(approval),
            });
            let tasks =
                Vec::from_iter(again.map(|delivery| Task::Send(delivery).with_key(format!("again {}", status["id"]))));
            store.add_messaging_tasks(Service::WhatsApp, &tasks)?;
        }
        let sender = Caller::on_surface(Principal::notifier(), Service::WhatsApp.surface(true));
        store.record_in_database(&AuditRow::action(&sender, "message", json!({ "name": phone })).refused(&error))
    }
}

fn time_of(message: &Value) -> Millis {
    let seconds = value::text(&message["timestamp"]).parse::<u32>();
    seconds.map_or_else(|_| clock::now(), |seconds| clock::now().min(Millis::from(seconds) * 1000))
}
