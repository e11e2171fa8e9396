//! Slack's Web API.

use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use tokio::sync::OnceCell;
use url::{Url, form_urlencoded};

use crate::domain::Environment;
use crate::error::{Context, Error, Result};
use crate::messaging::adapter::{Attempt, Failure};
use crate::messaging::http;
use crate::value::{self, Value, json};

const BOT_TOKEN: &str = "SLACK_BOT_TOKEN";
const APP_TOKEN: &str = "SLACK_APP_TOKEN";
const OPEN_SOCKET: &str = "apps.connections.open";

pub struct SlackApi {
    pub url: Url,
    pub bot_token: String,
    app_token: String,
    bot: OnceCell<Bot>,
}

pub struct Bot {
    pub user_id: String,
    pub team_id: String,
}

impl SlackApi {
    pub fn new(environment: &Environment) -> Result<Self> {
        Ok(Self {
            url: http::api_url(environment, "SLACK_API_URL", "https://slack.com/api")?,
            bot_token: http::variable(environment, BOT_TOKEN)?,
            app_token: http::variable(environment, APP_TOKEN)?,
            bot: OnceCell::new(),
        })
    }

    pub async fn call(&self, method: &str, fields: Value) -> Attempt<Value> {
        Ok(self.call_for_scopes(method, fields).await?.0)
    }

    /// Also returns the token's scopes. Fields go as a form, which is all that some methods take.
    async fn call_for_scopes(&self, method: &str, fields: Value) -> Attempt<(Value, Option<String>)> {
        let (variable, token) =
            if method == OPEN_SOCKET { (APP_TOKEN, &self.app_token) } else { (BOT_TOKEN, &self.bot_token) };
        let given = fields.as_object().into_iter().flatten().filter(|(_, field)| !field.is_null());
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(given.map(|(name, field)| (name, value::text(field))))
            .finish();
        let request = http::request(Method::POST, self.url.join(method).context(|| "the method has no address")?)?;
        let response =
            http::send(request.bearer_auth(token).header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form))
                .await?;
        let scopes = response.headers().get("x-oauth-scopes").and_then(|scopes| scopes.to_str().ok()).map(String::from);
        let body = http::json(response).await?;
        if body["ok"] == true { Ok((body, scopes)) } else { Err(failure(method, variable, &body)) }
    }

    pub async fn bot(&self) -> Attempt<&Bot> {
        let identify = async || {
            let me = self.call("auth.test", json!({})).await?;
            Ok(Bot {
                user_id: value::text(&me["user_id"]).into_owned(),
                team_id: value::text(&me["team_id"]).into_owned(),
            })
        };
        self.bot.get_or_try_init(identify).await
    }

    pub async fn socket_url(&self) -> Result<String> {
        Ok(value::text(&self.call(OPEN_SOCKET, json!({})).await.map_err(Failure::into_error)?["url"]).into_owned())
    }

    pub async fn check(&self, needed_scopes: &[&str]) -> Result<String> {
        let (me, scopes) = self.call_for_scopes("auth.test", json!({})).await.map_err(Failure::into_error)?;
        let is_missing = |needed: &&str| {
            scopes.as_ref().is_some_and(|scopes| scopes.split(',').all(|scope| scope.trim() != *needed))
        };
        let missing: Vec<_> = needed_scopes.iter().copied().filter(is_missing).collect();
        if !missing.is_empty() {
            return Err(missing_scope(BOT_TOKEN, &missing.join(", ")));
        }
        self.socket_url().await?;
        Ok(format!("knows the hub as {} in {}", value::text(&me["user"]), value::text(&me["team"])))
    }
}

fn missing_scope(variable: &str, scopes: &str) -> Error {
    Error::failed(format!("{variable} lacks the scope {scopes}"))
        .hint("add it in the app's settings, and reinstall the app")
}

/// A wrong token or scope is temporary, so that no message is lost while someone corrects it.
fn failure(method: &str, variable: &str, body: &Value) -> Failure {
    let code = value::text(&body["error"]);
    let error = Error::failed(format!("{method} answers {code}"));
    match &*code {
        "invalid_auth"
        | "not_authed"
        | "token_revoked"
        | "token_expired"
        | "account_inactive"
        | "not_allowed_token_type" => {
            let place = if variable == BOT_TOKEN {
                "xoxb- token under OAuth & Permissions"
            } else {
                "xapp- token under Basic Information"
            };
            Failure::Temporary(
                Error::failed(format!("{variable} is refused: {code}")).hint(format!("use the app's {place}")),
                None,
            )
        }
        "missing_scope" if method.starts_with("files.") => {
            Failure::Permanent(missing_scope(variable, &value::text(&body["needed"])))
        }
        "missing_scope" => Failure::Temporary(missing_scope(variable, &value::text(&body["needed"])), None),
        "ratelimited" | "rate_limited" | "service_unavailable" => Failure::Temporary(error, None),
        "internal_error" | "fatal_error" | "request_timeout" => Failure::Uncertain(error),
        "user_not_found" | "users_not_found" | "user_not_visible" => {
            Failure::Permanent(Error::denied("they are not in the Slack workspace"))
        }
        _ => Failure::Permanent(error),
    }
}
