//! Reading the columns of a result.

use rusqlite::types::{FromSql, ValueRef};
use serde::de::DeserializeOwned;

use super::value::Json;
use crate::error::{Context, Result};

#[derive(Clone, Copy, Debug)]
pub enum Column<'a> {
    Index(usize),
    Name(&'a str),
}

impl From<usize> for Column<'_> {
    fn from(index: usize) -> Self {
        Self::Index(index)
    }
}

impl<'a> From<&'a str> for Column<'a> {
    fn from(name: &'a str) -> Self {
        Self::Name(name)
    }
}

pub trait RowSource {
    fn value(&self, column: Column) -> Result<ValueRef<'_>>;
}

pub type Row<'a> = dyn RowSource + 'a;

impl Row<'_> {
    pub fn get<'a, T: FromSql>(&self, column: impl Into<Column<'a>>) -> Result<T> {
        let column = column.into();
        T::column_result(self.value(column)?).context(|| format!("the hub's database has a damaged value: {column:?}"))
    }
}

pub fn json_column<T: DeserializeOwned>(row: &Row, column: &str) -> Result<T> {
    row.get::<Json<T>>(column).map(|json| json.0)
}
