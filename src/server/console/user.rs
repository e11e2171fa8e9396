//! The signed-in person, and the forms that they post.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Form;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};

use super::cookies::{self, SESSION_COOKIE};
use super::page::{self, ErrorPage, PageResult};
use super::return_path::ReturnPath;
use crate::access::Permissions;
use crate::domain::{Caller, Dispatcher, Surface};
use crate::error::{Error, Result};
use crate::hub::{Hub, Snapshot};
use crate::server::ServerState;
use crate::store::{Approval, AuditRow};
use crate::value::{Value, digest, json};

const POLL_HEADER: &str = "x-hubrun-poll";
const NOTICE_LIFETIME: Duration = Duration::from_secs(900);

pub struct ConsoleUser {
    pub server: Arc<ServerState>,
    pub hub: Hub,
    pub caller: Caller,
    /// The version of the hub whose settings decide their permissions.
    snapshot: Arc<Snapshot>,
    pub session_id: String,
    /// The origin at which they reach the console.
    pub origin: String,
    /// Whether this request is an open page's automatic refresh.
    is_polling: bool,
}

impl FromRequestParts<Arc<ServerState>> for ConsoleUser {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, server: &Arc<ServerState>) -> Result<Self, Response> {
        let headers = &request.headers;
        server.check_origin(headers)?;
        let session_id = cookies::get(headers, SESSION_COOKIE).unwrap_or_default().to_owned();
        let name = match server.hub.store().web_session_user(&session_id) {
            Ok(Some(name)) => name,
            Ok(None) => return Err(signed_out_page(server, request)),
            Err(error) => return Err(ErrorPage::from(error).into_response()),
        };
        Ok(Self {
            server: server.clone(),
            hub: server.hub.clone(),
            caller: Caller::new(name, Surface::Web),
            snapshot: server.hub.snapshot(),
            session_id,
            origin: server.origin(headers),
            is_polling: headers.contains_key(POLL_HEADER),
        })
    }
}

fn signed_out_page(server: &ServerState, request: &Parts) -> Response {
    let is_navigation = request.method == Method::GET && !request.headers.contains_key(POLL_HEADER);
    let path = request.uri.path_and_query().filter(|_| is_navigation);
    let return_path = path.and_then(|path| ReturnPath::parse(path.as_str()));
    let cookie = return_path.as_ref().map(|path| path.remember(server, &request.headers));
    let values = json!({
        "has_provider": server.hub.snapshot().settings().auth.is_some(),
        "loses_path": path.is_some() && return_path.is_none(),
        "next": return_path.as_ref().map_or("/", ReturnPath::as_str),
    });
    (AppendHeaders(cookie), page::render(StatusCode::UNAUTHORIZED, "signed_out", &values)).into_response()
}

impl ConsoleUser {
    pub fn csrf_token(&self) -> String {
        digest(["form", &self.session_id])
    }

    /// Of the message to show once, on the session's next page.
    fn notice_key(&self) -> String {
        format!("notice {}", self.session_id)
    }

    pub fn permissions(&self) -> Permissions<'_> {
        self.snapshot.permissions(&self.caller)
    }

    /// A refusal is recorded in the audit log as `action`.
    pub fn require_admin(&self, action: &str) -> Result<()> {
        let Err(refusal) = self.permissions().require_admin() else { return Ok(()) };
        self.hub.store().record_in_database(&AuditRow::action(&self.caller, action, json!({})).refused(&refusal))?;
        Err(refusal)
    }

    /// Renders the template `name` with secrets masked. It adds `me`, which the layout uses.
    pub fn render(&self, name: &str, values: Value) -> PageResult {
        let notice = if self.is_polling { None } else { self.hub.store().take_transient(&self.notice_key())? };
        let mut values = self.hub.mask_for(&self.caller).value(values);
        values["me"] = json!({
            "name": self.caller.name(),
            "is_admin": self.permissions().is_admin(),
            "token": self.csrf_token(),
            "hub": self.hub.snapshot().settings().name,
            "notice": notice,
            "to_decide": self.count_approvals_to_decide(),
        });
        Ok(page::render(StatusCode::OK, name, &values))
    }

    fn count_approvals_to_decide(&self) -> usize {
        let permissions = self.permissions();
        let pending = self.hub.store().pending_approvals().unwrap_or_default();
        pending.iter().filter(|approval| may_decide(&permissions, approval)).count()
    }

    /// Answers a form with a redirect to `path`, where the outcome is shown once.
    pub fn redirect_with_notice(&self, path: &str, outcome: Result<Value>) -> PageResult {
        let notice = match outcome {
            Ok(Value::String(text)) => json!({ "text": text }),
            Ok(notice) => notice,
            Err(error) => json!({ "failed": true, "text": error.message(), "hints": error.hints() }),
        };
        let notice = self.hub.mask_for(&self.caller).value(notice);
        self.hub.store().set_transient(&self.notice_key(), notice, NOTICE_LIFETIME)?;
        Ok(Redirect::to(path).into_response())
    }
}

pub fn may_decide(permissions: &Permissions, approval: &Approval) -> bool {
    permissions.may_decide(&approval.caller, approval.by.as_deref()).is_ok()
}

/// A form that one of this user's own pages posted, as its CSRF token shows.
pub struct PostedForm(pub ConsoleUser, pub FormFields);

#[derive(serde::Deserialize, serde::Serialize)]
#[serde(transparent)]
pub struct FormFields(HashMap<String, String>);

impl FormFields {
    /// The field's text, untrimmed. A missing field is empty.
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
        // Comparing digests keeps the comparison's timing from revealing the token.
        let has_csrf_token = |fields: &FormFields| digest([fields.get("csrf")]) == digest([user.csrf_token()]);
        let form = Form::<FormFields>::from_request(Request::from_parts(parts.clone(), body), server).await;
        // The session may have ended while the body was on its way.
        ConsoleUser::from_request_parts(&mut parts, server).await?;
        match form {
            Ok(Form(fields)) if has_csrf_token(&fields) => Ok(Self(user, fields)),
            Err(rejection) if rejection.status() == StatusCode::PAYLOAD_TOO_LARGE => Err(rejection.into_response()),
            _ => {
                let error = Error::denied("this form did not come from the console").hint("reload the page");
                Err(ErrorPage::from(error).into_response())
            }
        }
    }
}
