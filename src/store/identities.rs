//! The people who have signed in through the provider. Each name is tied to one subject.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Store;
use super::sql::{Connection, Json, Row, json_column, params};
use crate::domain::{AuthSettings, Identity};
use crate::error::{Error, Result};

impl Store {
    pub fn set_auth_settings(&self, settings: Option<AuthSettings>) {
        self.auth_settings.store(settings.map(Arc::new));
    }

    /// Stores what the provider has said, and returns the person's name. Someone who has lost their place in `allow`
    /// is refused, and the update ends their sessions and clients.
    pub fn record_sign_in(&self, settings: &AuthSettings, identity: &Identity) -> Result<String> {
        let Identity { issuer, subject, email, groups, signed_in } = identity;
        let is_allowed = settings.allows(identity);
        let name = self.change_access(|db| {
            let values = params![issuer, subject, email, Json(groups), signed_in];
            let insert = "INSERT INTO identities VALUES (?3, ?1, ?2, ?3, ?4, ?5) ON CONFLICT DO NOTHING";
            if is_allowed && db.execute(insert, values)? > 0 {
                // Any that are left are another subject's, and would work again.
                db.execute("DELETE FROM visits WHERE person = ? AND is_sso = 1", [email])?;
                db.execute("DELETE FROM oauth_grants WHERE person = ? AND is_sso = 1", [email])?;
            }
            let update = "UPDATE identities SET email = ?3, group_names = ?4, signed_in = ?5
                          WHERE issuer = ?1 AND subject = ?2 RETURNING name";
            db.query_scalar(update, values)
        })?;
        if !is_allowed {
            return Err(Error::denied(format!("{email} may not sign in to this hub"))
                .hint("whoever runs the hub can add you to `allow` in its `auth`"));
        }
        name.ok_or_else(|| {
            Error::denied(format!("the name {email} belongs to an earlier account with that address"))
                .hint(format!("whoever runs the hub can free it with `hubrun people remove {email} --erase`"))
        })
    }

    pub fn identities(&self) -> Result<BTreeMap<String, Identity>> {
        let read = |row: &Row| Ok((row.get("name")?, read_identity(row)?));
        Ok(self.read(|db| db.query_all("SELECT * FROM identities", (), read))?.into_iter().collect())
    }

    pub fn identity(&self, name: &str) -> Result<Option<Identity>> {
        // Other names cannot have one, and are spared the query.
        if !name.contains('@') {
            return Ok(None);
        }
        let query = "SELECT * FROM identities WHERE name = ?";
        let load = |db: &Connection| db.query_first(query, [name], read_identity).map(Some);
        Ok(self.read_cached(&self.cached_identities, name, load)?.flatten())
    }

    /// Whether the hub still relies on the person's latest sign-in at the provider.
    pub(super) fn has_current_identity(&self, name: &str) -> Result<bool> {
        let Some(settings) = &*self.auth_settings.load() else { return Ok(false) };
        Ok(self.identity(name)?.is_some_and(|identity| settings.is_current(&identity)))
    }

    pub fn group_permissions(&self, name: &str) -> Result<BTreeSet<String>> {
        let Some(settings) = &*self.auth_settings.load() else { return Ok(BTreeSet::new()) };
        Ok(self.identity(name)?.map(|identity| settings.permissions_of(&identity)).unwrap_or_default())
    }
}

fn read_identity(row: &Row) -> Result<Identity> {
    Ok(Identity {
        issuer: row.get("issuer")?,
        subject: row.get("subject")?,
        email: row.get("email")?,
        groups: json_column(row, "group_names")?,
        signed_in: row.get("signed_in")?,
    })
}
