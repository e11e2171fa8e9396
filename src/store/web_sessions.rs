//! Sessions of the console, in the `visits` table. Only a hash of a session's cookie is stored.

use std::time::Duration;

use super::{AuditRow, Store, audit};
use crate::clock;
use crate::domain::Caller;
use crate::error::Result;
use crate::value::{digest, json};

impl Store {
    /// Returns the value of the new session's cookie.
    pub fn create_web_session(&self, person: &str, lifetime: Duration) -> Result<String> {
        let cookie = clock::random_hex(32);
        self.write(|db| {
            db.execute("DELETE FROM visits WHERE expires < ?", [clock::now()])?;
            let insert = "INSERT INTO visits VALUES (?, ?, ?)";
            db.execute(insert, (digest([&cookie]), person, clock::from_now(lifetime)))
        })?;
        Ok(cookie)
    }

    pub fn web_session_user(&self, cookie: &str) -> Result<Option<String>> {
        let query = "SELECT person FROM visits WHERE hash = ? AND expires > ?";
        self.read(|db| db.query_scalar(query, (digest([cookie]), clock::now())))
    }

    pub fn signed_in_users(&self) -> Result<Vec<String>> {
        let query = "SELECT DISTINCT person FROM visits WHERE expires > ?";
        self.read(|db| db.query_all(query, [clock::now()], |row| row.get(0)))
    }

    pub fn end_web_session(&self, cookie: &str) -> Result<()> {
        self.write_synced(|db| db.execute("DELETE FROM visits WHERE hash = ?", [digest([cookie])]))?;
        Ok(())
    }

    /// Ends all of a person's sessions, and expires their unused links.
    pub fn end_web_sessions_of(&self, by: &Caller, person: &str) -> Result<()> {
        self.write_synced(|db| {
            db.execute("DELETE FROM visits WHERE person = ?", [person])?;
            db.execute("UPDATE links SET expires = ?1 WHERE person = ?2 AND expires > ?1", (clock::now(), person))?;
            audit::insert(db, &AuditRow::action(by, "sign-out", json!({ "name": person })))
        })
    }
}
