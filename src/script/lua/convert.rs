//! Converts Lua values to JSON and back, without loss.

use std::ffi::c_void;

use mlua::{Function, Lua, Nil, Table};

use super::raised::Raised;
use crate::error::Result;
use crate::script::conversion::{ConversionBudget, ConversionError, Purpose};
use crate::script::frame::Frame;
use crate::value::{self, Map, Value, json, marker};

/// The key, in an object's metatable, of the names of its null fields. Those fields read as nil.
const NULL_FIELDS_KEY: &str = "__nulls";

/// The metatable of tables that came from a JSON array, so that an empty one converts back to an array.
struct ListMetatable(Table);

pub fn create_list_metatable(lua: &Lua) -> Result<Table> {
    let metatable = lua.create_table()?;
    lua.set_app_data(ListMetatable(metatable.clone()));
    Ok(metatable)
}

pub fn to_lua(lua: &Lua, value: &Value) -> Result<mlua::Value> {
    Ok(match value {
        Value::Null => Nil,
        Value::Bool(flag) => mlua::Value::Boolean(*flag),
        Value::Number(number) => match number.as_i64() {
            Some(integer) => mlua::Value::Integer(integer),
            None => mlua::Value::Number(number.as_f64().unwrap_or_default()),
        },
        Value::String(text) => mlua::Value::String(lua.create_string(text)?),
        Value::Array(items) => mlua::Value::Table(array_to_lua(lua, items)?),
        Value::Object(_) if let Some(bytes) = value::marked_bytes(value) => {
            mlua::Value::String(lua.create_string(bytes)?)
        }
        Value::Object(fields) => mlua::Value::Table(object_to_lua(lua, fields)?),
    })
}

fn array_to_lua(lua: &Lua, items: &[Value]) -> Result<Table> {
    let list = lua.create_table_with_capacity(items.len(), 0)?;
    for (index, item) in items.iter().enumerate() {
        // A nil would leave a gap in the list.
        let item = if item.is_null() { mlua::Value::NULL } else { to_lua(lua, item)? };
        list.raw_seti(index + 1, item)?;
    }
    list.set_metatable(lua.app_data_ref::<ListMetatable>().map(|metatable| metatable.0.clone()))?;
    Ok(list)
}

fn object_to_lua(lua: &Lua, fields: &Map) -> Result<Table> {
    let object = lua.create_table_with_capacity(0, fields.len())?;
    let mut null_fields = Vec::new();
    for (name, field) in fields {
        match field {
            Value::Null => null_fields.push(name.as_str()),
            _ => object.raw_set(name.as_str(), to_lua(lua, field)?)?,
        }
    }
    if !null_fields.is_empty() {
        object.set_metatable(Some(lua.create_table_from([(NULL_FIELDS_KEY, null_fields)])?))?;
    }
    Ok(object)
}

/// The converted entries of one table, in Lua's order.
#[derive(Default)]
struct TableEntries {
    /// The entries with integer keys.
    items: Vec<(i64, Value)>,
    /// The entries with string keys.
    fields: Vec<(String, Value)>,
}

/// Converts Lua values to JSON, within one memory budget.
pub struct LuaConverter<'a> {
    lua: &'a Lua,
    purpose: Purpose,
    budget: ConversionBudget,
    /// The tables that enclose the value being converted.
    ancestors: Vec<*const c_void>,
    /// The functions that were found. In the JSON, a marker with its index in this list replaces each one.
    pub functions: Vec<Function>,
}

impl From<mlua::Error> for ConversionError {
    fn from(error: mlua::Error) -> Self {
        Self::new(format!("cannot be read ({error})"))
    }
}

impl<'a> LuaConverter<'a> {
    pub fn new(lua: &'a Lua, frame: &Frame, purpose: Purpose) -> Self {
        Self {
            lua,
            purpose,
            budget: ConversionBudget::new(frame.memory_limit()),
            ancestors: Vec::new(),
            functions: Vec::new(),
        }
    }

    /// `name` is the name of the value in an error message.
    pub fn convert(&mut self, value: &mlua::Value, name: &str) -> Result<Value> {
        self.value(value).map_err(|error| error.into_error(name))
    }

