//! Sessions of the console, in the `visits` table. Only a hash of a session's cookie is stored.

use std::time::Duration;

use super::sql::Row;
use super::{AuditRow, Store, audit};
use crate::clock;
use crate::domain::Caller;
use crate::error::{Error, Result};
use crate::value::{digest, json};

impl Store {
    /// Returns the value of the new session's cookie. Without a `link_code`, the session begins at the provider.
    pub fn create_web_session(&self, person: &str, lifetime: Duration, link_code: Option<&str>) -> Result<String> {
        let cookie = clock::random_hex(32);
        self.write(|db| {
            // Removing a person expires their links, even one that has just been used.
            let find_link = "SELECT true FROM links WHERE hash = ? AND expires > ? FOR UPDATE";
            if let Some(code) = link_code
                && db.query_scalar::<bool>(find_link, (digest([code]), clock::now()))?.is_none()
            {
                return Err(Error::denied("this link has expired"));
            }
            db.execute("DELETE FROM visits WHERE expires < ?", [clock::now()])?;
            let insert = "INSERT INTO visits VALUES (?, ?, ?, ?)";
            db.execute(insert, (digest([&cookie]), person, clock::from_now(lifetime), link_code.is_none()))
        })?;
        Ok(cookie)
    }

    pub fn web_session_user(&self, cookie: &str) -> Result<Option<String>> {
        let query = "SELECT person, is_sso FROM visits WHERE hash = ? AND expires > ?";
        let read = |row: &Row| Ok((row.get::<String>(0)?, row.get::<bool>(1)?));
        let session = self.read(|db| db.query_first(query, (digest([cookie]), clock::now()), read))?;
        let Some((person, is_sso)) = session else { return Ok(None) };
        Ok((!is_sso || self.has_current_identity(&person)?).then_some(person))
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
