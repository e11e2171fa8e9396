//! The open MCP sessions over HTTP. Each belongs to the token that began it, and no other token can find it.
//!
//! On PostgreSQL a session is stored, and each replica that gets one of its requests keeps a copy.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rmcp::transport::streamable_http_server::SessionManager;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;

use super::replica_message::ReplicaMessage;
use super::session::ServerSession;
use super::stored_session::{SessionSettings, SettingsChange};
use crate::clock::{self, Millis};
use crate::error::Result;
use crate::store::{CACHE_LIFETIME, Store};

/// This is long because an editor's session is idle overnight.
const SESSION_IDLE_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
const MAX_SESSIONS_PER_TOKEN: u32 = 256;

pub struct HttpSessions {
    /// rmcp's side of the same sessions.
    pub manager: Arc<LocalSessionManager>,
    store: Arc<Store>,
    /// Each token's sessions, oldest first.
    by_token: Mutex<HashMap<String, Vec<OpenSession>>>,
}

struct OpenSession {
    id: String,
    expires: Millis,
    /// When it was last known to equal the stored session.
    loaded: Instant,
    session: Arc<ServerSession>,
}

impl HttpSessions {
    pub fn new(store: Arc<Store>) -> Self {
        let mut manager = LocalSessionManager::default();
        // rmcp does not see calls, so it cannot tell when a session is idle.
        manager.session_config.keep_alive = None;
        manager.session_config.sse_retry = None;
        Self { manager: Arc::new(manager), store, by_token: Mutex::default() }
    }

    /// Returns the session, and marks it as used now.
    pub async fn find(&self, token_id: &str, id: &str) -> Result<Option<Arc<ServerSession>>> {
        let found = self.with_open(token_id, id, |open| {
            open.expires = clock::from_now(SESSION_IDLE_TIMEOUT);
            (open.loaded.elapsed() < CACHE_LIFETIME || !self.store.is_shared()).then(|| open.session.clone())
        });
        match found.flatten() {
            None if self.store.is_shared() => Box::pin(self.load(token_id, id)).await,
            session => Ok(session),
        }
    }

    /// Returns this replica's copy of a session, whichever token it belongs to.
    pub fn find_copy(&self, id: &str) -> Option<Arc<ServerSession>> {
        self.by_token.lock().values().flatten().find(|open| open.id == id).map(|open| open.session.clone())
    }

    fn with_open<T>(&self, token_id: &str, id: &str, use_it: impl FnOnce(&mut OpenSession) -> T) -> Option<T> {
        let now = clock::now();
        self.by_token.lock().get_mut(token_id)?.iter_mut().find(|open| open.id == id && open.expires > now).map(use_it)
    }

    /// Makes this replica's copy equal the stored session.
    pub async fn load(&self, token_id: &str, id: &str) -> Result<Option<Arc<ServerSession>>> {
        let loaded = Instant::now();
        let Some(settings) = self.store.use_mcp_session::<SessionSettings>(token_id, id, SESSION_IDLE_TIMEOUT)? else {
            // Another token must not be able to close it.
            if self.with_open(token_id, id, |_| ()).is_some() {
                self.close_copies(|open| open.id == id).await;
            }
            return Ok(None);
        };
        let session = self.keep_copy(token_id, id, Arc::default(), loaded).await;
        session.replace_settings(settings.features, &settings.subscriptions);
        Ok(Some(session))
    }

    pub async fn add(&self, token_id: &str, id: &str, session: Arc<ServerSession>) -> Result<()> {
        let features = session.features().unwrap_or_default();
        self.keep_copy(token_id, id, session, Instant::now()).await;
        if !self.store.is_shared() {
            return Ok(());
        }
        let settings = SessionSettings { features, subscriptions: Default::default() };
        self.store.add_mcp_session(token_id, id, &settings, MAX_SESSIONS_PER_TOKEN, SESSION_IDLE_TIMEOUT)
    }

    /// Returns the existing copy if there is one, and else keeps `new`. That closes the expired sessions and, past the
    /// limit, the token's oldest. Its client, if it is still there, begins another.
    async fn keep_copy(
        &self,
        token_id: &str,
        id: &str,
        new: Arc<ServerSession>,
        loaded: Instant,
    ) -> Arc<ServerSession> {
        let expires = clock::from_now(SESSION_IDLE_TIMEOUT);
        let evicted_id = {
            let mut by_token = self.by_token.lock();
            let sessions = by_token.entry(token_id.to_owned()).or_default();
            if let Some(open) = sessions.iter_mut().find(|open| open.id == id) {
                (open.loaded, open.expires) = (loaded, expires);
                return open.session.clone();
            }
            sessions.push(OpenSession { id: id.to_owned(), expires, loaded, session: new.clone() });
            (sessions.len() > MAX_SESSIONS_PER_TOKEN as usize).then(|| sessions[0].id.clone())
        };
        let now = clock::now();
        self.close_copies(|open| open.expires <= now || Some(&open.id) == evicted_id.as_ref()).await;
        new
    }

    pub async fn save(&self, token_id: &str, id: &str, change: SettingsChange) -> Result<()> {
        self.store.change_mcp_session(id, |settings| change.apply(settings))?;
        self.load(token_id, id).await?;
        self.announce_change(token_id, id).await
    }

    pub async fn close(&self, token_id: &str, id: &str) -> Result<()> {
        self.close_copies(|open| open.id == id).await;
        if !self.store.is_shared() {
            return Ok(());
        }
        self.store.delete_mcp_session(id)?;
        self.announce_change(token_id, id).await
    }

    /// A replica that only streams notifications needs the message. One that gets a request reads the session again.
    async fn announce_change(&self, token_id: &str, id: &str) -> Result<()> {
        let message = ReplicaMessage::SessionChanged { token_id: token_id.into(), session_id: id.into() };
        self.store.send_to_other_replicas(&message)?;
        tokio::time::sleep(CACHE_LIFETIME).await;
        Ok(())
    }

    async fn close_copies(&self, should_close: impl Fn(&OpenSession) -> bool) {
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
