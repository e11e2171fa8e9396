//! Rust values as parameters, with JSON columns and enums that are stored as text.

use std::borrow::Cow;

use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Context, Result};

#[derive(Clone, Debug)]
pub enum SqlValue<'a> {
    Null,
    Integer(i64),
    Real(f64),
    Text(Cow<'a, str>),
    Blob(Cow<'a, [u8]>),
}

impl SqlValue<'_> {
    pub fn as_ref(&self) -> ValueRef<'_> {
        match self {
            Self::Null => ValueRef::Null,
            Self::Integer(integer) => ValueRef::Integer(*integer),
            Self::Real(real) => ValueRef::Real(*real),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Blob(bytes) => ValueRef::Blob(bytes),
        }
    }

    pub fn into_owned(self) -> SqlValue<'static> {
        match self {
            Self::Null => SqlValue::Null,
            Self::Integer(integer) => SqlValue::Integer(integer),
            Self::Real(real) => SqlValue::Real(real),
            Self::Text(text) => SqlValue::Text(text.into_owned().into()),
            Self::Blob(bytes) => SqlValue::Blob(bytes.into_owned().into()),
        }
    }

    pub fn json(value: &impl Serialize) -> Result<Self> {
        Ok(Self::Text(serde_json::to_string(value).context(|| "cannot store this value")?.into()))
    }
}

impl FromSql for SqlValue<'static> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Ok(match value {
            ValueRef::Null => Self::Null,
            ValueRef::Integer(integer) => Self::Integer(integer),
            ValueRef::Real(real) => Self::Real(real),
            ValueRef::Text(_) => Self::Text(value.as_str()?.to_owned().into()),
            ValueRef::Blob(bytes) => Self::Blob(bytes.to_vec().into()),
        })
    }
}

pub trait ToSqlValue {
    fn to_sql_value(&self) -> Result<SqlValue<'_>>;
}

macro_rules! impl_to_sql_value {
    ($($type:ty),+ => |$value:ident| $conversion:expr) => {
        $(impl ToSqlValue for $type {
            fn to_sql_value(&self) -> Result<SqlValue<'_>> {
                let $value = self;
                Ok($conversion)
            }
        })+
    };
}
impl_to_sql_value!(i64 => |integer| SqlValue::Integer(*integer));
impl_to_sql_value!(u32, bool => |integer| SqlValue::Integer(i64::from(*integer)));
impl_to_sql_value!(f64 => |real| SqlValue::Real(*real));
impl_to_sql_value!(str, String => |text| SqlValue::Text(Cow::Borrowed(text)));
impl_to_sql_value!(Vec<u8> => |bytes| SqlValue::Blob(Cow::Borrowed(bytes)));

impl<T: ToSqlValue + ?Sized> ToSqlValue for &T {
    fn to_sql_value(&self) -> Result<SqlValue<'_>> {
        T::to_sql_value(self)
    }
}

impl<T: ToSqlValue> ToSqlValue for Option<T> {
    fn to_sql_value(&self) -> Result<SqlValue<'_>> {
        self.as_ref().map_or(Ok(SqlValue::Null), T::to_sql_value)
    }
}

/// A statement's parameters: an array, a vector or a short tuple.
pub trait Params {
    fn values(&self) -> Result<Vec<SqlValue<'_>>>;
}

impl<T: ToSqlValue, const N: usize> Params for [T; N] {
    fn values(&self) -> Result<Vec<SqlValue<'_>>> {
        values_of(self)
    }
}

impl<T: ToSqlValue> Params for Vec<T> {
    fn values(&self) -> Result<Vec<SqlValue<'_>>> {
        values_of(self)
    }
}

fn values_of(params: &[impl ToSqlValue]) -> Result<Vec<SqlValue<'_>>> {
    let mut values = Vec::with_capacity(params.len());
    for param in params {
        values.push(param.to_sql_value()?);
    }
    Ok(values)
}

macro_rules! impl_params_for_tuple {
    ($($type:ident $index:tt),*) => {
        impl<$($type: ToSqlValue),*> Params for ($($type,)*) {
            fn values(&self) -> Result<Vec<SqlValue<'_>>> {
                Ok(vec![$(self.$index.to_sql_value()?),*])
            }
        }
    };
}
impl_params_for_tuple!();
impl_params_for_tuple!(A 0, B 1);
impl_params_for_tuple!(A 0, B 1, C 2);
impl_params_for_tuple!(A 0, B 1, C 2, D 3);
impl_params_for_tuple!(A 0, B 1, C 2, D 3, E 4);

/// Borrows any number of parameters, of any types.
macro_rules! params {
    ($($param:expr),+ $(,)?) => {
        [$(&$param as &dyn $crate::store::sql::ToSqlValue),+]
    };
}
pub(crate) use params;

/// A column of JSON text.
pub struct Json<T>(pub T);

impl<T: Serialize> ToSqlValue for Json<T> {
    fn to_sql_value(&self) -> Result<SqlValue<'_>> {
        SqlValue::json(&self.0)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let text = value.as_str_or_null()?.unwrap_or("null");
        serde_json::from_str(text).map(Self).map_err(FromSqlError::other)
    }
}

/// Declares an enum that is the same lower-case string in the database, in JSON and on the screen.
macro_rules! string_enum {
    (
        $(#[$attribute:meta])*
        $name:ident { $($(#[$variant_attribute:meta])* $variant:ident = $text:literal),+ $(,)? }
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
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

        impl $crate::store::sql::ToSqlValue for $name {
            fn to_sql_value(&self) -> $crate::error::Result<$crate::store::sql::SqlValue<'_>> {
                self.as_str().to_sql_value()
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
pub(crate) use string_enum;
