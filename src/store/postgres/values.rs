//! The store's statements, parameters and rows in PostgreSQL's terms.

use std::borrow::Cow;
use std::fmt::Write;

use rusqlite::types::{Value, ValueRef};
use tokio_postgres::types::{ToSql, Type};

use crate::error::{Context, Error, Result};
use crate::store::sql::{Column, RowSource, SqlValue};

/// PostgreSQL's `text` cannot contain NUL. These replacements keep both the order of strings and their prefixes.
const ESCAPE: char = '\u{1}';
const ESCAPED_NUL: &str = "\u{1}\u{1}";
const ESCAPED_ESCAPE: &str = "\u{1}\u{2}";

fn escape(text: &str) -> String {
    if !text.contains(['\0', ESCAPE]) {
        return text.to_owned();
    }
    text.replace(ESCAPE, ESCAPED_ESCAPE).replace('\0', ESCAPED_NUL)
}

fn unescape(text: &str) -> String {
    if !text.contains(ESCAPE) {
        return text.to_owned();
    }
    text.replace(ESCAPED_NUL, "\0").replace(ESCAPED_ESCAPE, "\u{1}")
}

/// Turns `?` and `?N` into `$N`.
pub fn with_numbered_placeholders(sql: &str) -> Cow<'_, str> {
    let Some((start, rest)) = sql.split_once('?') else { return sql.into() };
    let mut numbered = start.to_owned();
    for (index, after) in rest.split('?').enumerate() {
        numbered.push('$');
        if !after.starts_with(|next: char| next.is_ascii_digit()) {
            _ = write!(numbered, "{}", index + 1);
        }
        numbered.push_str(after);
    }
    numbered.into()
}

/// A parameter with its type. Stating types saves preparing the statement, which pgbouncer would not keep.
pub type Param = (Box<dyn ToSql + Send + Sync>, Type);

pub fn to_param(value: &SqlValue) -> Param {
    match value {
        // The server infers the type.
        SqlValue::Null => (Box::new(None::<String>), Type::UNKNOWN),
        SqlValue::Integer(integer) => (Box::new(*integer), Type::INT8),
        SqlValue::Real(real) => (Box::new(*real), Type::FLOAT8),
        SqlValue::Text(text) => (Box::new(escape(text)), Type::TEXT),
        SqlValue::Blob(bytes) => (Box::new(bytes.to_vec()), Type::BYTEA),
    }
}

/// Returns an array for each column of `rows`, so that one statement can write them all with `unnest`.
pub fn to_arrays<'a>(rows: impl Iterator<Item = &'a [SqlValue<'a>]> + Clone, types: &[Type]) -> Vec<Param> {
    let column = |(index, array_type): (usize, &Type)| -> Param {
        let values = rows.clone().map(|row| row[index].as_ref());
        let array: Box<dyn ToSql + Send + Sync> = match *array_type {
            Type::INT8_ARRAY => Box::new(Vec::from_iter(values.map(|value| value.as_i64().ok()))),
            Type::FLOAT8_ARRAY => Box::new(Vec::from_iter(values.map(|value| value.as_f64().ok()))),
            Type::BYTEA_ARRAY => Box::new(Vec::from_iter(values.map(|value| value.as_blob().ok().map(<[u8]>::to_vec)))),
            _ => Box::new(Vec::from_iter(values.map(|value| value.as_str().ok().map(escape)))),
        };
        (array, array_type.clone())
    };
    types.iter().enumerate().map(column).collect()
}

pub struct DecodedRow<'a> {
    columns: &'a [tokio_postgres::Column],
    values: Vec<Value>,
}

impl<'a> DecodedRow<'a> {
    pub fn new(row: &'a tokio_postgres::Row) -> Result<Self> {
        let values = (0..row.len()).map(|index| decode(row, index)).collect::<Result<_, _>>();
        Ok(Self { columns: row.columns(), values: values.context(|| "the hub's database has a damaged value")? })
    }
}

fn decode(row: &tokio_postgres::Row, index: usize) -> Result<Value, tokio_postgres::Error> {
    Ok(match *row.columns()[index].type_() {
        Type::BOOL => row.try_get::<_, Option<bool>>(index)?.into(),
        Type::INT4 => row.try_get::<_, Option<i32>>(index)?.into(),
        Type::INT8 => row.try_get::<_, Option<i64>>(index)?.into(),
        Type::FLOAT8 => row.try_get::<_, Option<f64>>(index)?.into(),
        Type::BYTEA => row.try_get::<_, Option<Vec<u8>>>(index)?.into(),
        Type::TEXT => row.try_get::<_, Option<&str>>(index)?.map(unescape).into(),
        // Such as a `tsvector`, which only queries use.
        _ => Value::Null,
    })
}

impl RowSource for DecodedRow<'_> {
    fn value(&self, column: Column) -> Result<ValueRef<'_>> {
        let index = match column {
            Column::Index(index) => Some(index),
            Column::Name(name) => self.columns.iter().position(|column| column.name() == name),
        };
        let value = index.and_then(|index| self.values.get(index));
        value.map(ValueRef::from).ok_or_else(|| Error::failed(format!("the hub's database lacks a column: {column:?}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaping_keeps_each_text_its_order_and_its_prefixes() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = || (0..random.usize(..6)).map(|_| ['\0', '\u{1}', '\u{2}', 'é'][random.usize(..4)]).collect();
        for _ in 0..5000 {
            let (a, b): (String, String) = (text(), text());
            assert!(!escape(&a).contains('\0'));
            assert_eq!(unescape(&escape(&a)), a);
            assert_eq!(escape(&a).cmp(&escape(&b)), a.cmp(&b));
            assert_eq!(escape(&a).starts_with(&escape(&b)), a.starts_with(&b));
        }
    }

    #[test]
    fn placeholders_get_their_numbers() {
        assert_eq!(with_numbered_placeholders("VALUES (?, ?) LIMIT ?"), "VALUES ($1, $2) LIMIT $3");
        assert_eq!(with_numbered_placeholders("a = ?2 OR ?2 = ?10"), "a = $2 OR $2 = $10");
    }
}
