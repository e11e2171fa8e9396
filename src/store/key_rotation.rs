//! Moves a hub to another key, in one transaction.

use super::crash_point::crash_point;
use super::sql::{Connection, Dialect, SqlValue};
use super::{AuditRow, Store, audit, key_check, tables};
use crate::domain::Caller;
use crate::error::Result;
use crate::secrets::EncryptionKey;
use crate::value::json;

struct SealedColumn {
    table: &'static str,
    column: &'static str,
    primary_key: &'static [&'static str],
}

const fn sealed(table: &'static str, primary_key: &'static [&'static str]) -> SealedColumn {
    SealedColumn { table, column: "sealed", primary_key }
}

const SEALED_COLUMNS: [SealedColumn; 9] = [
    sealed("conversation_messages", &["id"]),
    sealed("held_calls", &["conversation", "waits_for"]),
    sealed("kept_values", &["key"]),
    sealed("runs", &["id"]),
    SealedColumn { table: "runs", column: "value_sealed", primary_key: &["id"] },
    sealed("servers", &["owner", "name"]),
    sealed("sign_ins", &["server"]),
    sealed("signals", &["id"]),
    sealed("steps", &["run", "position", "branch"]),
];
/// `replica_messages` is left out, since only a replica that is running now could take one.
const POSTGRES_SEALED_COLUMNS: [SealedColumn; 1] = [sealed("transient", &["key"])];

#[derive(Default)]
pub struct RotationReport {
    /// Whether the hub had the new key before.
    pub was_current: bool,
    pub reencrypted: usize,
    /// The values that neither key opens, which are left as they are.
    pub unreadable: usize,
}

impl Store {
    /// Encrypts everything with `new_key`. It may be repeated, since whoever was interrupted cannot know if it ended.
    pub fn rotate_key(&self, by: &Caller, new_key: &EncryptionKey) -> Result<RotationReport> {
        if let Some(postgres) = self.postgres() {
            // Otherwise the old key would be refused once the rotation has been committed.
            postgres.prepare(|_| Ok(()))?;
        }
        self.prepare()?;
        let has_server = self.has_server();
        let report = self.write_bulk(|db| {
            tables::lock_all(db)?;
            let is_postgres = db.dialect() == Dialect::Postgres;
            if !is_postgres {
                db.query_scalar::<bool>("PRAGMA secure_delete = true", ())?;
            }
            let mut report = RotationReport { was_current: key_check::is_recorded(db, new_key)?, ..Default::default() };
            if !report.was_current {
                self.check_not_in_use(db, has_server)?;
                self.replace_recorded_key(db, new_key)?;
                audit::insert(db, &AuditRow::action(by, "key-rotate", json!({})))?;
            }
            for column in SEALED_COLUMNS.iter().chain(POSTGRES_SEALED_COLUMNS.iter().filter(|_| is_postgres)) {
                self.reencrypt(db, column, new_key, &mut report)?;
            }
            Ok(report)
        })?;
        crash_point();
        Ok(report)
    }

    /// It has one value in memory at a time, since each may be large.
    fn reencrypt(
        &self,
        db: &Connection,
        SealedColumn { table, column, primary_key }: &SealedColumn,
        new_key: &EncryptionKey,
        report: &mut RotationReport,
    ) -> Result<()> {
        let list = format!("SELECT {} FROM {table} WHERE {column} IS NOT NULL", primary_key.join(", "));
        let is_this_row = primary_key.join(" = ? AND ") + " = ?";
        let select = format!("SELECT {column} FROM {table} WHERE {is_this_row}");
        let update = format!("UPDATE {table} SET {column} = ? WHERE {is_this_row}");
        let rows: Vec<Vec<SqlValue>> =
            db.query_all(&list, (), |row| (0..primary_key.len()).map(|index| row.get(index)).collect())?;
        for row_key in rows {
            let mut sealed = Vec::new();
            db.for_each_row(&select, &row_key, &mut |row| row.get(0).map(|value| sealed = value))?;
            if new_key.decrypt(&sealed).is_ok() {
                continue;
            }
            let Ok(plaintext) = self.key.decrypt(&sealed) else {
                report.unreadable += 1;
                continue;
            };
            let values = [vec![SqlValue::Blob(new_key.encrypt(&plaintext)?.into())], row_key].concat();
            report.reencrypted += db.execute_values(&update, &values)?;
            crash_point();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::sqlite::migrations::migrate;

    #[test]
    fn every_sealed_column_is_listed() {
        let mut db = rusqlite::Connection::open_in_memory().unwrap();
        migrate(&mut db).unwrap();
        let query = "SELECT tables.name || '.' || columns.name
                     FROM pragma_table_list AS tables, pragma_table_info(tables.name) AS columns
                     WHERE columns.name LIKE '%sealed' AND tables.name != 'key_check' ORDER BY 1";
        let in_schema: Vec<String> = Connection::query_all(&db, query, (), |row| row.get(0)).unwrap();
        assert_eq!(in_schema, SEALED_COLUMNS.map(|it| format!("{}.{}", it.table, it.column)));
    }
}
