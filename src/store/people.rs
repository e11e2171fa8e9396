//! Grants and bearer tokens.

use std::collections::BTreeMap;

use rusqlite::{Row, params};
use serde::Serialize;

use super::sql::Statements;
use super::{AuditRow, Store, audit};
use crate::access::Grants;
use crate::clock::{self, Millis};
use crate::domain::{Caller, Principal, Surface};
use crate::error::{Error, Result};
use crate::value::{digest, json};

#[derive(Clone, Debug, Serialize)]
pub struct Token {
    pub id: String,
    pub name: String,
    pub agent: Option<String>,
    pub team: Option<String>,
    pub surface: Option<String>,
    #[serde(serialize_with = "clock::serialize")]
    pub created: Millis,
    #[serde(serialize_with = "clock::serialize_optional")]
    pub expires: Option<Millis>,
}

impl Token {
    /// Who bears it, on a route whose surface is `surface` unless the token has its own.
    pub fn caller(&self, surface: Surface) -> Caller {
        let surface = self.surface.clone().map_or(surface, Surface::from);
        let caller = Caller::on_surface(Principal::Person(self.name.clone()), surface);
        Caller { agent: self.agent.clone(), team: self.team.clone(), session: Some(self.id.clone()), ..caller }
    }

    fn read(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get("id")?,
            name: row.get("name")?,
            agent: row.get("agent")?,
            team: row.get("team")?,
            surface: row.get("surface")?,
            created: row.get("created")?,
            expires: row.get("expires")?,
        })
    }
}

#[derive(Serialize)]
pub struct NewToken {
    pub name: String,
    pub agent: Option<String>,
    pub team: Option<String>,
    pub surface: Option<String>,
    #[serde(serialize_with = "clock::serialize_optional")]
    pub expires: Option<Millis>,
}

pub(super) fn check_name(name: &str) -> Result<()> {
    if name.is_empty() || name.len() > 200 || name.trim() != name || name.contains(char::is_control) {
        return Err(Error::invalid(format!("{name:?} cannot be a name"))
            .hint("use up to 200 characters, with no space at either end"));
    }
    if Principal::resembling(name) == Principal::Anonymous {
        return Err(Error::invalid("`anonymous` is the name of clients that have no token, and holds nothing"));
    }
    Ok(())
}

impl Grants for Store {
    fn permissions_of(&self, principal: &Principal) -> Result<Vec<String>> {
        self.read(|db| {
            db.query_all("SELECT permission FROM grants WHERE name = ?", [principal.name()], |row| row.get(0))
        })
    }
}

impl Store {
    /// Each name's permissions.
    pub fn grants(&self) -> Result<BTreeMap<String, Vec<String>>> {
        let mut grants = BTreeMap::<_, Vec<_>>::new();
        let query = "SELECT name, permission FROM grants ORDER BY permission";
        for (name, permission) in self.read(|db| db.query_all(query, [], |row| Ok((row.get(0)?, row.get(1)?))))? {
            grants.entry(name).or_default().push(permission);
        }
        Ok(grants)
    }

    /// Changes whenever a grant, a stored server or a connected account does, in any process.
    pub fn access_version(&self) -> Result<Vec<Option<String>>> {
        let newest = r#"SELECT (SELECT max(id) FROM audit WHERE tool = 'hubrun:' || value) FROM json_each('["grant", "revoke", "connector", "restore"]')"#;
        self.read(|db| db.query_all(newest, [], |row| row.get(0)))
    }

    /// Whether that changed anything.
    pub fn grant(&self, by: &Caller, name: &str, permission: &str) -> Result<bool> {
        check_name(name)?;
        self.change_grant(by, "grant", "INSERT OR IGNORE INTO grants VALUES (?, ?)", name, permission)
    }

    /// Whether that changed anything.
    pub fn revoke(&self, by: &Caller, name: &str, permission: &str) -> Result<bool> {
        self.change_grant(by, "revoke", "DELETE FROM grants WHERE name = ? AND permission = ?", name, permission)
    }

    fn change_grant(&self, by: &Caller, action: &str, statement: &str, name: &str, permission: &str) -> Result<bool> {
        self.write_synced(|db| {
            let changed = db.execute_cached(statement, [name, permission])? > 0;
            if changed {
                audit::insert(db, &AuditRow::action(by, action, json!({ "name": name, "permission": permission })))?;
            }
            Ok(changed)
        })
    }

    /// Gives the token's id and its text. Only a hash of the text is kept.
    pub fn create_token(&self, by: &Caller, new: &NewToken) -> Result<(String, String)> {
        check_name(&new.name)?;
        if !matches!(Principal::resembling(&new.name), Principal::Person(_)) {
            return Err(Error::invalid(format!("no token can be named `{}`: it is a name of the hub's own", new.name)));
        }
        if let Some(surface) = new.surface.clone().map(Surface::from)
            && (surface.is_interactive() || surface == Surface::Workflow || surface.as_str().is_empty())
        {
            return Err(Error::invalid(format!("a token cannot be on the surface `{surface}`"))
                .hint("use `mcp`, `api`, or a label of your own such as `slack-channel`"));
        }
        let (id, text) = (clock::random_hex(4), format!("hr_{}", clock::random_hex(32)));
        self.write_synced(|db| {
            db.execute_cached(
                "INSERT INTO tokens VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL)",
                params![id, digest([&text]), new.name, new.agent, new.team, new.surface, clock::now(), new.expires],
            )?;
            let mut details = json!(new);
            details["id"] = id.clone().into();
            audit::insert(db, &AuditRow::action(by, "token-create", details))
        })?;
        Ok((id, text))
    }

    /// The token with this text, unless it has expired or been revoked.
    pub fn token(&self, text: &str) -> Result<Option<Token>> {
        let query = "SELECT * FROM tokens WHERE hash = ? AND revoked IS NULL AND (expires IS NULL OR expires > ?)";
        self.read(|db| db.query_first(query, (digest([text]), clock::now()), Token::read))
    }

    /// Those not revoked, oldest first.
    pub fn tokens(&self) -> Result<Vec<Token>> {
        self.read(|db| db.query_all("SELECT * FROM tokens WHERE revoked IS NULL ORDER BY created", [], Token::read))
    }

    pub fn revoke_token(&self, by: &Caller, id: &str) -> Result<Token> {
        self.write_synced(|db| {
            let revoke = "UPDATE tokens SET revoked = ? WHERE id = ? AND revoked IS NULL RETURNING *";
            let unknown = || Error::invalid("there is no token with that id").hint("`hubrun token list` shows the ids");
            let token = db.query_first(revoke, (clock::now(), id), Token::read)?.ok_or_else(unknown)?;
            audit::insert(db, &AuditRow::action(by, "token-revoke", json!({ "id": id, "name": token.name })))?;
            Ok(token)
        })
    }
}
