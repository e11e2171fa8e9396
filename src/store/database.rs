//! Reads and transactions, on whichever database the hub has.

use std::sync::Arc;

use super::Store;
use super::postgres::Postgres;
use super::sql::{Connection, Dialect};
use super::sqlite::Sqlite;
use super::wake_ups::Topic;
use crate::error::Result;

pub(super) enum Database {
    Sqlite(Box<Sqlite>),
    Postgres(Arc<Postgres>),
}

impl Store {
    pub(super) fn sqlite(&self) -> Option<&Sqlite> {
        if let Database::Sqlite(sqlite) = &self.database { Some(sqlite) } else { None }
    }

    pub(super) fn postgres(&self) -> Option<&Arc<Postgres>> {
        if let Database::Postgres(postgres) = &self.database { Some(postgres) } else { None }
    }

    /// Returns whether replicas on other machines may use the database too.
    pub fn is_shared(&self) -> bool {
        self.postgres().is_some()
    }

    pub(super) fn dialect(&self) -> Dialect {
        if self.sqlite().is_some() { Dialect::Sqlite } else { Dialect::Postgres }
    }

    /// Returns the database. PostgreSQL is migrated on first use, and refuses a key that is not the hub's.
    pub(super) fn prepared_database(&self) -> Result<&Database> {
        if let Some(postgres) = self.postgres() {
            postgres.prepare(|db| self.key_for_writing(db).map(drop))?;
        }
        Ok(&self.database)
    }

    /// Runs `work` outside any transaction.
    pub(super) fn read<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        match self.prepared_database()? {
            Database::Sqlite(sqlite) => sqlite.with_connection(|db| work(db)),
            Database::Postgres(postgres) => postgres.with_session(|session| work(session)),
        }
    }

    /// Like `read`, for work that may take long and must not keep others waiting.
    pub(super) fn read_bulk<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        match self.prepared_database()? {
            Database::Sqlite(sqlite) => work(&sqlite.connect()?),
            Database::Postgres(postgres) => {
                postgres.with_session(|session| session.transact_bulk("BEGIN READ ONLY", || work(session)))
            }
        }
    }

    /// Runs `work` in one transaction. It survives a crash of the process. On SQLite, a power cut may lose the latest.
    pub(super) fn write<T>(&self, work: impl Fn(&Connection) -> Result<T>) -> Result<T> {
        self.transact(false, work)
    }

    /// Runs `work` in one transaction, which is on the disk before this returns.
    pub(super) fn write_synced<T>(&self, work: impl Fn(&Connection) -> Result<T>) -> Result<T> {
        self.transact(true, work)
    }

    /// Like `write_synced`, but SQLite also overwrites what it deletes or replaces.
    pub(super) fn write_erasing<T>(&self, work: impl Fn(&Connection) -> Result<T>) -> Result<T> {
        self.write_synced(|db| {
            if db.dialect() == Dialect::Postgres {
                return work(db);
            }
            db.query_scalar::<bool>("PRAGMA secure_delete = true", ())?;
            let result = work(db)?;
            db.query_scalar::<bool>("PRAGMA secure_delete = false", ())?;
            Ok(result)
        })
    }

    /// `work` may run more than once, and must use no connection but the one that it is given.
    pub(super) fn transact<T>(&self, synced: bool, work: impl Fn(&Connection) -> Result<T>) -> Result<T> {
        match self.prepared_database()? {
            Database::Sqlite(sqlite) => sqlite.transact(synced, work),
            Database::Postgres(postgres) => postgres.with_session(|session| session.transact(|session| work(session))),
        }
    }

    /// Like `write_synced`, for work that may take long.
    pub(super) fn write_bulk<T>(&self, work: impl Fn(&Connection) -> Result<T>) -> Result<T> {
        match self.prepared_database()? {
            Database::Sqlite(sqlite) => sqlite.transact_on_new_connection(work),
            Database::Postgres(postgres) => postgres.write_bulk(work),
        }
    }

    /// Call this after a commit. On SQLite it wakes only this process.
    pub(super) fn wake(&self, topic: Topic) {
        self.wake_ups.wake(topic);
        if let Some(postgres) = self.postgres() {
            postgres.notify(topic);
        }
    }
}
