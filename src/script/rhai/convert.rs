//! Converts Rhai values to JSON and back.

use rhai::{Array, Dynamic, Engine, FnPtr, Map};

use crate::error::{Error, Result};
use crate::schema::{self, Schema};
use crate::script::conversion::{ConversionBudget, ConversionError, Purpose};
use crate::script::frame::Frame;
use crate::value::{self, Value, json, marker};

pub fn to_rhai(value: &Value) -> Dynamic {
    match value {
        Value::Null => Dynamic::UNIT,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => match number.as_i64() {
            Some(integer) => integer.into(),
            None => number.as_f64().unwrap_or_default().into(),
        },
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => Dynamic::from_array(items.iter().map(to_rhai).collect()),
        Value::Object(_) if let Some(bytes) = value::marked_bytes(value) => Dynamic::from_blob(bytes),
        Value::Object(fields) => {
            Dynamic::from_map(fields.iter().map(|(name, field)| (name.into(), to_rhai(field))).collect())
        }
    }
}

/// Converts a call's arguments. Rhai divides two integers as integers, so an argument that is declared as a `number`
/// becomes a float even when it is whole.
pub fn args_to_rhai(args: &Value, params: Option<&Schema>) -> Dynamic {
    to_rhai_with_schema(args, params.map_or(&Value::Null, Schema::json))
}

fn to_rhai_with_schema(value: &Value, schema: &Value) -> Dynamic {
    match value {
        Value::Number(number) if schema::names_type(schema, "number") && !schema::names_type(schema, "integer") => {
            number.as_f64().unwrap_or_default().into()
        }
        Value::Array(items) => {
            Dynamic::from_array(items.iter().map(|item| to_rhai_with_schema(item, &schema["items"])).collect())
        }
        Value::Object(fields) if value::marked_bytes(value).is_none() => {
            let convert_field =
                |(name, field): (&String, _)| (name.into(), to_rhai_with_schema(field, &schema["properties"][name]));
            Dynamic::from_map(fields.iter().map(convert_field).collect())
        }
        other => to_rhai(other),
    }
}

/// Converts Rhai values to JSON, within one memory budget.
pub struct RhaiConverter<'a> {
    /// It knows the names of types, for error messages.
    engine: &'a Engine,
    purpose: Purpose,
    budget: ConversionBudget,
    /// The functions that were found. In the JSON, a marker with its index in this list replaces each one.
    pub functions: Vec<FnPtr>,
}

impl<'a> RhaiConverter<'a> {
    pub fn new(engine: &'a Engine, frame: &Frame, purpose: Purpose) -> Self {
        Self { engine, purpose, budget: ConversionBudget::new(frame.memory_limit()), functions: Vec::new() }
    }

    /// `name` is the name of the value in an error message.
    pub fn convert(&mut self, value: &Dynamic, name: &str) -> Result<Value> {
        self.value(value, 0).map_err(|error| error.into_error(name))
    }

    fn value(&mut self, value: &Dynamic, depth: usize) -> Result<Value, ConversionError> {
        self.budget.charge(0, depth)?;
        if value.is_unit() {
            Ok(Value::Null)
        } else if let Ok(flag) = value.as_bool() {
            Ok(flag.into())
        } else if let Ok(integer) = value.as_int() {
            Ok(integer.into())
        } else if let Ok(float) = value.as_float() {
            value::number(float).ok_or_else(|| ConversionError::new(format!("is {float}")))
        } else if let Ok(character) = value.as_char() {
            Ok(character.to_string().into())
        } else if let Ok(text) = value.as_immutable_string_ref() {
            self.budget.charge(text.len(), 0)?;
            Ok(text.as_str().into())
        } else if let Ok(items) = value.as_array_ref() {
            self.array(&items, depth)
        } else if let Ok(fields) = value.as_map_ref() {
            self.object(&fields, depth)
        } else if let Ok(bytes) = value.as_blob_ref() {
            self.budget.charge(bytes.len(), 0)?;
            match value::from_bytes(bytes.clone()) {
                Value::Object(_) if self.purpose == Purpose::Result => Err(ConversionError::not_utf8()),
                text => Ok(text),
            }
        } else if let Some(error) = value.read_lock::<Error>() {
            Ok(error.message().into())
        } else if let Some(function) = value.read_lock::<FnPtr>()
            && self.purpose == Purpose::WithFunctions
        {
            self.functions.push(function.clone());
            Ok(json!({ marker::FUNCTION: self.functions.len() - 1 }))
        } else {
            let type_name = match self.engine.map_type_name(value.type_name()) {
                "Fn" => "function",
                other => other,
            };
            Err(ConversionError::new(format!("is a {type_name}")))
        }
    }

    fn array(&mut self, items: &Array, depth: usize) -> Result<Value, ConversionError> {
        let convert_item = |(index, item)| self.value(item, depth + 1).map_err(|error| error.in_item(index));
        items.iter().enumerate().map(convert_item).collect()
    }

    fn object(&mut self, fields: &Map, depth: usize) -> Result<Value, ConversionError> {
        let mut object = value::Map::new();
        for (name, field) in fields {
            let field = self.value(field, depth + 1).map_err(|error| error.in_field(name))?;
            object.insert(name.to_string(), field);
        }
        Ok(Value::Object(object))
    }
}
