//! The open sessions of the HTTP+SSE transport. Each lives on the replica that holds its stream.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::mpsc;

const MAX_SESSIONS_PER_TOKEN: usize = 256;

/// Takes a client's messages, each as one line.
pub type Inbox = mpsc::Sender<Vec<u8>>;

/// Each token's sessions, by their ids.
#[derive(Default)]
pub struct SseSessions(Mutex<HashMap<String, HashMap<String, Inbox>>>);

/// The session ends when this is dropped.
pub struct OpenSseSession {
    sessions: Arc<SseSessions>,
    token_id: String,
    id: String,
}

impl SseSessions {
    /// Returns `None` if the token has too many.
    pub fn add(self: &Arc<Self>, token_id: &str, id: &str, inbox: Inbox) -> Option<OpenSseSession> {
        let mut by_token = self.0.lock();
        let sessions = by_token.entry(token_id.to_owned()).or_default();
        if sessions.len() >= MAX_SESSIONS_PER_TOKEN {
            return None;
        }
        sessions.insert(id.to_owned(), inbox);
        Some(OpenSseSession { sessions: self.clone(), token_id: token_id.to_owned(), id: id.to_owned() })
    }

    pub fn inbox(&self, token_id: &str, id: &str) -> Option<Inbox> {
        self.0.lock().get(token_id)?.get(id).cloned()
    }
}

impl Drop for OpenSseSession {
    fn drop(&mut self) {
        if let Some(sessions) = self.sessions.0.lock().get_mut(&self.token_id) {
            sessions.remove(&self.id);
        }
    }
}
