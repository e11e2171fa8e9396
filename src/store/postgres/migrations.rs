//! The database's format version, and the migrations that bring an older database up to date.

use super::session::Session;
use crate::error::{Error, Result};
use crate::store::format;
use crate::store::sql::{Connection, LockMode};

/// Each with the format that it leads to. A released migration is never edited.
const MIGRATIONS: [(usize, &str); 1] = [(2, include_str!("migrations/2.sql"))];
const _: () = assert!(MIGRATIONS[MIGRATIONS.len() - 1].0 == format::VERSION);
/// For `pg_current_snapshot`.
const MIN_SERVER_VERSION: i64 = 13;

/// Applies the missing migrations, unless `check` then fails. Of processes that start together, one does the work.
pub fn migrate(session: &Session, check: impl FnOnce(&Connection) -> Result<()>) -> Result<()> {
    let db: &Connection = session;
    if format_version(db)? == format::VERSION {
        return check(db);
    }
    check_server(db)?;
    session.transact_bulk("BEGIN ISOLATION LEVEL READ COMMITTED", || {
        db.lock("migration", "", LockMode::Exclusive)?;
        let applied = format_version(db)?;
        for (_, migration) in MIGRATIONS.iter().filter(|(version, _)| *version > applied) {
            session.run_script(migration)?;
        }
        db.execute("UPDATE hubrun_format SET version = ?", [format::VERSION as i64])?;
        check(db)
    })
}

/// It is 0 for an empty database. Fails if the database is from a newer hubrun.
fn format_version(db: &Connection) -> Result<usize> {
    let has_table = "SELECT true FROM pg_tables WHERE tablename = 'hubrun_format' AND schemaname = current_schema()";
    if db.query_scalar::<bool>(has_table, ())?.is_none() {
        return Ok(0);
    }
    format::check_readable(db.query_scalar::<u32>("SELECT version FROM hubrun_format", ())?.unwrap_or(0) as usize)
}

fn check_server(db: &Connection) -> Result<()> {
    let version = db.query_scalar("SELECT current_setting('server_version_num')::int / 10000", ())?.unwrap_or(0);
    if MIN_SERVER_VERSION > version {
        return Err(Error::invalid(format!("hubrun needs PostgreSQL {MIN_SERVER_VERSION} or later, not {version}")));
    }
    let encoding: String = db.query_scalar("SELECT current_setting('server_encoding')", ())?.unwrap_or_default();
    if encoding != "UTF8" {
        return Err(Error::invalid(format!("the database's encoding is {encoding}, and hubrun needs UTF8"))
            .hint("create one with `createdb --encoding UTF8 --template template0`"));
    }
    Ok(())
}
