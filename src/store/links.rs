//! One-time links, which sign a person in to the console or connect an account. Only a hash of the code is stored.

use std::fs;
use std::time::Duration;

use super::names::check_name;
use super::sql::Row;
use super::{AuditRow, Store, audit};
use crate::clock::{self, Millis};
use crate::domain::{Caller, Principal, Surface};
use crate::error::{Context, Error, Result};
use crate::value::{digest, json};

/// An expired link stays in the database for 30 days, so that it can be refused with the right reason.
const EXPIRED_LINK_RETENTION: Millis = 30 * 86_400_000;
const CONSOLE_URL_FILE: &str = "url";
const DEFAULT_CONSOLE_URL: &str = "http://127.0.0.1:7878";

const UNKNOWN_LINK: &str = "this link is not valid";
const USED_LINK: &str = "this link has been used";

pub struct OneTimeLink {
    pub person: String,
    /// The app whose account the link connects. A sign-in link has none.
    pub app: Option<String>,
    expires: Millis,
    used: bool,
}

impl OneTimeLink {
    /// Returns the error if the link is someone else's or expired unused. Whether it is used is checked afterwards,
    /// since `use_link` has to do that in the transaction that spends it.
    fn refusal(&self, visitor: Option<&Caller>) -> Option<Error> {
        if visitor.is_some_and(|visitor| visitor.name() != self.person) {
            return Some(Error::denied("this link is someone else's"));
        }
        if !self.used && self.expires <= clock::now() {
            return Some(Error::denied("this link has expired"));
        }
        None
    }

    fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            person: row.get("person")?,
            app: row.get("app")?,
            expires: row.get("expires")?,
            used: row.get("used")?,
        })
    }
}

impl Store {
    /// Returns the new link's code.
    pub fn create_link(&self, by: &Caller, person: &str, app: Option<&str>, lifetime: Duration) -> Result<String> {
        check_name(person)?;
        if let Principal::Workflow(_) = Principal::resembling(person) {
            return Err(Error::invalid(format!("`{person}` is not a person, so it cannot sign in")));
        }
        let code = clock::random_hex(20);
        self.write(|db| {
            db.execute("DELETE FROM links WHERE expires < ?", [clock::now() - EXPIRED_LINK_RETENTION])?;
            db.execute(
                "INSERT INTO links VALUES (?, ?, ?, ?, 0)",
                (digest([&code]), person, app, clock::from_now(lifetime)),
            )?;
            audit::insert(db, &AuditRow::action(by, "link-create", json!({ "name": person, "app": app })))
        })?;
        Ok(code)
    }

    /// Returns the link with this code, even if it is used or expired.
    pub fn link(&self, code: &str) -> Result<Option<OneTimeLink>> {
        self.read(|db| db.query_first("SELECT * FROM links WHERE hash = ?", [digest([code])], OneTimeLink::read))
    }

    /// Finds only a connect link for a `visitor` who is signed in, and only a sign-in link otherwise.
    fn link_for(&self, code: &str, visitor: Option<&Caller>) -> Result<Option<OneTimeLink>> {
        Ok(self.link(code)?.filter(|link| link.app.is_some() == visitor.is_some()))
    }

    /// Returns a sign-in link if it would work now, without spending it.
    pub fn sign_in_link(&self, code: &str) -> Result<OneTimeLink> {
        let link = self.link_for(code, None)?.ok_or_else(|| Error::denied(UNKNOWN_LINK))?;
        if let Some(refusal) = link.refusal(None) {
            return Err(refusal);
        }
        if link.used {
            return Err(Error::denied(USED_LINK));
        }
        Ok(link)
    }

    /// Spends a sign-in link or, for a `visitor` who is signed in, a connect link. A refusal is audited too.
    pub fn use_link(&self, code: &str, visitor: Option<&Caller>) -> Result<OneTimeLink> {
        let Some(link) = self.link_for(code, visitor)? else {
            let refusal = Error::denied(UNKNOWN_LINK);
            // Anyone can make up a code, and must not be able to fill the log that way.
            if visitor.is_some() {
                self.audit_link_use(None, visitor, Some(&refusal))?;
            }
            return Err(refusal);
        };
        let mut refusal = link.refusal(visitor);
        if refusal.is_none() && !self.spend_link(code)? {
            refusal = Some(Error::denied(USED_LINK));
        }
        self.audit_link_use(Some(&link), visitor, refusal.as_ref())?;
        match refusal {
            Some(refusal) => Err(refusal),
            None => Ok(link),
        }
    }

    /// Returns false if the link was already used.
    fn spend_link(&self, code: &str) -> Result<bool> {
        let spend = "UPDATE links SET used = 1 WHERE hash = ? AND used = 0";
        let changed_rows = self.write_synced(|db| db.execute(spend, [digest([code])]))?;
        Ok(changed_rows > 0)
    }

    fn audit_link_use(
        &self,
        link: Option<&OneTimeLink>,
        visitor: Option<&Caller>,
        refusal: Option<&Error>,
    ) -> Result<()> {
        let details = json!({ "name": link.map(|link| &link.person), "app": link.map(|link| &link.app) });
        let mut row = match visitor {
            Some(visitor) => AuditRow::action(visitor, "connect-link", details),
            None => {
                let principal = match link {
                    Some(link) if refusal.is_none() => Principal::from(link.person.clone()),
                    _ => Principal::Anonymous,
                };
                AuditRow::action(&Caller::on_surface(principal, Surface::Web), "login", details)
            }
        };
        if let Some(refusal) = refusal {
            row = row.refused(refusal);
        }
        self.record_in_database(&row)
    }

    /// Returns where the console was last served, for the links that other processes make.
    pub fn console_url(&self) -> String {
        let url = if self.is_shared() {
            self.transient(CONSOLE_URL_FILE).ok().flatten().and_then(|url| url.as_str().map(String::from))
        } else {
            fs::read_to_string(self.folder.join(CONSOLE_URL_FILE)).ok()
        };
        url.unwrap_or_else(|| DEFAULT_CONSOLE_URL.into())
    }

    pub fn set_console_url(&self, url: &str) -> Result<()> {
        if self.is_shared() {
            return self.set_transient(CONSOLE_URL_FILE, url.into(), Duration::MAX);
        }
        fs::write(self.folder.join(CONSOLE_URL_FILE), url).context(|| "cannot store the console's address")
    }
}
