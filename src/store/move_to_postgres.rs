//! Copies a hub's state from SQLite to PostgreSQL. Unlike a restore, it leaves runs and approvals as they are.

use std::sync::Arc;

use super::postgres::Postgres;
use super::sql::Connection;
use super::tables::{self, TABLES, has_rows};
use super::{AuditRow, DatabaseUrl, Store, access_changes, audit, memory_index};
use crate::domain::Caller;
use crate::error::{Error, Result};
use crate::value::json;

/// A replica that has only started has rows in these.
const TABLES_OF_AN_UNUSED_HUB: [&str; 2] = ["key_check", "schedules"];

/// It has the address that the state was copied to.
const MOVED_FILE: &str = "migrated-to";

pub struct MoveReport {
    pub address: String,
    pub open_runs: i64,
    pub pending_approvals: i64,
}

impl Store {
    /// This store must be on SQLite, and is left as it was. On an error, PostgreSQL gets none of the state.
    pub fn move_to_postgres(&self, by: &Caller, url: DatabaseUrl) -> Result<MoveReport> {
        let Some(sqlite) = self.sqlite().filter(|sqlite| sqlite.path().exists()) else {
            return Err(Error::invalid(format!("there is no state to move: {} does not exist", self.location())));
        };
        sqlite.check_integrity()?;
        sqlite.import_audit_files()?;
        // The write lock keeps the state still while it is copied.
        sqlite.transact_on_new_connection(|source| {
            // A run that went on here after the copy would be run again there.
            self.check_not_in_use(source, self.has_server())?;
            self.check_key(source)?;
            let postgres = Postgres::new(url, Arc::default());
            postgres.prepare(|_| Ok(()))?;
            let address = postgres.address();
            postgres.write_bulk(|target| {
                self.copy_into_empty(source, target).map_err(|error| error.about(&address))?;
                audit::insert(target, &AuditRow::action(by, "migrate", json!({})))
            })?;
            _ = std::fs::write(self.folder.join(MOVED_FILE), &address);
            let count = |query| source.query_scalar(query, ()).map(Option::unwrap_or_default);
            Ok(MoveReport {
                address,
                open_runs: count("SELECT count(*) FROM runs WHERE ended IS NULL")?,
                pending_approvals: count("SELECT count(*) FROM approvals WHERE status = 'pending'")?,
            })
        })
    }

    pub(super) fn warn_if_moved(&self) {
        let file = self.folder.join(MOVED_FILE);
        if !self.is_shared()
            && let Ok(address) = std::fs::read_to_string(&file)
        {
            tracing::warn!(
                "this hub is on SQLite, but its state was copied to {address}: \
                 set HUBRUN_DATABASE_URL, or delete {} to stay",
                file.display()
            );
        }
    }

    fn copy_into_empty(&self, source: &Connection, target: &Connection) -> Result<()> {
        access_changes::count_change(target)?;
        tables::lock_all(target)?;
        for (table, _) in TABLES.iter().filter(|(table, _)| !TABLES_OF_AN_UNUSED_HUB.contains(table)) {
            if has_rows(target, table)? {
                return Err(Error::invalid("the database is not empty: a hub has used it")
                    .hint("name a new one; nothing was changed"));
            }
        }
        self.check_key(target)?;
        target.execute("DELETE FROM schedules", ())?;
        tables::copy_all(source, target)?;
        // Their owners are dead, which no other machine could tell.
        target.execute("UPDATE runs SET holder = NULL, lease = NULL WHERE status = 'running'", ())?;
        target.execute("UPDATE schedules SET holder = NULL, lease = NULL", ())?;
        memory_index::rebuild(target)?;
        target.execute(&format!("ANALYZE {}", TABLES.map(|(table, _)| table).join(", ")), ()).map(drop)
    }
}
