//! A `WHERE` clause that is built from the filters that someone has filled in.

use std::fmt;

use super::connection::Dialect;
use super::value::{Params, SqlValue, ToSqlValue};
use crate::error::Result;

/// It displays as its SQL, and is its own parameters.
#[derive(Clone, Default)]
pub struct Conditions {
    sql: String,
    params: Vec<SqlValue<'static>>,
}

impl Conditions {
    pub fn add_sql(&mut self, sql: &str) {
        self.sql += &format!(" AND {sql}");
    }

    /// Adds `sql` with `value` for each `?`, unless there is no value.
    pub fn add(&mut self, sql: &str, value: Option<impl ToSqlValue>) -> Result<()> {
        let Some(value) = value else { return Ok(()) };
        self.add_sql(sql);
        self.params.extend(std::iter::repeat_n(value.to_sql_value()?.into_owned(), sql.matches('?').count()));
        Ok(())
    }

    /// One of `columns` must contain `text`. Case is ignored, on SQLite only for ASCII letters.
    pub fn add_search(&mut self, dialect: Dialect, columns: &[&str], text: Option<&str>) -> Result<()> {
        let like = if dialect == Dialect::Sqlite { "LIKE" } else { "ILIKE" };
        let searches: Vec<_> = columns.iter().map(|column| format!("{column} {like} ? ESCAPE '!'")).collect();
        let pattern = text.map(|text| format!("%{}%", text.replace('!', "!!").replace('%', "!%").replace('_', "!_")));
        self.add(&format!("({})", searches.join(" OR ")), pattern)
    }
}

impl fmt::Display for Conditions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "true{}", self.sql)
    }
}

impl Params for &Conditions {
    fn values(&self) -> Result<Vec<SqlValue<'_>>> {
        Ok(self.params.clone())
    }
}
