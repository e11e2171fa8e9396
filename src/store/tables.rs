//! Copying the hub's tables from one database to another, for backups and for a move to PostgreSQL.

use super::sql::{Connection, Dialect, Row, SqlValue};
use crate::error::Result;

/// Every table with state, and what its rows are copied in the order of.
pub(super) const TABLES: [(&str, &str); 31] = [
    ("key_check", "id"),
    ("audit", "id"),
    ("grants", "name"),
    ("tokens", "created"),
    ("approvals", "rowid"),
    ("kept_values", "key"),
    ("pinned", "hash"),
    ("runs", "rowid"),
    ("steps", "run, position"),
    ("schedules", "flow"),
    ("sign_ins", "server"),
    ("thoughts", "seq"),
    ("servers", "owner"),
    ("accounts", "person"),
    ("links", "hash"),
    ("visits", "hash"),
    ("token_usage", "id"),
    ("conversations", "key"),
    ("conversation_messages", "seq"),
    ("held_calls", "created"),
    ("waits", "rowid"),
    ("signals", "rowid"),
    ("idempotency_keys", "key"),
    ("identities", "name"),
    ("oauth_clients", "id"),
    ("oauth_grants", "id"),
    ("oauth_tokens", "hash"),
    ("messaging_tasks", "seq"),
    ("messaging_threads", "conversation"),
    ("messaging_requests", "id"),
    ("messaging_windows", "id"),
];
const MAX_BATCH_ROWS: usize = 200;
const MAX_BATCH_BYTES: usize = 8 << 20;

/// Adds the rows that `to` does not have yet. One of the two must be SQLite, and both must be in a transaction.
pub(super) fn copy_all(from: &Connection, to: &Connection) -> Result<()> {
    let sqlite = if from.dialect() == Dialect::Sqlite { from } else { to };
    for (table, order) in TABLES {
        // The database that gets the rows numbers them.
        let list_columns = "SELECT name FROM pragma_table_info(?) WHERE name != 'seq'";
        let columns: Vec<String> = sqlite.query_all(list_columns, [table], |row| row.get(0))?;
        let mut batch = Batch { to, table, columns: &columns, values: Vec::new(), bytes: 0 };
        let query = format!("SELECT {} FROM {table} ORDER BY {order}", columns.join(", "));
        stream_rows(from, &query, &mut |row| batch.add(row))?;
        batch.flush()?;
    }
    Ok(())
}

/// Makes other writers wait until the transaction ends.
pub(super) fn lock_all(db: &Connection) -> Result<()> {
    if db.dialect() == Dialect::Postgres {
        db.execute(&format!("LOCK TABLE {} IN EXCLUSIVE MODE", TABLES.map(|(table, _)| table).join(", ")), ())?;
    }
    Ok(())
}

pub(super) fn has_rows(db: &Connection, table: &str) -> Result<bool> {
    Ok(db.query_scalar::<bool>(&format!("SELECT true FROM {table} LIMIT 1"), ())?.is_some())
}

/// Visits the rows without having them all in memory.
fn stream_rows(db: &Connection, query: &str, visit: &mut dyn FnMut(&Row) -> Result<()>) -> Result<()> {
    if db.dialect() == Dialect::Sqlite {
        return db.for_each_row(query, &[], visit);
    }
    db.execute(&format!("DECLARE copied NO SCROLL CURSOR FOR {query}"), ())?;
    while !db.query_all(&format!("FETCH {MAX_BATCH_ROWS} FROM copied"), (), &mut *visit)?.is_empty() {}
    db.execute("CLOSE copied", ()).map(drop)
}

struct Batch<'a> {
    to: &'a Connection<'a>,
    table: &'a str,
    columns: &'a [String],
    values: Vec<SqlValue<'static>>,
    bytes: usize,
}

impl Batch<'_> {
    fn add(&mut self, row: &Row) -> Result<()> {
        for index in 0..self.columns.len() {
            let value: SqlValue = row.get(index)?;
            self.bytes += value.as_ref().as_bytes().map_or(0, <[u8]>::len);
            self.values.push(value);
        }
        if self.rows() < MAX_BATCH_ROWS && self.bytes < MAX_BATCH_BYTES { Ok(()) } else { self.flush() }
    }

    fn rows(&self) -> usize {
        self.values.len() / self.columns.len()
    }

    fn flush(&mut self) -> Result<()> {
        if self.values.is_empty() {
            return Ok(());
        }
        let row = format!("({})", vec!["?"; self.columns.len()].join(", "));
        let (table, columns, rows) = (self.table, self.columns.join(", "), vec![row; self.rows()].join(", "));
        let insert = format!("INSERT INTO {table} ({columns}) VALUES {rows} ON CONFLICT DO NOTHING");
        self.bytes = 0;
        self.to.execute_values(&insert, &std::mem::take(&mut self.values)).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::sqlite::migrations::migrate;

    #[test]
    fn every_table_is_copied_unless_it_describes_only_its_own_database() {
        let mut db = rusqlite::Connection::open_in_memory().unwrap();
        migrate(&mut db).unwrap();
        let query = "SELECT name FROM pragma_table_list WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY name";
        let mut left_out: Vec<String> = Connection::query_all(&db, query, (), |row| row.get(0)).unwrap();
        left_out.retain(|name| TABLES.iter().all(|(table, _)| table != name));
        assert_eq!(left_out, ["audit_files", "call_counts", "call_counts_cursor", "changes"]);
    }
}
