//! Slack: events come by Socket Mode, and messages go by the Web API.

mod api;
mod events;
mod manifest;
mod socket;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;

pub use manifest::manifest;

use super::adapter::{Adapter, Address, Attachment, Attempt, Failure, Outgoing};
use super::http;
use super::task::Press;
use crate::domain::{Service, ToolFile};
use crate::error::{Error, Result};
use crate::hub::Hub;
use crate::value::{self, Value, json};
use api::SlackApi;

const DOMAINS: [&str; 2] = ["slack.com", "slack-gov.com"];
const WORKING_REACTION: &str = "eyes";

pub struct Slack {
    hub: Hub,
    api: SlackApi,
}

impl Slack {
    pub fn new(hub: &Hub) -> Result<Self> {
        Ok(Self { hub: hub.clone(), api: SlackApi::new(&hub.snapshot().catalog().environment)? })
    }

    /// Returns the mail address of a full member of the bot's own workspace.
    async fn member_email(&self, user: &Value) -> Attempt<String> {
        let team = &self.api.bot().await?.team_id;
        let is_in_team =
            user["team_id"] == *team || value::items(&user["enterprise_user"]["teams"]).iter().any(|id| id == team);
        let is = |flag: &str| user[flag] == true;
        let reason = match user["profile"]["email"].as_str() {
            _ if is("is_bot") || is("is_app_user") || user["id"] == "USLACKBOT" => "it is a bot",
            _ if is("deleted") => "their account is deactivated",
            _ if is("is_restricted") || is("is_ultra_restricted") => "they are a guest",
            _ if is("is_stranger") || !is_in_team => "they are in another workspace",
            Some(email) if user["is_email_confirmed"] != false => return Ok(email.into()),
            _ => "Slack gives no confirmed mail address for them, which needs the scope users:read.email",
        };
        Err(Failure::Permanent(Error::denied(reason)))
    }

    /// A link's preview would send its address, and whatever a model has put in it, to another site.
    async fn post(&self, to: &Address, text: &str, blocks: Option<Value>) -> Attempt<Value> {
        let fields = json!({
            "channel": to.chat, "thread_ts": to.thread, "text": escape(text), "blocks": blocks, "mrkdwn": blocks.is_none(),
            "unfurl_links": false, "unfurl_media": false,
        });
        let posted = self.api.call("chat.postMessage", fields).await?;
        Ok(json!({ "channel": posted["channel"], "ts": posted["ts"] }))
    }

    async fn upload(&self, to: &Address, file: &ToolFile) -> Attempt<Value> {
        let bytes = BASE64_STANDARD.decode(&file.base64).unwrap_or_default();
        let slot =
            self.api.call("files.getUploadURLExternal", json!({ "filename": file.name, "length": bytes.len() })).await;
        let slot = slot.map_err(Failure::repeatable)?;
        let url = http::file_url(&value::text(&slot["upload_url"]), &self.api.url, &DOMAINS)?;
        http::send(http::request(Method::POST, url)?.body(bytes)).await.map_err(Failure::repeatable)?;
        let files = json!([{ "id": slot["file_id"], "title": file.name }]);
        self.api
            .call(
                "files.completeUploadExternal",
                json!({ "files": files, "channel_id": to.chat, "thread_ts": to.thread }),
            )
            .await
    }
}

#[async_trait]
impl Adapter for Slack {
    async fn check(&self) -> Result<String> {
        self.api.check(&manifest::SCOPES).await
    }

    async fn listen(&self) -> Result<()> {
        let bot = self.api.bot().await.map_err(Failure::into_error)?;
        let store_event = |envelope: &Value| match events::task_for(envelope, &bot.user_id, &self.hub.mask()) {
            Some(task) => self.hub.store().add_messaging_tasks(Service::Slack, &[task]),
            None => Ok(()),
        };
        socket::listen(self.api.socket_url().await?, store_event).await
    }

    async fn email_of(&self, user: &str) -> Attempt<String> {
        self.member_email(&self.api.call("users.info", json!({ "user": user })).await?["user"]).await
    }

    async fn address_of(&self, email: &str) -> Attempt<Address> {
        let found = self.api.call("users.lookupByEmail", json!({ "email": email })).await?;
        self.member_email(&found["user"]).await?;
        Ok(Address::of_user(&value::text(&found["user"]["id"])))
    }

    async fn download(&self, attachment: &Attachment, max_bytes: usize) -> Attempt<Vec<u8>> {
        http::download(http::file_url(&attachment.source, &self.api.url, &DOMAINS)?, &self.api.bot_token, max_bytes)
            .await
    }

    async fn show_progress(&self, at: &Address, message_id: &str, is_working: bool) -> Attempt<()> {
        let method = if is_working { "reactions.add" } else { "reactions.remove" };
        self.api
            .call(method, json!({ "channel": at.chat, "timestamp": message_id, "name": WORKING_REACTION }))
            .await
            .map(drop)
    }

    async fn send(&self, to: &Address, message: Outgoing<'_>) -> Attempt<Value> {
        match message {
            Outgoing::Text(text) => self.post(to, text, None).await,
            Outgoing::File(file) => self.upload(to, file).await,
            Outgoing::Request { approval, text } => {
                let buttons = Press::buttons(approval).into_iter().zip(["primary", "danger"]).map(|((label, value), style)| {
                    json!({ "type": "button", "text": plain(label), "action_id": label.to_lowercase(), "value": value, "style": style })
                });
                self.post(
                    to,
                    text,
                    Some(json!([section(text), { "type": "actions", "elements": buttons.collect::<Value>() }])),
                )
                .await
            }
            Outgoing::Outcome { message, request, outcome } => {
                let blocks = json!([section(request), section(outcome)]);
                let fields = json!({ "channel": message["channel"], "ts": message["ts"], "text": escape(outcome), "blocks": blocks, "parse": "none" });
                self.api.call("chat.update", fields).await.map_err(Failure::repeatable)
            }
        }
    }

    fn max_request_width(&self) -> usize {
        3000
    }
}

/// Mentions and links are written in angle brackets, so no text can make one.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn plain(text: &str) -> Value {
    json!({ "type": "plain_text", "text": escape(text), "emoji": false })
}

fn section(text: &str) -> Value {
    json!({ "type": "section", "text": plain(text) })
}
