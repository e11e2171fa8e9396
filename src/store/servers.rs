//! Connectors that are kept in the database and not in files, and the accounts that people have connected.

use super::sql::Statements;
use super::{AuditRow, Store, audit};
use crate::clock::{self, Millis};
use crate::domain::Caller;
use crate::error::{Error, Result};
use crate::value::{digest, json};

#[derive(Clone, Default, PartialEq)]
pub struct Connections {
    pub servers: Vec<StoredServer>,
    /// Each one's person, app and time.
    pub accounts: Vec<(String, String, Millis)>,
}

#[derive(Clone, PartialEq)]
pub struct StoredServer {
    /// With none it is the hub's.
    pub owner: Option<String>,
    pub name: String,
    pub url: String,
    pub transport: String,
    /// It is an error if it cannot be decrypted.
    pub api_key: Result<Option<String>>,
    pub enabled: bool,
}

impl Connections {
    pub fn since(&self, person: &str, app: &str) -> Option<Millis> {
        self.accounts.iter().find(|(own, to, _)| (own.as_str(), to.as_str()) == (person, app)).map(|(.., since)| *since)
    }
}

impl Store {
    /// It makes no database where there is none.
    pub fn connections(&self) -> Result<Connections> {
        if !self.folder.join("hub.db").exists() {
            return Ok(Connections::default());
        }
        let open = |sealed: Vec<u8>| self.key.open(&sealed).map(|key| String::from_utf8_lossy(&key).into_owned());
        self.read(|db| {
            let servers = db.query_all(
                "SELECT nullif(owner, ''), name, url, transport, sealed, enabled FROM servers ORDER BY name",
                [],
                |row| {
                    let api_key = row.get::<_, Option<_>>(4)?.map(open).transpose();
                    Ok(StoredServer {
                        owner: row.get(0)?,
                        name: row.get(1)?,
                        url: row.get(2)?,
                        transport: row.get(3)?,
                        api_key,
                        enabled: row.get(5)?,
                    })
                },
            )?;
            Ok(Connections {
                servers,
                accounts: db
                    .query_all("SELECT person, app, since FROM accounts ORDER BY 1, 2", [], |row| row.try_into())?,
            })
        })
    }

    pub fn add_server(&self, by: &Caller, server: StoredServer) -> Result<()> {
        let StoredServer { owner, name, url, transport, api_key, enabled } = server;
        let sealed = api_key?.map(|key| self.read(|db| self.key_for_writing(db)?.seal(key.as_bytes()))).transpose()?;
        let add = "INSERT OR IGNORE INTO servers VALUES (coalesce(?, ''), ?, ?, ?, ?, ?)";
        self.write_synced(|db| match db.execute_cached(add, (&owner, &name, url, transport, sealed, enabled))? {
            0 => Err(Error::invalid(format!("there is a server named \"{name}\" already"))),
            _ => audit::insert(db, &AuditRow::action(by, "connector", json!({ "added": name, "owner": owner }))),
        })
    }

    /// With no `enabled`, it is deleted.
    pub fn change_server(&self, by: &Caller, owner: Option<&str>, name: &str, enabled: Option<bool>) -> Result<()> {
        self.write_synced(|db| {
            let key = owner.unwrap_or_default();
            let changed = match enabled {
                Some(enabled) => db.execute_cached(
                    "UPDATE servers SET enabled = ? WHERE owner = ? AND name = ?",
                    (enabled, key, name),
                )?,
                None => db.execute_cached("DELETE FROM servers WHERE owner = ? AND name = ?", [key, name])?,
            };
            let action = enabled.map_or("deleted", |enabled| if enabled { "enabled" } else { "disabled" });
            match changed {
                0 => Err(Error::invalid(format!("there is no such server as \"{name:.60}\""))),
                _ => audit::insert(db, &AuditRow::action(by, "connector", json!({ action: name, "owner": owner }))),
            }
        })
    }

    /// `sign_in` is what its tokens were kept under.
    pub fn record_account(&self, by: &Caller, app: &str, sign_in: &str) -> Result<()> {
        self.write_synced(|db| {
            db.execute_cached(
                "INSERT OR REPLACE INTO accounts VALUES (?, ?, ?, ?)",
                (by.name(), app, digest([sign_in]), clock::now()),
            )?;
            audit::insert(db, &AuditRow::action(by, "connector", json!({ "connected": app })))
        })
    }

    /// Its tokens go with it.
    pub fn forget_account(&self, by: &Caller, app: &str) -> Result<()> {
        self.write_synced(|db| {
            let forget = "DELETE FROM accounts WHERE person = ? AND app = ? RETURNING server";
            let Some(server) = db.query_scalar::<String>(forget, [by.name(), app])? else { return Ok(()) };
            db.execute_cached("DELETE FROM sign_ins WHERE server = ?", [server])?;
            audit::insert(db, &AuditRow::action(by, "connector", json!({ "disconnected": app })))
        })
    }
}
