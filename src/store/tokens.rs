//! Bearer tokens. Only a hash of a token's text is stored.

use serde::Serialize;

use super::names::check_name;
use super::sql::{Row, params};
use super::{AuditRow, Store, audit};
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
    /// Returns the token's bearer as a caller. `route_surface` applies unless the token names a surface.
    pub fn caller(&self, route_surface: Surface) -> Caller {
        let surface = self.surface.clone().map_or(route_surface, Surface::from);
        let caller = Caller::on_surface(Principal::Person(self.name.clone()), surface);
        Caller { agent: self.agent.clone(), team: self.team.clone(), session: Some(self.id.clone()), ..caller }
    }

    fn read(row: &Row) -> Result<Self> {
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

impl NewToken {
    fn validate(&self) -> Result<()> {
        let name = &self.name;
        check_name(name)?;
        if !matches!(Principal::resembling(name), Principal::Person(_)) {
            return Err(Error::invalid(format!("no token can be named `{name}`: the name is reserved")));
        }
        if let Some(surface) = self.surface.clone().map(Surface::from)
            && (surface.is_interactive() || surface == Surface::Workflow || surface.as_str().is_empty())
        {
            return Err(Error::invalid(format!("a token cannot be on the surface `{surface}`"))
                .hint("use `mcp`, `api`, or a label of your own such as `slack-channel`"));
        }
        Ok(())
    }
}

impl Store {
    /// Returns the token's id and its text.
    pub fn create_token(&self, by: &Caller, new: &NewToken) -> Result<(String, String)> {
        new.validate()?;
        let id = clock::random_hex(4);
        let text = format!("hr_{}", clock::random_hex(32));
        self.write_synced(|db| {
            db.execute(
                "INSERT INTO tokens VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL)",
                params![id, digest([&text]), new.name, new.agent, new.team, new.surface, clock::now(), new.expires],
            )?;
            let mut details = json!(new);
            details["id"] = id.clone().into();
            audit::insert(db, &AuditRow::action(by, "token-create", details))
        })?;
        Ok((id, text))
    }

    /// Returns the token with this text, unless it has expired or been revoked.
    pub fn token(&self, text: &str) -> Result<Option<Token>> {
        let query = "SELECT * FROM tokens WHERE hash = ? AND revoked IS NULL";
        let hash = digest([text]);
        let token = self.read_cached(&self.cached_tokens, &hash, |db| db.query_first(query, [&hash], Token::read))?;
        Ok(token.filter(|token| token.expires.is_none_or(|expires| expires > clock::now())))
    }

    /// Whether the token with this id still works.
    pub fn has_token(&self, id: &str) -> Result<bool> {
        let query = "SELECT true FROM tokens WHERE id = ? AND revoked IS NULL AND (expires IS NULL OR expires > ?)";
        Ok(self.read(|db| db.query_scalar::<bool>(query, (id, clock::now())))?.is_some())
    }

    /// Returns the tokens that have not been revoked, oldest first.
    pub fn tokens(&self) -> Result<Vec<Token>> {
        self.read(|db| db.query_all("SELECT * FROM tokens WHERE revoked IS NULL ORDER BY created", (), Token::read))
    }

    pub fn revoke_token(&self, by: &Caller, id: &str) -> Result<Token> {
        self.change_access(|db| {
            let revoke = "UPDATE tokens SET revoked = ? WHERE id = ? AND revoked IS NULL RETURNING *";
            let Some(token) = db.query_first(revoke, (clock::now(), id), Token::read)? else {
                return Err(Error::invalid("there is no token with that id").hint("`hubrun token list` shows the ids"));
            };
            audit::insert(db, &AuditRow::action(by, "token-revoke", json!({ "id": id, "name": token.name })))?;
            Ok(token)
        })
    }
}
