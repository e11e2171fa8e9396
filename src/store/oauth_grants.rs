//! OAuth grants: a person's consent that one client calls `/mcp` in their name. A grant's tokens end with it.

use serde::{Deserialize, Serialize};

use super::oauth_token_kind::{self, TokenKind};
use super::sql::{Connection, Row, params};
use super::{AuditRow, Store, audit, oauth_clients};
use crate::clock::{self, Millis};
use crate::domain::{Caller, Principal, Surface};
use crate::error::{Error, Result};
use crate::value::{digest, json};

/// What a person is asked to allow.
#[derive(Serialize, Deserialize)]
pub struct NewOAuthGrant {
    pub client_id: String,
    pub client_name: String,
    pub redirect_uri: String,
    pub code_challenge: String,
}

#[derive(Clone, Serialize)]
pub struct OAuthGrant {
    pub id: String,
    pub person: String,
    pub client_id: String,
    pub client_name: String,
    pub redirect_uri: String,
    #[serde(skip)]
    pub code_challenge: String,
    /// Whether the person had signed in at the provider, and not with a link.
    #[serde(skip)]
    is_sso: bool,
    /// The generation of the latest code or refresh token that was exchanged.
    #[serde(skip)]
    pub(super) generation: i64,
    /// When that was.
    #[serde(serialize_with = "clock::serialize")]
    pub exchanged: Millis,
    #[serde(serialize_with = "clock::serialize")]
    pub created: Millis,
}

impl OAuthGrant {
    pub fn caller(&self) -> Caller {
        let caller = Caller::on_surface(Principal::Person(self.person.clone()), Surface::Mcp);
        Caller { client: Some(self.label()), session: Some(self.id.clone()), ..caller }
    }

    /// A client chooses its own name, so the grant's id goes with it.
    pub fn label(&self) -> String {
        format!("{} ({})", self.client_name, self.id)
    }

    pub(super) fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            id: row.get("id")?,
            person: row.get("person")?,
            client_id: row.get("client_id")?,
            client_name: row.get("client_name")?,
            redirect_uri: row.get("redirect_uri")?,
            code_challenge: row.get("code_challenge")?,
            is_sso: row.get("is_sso")?,
            generation: row.get("generation")?,
            exchanged: row.get("exchanged")?,
            created: row.get("created")?,
        })
    }

    pub(super) fn audit_row(&self, by: &Caller, action: &str) -> AuditRow {
        let details = json!({
            "id": self.id,
            "name": self.person,
            "client_id": self.client_id,
            "client_name": self.client_name,
            "redirect_uri": self.redirect_uri,
        });
        AuditRow::action(by, action, details)
    }

    /// Its tokens are of no use without it, and are deleted when they expire.
    pub(super) fn delete(&self, db: &Connection, record: &AuditRow) -> Result<()> {
        db.execute("DELETE FROM oauth_grants WHERE id = ?", [&self.id])?;
        audit::insert(db, record)
    }
}

impl Store {
    /// Returns the authorization code. The session is locked, so a person who is being removed leaves no grant behind.
    pub fn create_oauth_grant(&self, by: &Caller, session_cookie: &str, new: &NewOAuthGrant) -> Result<String> {
        let NewOAuthGrant { client_id, client_name, redirect_uri, code_challenge } = new;
        // It is longer than a bearer token's id, since both are keys of rate limits and MCP sessions.
        let id = clock::random_hex(6);
        let expires = clock::from_now(TokenKind::Code.lifetime());
        self.write_synced(|db| {
            let find_session = "SELECT is_sso FROM visits WHERE hash = ? FOR UPDATE";
            let is_sso: Option<bool> = db.query_scalar(find_session, [digest([session_cookie])])?;
            let is_sso = is_sso.ok_or_else(|| Error::denied("you are not signed in"))?;
            let inserted = db.query_first(
                "INSERT INTO oauth_grants VALUES (?, ?, ?, ?, ?, ?, ?, 0, 0, ?, ?) RETURNING *",
                params![
                    id,
                    by.name(),
                    client_id,
                    client_name,
                    redirect_uri,
                    code_challenge,
                    is_sso,
                    clock::now(),
                    expires
                ],
                OAuthGrant::read,
            )?;
            let grant = inserted.ok_or_else(|| Error::failed("the grant was not stored"))?;
            audit::insert(db, &grant.audit_row(by, "oauth-grant"))?;
            oauth_clients::mark_used(db, client_id)?;
            oauth_token_kind::issue(db, &id, TokenKind::Code, 1)
        })
    }

    /// Returns the grants whose clients have got tokens, oldest first.
    pub fn oauth_grants(&self) -> Result<Vec<OAuthGrant>> {
        let query = "SELECT * FROM oauth_grants WHERE generation > 0 AND expires > ? ORDER BY created";
        self.read(|db| db.query_all(query, [clock::now()], OAuthGrant::read))
    }

    /// Returns false if there is no such grant. With `only_of`, another person's is not found.
    pub fn revoke_oauth_grant(&self, by: &Caller, id: &str, only_of: Option<&str>) -> Result<bool> {
        self.change_access(|db| {
            let grant = db.query_first("SELECT * FROM oauth_grants WHERE id = ? FOR UPDATE", [id], OAuthGrant::read)?;
            let Some(grant) = grant.filter(|grant| only_of.is_none_or(|person| person == grant.person)) else {
                return Ok(false);
            };
            grant.delete(db, &grant.audit_row(by, "oauth-revoke")).map(|()| true)
        })
    }

    /// Whether the grant with this id still lets its client call.
    pub fn has_oauth_grant(&self, id: &str) -> Result<bool> {
        let query = "SELECT * FROM oauth_grants WHERE id = ? AND expires > ?";
        let grant = self.read(|db| db.query_first(query, (id, clock::now()), OAuthGrant::read))?;
        grant.map_or(Ok(false), |grant| self.is_backed_by_sign_in(&grant))
    }

    /// The grants of a person whom the provider knows last only while they keep signing in there. One that they made
    /// after a link counts as a sign-in itself, so that it works while the provider is down.
    pub(super) fn is_backed_by_sign_in(&self, grant: &OAuthGrant) -> Result<bool> {
        let Some(settings) = &*self.auth_settings.load() else { return Ok(!grant.is_sso) };
        Ok(match self.identity(&grant.person)? {
            Some(identity) => settings.is_current(&identity) || (!grant.is_sso && settings.is_recent(grant.created)),
            None => !grant.is_sso,
        })
    }
}
