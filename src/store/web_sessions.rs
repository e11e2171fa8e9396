//! Signing in to the console: links that work once, and the visits that they begin. Only hashes are kept.

use std::time::Duration;

use super::sql::Statements;
use super::{AuditRow, Store, audit, names};
use crate::clock::{self, Millis};
use crate::domain::{Caller, Principal, Surface};
use crate::error::{Context, Error, Result};
use crate::value::{digest, json};

/// An old link is remembered this long, so that it can be refused with the reason.
const REMEMBERED: Millis = 30 * 86_400_000;

const UNKNOWN: &str = "this link is not known";
const USED: &str = "this link has been used";
const EXPIRED: &str = "this link has expired";

pub struct Link {
    pub person: String,
    pub app: Option<String>,
    expires: Millis,
    used: bool,
}

impl Store {
    /// Gives its code.
    pub fn create_link(&self, by: &Caller, person: &str, app: Option<&str>, lasts: Duration) -> Result<String> {
        names::check_name(person)?;
        if let Principal::Workflow(_) = Principal::resembling(person) {
            return Err(Error::invalid(format!("`{person}` is no person, so it cannot sign in")));
        }
        let code = clock::random_hex(20);
        self.write(|db| {
            db.execute_cached("DELETE FROM links WHERE expires < ?", [clock::now() - REMEMBERED])?;
            db.execute_cached(
                "INSERT INTO links VALUES (?, ?, ?, ?, false)",
                (digest([&code]), person, app, clock::from_now(lasts)),
            )?;
            audit::insert(db, &AuditRow::action(by, "link-create", json!({ "name": person, "app": app })))
        })?;
        Ok(code)
    }

    pub fn link(&self, code: &str) -> Result<Option<Link>> {
        let read = |row: &rusqlite::Row| {
            Ok(Link {
                person: row.get("person")?,
                app: row.get("app")?,
                expires: row.get("expires")?,
                used: row.get("used")?,
            })
        };
        self.read(|db| db.query_first("SELECT * FROM links WHERE hash = ?", [digest([code])], read))
    }

    /// A sign-in link that would work now.
    pub fn sign_in_link(&self, code: &str) -> Result<Link> {
        match self.link(code)?.filter(|link| link.app.is_none()) {
            None => Err(Error::denied(UNKNOWN)),
            Some(link) if link.used => Err(Error::denied(USED)),
            Some(link) if link.expires <= clock::now() => Err(Error::denied(EXPIRED)),
            Some(link) => Ok(link),
        }
    }

    /// Spends a sign-in link or, for a `visitor` who is signed in, a link to connect an account. A refusal is recorded too.
    pub fn use_link(&self, code: &str, visitor: Option<&Caller>) -> Result<Link> {
        let spend = || {
            self.write_synced(|db| {
                db.execute_cached("UPDATE links SET used = true WHERE hash = ? AND NOT used", [digest([code])])
            })
        };
        let link = self.link(code)?.filter(|link| link.app.is_some() == visitor.is_some());
        let refusal = match &link {
            None => Some(UNKNOWN),
            Some(link) if visitor.is_some_and(|visitor| visitor.name() != link.person) => {
                Some("this link is someone else's")
            }
            Some(link) if !link.used && link.expires <= clock::now() => Some(EXPIRED),
            Some(_) => (spend()? == 0).then_some(USED),
        };
        let signed_in =
            link.as_ref().filter(|_| refusal.is_none()).map_or(Principal::Anonymous, |link| link.person.clone().into());
        let details =
            json!({ "name": link.as_ref().map(|link| &link.person), "app": link.as_ref().map(|link| &link.app) });
        let row = AuditRow::action(
            visitor.unwrap_or(&Caller::on_surface(signed_in, Surface::Web)),
            if visitor.is_some() { "connect-link" } else { "login" },
            details,
        );
        // Anyone can make a link up, and must not be able to fill the log that way.
        if link.is_some() || visitor.is_some() {
            self.record_now(&refusal.map_or(row.clone(), |why| row.refused(&Error::denied(why))))?;
        }
        link.filter(|_| refusal.is_none()).ok_or_else(|| Error::denied(refusal.unwrap_or_default()))
    }

    /// Gives the text for its cookie.
    pub fn create_web_session(&self, person: &str, lasts: Duration) -> Result<String> {
        let cookie = clock::random_hex(32);
        self.write(|db| {
            db.execute_cached("DELETE FROM visits WHERE expires < ?", [clock::now()])?;
            db.execute_cached(
                "INSERT INTO visits VALUES (?, ?, ?)",
                (digest([&cookie]), person, clock::from_now(lasts)),
            )
        })?;
        Ok(cookie)
    }

    pub fn web_session_user(&self, cookie: &str) -> Result<Option<String>> {
        self.read(|db| {
            db.query_scalar(
                "SELECT person FROM visits WHERE hash = ? AND expires > ?",
                (digest([cookie]), clock::now()),
            )
        })
    }

    pub fn signed_in_users(&self) -> Result<Vec<String>> {
        self.read(|db| {
            db.query_all("SELECT DISTINCT person FROM visits WHERE expires > ?", [clock::now()], |row| row.get(0))
        })
    }

    pub fn end_web_session(&self, cookie: &str) -> Result<()> {
        self.write_synced(|db| db.execute_cached("DELETE FROM visits WHERE hash = ?", [digest([cookie])]).map(drop))
    }

    /// Their links that are not used yet end too.
    pub fn end_web_sessions_of(&self, by: &Caller, person: &str) -> Result<()> {
        self.write_synced(|db| {
            db.execute_cached("DELETE FROM visits WHERE person = ?", [person])?;
            db.execute_cached("UPDATE links SET expires = min(expires, ?) WHERE person = ?", (clock::now(), person))?;
            audit::insert(db, &AuditRow::action(by, "sign-out", json!({ "name": person })))
        })
    }

    /// Where the console was last served, for the links that other processes make.
    pub fn console_url(&self) -> String {
        std::fs::read_to_string(self.folder.join("url")).unwrap_or_else(|_| "http://127.0.0.1:7878".into())
    }

    pub fn set_console_url(&self, url: &str) -> Result<()> {
        std::fs::write(self.folder.join("url"), url).context(|| "cannot note the console's address")
    }
}
