//! The store's SQL interface on a `rusqlite` connection.

use rusqlite::types::{Assign, ValueRef};
use rusqlite::{ToSql, params_from_iter};

use crate::error::{Error, Result};
use crate::store::sql::{Column, Dialect, Driver, LockMode, Row, RowSource, SqlValue};

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Error::failed(format!("the hub's database cannot be used: {error}"))
    }
}

/// A write transaction has the whole database to itself, so it needs no other locks.
impl Driver for rusqlite::Connection {
    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    fn lock(&self, _: &str, _: &str, _: LockMode) -> Result<()> {
        Ok(())
    }

    fn execute_values(&self, sql: &str, params: &[SqlValue]) -> Result<usize> {
        Ok(self.prepare_cached(sql)?.execute(params_from_iter(params))?)
    }

    fn for_each_row(&self, sql: &str, params: &[SqlValue], visit: &mut dyn FnMut(&Row) -> Result<()>) -> Result<()> {
        let sql = sql.trim_end_matches(" SKIP LOCKED").trim_end_matches(" FOR UPDATE");
        let mut statement = self.prepare_cached(sql)?;
        let mut rows = statement.query(params_from_iter(params))?;
        while let Some(row) = rows.next()? {
            visit(row)?;
        }
        Ok(())
    }
}

impl RowSource for rusqlite::Row<'_> {
    fn value(&self, column: Column) -> Result<ValueRef<'_>> {
        Ok(match column {
            Column::Index(index) => self.get_ref(index)?,
            Column::Name(name) => self.get_ref(name)?,
        })
    }
}

impl ToSql for SqlValue<'_> {
    fn to_sql(&self, target: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Null => target.assign_null(),
            Self::Integer(integer) => integer.to_sql(target),
            Self::Real(real) => real.to_sql(target),
            Self::Text(text) => str::to_sql(text, target),
            Self::Blob(bytes) => <[u8]>::to_sql(bytes, target),
        }
    }
}
