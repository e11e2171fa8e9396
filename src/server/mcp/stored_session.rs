//! What replicas share of an MCP session, so that a request of it can go to any of them.

use std::collections::BTreeSet;

use async_trait::async_trait;
use rmcp::model::ProtocolVersion;
use rmcp::transport::streamable_http_server::session::{SessionState, SessionStore, SessionStoreError};
use serde::{Deserialize, Serialize};

use super::message::IncomingMessage;
use super::session::ClientFeatures;
use crate::domain::LogLevel;
use crate::value::{Value, json};

#[derive(Serialize, Deserialize)]
pub struct SessionSettings {
    pub features: ClientFeatures,
    pub subscriptions: BTreeSet<String>,
}

/// What a request changes, if it succeeds.
pub enum SettingsChange {
    SetLevel(LogLevel),
    Subscribe(String),
    Unsubscribe(String),
}

impl SettingsChange {
    pub fn of(message: &IncomingMessage) -> Option<Self> {
        let IncomingMessage::Other { method, params, .. } = message else { return None };
        let param = |name| serde_json::from_str::<Value>(params).ok()?[name].as_str().map(String::from);
        match &**method {
            "logging/setLevel" => LogLevel::parse(&param("level")?).map(Self::SetLevel),
            "resources/subscribe" => param("uri").map(Self::Subscribe),
            "resources/unsubscribe" => param("uri").map(Self::Unsubscribe),
            _ => None,
        }
    }

    pub fn apply(&self, settings: &mut SessionSettings) {
        match self {
            Self::SetLevel(level) => settings.features.log_level = Some(*level),
            Self::Subscribe(uri) => _ = settings.subscriptions.insert(uri.clone()),
            Self::Unsubscribe(uri) => _ = settings.subscriptions.remove(uri),
        }
    }
}

/// Lets rmcp take up a session that another replica began. It is asked only about sessions that have been found in the
/// database, and it uses nothing of their handshake.
pub struct AnySession;

#[async_trait]
impl SessionStore for AnySession {
    async fn load(&self, _: &str) -> Result<Option<SessionState>, SessionStoreError> {
        let client = json!({ "name": "client of another replica", "version": "" });
        let version = ProtocolVersion::V_2025_11_25;
        let handshake = json!({ "protocolVersion": version, "capabilities": {}, "clientInfo": client });
        Ok(Some(SessionState::new(serde_json::from_value(handshake)?)))
    }

    async fn store(&self, _: &str, _: &SessionState) -> Result<(), SessionStoreError> {
        Ok(())
    }

    async fn delete(&self, _: &str) -> Result<(), SessionStoreError> {
        Ok(())
    }
}
