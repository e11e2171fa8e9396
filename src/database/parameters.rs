//! A script's values as a statement's parameters. Each is bound as text, which the server reads as the parameter's type.

use std::error::Error as StdError;

use tokio_postgres::types::private::BytesMut;
use tokio_postgres::types::{Format, IsNull, Kind, ToSql, Type, to_sql_checked};

use crate::clock;
use crate::error::{Error, Result};
use crate::value::{self, List, Value};

/// `None` is NULL.
#[derive(Debug)]
pub struct Parameter(Option<String>);

pub fn bind(values: &Value, types: &[Type]) -> Result<Vec<Parameter>> {
    let Ok(values) = value::decode::<Option<List<Value>>>(values.clone()) else {
        return Err(Error::failed("the values must be a list, for `$1`, `$2` and so on"));
    };
    let List(values) = values.unwrap_or_default();
    if values.len() != types.len() {
        return Err(Error::failed(format!("the statement takes {} values, and got {}", types.len(), values.len()))
            .hint("write parameters as `$1`, `$2` and so on, outside quotes; in Lua, NULL is `json.null`"));
    }
    for (value, kind) in values.iter().zip(types) {
        if !matches!(*kind, Type::BYTEA | Type::BYTEA_ARRAY) {
            value::ensure_no_bytes(value)?;
        }
    }
    Ok(values.iter().zip(types).map(|(value, kind)| Parameter(to_text(value, kind))).collect())
}

fn to_text(value: &Value, kind: &Type) -> Option<String> {
    match (value, kind.kind()) {
        (Value::Null, _) => None,
        (_, Kind::Domain(base)) => to_text(value, base),
        (Value::Array(items), Kind::Array(item_kind)) => Some(array_literal(items, item_kind)),
        // Lua's empty table.
        (Value::Object(fields), Kind::Array(_)) if fields.is_empty() => Some("{}".into()),
        // Seconds since 1970, as from `ctx.now()`.
        (Value::Number(seconds), _) if matches!(*kind, Type::TIMESTAMPTZ | Type::TIMESTAMP) => {
            Some(clock::format((seconds.as_f64()? * 1000.0).round() as i64))
        }
        _ if *kind == Type::BYTEA => {
            let bytes = value::marked_bytes(value).unwrap_or_else(|| value::text(value).as_bytes().to_vec());
            Some(format!("\\x{}", hex::encode(bytes)))
        }
        _ => Some(value::text(value).into_owned()),
    }
}

fn array_literal(items: &[Value], item_kind: &Type) -> String {
    let literal = |item: &Value| match item {
        Value::Array(inner) if !matches!(*item_kind, Type::JSON | Type::JSONB) => array_literal(inner, item_kind),
        _ => match to_text(item, item_kind) {
            Some(text) => format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")),
            None => "NULL".to_owned(),
        },
    };
    format!("{{{}}}", items.iter().map(literal).collect::<Vec<_>>().join(","))
}

impl ToSql for Parameter {
    fn to_sql(&self, _: &Type, output: &mut BytesMut) -> Result<IsNull, Box<dyn StdError + Sync + Send>> {
        let Some(text) = &self.0 else { return Ok(IsNull::Yes) };
        output.extend_from_slice(text.as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}
