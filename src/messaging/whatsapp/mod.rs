//! WhatsApp: events come by the Cloud API's webhook, and messages go by its Graph API.

mod api;
mod roster;
mod webhook;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};

pub use webhook::WhatsAppWebhook;

use super::adapter::{Adapter, Address, Attachment, Attempt, Failure, Outgoing};
use super::task::Press;
use crate::clock;
use crate::domain::{Service, ToolFile};
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::value::{Value, json};
use api::GraphApi;
use roster::Roster;

const MAX_BUTTON_BODY: usize = 1024;
const MAX_IMAGE_BYTES: usize = 5_000_000;
const WINDOW_RULE: &str = "WhatsApp allows messages only within 24 hours of their last one";

pub struct WhatsApp {
    hub: Hub,
    api: GraphApi,
}

impl WhatsApp {
    pub fn new(hub: &Hub) -> Result<Self> {
        Ok(Self { hub: hub.clone(), api: GraphApi::new(&hub.snapshot().catalog().environment)? })
    }

    fn roster(&self) -> Result<Roster> {
        Roster::read(&self.hub.snapshot().catalog().layout.root)
    }

    /// Sends the hub's template, once a day. Their reply lets the messages that are waiting through.
    async fn invite(&self, phone: &str) -> Attempt<Value> {
        let snapshot = self.hub.snapshot();
        let settings = snapshot.catalog().settings.messaging.get(&Service::WhatsApp);
        let Some(template) = settings.and_then(|settings| settings.template.as_ref()) else {
            return Err(Failure::Unreachable(Error::failed(format!("{WINDOW_RULE}, and the hub has no `template`"))));
        };
        let key = format!("template {phone} {}", clock::now() / 86_400_000);
        if !self.hub.store().is_messaging_key_claimed(Service::WhatsApp, &key)? {
            let content = json!({ "name": template.name, "language": { "code": template.language } });
            match self.api.send(phone, "template", content, None).await {
                Err(Failure::Permanent(error)) => return Err(Failure::Unreachable(error.about("the template"))),
                Err(later @ Failure::Temporary(..)) => return Err(later),
                _ => self.hub.store().claim_messaging_key(Service::WhatsApp, &key)?,
            };
        }
        Err(Failure::Unreachable(Error::failed(format!(
            "{WINDOW_RULE}; they have been sent the template, and get this when they reply"
        ))))
    }

    /// WhatsApp takes few types of document, and any text as plain text.
    async fn send_file(&self, phone: &str, file: &ToolFile) -> Attempt<Value> {
        let bytes = BASE64_STANDARD.decode(&file.base64).unwrap_or_default();
        let is_image = matches!(&*file.mime_type, "image/png" | "image/jpeg") && bytes.len() <= MAX_IMAGE_BYTES;
        let mime_type = if str::from_utf8(&bytes).is_ok() && file.mime_type != "application/pdf" {
            "text/plain"
        } else {
            &file.mime_type
        };
        let id = match self.api.upload(&file.name, mime_type, bytes).await.map_err(Failure::repeatable) {
            Err(Failure::Permanent(error)) => {
                return self
                    .send_text(phone, &format!("{} cannot be sent here: {}", file.name, error.message()), None)
                    .await;
            }
            uploaded => uploaded?,
        };
        match is_image {
            true => self.api.send(phone, "image", json!({ "id": id }), None).await,
            false => self.api.send(phone, "document", json!({ "id": id, "filename": file.name }), None).await,
        }
    }

    async fn send_text(&self, phone: &str, text: &str, reply_to: Option<&Value>) -> Attempt<Value> {
        self.api.send(phone, "text", json!({ "body": text, "preview_url": false }), reply_to).await
    }
}

#[async_trait]
impl Adapter for WhatsApp {
    async fn check(&self) -> Result<String> {
        WhatsAppWebhook::new(&self.hub)?;
        let number = self.api.own_number().await?;
        self.api.check_scope().await?;
        let roster = self.roster()?;
        match roster.problems.first() {
            Some(problem) => Err(problem.clone()),
            None => Ok(format!("knows the hub as {number}")),
        }
    }

    async fn email_of(&self, user: &str) -> Attempt<String> {
        let unknown = || Failure::Permanent(Error::denied(format!("their number is not in {}", Service::ROSTER_FILE)));
        self.roster()?.email_of(user).ok_or_else(unknown)
    }

    async fn address_of(&self, email: &str) -> Attempt<Address> {
        let unknown = || Failure::Permanent(Error::denied(format!("they have no number in {}", Service::ROSTER_FILE)));
        self.roster()?.phone_of(email).map(Address::of_user).ok_or_else(unknown)
    }

    async fn download(&self, attachment: &Attachment, max_bytes: usize) -> Attempt<Vec<u8>> {
        self.api.download(&attachment.source, max_bytes).await
    }

    /// The indicator ends by itself, with the next message or after 25 seconds.
    async fn show_progress(&self, _: &Address, message_id: &str, is_working: bool) -> Attempt<()> {
        if is_working { self.api.show_typing(message_id).await } else { Ok(()) }
    }

    async fn send(&self, Address { chat: phone, .. }: &Address, message: Outgoing<'_>) -> Attempt<Value> {
        if !self.hub.store().is_messaging_window_open(phone)? {
            return self.invite(phone).await;
        }
        match message {
            Outgoing::Text(text) => self.send_text(phone, text, None).await,
            Outgoing::File(file) => self.send_file(phone, file).await,
            // In a code block, no character of an argument is taken for formatting.
            Outgoing::Request { approval, text } => {
                let buttons = Press::buttons(approval)
                    .map(|(title, id)| json!({ "type": "reply", "reply": { "id": id, "title": title } }));
                let content = json!({ "type": "button", "body": { "text": format!("```{text}```") }, "action": { "buttons": buttons } });
                self.api.send(phone, "interactive", content, None).await
            }
            // A message cannot be edited, so it gets a reply.
            Outgoing::Outcome { message, outcome, .. } => self.send_text(phone, outcome, Some(message)).await,
        }
    }

    fn max_request_width(&self) -> usize {
        MAX_BUTTON_BODY - "``````".len()
    }
}
