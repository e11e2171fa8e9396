//! Helpers over `rusqlite`: cached statements, JSON columns, and enums that are stored as text.

use std::time::Duration;

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, Params, Row, ToSql};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

/// How long a statement waits for another connection's lock.
pub(super) const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Error::failed(format!("the hub's database cannot be used: {error}"))
    }
}

/// Prepares, caches and runs a statement in one call.
pub(super) trait Statements {
    /// Returns the number of rows changed.
    fn execute_cached(&self, sql: &str, params: impl Params) -> Result<usize>;

    fn query_all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read_row: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>>;

    fn query_first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read_row: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.query_all(sql, params, read_row)?.into_iter().next())
    }

    /// Returns the first column of the first row.
    fn query_scalar<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        self.query_first(sql, params, |row| row.get(0))
    }
}

impl Statements for Connection {
    fn execute_cached(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.prepare_cached(sql)?.execute(params)?)
    }

    fn query_all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read_row: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.prepare_cached(sql)?.query_map(params, read_row)?.collect::<Result<_, _>>()?)
    }
}

/// A column of JSON text.
pub(super) struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, target: Assign) -> rusqlite::Result<()> {
        let text =
            serde_json::to_string(&self.0).map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
        text.to_sql(target)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let text = value.as_str_or_null()?.unwrap_or("null");
        serde_json::from_str(text).map(Self).map_err(FromSqlError::other)
    }
}

pub(super) fn json_column<T: DeserializeOwned>(row: &Row, column: &str) -> rusqlite::Result<T> {
    row.get::<_, Json<T>>(column).map(|json| json.0)
}

/// Declares an enum that is the same lower-case string in the database, in JSON and on the screen.
macro_rules! string_enum {
    (
        $(#[$attribute:meta])*
        $name:ident { $($(#[$variant_attribute:meta])* $variant:ident = $text:literal),+ $(,)? }
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
        pub enum $name {
            $($(#[$variant_attribute])* #[serde(rename = $text)] $variant),+
        }

        impl $name {
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text),+
                }
            }
        }

        impl rusqlite::ToSql for $name {
            fn to_sql(&self, target: rusqlite::types::Assign) -> rusqlite::Result<()> {
                self.as_str().to_sql(target)
            }
        }

        impl rusqlite::types::FromSql for $name {
            fn column_result(value: rusqlite::types::ValueRef<'_>) -> rusqlite::types::FromSqlResult<Self> {
                match value.as_str()? {
                    $($text => Ok(Self::$variant),)+
                    _ => Err(rusqlite::types::FromSqlError::InvalidType),
                }
            }
        }
    };
}
pub(super) use string_enum;
