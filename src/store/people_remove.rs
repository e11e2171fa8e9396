//! Removing a person: everything by which they or their clients could still act ends in one transaction.

use serde::Serialize;

use super::sql::{Connection, json_field};
use super::wake_ups::Topic;
use super::{AuditRow, Run, Store, audit, runs};
use crate::clock;
use crate::domain::{Caller, Principal};
use crate::error::{Error, ErrorKind, Result};
use crate::value::json;

/// The tables and columns in which a person's name shows that the hub knows them.
const NAME_COLUMNS: [(&str, &str); 11] = [
    ("grants", "name"),
    ("tokens", "name"),
    ("identities", "name"),
    ("visits", "person"),
    ("links", "person"),
    ("oauth_grants", "person"),
    ("accounts", "person"),
    ("servers", "owner"),
    ("thoughts", "owner"),
    ("conversations", "owner"),
    ("audit", "caller"),
];

/// How many of each were ended.
#[derive(Serialize)]
pub struct Removal {
    pub permissions: usize,
    pub sessions: usize,
    pub tokens: usize,
    pub clients: usize,
    pub connections: usize,
    pub requests: usize,
    /// The runs that were cancelled. One that has not ended is stopping, or has steps to undo.
    #[serde(skip)]
    pub runs: Vec<Run>,
}

impl Store {
    pub fn is_known_name(&self, name: &str) -> Result<bool> {
        self.import_audit_files()?;
        let searches =
            NAME_COLUMNS.map(|(table, column)| format!("EXISTS (SELECT 1 FROM {table} WHERE {column} = ?1)"));
        let query = format!("SELECT {}", searches.join(" OR "));
        Ok(!name.is_empty() && self.read(|db| db.query_scalar(&query, [name]))? == Some(true))
    }

    pub fn remove_person(&self, by: &Caller, name: &str) -> Result<Removal> {
        if !matches!(Principal::from(name.to_owned()), Principal::Person(_)) {
            return Err(Error::invalid(format!("`{name}` is not a person, so it cannot be removed")));
        }
        let removal = self.change_access(|db| {
            // A sign-in that is in progress locks its link, and a consent its session, so these come first.
            db.execute("UPDATE links SET expires = ?1 WHERE person = ?2 AND expires > ?1", (clock::now(), name))?;
            let sessions = db.execute("DELETE FROM visits WHERE person = ?", [name])?;
            retire_name(db, name)?;
            db.execute("DELETE FROM messaging_tasks WHERE person = ?", [name])?;
            let revoke_tokens = "UPDATE tokens SET revoked = ? WHERE name = ? AND revoked IS NULL";
            let removal = Removal {
                permissions: db.execute("DELETE FROM grants WHERE name = ?", [name])?,
                sessions,
                tokens: db.execute(revoke_tokens, (clock::now(), name))?,
                clients: db.execute("DELETE FROM oauth_grants WHERE person = ?", [name])?,
                connections: delete_connections(db, name)?,
                requests: withdraw_requests(db, name)?,
                runs: self.cancel_runs_of(db, by, name)?,
            };
            let mut details = json!(removal);
            details["name"] = name.into();
            details["runs"] = removal.runs.iter().map(|run| run.id.clone()).collect();
            audit::insert(db, &AuditRow::action(by, "people-remove", details))?;
            Ok(removal)
        })?;
        self.wake(Topic::Runs);
        Ok(removal)
    }

    fn cancel_runs_of(&self, db: &Connection, by: &Caller, name: &str) -> Result<Vec<Run>> {
        let reason = Error::new(ErrorKind::Cancelled, format!("cancelled by {}, who removed its caller", by.name()));
        let cancel = |id: &String| {
            let run = runs::lock(db, id)?;
            // A child has ended with its parent.
            if run.ended.is_none() {
                self.cancel_in(db, &run, &reason)?;
            }
            runs::load(db, id)
        };
        open_runs_of(db, name)?.iter().map(cancel).collect()
    }
}

/// Returns their ids, with parents before their children.
pub(super) fn open_runs_of(db: &Connection, name: &str) -> Result<Vec<String>> {
    let caller = json_field(db, "caller", "name");
    let query = format!("SELECT id FROM runs WHERE ended IS NULL AND {caller} = ? ORDER BY rowid");
    db.query_all(&query, [name], |row| row.get(0))
}

/// The name stays tied to its subject, or to none, so that a later account with the address does not get their memories.
fn retire_name(db: &Connection, name: &str) -> Result<()> {
    let retire = "INSERT INTO identities VALUES (?1, '', ?1, ?1, '[]', 0)
                  ON CONFLICT (name) DO UPDATE SET group_names = '[]', signed_in = 0";
    if name.contains('@') {
        db.execute(retire, [name])?;
    }
    Ok(())
}

fn delete_connections(db: &Connection, name: &str) -> Result<usize> {
    db.execute("DELETE FROM sign_ins WHERE server IN (SELECT server FROM accounts WHERE person = ?)", [name])?;
    let accounts = db.execute("DELETE FROM accounts WHERE person = ?", [name])?;
    Ok(accounts + db.execute("DELETE FROM servers WHERE owner = ?", [name])?)
}

/// Their conversations no longer wait, so no agent goes on in their name.
fn withdraw_requests(db: &Connection, name: &str) -> Result<usize> {
    db.execute("DELETE FROM held_calls WHERE conversation IN (SELECT key FROM conversations WHERE owner = ?)", [name])?;
    let close = format!(
        "UPDATE approvals SET status = 'closed' WHERE spent = 0 AND expires > ?
         AND (status = 'pending' OR (status = 'approved' AND run IS NULL)) AND {} = ?",
        json_field(db, "caller", "name")
    );
    db.execute(&close, (clock::now(), name))
}