    fn value(&mut self, value: &mlua::Value) -> Result<Value, ConversionError> {
        let text_bytes = value.as_string().map_or(0, |text| text.as_bytes().len());
        self.budget.charge(text_bytes, self.ancestors.len())?;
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
            mlua::Value::Table(table) if self.ancestors.contains(&table.to_pointer()) => {
                Err(ConversionError::new("is cyclic: it contains itself"))
            }
            mlua::Value::Table(table) => {
                self.ancestors.push(table.to_pointer());
                let converted = self.table(table);
                self.ancestors.pop();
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
        let TableEntries { items, fields } = self.entries(table)?;
        if !items.is_empty() {
            if let Some((name, _)) = fields.first() {
                return Err(ConversionError::new(format!("is both a list and a map (it has the key `{name}`)")));
            }
            return items_to_array(items);
        }
        let metatable = table.metatable();
        if fields.is_empty() && self.is_list_metatable(metatable.as_ref()) {
            return Ok(Value::Array(Vec::new()));
        }
        fields_to_object(fields, table, metatable)
    }

    fn is_list_metatable(&self, metatable: Option<&Table>) -> bool {
        self.lua.app_data_ref::<ListMetatable>().is_some_and(|list| metatable == Some(&list.0))
    }

    fn entries(&mut self, table: &Table) -> Result<TableEntries, ConversionError> {
        let mut entries = TableEntries::default();
        let mut entry_error = None;
        let traversal = table.for_each(|key: mlua::Value, value: mlua::Value| {
            if let Err(error) = self.add_entry(&mut entries, key, &value) {
                // Only an `mlua::Error` can stop the traversal, so the real error is passed out separately.
                entry_error = Some(error);
                return Err(mlua::Error::runtime(""));
            }
            Ok(())
        });
        if let Some(error) = entry_error {
            return Err(error);
        }
        traversal?;
        Ok(entries)
    }

    fn add_entry(
        &mut self,
        entries: &mut TableEntries,
        key: mlua::Value,
        value: &mlua::Value,
    ) -> Result<(), ConversionError> {
        match key {
            mlua::Value::Integer(index) => {
                let item = self.value(value).map_err(|error| error.in_item(index))?;
                entries.items.push((index, item));
            }
            mlua::Value::String(name) => {
                let name = name.to_str().map_err(|_| ConversionError::new("has a key that is not UTF-8 text"))?;
                let field = self.field(&name, value).map_err(|error| error.in_field(&name))?;
                entries.fields.push((name.to_owned(), field));
            }
            other => return Err(ConversionError::new(format!("has a {} as a key", other.type_name()))),
        }
        Ok(())
    }

    fn field(&mut self, name: &str, value: &mlua::Value) -> Result<Value, ConversionError> {
        self.budget.charge(name.len(), 0)?;
        self.value(value)
    }
}

fn items_to_array(mut items: Vec<(i64, Value)>) -> Result<Value, ConversionError> {
    items.sort_unstable_by_key(|(index, _)| *index);
    let is_sequence = items.iter().map(|(index, _)| *index).eq(1..=items.len() as i64);
    if !is_sequence {
        return Err(
            ConversionError::new("is a list with gaps").hint("use json.null for a missing item, or strings as keys")
        );
    }
    Ok(items.into_iter().map(|(_, item)| item).collect())
}

/// Restores the null fields that `table` came with, unless the script has assigned them since.
fn fields_to_object(
    mut fields: Vec<(String, Value)>,
    table: &Table,
    metatable: Option<Table>,
) -> Result<Value, ConversionError> {
    let null_fields = metatable.and_then(|metatable| metatable.raw_get::<Option<Vec<String>>>(NULL_FIELDS_KEY).ok()?);
    for name in null_fields.unwrap_or_default() {
        if table.raw_get::<mlua::Value>(name.as_str())?.is_nil() {
            fields.push((name, Value::Null));
        }
    }
    fields.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
    Ok(fields.into_iter().collect())
}
