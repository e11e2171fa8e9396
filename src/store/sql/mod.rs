//! The SQL interface that the store is written against, so that one set of statements serves every database.
//!
//! - [`Connection`] runs statements. A parameter is written `?`, or `?N` by number.
//!   A query may end in `FOR UPDATE` or `FOR UPDATE SKIP LOCKED`.
//! - [`Row`] is one row of a result.
//! - [`SqlValue`] is a parameter. Its types are SQLite's, so a boolean is the integer 0 or 1.
//!
//! Write transactions may run at the same time, and each statement sees what others have committed. So one that
//! decides by what it reads must lock that first: a row with `FOR UPDATE`, and anything else with [`Driver::lock`].

mod conditions;
mod connection;
mod row;
mod value;

pub(super) use conditions::Conditions;
pub(super) use connection::{Connection, Dialect, Driver, LockMode, json_field};
pub(super) use row::{Column, Row, RowSource, json_column};
pub(super) use value::{Json, Params, SqlValue, ToSqlValue, params, string_enum};
