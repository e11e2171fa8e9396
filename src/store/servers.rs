//! Connectors that are stored in the database and not in files, and the accounts that people have connected.

use super::sql::{Row, params};
use super::{AuditRow, Store, audit};
use crate::clock::{self, Millis};
use crate::domain::Caller;
use crate::error::{Error, Result};
use crate::value::{digest, json};

#[derive(Clone, Default, PartialEq)]
pub struct Connections {
    pub servers: Vec<StoredServer>,
    /// Each is `(person, app, when it was connected)`.
    pub accounts: Vec<(String, String, Millis)>,
}

#[derive(Clone, PartialEq)]
pub struct StoredServer {
    /// The person whose server it is. Without one, it belongs to the hub.
    pub owner: Option<String>,
    pub name: String,
    pub url: String,
    pub transport: String,
    /// It is an error if it cannot be decrypted.
    pub api_key: Result<Option<String>>,
    pub enabled: bool,
    /// Whether MCP clients get its tools.
    pub relay: bool,
}

impl Connections {
    /// Returns when `person` connected their account of `app`.
    pub fn connected_since(&self, person: &str, app: &str) -> Option<Millis> {
        let (_, _, since) =
            self.accounts.iter().find(|(owner, account_app, _)| owner == person && account_app == app)?;
        Some(*since)
    }
}

impl Store {
    /// This does not create an SQLite database if there is none.
    pub fn connections(&self) -> Result<Connections> {
        if self.sqlite().is_some_and(|sqlite| !sqlite.path().exists()) {
            return Ok(Connections::default());
        }
        let list_servers = "SELECT * FROM servers ORDER BY name";
        let list_accounts = "SELECT person, app, since FROM accounts ORDER BY 1, 2";
        self.read(|db| {
            let servers = db.query_all(list_servers, (), |row| self.read_server(row))?;
            let accounts = db.query_all(list_accounts, (), |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?;
            Ok(Connections { servers, accounts })
        })
    }

    fn read_server(&self, row: &Row) -> Result<StoredServer> {
        let api_key = self.decrypt_api_key(row.get("sealed")?);
        let owner: String = row.get("owner")?;
        Ok(StoredServer {
            owner: if owner.is_empty() { None } else { Some(owner) },
            name: row.get("name")?,
            url: row.get("url")?,
            transport: row.get("transport")?,
            api_key,
            enabled: row.get("enabled")?,
            relay: row.get("relay")?,
        })
    }

    fn decrypt_api_key(&self, sealed: Option<Vec<u8>>) -> Result<Option<String>> {
        let Some(sealed) = sealed else { return Ok(None) };
        let api_key = self.key.decrypt(&sealed)?;
        Ok(Some(String::from_utf8_lossy(&api_key).into_owned()))
    }

    fn encrypt_api_key(&self, server: &StoredServer) -> Result<Option<Vec<u8>>> {
        let Some(api_key) = server.api_key.clone()? else { return Ok(None) };
        self.read(|db| self.key_for_writing(db)?.encrypt(api_key.as_bytes())).map(Some)
    }

    pub fn add_server(&self, by: &Caller, server: &StoredServer) -> Result<()> {
        let StoredServer { owner, name, url, transport, enabled, relay, .. } = server;
        let sealed = self.encrypt_api_key(server)?;
        self.change_access(|db| {
            let insert = "INSERT INTO servers VALUES (coalesce(?, ''), ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING";
            if db.execute(insert, params![owner, name, url, transport, sealed, enabled, relay])? == 0 {
                return Err(Error::invalid(format!("there is a server named \"{name}\" already")));
            }
            audit::insert(db, &AuditRow::action(by, "connector", json!({ "added": name, "owner": owner })))
        })
    }

    /// Replaces a server's address, key and relaying.
    pub fn edit_server(&self, by: &Caller, server: &StoredServer) -> Result<()> {
        let StoredServer { owner, name, url, transport, relay, .. } = server;
        let sealed = self.encrypt_api_key(server)?;
        self.change_access(|db| {
            let update = "UPDATE servers SET url = ?, transport = ?, sealed = ?, relay = ? WHERE owner = coalesce(?, '') AND name = ?";
            if db.execute(update, params![url, transport, sealed, relay, owner, name])? == 0 {
                return Err(Error::invalid(format!("there is no such server as \"{name:.60}\"")));
            }
            audit::insert(db, &AuditRow::action(by, "connector", json!({ "edited": name, "owner": owner, "relay": relay })))
        })
    }

    /// Enables or disables a server, or deletes it if `enabled` is `None`.
    pub fn change_server(&self, by: &Caller, owner: Option<&str>, name: &str, enabled: Option<bool>) -> Result<()> {
        let stored_owner = owner.unwrap_or_default();
        let action = match enabled {
            Some(true) => "enabled",
            Some(false) => "disabled",
            None => "deleted",
        };
        self.change_access(|db| {
            let changed_rows = match enabled {
                Some(enabled) => {
                    let update = "UPDATE servers SET enabled = ? WHERE owner = ? AND name = ?";
                    db.execute(update, (enabled, stored_owner, name))?
                }
                None => db.execute("DELETE FROM servers WHERE owner = ? AND name = ?", [stored_owner, name])?,
            };
            if changed_rows == 0 {
                return Err(Error::invalid(format!("there is no such server as \"{name:.60}\"")));
            }
            audit::insert(db, &AuditRow::action(by, "connector", json!({ action: name, "owner": owner })))
        })
    }

    /// `credentials_key` is the key under which `save_credentials` stored the account's tokens.
    pub fn record_account(&self, by: &Caller, app: &str, credentials_key: &str) -> Result<()> {
        self.change_access(|db| {
            let upsert = "INSERT INTO accounts VALUES (?1, ?2, ?3, ?4)
                          ON CONFLICT (person, app) DO UPDATE SET server = ?3, since = ?4";
            db.execute(upsert, (by.name(), app, digest([credentials_key]), clock::now()))?;
            audit::insert(db, &AuditRow::action(by, "connector", json!({ "connected": app })))
        })
    }

    /// Deletes the account and its tokens.
    pub fn forget_account(&self, by: &Caller, app: &str) -> Result<()> {
        self.change_access(|db| {
            let delete = "DELETE FROM accounts WHERE person = ? AND app = ? RETURNING server";
            let Some(server) = db.query_scalar::<String>(delete, [by.name(), app])? else { return Ok(()) };
            db.execute("DELETE FROM sign_ins WHERE server = ?", [server])?;
            audit::insert(db, &AuditRow::action(by, "connector", json!({ "disconnected": app })))
        })
    }
}
