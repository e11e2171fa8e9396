//! Lua values to JSON and back, losing nothing on the way.

use std::ffi::c_void;

use mlua::{Function, Lua, Nil, Table};

use super::errors::Raised;
use crate::error::Result;
use crate::script::conversion::{ConversionBudget, ConversionError, Purpose};
use crate::script::frame::Frame;
use crate::value::{self, Value, json, marker};

/// In an object's own metatable: the names of its null fields, which read as nil.
const NULLS: &str = "__nulls";

/// The metatable of tables that came from a list, so that an empty one goes back as a list.
struct ListMeta(Table);

pub fn make_list_meta(lua: &Lua) -> Result<Table> {
    let meta = lua.create_table()?;
    lua.set_app_data(ListMeta(meta.clone()));
    Ok(meta)
}

pub fn to_lua(lua: &Lua, value: &Value) -> Result<mlua::Value> {
    Ok(match value {
        Value::Null => Nil,
        Value::Bool(flag) => mlua::Value::Boolean(*flag),
        Value::Number(number) => number
            .as_i64()
            .map_or_else(|| mlua::Value::Number(number.as_f64().unwrap_or_default()), mlua::Value::Integer),
        Value::String(text) => mlua::Value::String(lua.create_string(text)?),
        Value::Array(items) => {
            let list = lua.create_table_with_capacity(items.len(), 0)?;
            for (index, item) in items.iter().enumerate() {
                list.raw_seti(index + 1, if item.is_null() { mlua::Value::NULL } else { to_lua(lua, item)? })?;
            }
            list.set_metatable(lua.app_data_ref::<ListMeta>().map(|meta| meta.0.clone()))?;
            mlua::Value::Table(list)
        }
        Value::Object(_) if let Some(bytes) = value::marked_bytes(value) => {
            mlua::Value::String(lua.create_string(bytes)?)
        }
        Value::Object(fields) => {
            let (object, mut nulls) = (lua.create_table_with_capacity(0, fields.len())?, Vec::new());
            for (name, field) in fields {
                match field {
                    Value::Null => nulls.push(name.as_str()),
                    _ => object.raw_set(name.as_str(), to_lua(lua, field)?)?,
                }
            }
            if !nulls.is_empty() {
                object.set_metatable(Some(lua.create_table_from([(NULLS, nulls)])?))?;
            }
            mlua::Value::Table(object)
        }
    })
}

pub struct Converter<'a> {
    lua: &'a Lua,
    purpose: Purpose,
    budget: ConversionBudget,
    /// The tables that the walk is inside of.
    open: Vec<*const c_void>,
    /// The functions that were met. Each left a marker with its index here.
    pub functions: Vec<Function>,
}

impl From<mlua::Error> for ConversionError {
    fn from(error: mlua::Error) -> Self {
        Self::new(format!("cannot be read ({error})"))
    }
}

impl<'a> Converter<'a> {
    pub fn new(lua: &'a Lua, frame: &Frame, purpose: Purpose) -> Self {
        Self {
            lua,
            purpose,
            budget: ConversionBudget::new(frame.memory_limit()),
            open: Vec::new(),
            functions: Vec::new(),
        }
    }

    /// `name` is what an error calls the value.
    pub fn json(&mut self, value: &mlua::Value, name: &str) -> Result<Value> {
        self.value(value).map_err(|unfit| unfit.into_error(name))
    }

    fn value(&mut self, value: &mlua::Value) -> Result<Value, ConversionError> {
        self.budget.charge(value.as_string().map_or(0, |text| text.as_bytes().len()), self.open.len())?;
        match value {
            Nil | mlua::Value::LightUserData(_) => Ok(Value::Null),
            mlua::Value::Boolean(flag) => Ok((*flag).into()),
            mlua::Value::Integer(integer) => Ok((*integer).into()),
            mlua::Value::Number(float) => {
                value::number(*float).ok_or_else(|| ConversionError::new(format!("is {float}")))
            }
            mlua::Value::String(text) => match value::from_bytes(text.as_bytes().to_vec()) {
                Value::Object(_) if self.purpose == Purpose::Result => Err(ConversionError::not_utf8()),
                text => Ok(text),
            },
            mlua::Value::Table(table) if self.open.contains(&table.to_pointer()) => {
                Err(ConversionError::new("is cyclic: it contains itself"))
            }
            mlua::Value::Table(table) => {
                self.open.push(table.to_pointer());
                let converted = self.table(table);
                self.open.pop();
                converted
            }
            mlua::Value::Function(function) if self.purpose == Purpose::WithFunctions => {
                self.functions.push(function.clone());
                Ok(json!({ marker::FUNCTION: self.functions.len() - 1 }))
            }
            mlua::Value::UserData(data) if let Ok(raised) = data.borrow::<Raised>() => Ok(raised.0.message().into()),
            other => Err(ConversionError::new(format!("is a {}", other.type_name()))),
        }
    }

    fn table(&mut self, table: &Table) -> Result<Value, ConversionError> {
        let (mut items, mut fields, mut unfit) = (Vec::new(), Vec::new(), None);
        let walked = table.for_each(|key: mlua::Value, value: mlua::Value| {
            let entry = match key {
                mlua::Value::Integer(index) => {
                    self.value(&value).map(|item| items.push((index, item))).map_err(|unfit| unfit.in_item(index))
                }
                mlua::Value::String(name) => match name.to_str() {
                    Ok(name) => self.field(&name, &value).map(|field| fields.push((name.to_owned(), field))),
                    Err(_) => Err(ConversionError::new("has a key that is not UTF-8 text")),
                },
                other => Err(ConversionError::new(format!("has a {} as a key", other.type_name()))),
            };
            unfit = entry.err();
            if unfit.is_some() { Err(mlua::Error::runtime("")) } else { Ok(()) }
        });
        unfit.map_or(walked.map_err(ConversionError::from), Err)?;

        if let (Some((name, _)), false) = (fields.first(), items.is_empty()) {
            return Err(ConversionError::new(format!("is both a list and a map (it has the key `{name}`)")));
        }
        let meta = if items.is_empty() { table.metatable() } else { None };
        let was_list = || self.lua.app_data_ref::<ListMeta>().is_some_and(|list| meta.as_ref() == Some(&list.0));
        if !items.is_empty() || (fields.is_empty() && was_list()) {
            items.sort_unstable_by_key(|(index, _)| *index);
            if !items.iter().map(|(index, _)| *index).eq(1..=items.len() as i64) {
                return Err(ConversionError::new("is a list with gaps")
                    .hint("use json.null for a missing item, or strings as keys"));
            }
            return Ok(items.into_iter().map(|(_, item)| item).collect());
        }
        for name in meta.and_then(|meta| meta.raw_get::<Option<Vec<String>>>(NULLS).ok()?).unwrap_or_default() {
            if table.raw_get::<mlua::Value>(name.as_str())?.is_nil() {
                fields.push((name, Value::Null));
            }
        }
        fields.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        Ok(fields.into_iter().collect())
    }

    fn field(&mut self, name: &str, value: &mlua::Value) -> Result<Value, ConversionError> {
        self.budget.charge(name.len(), 0).and_then(|()| self.value(value)).map_err(|unfit| unfit.in_field(name))
    }
}
