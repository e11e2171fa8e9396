//! Rhai values to JSON and back.

use rhai::{Dynamic, FnPtr};

use crate::error::{Error, Result};
use crate::schema::{self, Schema};
use crate::script::conversion::{ConversionBudget, ConversionError, Purpose};
use crate::script::frame::Frame;
use crate::value::{self, Value, json, marker};

pub fn to_rhai(value: &Value) -> Dynamic {
    match value {
        Value::Null => Dynamic::UNIT,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => {
            number.as_i64().map_or_else(|| number.as_f64().unwrap_or_default().into(), Dynamic::from)
        }
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => Dynamic::from_array(items.iter().map(to_rhai).collect()),
        Value::Object(_) if let Some(bytes) = value::marked_bytes(value) => Dynamic::from_blob(bytes),
        Value::Object(fields) => {
            Dynamic::from_map(fields.iter().map(|(name, field)| (name.into(), to_rhai(field))).collect())
        }
    }
}

/// Rhai divides two integers as integers, so what is declared a `number` is a float even when it is whole.
pub fn arguments(args: &Value, params: Option<&Schema>) -> Dynamic {
    fn convert(value: &Value, schema: &Value) -> Dynamic {
        match value {
            Value::Number(number) if schema::names_type(schema, "number") && !schema::names_type(schema, "integer") => {
                number.as_f64().unwrap_or_default().into()
            }
            Value::Array(items) => {
                Dynamic::from_array(items.iter().map(|item| convert(item, &schema["items"])).collect())
            }
            Value::Object(fields) if value::marked_bytes(value).is_none() => {
                let field = |(name, field): (&String, _)| (name.into(), convert(field, &schema["properties"][name]));
                Dynamic::from_map(fields.iter().map(field).collect())
            }
            other => to_rhai(other),
        }
    }
    convert(args, params.map_or(&Value::Null, Schema::json))
}

pub struct Converter {
    purpose: Purpose,
    budget: ConversionBudget,
    /// The functions that were met. Each left a marker with its index here.
    pub functions: Vec<FnPtr>,
}

impl Converter {
    pub fn new(frame: &Frame, purpose: Purpose) -> Self {
        Self { purpose, budget: ConversionBudget::new(frame.memory_limit()), functions: Vec::new() }
    }

    /// `name` is what an error calls the value.
    pub fn json(&mut self, value: &Dynamic, name: &str) -> Result<Value> {
        self.value(value, 0).map_err(|unfit| unfit.into_error(name))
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
            self.budget.charge(text.len(), 0).map(|()| text.as_str().into())
        } else if let Ok(items) = value.as_array_ref() {
            items
                .iter()
                .enumerate()
                .map(|(index, item)| self.value(item, depth + 1).map_err(|unfit| unfit.in_item(index)))
                .collect()
        } else if let Ok(fields) = value.as_map_ref() {
            let mut field = |name: &str, field| self.value(field, depth + 1).map_err(|unfit| unfit.in_field(name));
            fields.iter().map(|(name, value)| Ok((name.to_string(), field(name, value)?))).collect()
        } else if let Ok(bytes) = value.as_blob_ref() {
            self.budget.charge(bytes.len(), 0)?;
            match value::from_bytes(bytes.clone()) {
                Value::Object(_) if self.purpose == Purpose::Result => Err(ConversionError::not_utf8()),
                text => Ok(text),
            }
        } else if let Some(error) = value.read_lock::<Error>() {
            Ok(error.message().into())
        } else if let Some(function) = value.read_lock::<FnPtr>().filter(|_| self.purpose == Purpose::WithFunctions) {
            self.functions.push(function.clone());
            Ok(json!({ marker::FUNCTION: self.functions.len() - 1 }))
        } else {
            let name = super::ENGINE.map_type_name(value.type_name());
            Err(ConversionError::new(format!("is a {}", if name == "Fn" { "function" } else { name })))
        }
    }
}
