//! The part of Meta's Graph API that WhatsApp uses.

use reqwest::multipart::{Form, Part};
use reqwest::{Method, RequestBuilder};
use url::Url;

use crate::domain::Environment;
use crate::error::{Error, Result};
use crate::messaging::adapter::{Attempt, Failure};
use crate::messaging::http;
use crate::value::{self, Value, json};

/// The recipient has not written for 24 hours.
pub const OUTSIDE_WINDOW: i64 = 131047;
const MESSAGING_SCOPE: &str = "whatsapp_business_messaging";
const MEDIA_DOMAINS: [&str; 3] = ["fbsbx.com", "facebook.com", "whatsapp.net"];

pub struct GraphApi {
    url: Url,
    token: String,
    phone_id: String,
}

impl GraphApi {
    pub fn new(environment: &Environment) -> Result<Self> {
        Ok(Self {
            url: http::api_url(environment, "WHATSAPP_API_URL", "https://graph.facebook.com/v26.0")?,
            token: http::variable(environment, "WHATSAPP_TOKEN")?,
            phone_id: http::variable(environment, "WHATSAPP_PHONE_NUMBER_ID")?,
        })
    }

    async fn call(
        &self,
        method: Method,
        path: &[&str],
        add_body: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Attempt<Value> {
        let mut url = self.url.clone();
        url.path_segments_mut().into_iter().for_each(|mut segments| _ = segments.pop_if_empty().extend(path));
        let response = http::send(add_body(http::request(method, url)?.bearer_auth(&self.token))).await?;
        let body = http::json(response).await?;
        body.get("error").map_or_else(|| Ok(body.clone()), |error| Err(failure(error)))
    }

    pub async fn own_number(&self) -> Result<String> {
        let number =
            self.call(Method::GET, &[&self.phone_id], |request| request).await.map_err(|failure| match failure {
                Failure::Permanent(error) => {
                    error.about("WHATSAPP_PHONE_NUMBER_ID").hint("use the number's id under API Setup, not the number")
                }
                other => other.into_error(),
            })?;
        Ok(value::text(&number["display_phone_number"]).into_owned())
    }

    /// Reading the number works without the scope for messages. A token that cannot list its scopes passes.
    pub async fn check_scope(&self) -> Result<()> {
        let Ok(listed) = self.call(Method::GET, &["me", "permissions"], |request| request).await else { return Ok(()) };
        let allows_messages = |scope: &Value| scope["permission"] == MESSAGING_SCOPE && scope["status"] == "granted";
        if listed["data"].as_array().is_none_or(|scopes| scopes.is_empty() || scopes.iter().any(allows_messages)) {
            return Ok(());
        }
        Err(Error::failed(format!("WHATSAPP_TOKEN lacks the scope {MESSAGING_SCOPE}")).hint("generate a token with it"))
    }

    /// Returns the new message's id. Without its plus sign, a number would get the country code of the hub's own.
    pub async fn send(&self, phone: &str, kind: &str, content: Value, reply_to: Option<&Value>) -> Attempt<Value> {
        let mut message = json!({ "messaging_product": "whatsapp", "recipient_type": "individual", "to": format!("+{phone}"), "type": kind, kind: content });
        if let Some(id) = reply_to {
            message["context"] = json!({ "message_id": id });
        }
        Ok(self.call(Method::POST, &[&self.phone_id, "messages"], |request| request.json(&message)).await?["messages"]
            [0]["id"]
            .take())
    }

    pub async fn show_typing(&self, message_id: &str) -> Attempt<()> {
        let status = json!({ "messaging_product": "whatsapp", "status": "read", "message_id": message_id, "typing_indicator": { "type": "text" } });
        self.call(Method::POST, &[&self.phone_id, "messages"], |request| request.json(&status)).await.map(drop)
    }

    pub async fn upload(&self, name: &str, mime_type: &str, bytes: Vec<u8>) -> Attempt<Value> {
        let file = Part::bytes(bytes).file_name(name.to_owned()).mime_str(mime_type);
        let file = file.map_err(|_| Failure::Permanent(Error::invalid("its type is not valid")))?;
        let form =
            Form::new().text("messaging_product", "whatsapp").text("type", mime_type.to_owned()).part("file", file);
        Ok(self.call(Method::POST, &[&self.phone_id, "media"], |request| request.multipart(form)).await?["id"].take())
    }

    pub async fn download(&self, media_id: &str, max_bytes: usize) -> Attempt<Vec<u8>> {
        let media = self.call(Method::GET, &[media_id], |request| request).await?;
        http::download(http::file_url(&value::text(&media["url"]), &self.url, &MEDIA_DOMAINS)?, &self.token, max_bytes)
            .await
    }
}

/// Describes an error of a response, or of a message's status.
pub fn describe(error: &Value) -> String {
    let text =
        [&error["error_data"]["details"], &error["message"], &error["title"]].into_iter().find_map(Value::as_str);
    format!("{:.300} (code {})", text.unwrap_or("an error"), error["code"])
}

/// A wrong token is temporary, so that no message is lost while someone corrects it.
fn failure(error: &Value) -> Failure {
    let text = describe(error);
    match error["code"].as_i64().unwrap_or(-1) {
        0 | 3 | 10 | 190 | 200..=299 => {
            let hint =
                "use a system user's token that has whatsapp_business_messaging and whatsapp_business_management";
            Failure::Temporary(Error::failed(format!("WHATSAPP_TOKEN is refused: {text}")).hint(hint), None)
        }
        // Rate limits, and a service that is down.
        2 | 4 | 80007 | 130429 | 131016 | 131056 | 131057 | 133004 => Failure::Temporary(Error::failed(text), None),
        OUTSIDE_WINDOW => Failure::Unreachable(Error::failed(text)),
        _ => Failure::Permanent(Error::failed(text)),
    }
}
