//! `/mcp`. rmcp does the protocol; this says who calls, and keeps a 2025 session to the token that began it.

use std::collections::HashMap;
use std::sync::Arc;

use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use tokio_util::sync::CancellationToken;

use super::Server;
use super::mcp::Mcp;
use super::shortcut::Shortcut;
use crate::domain::Caller;
use crate::hub::Hub;

/// An editor's session lies idle overnight.
const IDLE_SESSION: std::time::Duration = std::time::Duration::from_secs(24 * 3600);
const SESSIONS_FOR_EACH_TOKEN: usize = 256;

pub struct Sessions {
    service: StreamableHttpService<Mcp, LocalSessionManager>,
    manager: Arc<LocalSessionManager>,
    mcp: Mcp,
    shortcut: Shortcut,
    largest_request: usize,
    /// Each token's sessions, oldest first. Anonymous clients have the empty id.
    by_token: Mutex<HashMap<String, Vec<String>>>,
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
        let service = StreamableHttpService::new(move || Ok(for_each_session.clone()), manager.clone(), config);
        Self { service, manager, mcp, shortcut: Shortcut::default(), largest_request, by_token: Mutex::default() }
    }

    fn owns(&self, token: &str, session: &str) -> bool {
        self.by_token.lock().get(token).is_some_and(|own| own.iter().any(|known| known == session))
    }

    /// Past the limit the token's oldest session ends. Its client, if it is still there, begins another.
    async fn add(&self, token: String, session: &str) {
        use rmcp::transport::streamable_http_server::SessionManager;
        let oldest = {
            let (open, mut by_token) = (self.manager.sessions.read().await, self.by_token.lock());
            let own = by_token.entry(token).or_default();
            own.retain(|known| open.contains_key(known.as_str()));
            own.push(session.to_owned());
            (own.len() > SESSIONS_FOR_EACH_TOKEN).then(|| own.remove(0))
        };
        if let Some(oldest) = oldest {
            _ = self.manager.close_session(&oldest.into()).await;
        }
    }
}

fn session_id(headers: &HeaderMap) -> Option<&str> {
    headers.get("mcp-session-id").map(|id| id.to_str().unwrap_or_default())
}

pub async fn handle(State(server): State<Arc<Server>>, mut request: Request) -> Result<Response, Response> {
    let headers = request.headers();
    server.check_origin(headers)?;
    let (token, caller) = if server.access.anonymous && !headers.contains_key("authorization") {
        (String::new(), Caller::new(Caller::ANONYMOUS, "mcp"))
    } else {
        server.bearer(headers).map(|token| (token.id.clone(), token.caller("mcp")))?
    };
    let (sessions, had_session) = (&server.sessions, session_id(headers).is_some());
    if session_id(headers).is_some_and(|session| !sessions.owns(&token, session)) {
        return Err((StatusCode::NOT_FOUND, "there is no such session: begin a new one").into_response());
    }
    let caller = Arc::new(caller);
    if let Some(session) = session_id(headers).filter(|_| request.method() == Method::POST).map(String::from)
        && sessions.manager.sessions.read().await.contains_key(session.as_str())
    {
        let (parts, body) = request.into_parts();
        let body = to_bytes(body, sessions.largest_request)
            .await
            .map_err(|_| StatusCode::PAYLOAD_TOO_LARGE.into_response())?;
        if let Some(answer) = sessions.shortcut.answer(&sessions.mcp, &caller, &session, &parts.headers, &body).await {
            return Ok(answer);
        }
        request = Request::from_parts(parts, body.into());
    }
    request.extensions_mut().insert(caller);
    let response = sessions.service.handle(request).await;
    if let Some(session) = session_id(response.headers()).filter(|_| !had_session) {
        sessions.add(token, session).await;
    }
    Ok(response.into_response())
}
