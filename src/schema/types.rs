//! Converts the `t` types of scripts into JSON Schema, for both languages.
//!
//! In a script, `t.string(..)` and the others only build a *descriptor*, which is cheap enough to do again on every
//! call. A descriptor is `{"hubrun:type": name, "a": first argument, "b": second argument}`. For a refinement such as
//! `:min(1)`, `a` is the descriptor of the type that it refines.

use super::describe;
use super::prepare::Preparer;
use crate::error::{Error, Result};
use crate::value::{List, Map, Value, decode, json, marker};

/// The functions of `t`.
pub const CONSTRUCTORS: [&str; 8] = ["string", "integer", "number", "boolean", "any", "enum", "list", "object"];
/// The methods of a type.
pub const REFINEMENTS: [&str; 5] = ["optional", "min", "max", "pattern", "secret"];

struct FieldType {
    schema: Value,
    is_optional: bool,
}

/// Returns the schema for one descriptor, or for a table of named descriptors.
pub fn schema(descriptor: &Value) -> Result<Value> {
    match descriptor {
        Value::Object(fields) if !fields.contains_key(marker::TYPE) => object_schema(fields),
        _ => Ok(parse_descriptor(descriptor)?.schema),
    }
}

fn object_schema(fields: &Map) -> Result<Value> {
    let mut properties = Map::new();
    let mut required = Vec::new();
    for (name, descriptor) in fields {
        let field = parse_descriptor(descriptor).map_err(|error| error.about(format_args!("`{name}`")))?;
        if !field.is_optional {
            required.push(name);
        }
        properties.insert(name.clone(), field.schema);
    }
    let mut schema = json!({ "type": "object", "properties": properties, "additionalProperties": false });
    if !required.is_empty() {
        schema["required"] = json!(required);
    }
    Ok(schema)
}

fn parse_descriptor(descriptor: &Value) -> Result<FieldType> {
    let Some(name) = descriptor[marker::TYPE].as_str() else { return Err(not_a_type_error(descriptor)) };
    let first = &descriptor["a"];
    let second = &descriptor["b"];
    let (mut schema, description) = match name {
        "string" | "integer" | "number" | "boolean" => (json!({ "type": name }), first),
        "any" => (json!({}), first),
        "enum" => (enum_schema(first)?, second),
        "list" if first.is_null() => (json!({ "type": "array", "items": {} }), second),
        "list" => (json!({ "type": "array", "items": parse_descriptor(first)?.schema }), second),
        "object" => match first {
            Value::Null => (json!({ "type": "object", "properties": {} }), second),
            Value::Object(fields) => (object_schema(fields)?, second),
            _ => return Err(Error::invalid("t.object takes its fields first, then a description")),
        },
        refinement => return refine(parse_descriptor(first)?, refinement, second),
    };
    match description {
        Value::Null => {}
        Value::String(_) => schema["description"] = description.clone(),
        _ => return Err(Error::invalid("a type's description must be a string")),
    }
    Ok(FieldType { schema, is_optional: false })
}

fn not_a_type_error(value: &Value) -> Error {
    if value.get(marker::FUNCTION).is_some() {
        Error::invalid("this is a function, not a type").hint("call it, as in t.string()")
    } else {
        Error::invalid(format!("{value} is not a type")).hint("write one such as t.string(\"What it is\")")
    }
}

fn enum_schema(choices: &Value) -> Result<Value> {
    let List(choices) = decode::<List<Value>>(choices.clone()).unwrap_or_default();
    if choices.is_empty() {
        Err(Error::invalid("t.enum takes a list of at least one value, then a description"))
    } else if choices.iter().all(Value::is_string) {
        Ok(json!({ "type": "string", "enum": choices }))
    } else if choices.iter().all(Value::is_i64) {
        Ok(json!({ "type": "integer", "enum": choices }))
    } else {
        Ok(json!({ "enum": choices }))
    }
}

fn refine(mut field: FieldType, refinement: &str, argument: &Value) -> Result<FieldType> {
    match refinement {
        "optional" => {
            field.is_optional = true;
            if !argument.is_null() {
                let mut default = argument.clone();
                Preparer { root: &field.schema, applies_defaults: true }.prepare(&field.schema, &mut default);
                check_default(&field.schema, &default)?;
                field.schema["default"] = default;
            }
        }
        "secret" => field.schema["writeOnly"] = true.into(),
        _ => {
            let keyword = constraint_keyword(&field.schema, refinement, argument)?;
            field.schema[keyword] = argument.clone();
        }
    }
    Ok(field)
}

/// Returns the JSON Schema keyword for `min`, `max` or `pattern`. Fails if the argument does not suit the type.
fn constraint_keyword(schema: &Value, refinement: &str, argument: &Value) -> Result<&'static str> {
    match (refinement, schema["type"].as_str()) {
        ("min", Some("integer" | "number")) if argument.is_number() => Ok("minimum"),
        ("max", Some("integer" | "number")) if argument.is_number() => Ok("maximum"),
        ("min", Some("string")) if argument.is_u64() => Ok("minLength"),
        ("max", Some("string")) if argument.is_u64() => Ok("maxLength"),
        ("min", Some("array")) if argument.is_u64() => Ok("minItems"),
        ("max", Some("array")) if argument.is_u64() => Ok("maxItems"),
        ("pattern", Some("string")) if argument.is_string() => {
            jsonschema::validator_for(&json!({ "pattern": argument }))
                .map_err(|_| Error::invalid(format!("{argument} is not a regular expression")))?;
            Ok("pattern")
        }
        _ => Err(Error::invalid(format!("{refinement}({argument}) does not apply to {}", describe(schema)))),
    }
}

/// Checks only the type and the choices, because compiling a validator for every default would slow down startup.
fn check_default(schema: &Value, default: &Value) -> Result<()> {
    let has_right_type = match schema["type"].as_str() {
        Some("string") => default.is_string(),
        Some("integer") => default.is_i64(),
        Some("number") => default.is_number(),
        Some("boolean") => default.is_boolean(),
        Some("array") => default.is_array(),
        Some("object") => default.is_object(),
        _ => true,
    };
    if has_right_type && schema["enum"].as_array().is_none_or(|choices| choices.contains(default)) {
        return Ok(());
    }
    Err(Error::invalid(format!("the default {default} is not {}", describe(schema))))
}
