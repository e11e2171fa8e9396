//! Running statements.

use rusqlite::types::FromSql;

use super::row::Row;
use super::value::{Params, SqlValue};
use crate::error::Result;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

#[derive(Clone, Copy)]
pub enum LockMode {
    Shared,
    Exclusive,
}

/// What a database has to provide.
pub trait Driver {
    fn dialect(&self) -> Dialect;

    /// Locks a name until the transaction ends.
    fn lock(&self, kind: &str, name: &str, mode: LockMode) -> Result<()>;

    /// Returns the number of rows changed.
    fn execute_values(&self, sql: &str, params: &[SqlValue]) -> Result<usize>;

    fn for_each_row(&self, sql: &str, params: &[SqlValue], visit: &mut dyn FnMut(&Row) -> Result<()>) -> Result<()>;
}

pub type Connection<'a> = dyn Driver + 'a;

impl Connection<'_> {
    /// Returns the number of rows changed.
    pub fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        self.execute_values(sql, &params.values()?)
    }

    pub fn query_all<T>(
        &self,
        sql: &str,
        params: impl Params,
        mut read_row: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.for_each_row(sql, &params.values()?, &mut |row| read_row(row).map(|row| rows.push(row)))?;
        Ok(rows)
    }

    pub fn query_first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read_row: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.query_all(sql, params, read_row)?.into_iter().next())
    }

    /// Returns the first column of the first row.
    pub fn query_scalar<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        self.query_first(sql, params, |row| row.get(0))
    }
}

/// Returns an expression for a string field of a column of JSON text.
pub fn json_field(db: &Connection, column: &str, field: &str) -> String {
    match db.dialect() {
        Dialect::Sqlite => format!("{column} ->> '{field}'"),
        // PostgreSQL refuses JSON that has a NUL anywhere in it.
        Dialect::Postgres => format!(r"replace({column}, '\u0000', '\ufffd')::json ->> '{field}'"),
    }
}
