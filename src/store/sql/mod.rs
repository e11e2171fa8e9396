//! The SQL interface that the store is written against, so that one set of statements serves every database.
//!
//! - [`Connection`] runs statements. A parameter is written `?`, or `?N` by number.
//! - [`Row`] is one row of a result.
//! - [`SqlValue`] is a parameter. Its types are SQLite's, so a boolean is the integer 0 or 1.

mod connection;
mod row;
mod value;

pub(super) use connection::{Connection, Driver};
pub(super) use row::{Column, Row, RowSource, json_column};
pub(super) use value::{Json, SqlValue, ToSqlValue, params, string_enum};
