//! The open MCP sessions over HTTP. Each belongs to the token that began it, and no other token can find it.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::transport::streamable_http_server::SessionManager;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;

use super::session::ServerSession;
use crate::clock::{self, Millis};

/// This is long because an editor's session is idle overnight.
const SESSION_IDLE_TIMEOUT: Millis = 24 * 3600 * 1000;
const MAX_SESSIONS_PER_TOKEN: usize = 256;

pub struct HttpSessions {
    /// rmcp's side of the same sessions.
    pub manager: Arc<LocalSessionManager>,
    /// Each token's sessions, oldest first.
    by_token: Mutex<HashMap<String, Vec<OpenSession>>>,
}

struct OpenSession {
    id: String,
    last_used: Millis,
    session: Arc<ServerSession>,
}

impl OpenSession {
    fn has_expired(&self, now: Millis) -> bool {
        now - self.last_used >= SESSION_IDLE_TIMEOUT
    }
}

impl HttpSessions {
    pub fn new() -> Self {
        let mut manager = LocalSessionManager::default();
        // rmcp does not see calls, so it cannot tell when a session is idle.
        manager.session_config.keep_alive = None;
        manager.session_config.sse_retry = None;
        Self { manager: Arc::new(manager), by_token: Mutex::default() }
    }

    /// Returns the session, and marks it as used now.
    pub fn find(&self, token_id: &str, id: &str) -> Option<Arc<ServerSession>> {
        let now = clock::now();
        let mut by_token = self.by_token.lock();
        let open = by_token.get_mut(token_id)?.iter_mut().find(|open| open.id == id && !open.has_expired(now))?;
        open.last_used = now;
        Some(open.session.clone())
    }

    /// Adds a session, and closes the expired ones. Past the limit, the token's oldest session is closed too. Its
    /// client, if it is still there, begins another.
    pub async fn add(&self, token_id: &str, id: &str, session: Arc<ServerSession>) {
        let now = clock::now();
        let evicted_id = {
            let mut by_token = self.by_token.lock();
            let sessions = by_token.entry(token_id.to_owned()).or_default();
            sessions.push(OpenSession { id: id.to_owned(), last_used: now, session });
            (sessions.len() > MAX_SESSIONS_PER_TOKEN).then(|| sessions[0].id.clone())
        };
        self.close_matching(|open| open.has_expired(now) || Some(&open.id) == evicted_id.as_ref()).await;
    }

    pub async fn close(&self, id: &str) {
        self.close_matching(|open| open.id == id).await;
    }

    async fn close_matching(&self, should_close: impl Fn(&OpenSession) -> bool) {
        let mut removed = Vec::new();
        for sessions in self.by_token.lock().values_mut() {
            removed.extend(sessions.extract_if(.., |open| should_close(open)));
        }
        for OpenSession { id, session, .. } in removed {
            session.cancel_calls();
            _ = self.manager.close_session(&id.into()).await;
        }
    }
}
