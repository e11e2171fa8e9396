//! The authorization codes, access tokens and refresh tokens of OAuth grants. Only their hashes are stored.
//!
//! A code or a refresh token is exchanged once. If it comes again, two parties have it, so its grant is revoked.

use super::oauth_token_kind::{TokenKind, issue};
use super::sql::{Connection, Row};
use super::{OAuthGrant, Store, access_changes, oauth_clients};
use crate::clock::{self, Millis};
use crate::error::{Error, Result};
use crate::value::digest;

/// Within this time, a second use of a refresh token is taken for another window of the same client.
const REUSE_GRACE_PERIOD: Millis = 10_000;
const FIND_TOKEN: &str = "SELECT oauth_grants.*, token.generation AS token_generation, token.expires AS token_expires
    FROM oauth_tokens AS token JOIN oauth_grants ON id = grant_id WHERE hash = ? AND kind = ?";

pub struct IssuedTokens {
    pub access: String,
    pub refresh: String,
}

struct StoredToken {
    grant: OAuthGrant,
    generation: i64,
    expires: Millis,
}

impl StoredToken {
    fn find(db: &Connection, text: &str, kind: TokenKind) -> Result<Option<Self>> {
        let read = |row: &Row| {
            let grant = OAuthGrant::read(row)?;
            Ok(Self { grant, generation: row.get("token_generation")?, expires: row.get("token_expires")? })
        };
        db.query_first(FIND_TOKEN, (digest([text]), kind), read)
    }
}

impl Store {
    /// Returns the grant of an access token that works now.
    pub fn oauth_access(&self, text: &str) -> Result<Option<OAuthGrant>> {
        let load = |db: &Connection| {
            Ok(StoredToken::find(db, text, TokenKind::Access)?.map(|token| (token.grant, token.expires)))
        };
        let found = self.read_cached(&self.cached_access_tokens, &digest([text]), load)?;
        let Some((grant, _)) = found.filter(|(_, expires)| *expires > clock::now()) else { return Ok(None) };
        Ok(self.is_backed_by_sign_in(&grant)?.then_some(grant))
    }

    /// Returns the grant of a token, even if the token has been used or has expired.
    pub fn oauth_grant_of(&self, text: &str, kind: TokenKind) -> Result<Option<OAuthGrant>> {
        Ok(self.read(|db| StoredToken::find(db, text, kind))?.map(|token| token.grant))
    }

    /// Exchanges a code or a refresh token for new tokens, if `check` accepts its grant. A refusal is `denied`.
    pub fn exchange_oauth_token(
        &self,
        text: &str,
        kind: TokenKind,
        check: impl FnOnce(&OAuthGrant) -> Result<()>,
    ) -> Result<IssuedTokens> {
        let token = self.read(|db| StoredToken::find(db, text, kind))?;
        let token = token.filter(|token| token.expires > clock::now()).ok_or_else(unknown_token)?;
        check(&token.grant)?;
        let is_backed = self.is_backed_by_sign_in(&token.grant)?;
        let outcome = self.write_synced(|db| {
            let lock = "SELECT * FROM oauth_grants WHERE id = ? FOR UPDATE";
            let grant = db.query_first(lock, [&token.grant.id], OAuthGrant::read)?.ok_or_else(unknown_token)?;
            let reason = if is_reused(&grant, kind, token.generation) {
                "it was already used, so the client's access is revoked"
            } else if !is_backed {
                "the person has to sign in again"
            } else {
                return rotate(db, &grant, token.generation).map(Ok);
            };
            let refusal = Error::denied(reason);
            grant.delete(db, &grant.audit_row(&grant.caller(), "oauth-revoke").refused(&refusal))?;
            Ok(Err(refusal))
        })?;
        if outcome.is_err() {
            self.write(access_changes::count_change)?;
            self.wait_for_caches();
        }
        outcome
    }
}

fn unknown_token() -> Error {
    Error::denied("it is wrong, revoked or expired")
}

fn is_reused(grant: &OAuthGrant, kind: TokenKind, generation: i64) -> bool {
    let is_concurrent = kind == TokenKind::Refresh
        && generation == grant.generation
        && clock::now() - grant.exchanged < REUSE_GRACE_PERIOD;
    generation <= grant.generation && !is_concurrent
}

fn rotate(db: &Connection, grant: &OAuthGrant, generation: i64) -> Result<IssuedTokens> {
    // A repeat does not extend the grace period.
    let advance =
        "UPDATE oauth_grants SET generation = ?1, exchanged = ?2, expires = ?3 WHERE id = ?4 AND generation < ?1";
    db.execute(advance, (generation, clock::now(), clock::from_now(TokenKind::Refresh.lifetime()), &grant.id))?;
    oauth_clients::mark_used(db, &grant.client_id)?;
    Ok(IssuedTokens {
        access: issue(db, &grant.id, TokenKind::Access, generation + 1)?,
        refresh: issue(db, &grant.id, TokenKind::Refresh, generation + 1)?,
    })
}
