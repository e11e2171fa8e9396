//! The signed-in person, and what every page shows of them.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::header::REFERER;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Response};
use jiff::tz::TimeZone;
use url::{Position, Url};

use super::cookies::{self, SESSION_COOKIE};
use super::page::{self, ErrorPage, PageResult};
use super::return_path::ReturnPath;
use super::time_zone;
use crate::access::Permissions;
use crate::clock;
use crate::domain::{Caller, Surface};
use crate::error::Result;
use crate::hub::{Hub, Snapshot};
use crate::server::ServerState;
use crate::store::{Approval, ApprovalSearch, AuditRow};
use crate::value::{Value, digest, json};

const POLL_HEADER: &str = "x-hubrun-poll";
/// Beyond this, the number beside "Approvals" only says that there are more.
const MAX_COUNTED_APPROVALS: usize = 20;

pub struct ConsoleUser {
    pub server: Arc<ServerState>,
    pub hub: Hub,
    pub caller: Caller,
    /// The version of the hub whose settings decide their permissions.
    snapshot: Arc<Snapshot>,
    pub session_id: String,
    /// The origin at which they reach the console.
    pub origin: String,
    /// In which their pages show and read times.
    pub zone: TimeZone,
    /// Whether this request is an open page's automatic refresh.
    pub is_polling: bool,
    /// The page from which the request came.
    referrer: Option<ReturnPath>,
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
            zone: time_zone::zone_of(request),
            is_polling: headers.contains_key(POLL_HEADER),
            referrer: referrer(headers),
        })
    }
}

fn referrer(headers: &HeaderMap) -> Option<ReturnPath> {
    let url = Url::parse(headers.get(REFERER)?.to_str().ok()?).ok()?;
    ReturnPath::parse(&url[Position::BeforePath..Position::AfterQuery])
}

fn signed_out_page(server: &ServerState, request: &Parts) -> Response {
    let is_navigation = request.method == Method::GET && !request.headers.contains_key(POLL_HEADER);
    let path = request.uri.path_and_query().filter(|_| is_navigation);
    let return_path = path.and_then(|path| ReturnPath::parse(path.as_str()));
    let cookie = return_path.as_ref().map(|path| path.remember(server, &request.headers));
    let values = json!({
        "has_provider": server.hub.snapshot().catalog().settings.auth.is_some(),
        "loses_path": path.is_some() && return_path.is_none(),
        "next": return_path.as_ref().map_or("/", ReturnPath::as_str),
    });
    (AppendHeaders(cookie), page::render(StatusCode::UNAUTHORIZED, "signed_out", &values)).into_response()
}

impl ConsoleUser {
    pub fn csrf_token(&self) -> String {
        digest(["form", &self.session_id])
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

    /// The page with the form that they sent, or else `default`.
    pub fn previous_page<'a>(&'a self, default: &'a str) -> &'a str {
        self.referrer.as_ref().map_or(default, ReturnPath::as_str)
    }

    pub fn render(&self, name: &str, values: Value) -> PageResult {
        self.render_with_status(StatusCode::OK, name, values)
    }

    /// Renders the template `name` with secrets masked. It adds `me`, which the layout uses.
    pub fn render_with_status(&self, status: StatusCode, name: &str, values: Value) -> PageResult {
        let mut values = self.hub.mask_for(&self.caller).value(values);
        let permissions = self.permissions();
        values["me"] = json!({
            "name": self.caller.name(),
            "is_admin": permissions.is_admin(),
            "token": self.csrf_token(),
            "once": clock::random_hex(8),
            "hub": self.snapshot.catalog().settings.name,
            "zone": self.zone.iana_name().unwrap_or("UTC"),
            "notice": if self.is_polling { None } else { self.take_notice()? },
            "to_decide": self.count_approvals_to_decide(&permissions),
        });
        Ok(page::render(status, name, &values))
    }

    fn count_approvals_to_decide(&self, permissions: &Permissions) -> Option<String> {
        let pending = self.hub.store().search_pending_approvals(&own_approvals(permissions), 2 * MAX_COUNTED_APPROVALS);
        match pending.ok()?.iter().filter(|approval| may_decide(permissions, approval)).count() {
            0 => None,
            count @ ..=MAX_COUNTED_APPROVALS => Some(count.to_string()),
            _ => Some(format!("{MAX_COUNTED_APPROVALS}+")),
        }
    }
}

/// Finds those that they have asked for, or have the permission for.
pub fn own_approvals(permissions: &Permissions) -> ApprovalSearch {
    ApprovalSearch {
        requester: Some(permissions.caller.name().to_owned()),
        permissions: permissions.effective().to_vec(),
        ..ApprovalSearch::default()
    }
}

pub fn may_decide(permissions: &Permissions, approval: &Approval) -> bool {
    permissions.may_decide(&approval.caller, approval.by.as_deref()).is_ok()
}

pub fn may_see(permissions: &Permissions, approval: &Approval) -> bool {
    permissions.may_see_approval(&approval.caller, approval.by.as_deref())
}
