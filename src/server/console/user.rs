//! Who looks at a page, and whether a form really came from them.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Form;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::header::{COOKIE, HOST, SET_COOKIE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};

use super::page::{self, ErrorPage, PageResult};
use crate::access::Permissions;
use crate::domain::{Caller, Dispatcher, Surface};
use crate::error::{Error, Result};
use crate::hub::{Hub, Snapshot};
use crate::server::ServerState;
use crate::store::AuditRow;
use crate::value::{Value, digest, json};

pub const SESSION_COOKIE: &str = "hubrun";
/// Holds the link to connect an account that someone opened while they were signed out.
pub const RETURN_COOKIE: &str = "hubrun_back";

pub struct ConsoleUser {
    pub server: Arc<ServerState>,
    pub hub: Hub,
    pub caller: Caller,
    /// The version of the hub whose settings decide their permissions.
    snapshot: Arc<Snapshot>,
    pub session_id: String,
    /// The origin at which they reach the console.
    pub origin: String,
    /// The page is being fetched again by itself.
    is_polling: bool,
}

/// Cookies do not go by port, so two hubs on one machine have to name theirs apart.
fn cookie_name(headers: &HeaderMap, name: &str) -> String {
    format!("{name}_{:.6}", digest(headers.get(HOST)))
}

pub fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let (pairs, name) = (
        headers.get_all(COOKIE).iter().flat_map(|line| line.to_str().unwrap_or_default().split(';')),
        cookie_name(headers, name),
    );
    pairs.filter_map(|pair| pair.trim().split_once('=')).find(|(own, _)| *own == name).map(|(_, value)| value)
}

impl ServerState {
    /// It is Lax, so that it comes along on the way back from a provider. Forms have a token of their own.
    pub(super) fn set_cookie(
        &self,
        request: &HeaderMap,
        name: &str,
        value: &str,
        seconds: u64,
    ) -> (axum::http::HeaderName, String) {
        let secure =
            if self.access.url.as_ref().is_some_and(|url| url.starts_with("https:")) { "; Secure" } else { "" };
        (
            SET_COOKIE,
            format!(
                "{}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}",
                cookie_name(request, name)
            ),
        )
    }
}

impl FromRequestParts<Arc<ServerState>> for ConsoleUser {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, server: &Arc<ServerState>) -> Result<Self, Response> {
        let (headers, hub) = (&request.headers, server.hub.clone());
        server.check_origin(headers)?;
        let cookie = cookie(headers, SESSION_COOKIE).unwrap_or_default().to_owned();
        let Some(name) =
            hub.store().web_session_user(&cookie).map_err(|error| ErrorPage::from(error).into_response())?
        else {
            let link =
                request.uri.path().strip_prefix("/connect/").filter(|id| id.chars().all(|c| c.is_ascii_hexdigit()));
            let back = axum::response::AppendHeaders(link.map(|id| server.set_cookie(headers, RETURN_COOKIE, id, 900)));
            return Err(
                (back, ErrorPage(StatusCode::UNAUTHORIZED, Error::denied("you are not signed in"))).into_response()
            );
        };
        let (caller, host) = (
            Caller::new(name, Surface::Web),
            headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default(),
        );
        Ok(Self {
            snapshot: hub.snapshot(),
            origin: server.access.url.clone().unwrap_or_else(|| format!("http://{host}")),
            is_polling: headers.contains_key("x-hubrun-poll"),
            server: server.clone(),
            hub,
            caller,
            session_id: cookie,
        })
    }
}

impl ConsoleUser {
    fn form_token(&self) -> String {
        digest(["form", &self.session_id])
    }

    pub fn permissions(&self) -> Permissions<'_> {
        self.snapshot.permissions(&self.caller)
    }

    /// A refusal is recorded in the audit log as `action`.
    pub fn require_admin(&self, action: &str) -> Result<()> {
        let Err(refusal) = self.permissions().require_admin() else { return Ok(()) };
        self.hub.store().record_now(&AuditRow::action(&self.caller, action, json!({})).refused(&refusal))?;
        Err(refusal)
    }

    pub fn render(&self, name: &str, values: Value) -> PageResult {
        let notice = (!self.is_polling).then(|| self.server.console.notices.lock().remove(&self.session_id));
        let mut values = self.hub.mask_for(&self.caller).value(values);
        values["me"] = json!({
            "name": self.caller.name(),
            "is_admin": self.permissions().is_admin(),
            "token": self.form_token(),
            "hub": self.hub.snapshot().settings().name,
            "notice": notice,
            "to_decide": super::approvals::count(self),
        });
        Ok(page::render(StatusCode::OK, name, &values))
    }

    /// Ends a form: it leads on to `path`, where they are told how it went.
    pub fn redirect_with_notice(&self, path: &str, notice: Result<Value>) -> PageResult {
        let failed = |error: Error| json!({ "failed": true, "text": error.message(), "hints": error.hints() });
        let notice =
            notice.map(|said| if said.is_string() { json!({ "text": said }) } else { said }).unwrap_or_else(failed);
        self.server
            .console
            .notices
            .lock()
            .insert(self.session_id.clone(), self.hub.mask_for(&self.caller).value(notice));
        Ok(Redirect::to(path).into_response())
    }
}

/// The fields of a form that this user's own page sent.
pub struct PostedForm(pub ConsoleUser, pub FormFields);

#[derive(serde::Deserialize, serde::Serialize)]
#[serde(transparent)]
pub struct FormFields(HashMap<String, String>);

impl FormFields {
    pub fn raw(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn get(&self, name: &str) -> &str {
        self.raw(name).trim()
    }

    pub fn optional(&self, name: &str) -> Option<String> {
        Some(self.get(name)).filter(|text| !text.is_empty()).map(String::from)
    }
}

impl FromRequest<Arc<ServerState>> for PostedForm {
    type Rejection = Response;

    async fn from_request(request: Request, server: &Arc<ServerState>) -> Result<Self, Response> {
        let (mut parts, body) = request.into_parts();
        let user = ConsoleUser::from_request_parts(&mut parts, server).await?;
        match Form::<FormFields>::from_request(Request::from_parts(parts, body), server).await {
            Ok(Form(fields)) if digest([fields.get("csrf")]) == digest([user.form_token()]) => Ok(Self(user, fields)),
            Err(too_large) if too_large.status() == StatusCode::PAYLOAD_TOO_LARGE => Err(too_large.into_response()),
            _ => Err(ErrorPage::from(
                Error::denied("this form did not come from the console").hint("load the page again"),
            )
            .into_response()),
        }
    }
}
