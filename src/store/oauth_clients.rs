//! The OAuth clients that have registered with the hub. Only a hash of a client's secret is stored.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Store;
use super::sql::{Connection, Json, Row, json_column};
use crate::clock;
use crate::error::Result;
use crate::value::digest;

const UNUSED_LIFETIME: Duration = Duration::from_secs(86_400);
/// Clients keep their registration, and few recover by themselves if it is gone.
const USED_LIFETIME: Duration = Duration::from_secs(365 * 86_400);
const MAX_UNUSED_CLIENTS: u32 = 2000;

#[derive(Serialize, Deserialize)]
pub struct OAuthClient {
    pub id: String,
    pub name: String,
    pub redirect_uris: Vec<String>,
    secret_hash: Option<String>,
}

impl OAuthClient {
    pub fn new(id: String, name: String, redirect_uris: Vec<String>, secret: Option<&str>) -> Self {
        Self { id, name, redirect_uris, secret_hash: secret.map(|secret| digest([secret])) }
    }

    /// A public client has no secret to check.
    pub fn accepts_secret(&self, secret: &str) -> bool {
        self.secret_hash.as_ref().is_none_or(|hash| *hash == digest([secret]))
    }

    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            id: row.get("id")?,
            name: row.get("name")?,
            redirect_uris: json_column(row, "redirect_uris")?,
            secret_hash: row.get("secret_hash")?,
        })
    }
}

impl Store {
    /// Anyone can register, so this also deletes the oldest unused registrations beyond a limit.
    pub fn register_oauth_client(&self, client: &OAuthClient) -> Result<()> {
        let OAuthClient { id, name, redirect_uris, secret_hash } = client;
        let evict = "DELETE FROM oauth_clients WHERE is_used = 0 AND expires <
                     (SELECT expires FROM oauth_clients WHERE is_used = 0 ORDER BY expires DESC LIMIT 1 OFFSET ?)";
        self.write(|db| {
            let values = (id, name, Json(redirect_uris), secret_hash, clock::from_now(UNUSED_LIFETIME));
            db.execute("INSERT INTO oauth_clients VALUES (?, ?, ?, ?, 0, ?)", values)?;
            db.execute(evict, [MAX_UNUSED_CLIENTS - 1]).map(drop)
        })
    }

    pub fn oauth_client(&self, id: &str) -> Result<Option<OAuthClient>> {
        let query = "SELECT * FROM oauth_clients WHERE id = ? AND expires > ?";
        self.read(|db| db.query_first(query, (id, clock::now()), OAuthClient::read))
    }
}

pub(super) fn mark_used(db: &Connection, id: &str) -> Result<()> {
    let update = "UPDATE oauth_clients SET is_used = 1, expires = ? WHERE id = ?";
    db.execute(update, (clock::from_now(USED_LIFETIME), id)).map(drop)
}
