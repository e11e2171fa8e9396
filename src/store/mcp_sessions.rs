//! The MCP sessions of the 2025 protocol versions, on PostgreSQL only, so that every replica knows them.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Store;
use super::sql::{Connection, Json, json_column};
use crate::clock::{self, Millis};
use crate::error::Result;

/// A session's last use is stored to within this.
const LAST_USE_PRECISION: Millis = 60_000;

impl Store {
    /// Also deletes the idle sessions, and the token's oldest beyond `limit`.
    pub fn add_mcp_session(
        &self,
        token_id: &str,
        id: &str,
        settings: &impl Serialize,
        limit: u32,
        idle_timeout: Duration,
    ) -> Result<()> {
        let evict = "DELETE FROM mcp_sessions WHERE id IN
                     (SELECT id FROM mcp_sessions WHERE token = ? ORDER BY rowid DESC OFFSET ?)";
        self.write(|db| {
            db.execute(
                "DELETE FROM mcp_sessions WHERE last_used < ?",
                [clock::now() - idle_timeout.as_millis() as Millis],
            )?;
            db.execute("INSERT INTO mcp_sessions VALUES (?, ?, ?, ?)", (id, token_id, clock::now(), Json(settings)))?;
            db.execute(evict, (token_id, limit)).map(drop)
        })
    }

    /// Returns the settings of a token's session, and marks it as used now.
    pub fn use_mcp_session<T: DeserializeOwned>(
        &self,
        token_id: &str,
        id: &str,
        idle_timeout: Duration,
    ) -> Result<Option<T>> {
        let now = clock::now();
        let find = "SELECT * FROM mcp_sessions WHERE id = ? AND token = ? AND last_used > ?";
        self.read(|db| {
            let params = (id, token_id, now - idle_timeout.as_millis() as Millis);
            let found =
                db.query_first(find, params, |row| Ok((row.get("last_used")?, json_column(row, "settings")?)))?;
            let Some((last_used, settings)) = found else { return Ok(None) };
            if now - LAST_USE_PRECISION > last_used {
                db.execute("UPDATE mcp_sessions SET last_used = ? WHERE id = ?", (now, id))?;
            }
            Ok(Some(settings))
        })
    }

    pub fn change_mcp_session<T: Serialize + DeserializeOwned>(&self, id: &str, change: impl Fn(&mut T)) -> Result<()> {
        self.write(|db| {
            let Some(mut settings) = lock_settings(db, id)? else { return Ok(()) };
            change(&mut settings);
            db.execute("UPDATE mcp_sessions SET settings = ? WHERE id = ?", (Json(settings), id)).map(drop)
        })
    }

    pub fn delete_mcp_session(&self, id: &str) -> Result<()> {
        self.write(|db| db.execute("DELETE FROM mcp_sessions WHERE id = ?", [id])).map(drop)
    }
}

fn lock_settings<T: DeserializeOwned>(db: &Connection, id: &str) -> Result<Option<T>> {
    db.query_first("SELECT settings FROM mcp_sessions WHERE id = ? FOR UPDATE", [id], |row| {
        json_column(row, "settings")
    })
}
