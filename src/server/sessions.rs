//! `/mcp`. rmcp does the protocol; this says who calls, and keeps a 2025 session to the token that began it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Json;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use tokio_util::sync::CancellationToken;

use super::Server;
use super::mcp::{Mcp, Plain, Shortcut};

use crate::domain::Caller;
use crate::hub::Hub;

/// An editor's session lies idle overnight.
const IDLE_SESSION: std::time::Duration = std::time::Duration::from_secs(24 * 3600);
const SESSIONS_FOR_EACH_TOKEN: usize = 256;

pub struct Sessions {
    service: StreamableHttpService<Mcp, LocalSessionManager>,
    manager: Arc<LocalSessionManager>,
    mcp: Mcp,

    largest_request: usize,
    /// Each token's sessions, oldest first. Anonymous clients have the empty id.
    by_token: Mutex<HashMap<String, Vec<Arc<Session>>>>,
}

struct Session {
    id: String,
    /// Its client can be neither asked nor told anything during a call.
    is_plain: AtomicBool,
    shortcut: Arc<Shortcut>,
}

impl Sessions {
    pub fn new(hub: &Hub, largest_request: usize, stop: CancellationToken) -> Self {
        let mut manager = LocalSessionManager::default();
        manager.session_config.keep_alive = Some(IDLE_SESSION);
        manager.session_config.sse_retry = None;
        let (manager, mcp) = (Arc::new(manager), Mcp::new(hub.clone(), None));
        // `guard` checks Host and Origin for every route.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .disable_allowed_origins()
            .with_json_response(true)
            .with_sse_retry(None)
            .with_max_request_body_bytes(largest_request)
            .with_cancellation_token(stop);
        let for_each_session = mcp.clone();
        let service =
            StreamableHttpService::new(move || Ok(for_each_session.for_new_session()), manager.clone(), config);
        Self { service, manager, mcp, largest_request, by_token: Mutex::default() }
    }

    fn find(&self, token: &str, id: &str) -> Option<Arc<Session>> {
        self.by_token.lock().get(token)?.iter().find(|known| known.id == id).cloned()
    }

    /// Past the limit the token's oldest session ends. Its client, if it is still there, begins another.
    async fn add(&self, token: String, session: Session) {
        use rmcp::transport::streamable_http_server::SessionManager;
        let oldest = {
            let (open, mut by_token) = (self.manager.sessions.read().await, self.by_token.lock());
            let own = by_token.entry(token).or_default();
            own.retain(|known| open.contains_key(known.id.as_str()));
            own.push(session.into());
            (own.len() > SESSIONS_FOR_EACH_TOKEN).then(|| own.remove(0))
        };
        if let Some(oldest) = oldest {
            _ = self.manager.close_session(&oldest.id.as_str().into()).await;
        }
    }

    /// Answers a plain call whose headers are as they should be.
    async fn answer_at_once(
        &self,
        caller: &Arc<Caller>,
        session: Option<&Session>,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Option<Response> {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let shortcut = session.map(|session| session.shortcut.clone()).unwrap_or_default();
        let (call, version) = (shortcut.read(body)?, header("mcp-protocol-version"));
        let fits = match session {
            None => {
                call.is_modern
                    && (version, header("mcp-method"), header("mcp-name"))
                        == (Some(Plain::MODERN), Some("tools/call"), Some(&call.name))
            }
            Some(session) => {
                !call.is_modern
                    && session.is_plain.load(Ordering::Relaxed)
                    && version.is_none_or(|version| matches!(version, "2025-03-26" | "2025-06-18" | "2025-11-25"))
                    && self.manager.sessions.read().await.contains_key(session.id.as_str())
            }
        };
        if !fits || header("content-type")? != "application/json" || !header("accept")?.contains("application/json") {
            return None;
        }
        let answer = shortcut.answer(self.mcp.clone(), caller.clone(), call);
        // In a session a dropped connection is no cancel, so the call is on a task of its own.
        let answer = if session.is_some() { tokio::spawn(answer).await.ok().flatten() } else { answer.await };
        Some(match answer {
            Some(answer) if session.is_none() && answer.get("error").is_some() => {
                (StatusCode::BAD_REQUEST, Json(answer)).into_response()
            }
            Some(answer) => Json(answer).into_response(),
            None => StatusCode::ACCEPTED.into_response(),
        })
    }
}

fn session_id(headers: &HeaderMap) -> Option<&str> {
    headers.get("mcp-session-id").map(|id| id.to_str().unwrap_or_default())
}

pub async fn handle(State(server): State<Arc<Server>>, request: Request) -> Result<Response, Response> {
    let (sessions, (mut parts, body)) = (&server.sessions, request.into_parts());
    server.check_origin(&parts.headers)?;
    let (token, caller) = if server.access.anonymous && !parts.headers.contains_key("authorization") {
        server.count_request("").map(|()| (String::new(), Arc::new(Caller::new(Caller::ANONYMOUS, "mcp"))))?
    } else {
        server.bearer(&parts.headers).map(|token| (token.id.clone(), Arc::new(token.caller("mcp"))))?
    };
    let unknown = || (StatusCode::NOT_FOUND, "there is no such session: begin a new one").into_response();
    let session = session_id(&parts.headers).map(|id| sessions.find(&token, id).ok_or_else(unknown)).transpose()?;
    let body =
        to_bytes(body, sessions.largest_request).await.map_err(|_| StatusCode::PAYLOAD_TOO_LARGE.into_response())?;
    if parts.method == Method::POST
        && let Some(answer) = sessions.answer_at_once(&caller, session.as_deref(), &parts.headers, &body).await
    {
        return Ok(answer);
    }
    let stays_plain = !Plain::ends_with(&body);
    parts.extensions.insert(caller);
    let response = Box::pin(sessions.service.handle(Request::from_parts(parts, Body::from(body)))).await;
    match (session, session_id(response.headers())) {
        (Some(session), _) => _ = session.is_plain.fetch_and(stays_plain, Ordering::Relaxed),
        (None, Some(id)) => {
            sessions
                .add(token, Session { id: id.to_owned(), is_plain: stays_plain.into(), shortcut: Arc::default() })
                .await
        }
        (None, None) => {}
    }
    Ok(response.into_response())
}
