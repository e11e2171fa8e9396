//! The `t` types. A script only notes which were called with what, which is cheap enough to do again
//! on every call; their meaning is given here, once, for both languages.
//!
//! A note is `{"hubrun:type": name, "a": first argument, "b": second}`. A refinement's `a` is the type it refines.

use crate::error::{Error, Result};
use crate::value::{List, Map, Value, decode, json, marker};

pub const CONSTRUCTORS: [&str; 8] = ["string", "integer", "number", "boolean", "any", "enum", "list", "object"];
pub const REFINEMENTS: [&str; 5] = ["optional", "min", "max", "pattern", "secret"];

struct Type {
    schema: Value,
    optional: bool,
}

/// The schema of one type, or of a table of named types.
pub fn schema(note: &Value) -> Result<Value> {
    match note {
        Value::Object(fields) if !fields.contains_key(marker::TYPE) => object(fields),
        _ => Ok(build(note)?.schema),
    }
}

fn object(fields: &Map) -> Result<Value> {
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for (name, note) in fields {
        let field = build(note).map_err(|error| error.about(format_args!("`{name}`")))?;
        required.extend((!field.optional).then_some(name));
        properties.insert(name.clone(), field.schema);
    }
    let mut schema = json!({ "type": "object", "properties": properties, "additionalProperties": false });
    if !required.is_empty() {
        schema["required"] = json!(required);
    }
    Ok(schema)
}

fn build(note: &Value) -> Result<Type> {
    let (first, second) = (&note["a"], &note["b"]);
    let (mut schema, description) = match note[marker::TYPE].as_str() {
        Some(name @ ("string" | "integer" | "number" | "boolean")) => (json!({ "type": name }), first),
        Some("any") => (json!({}), first),
        Some("enum") => (choices(first)?, second),
        Some("list") if first.is_null() => (json!({ "type": "array", "items": {} }), second),
        Some("list") => (json!({ "type": "array", "items": build(first)?.schema }), second),
        Some("object") => match first {
            Value::Null => (json!({ "type": "object", "properties": {} }), second),
            Value::Object(fields) => (object(fields)?, second),
            _ => return Err(Error::invalid("t.object takes its fields first, then a description")),
        },
        Some(refinement) => return refine(build(first)?, refinement, second),
        None if note.get(marker::FUNCTION).is_some() => {
            return Err(Error::invalid("this is a function, not a type").hint("call it, as in t.string()"));
        }
        None => {
            return Err(
                Error::invalid(format!("{note} is not a type")).hint("write one such as t.string(\"What it is\")")
            );
        }
    };
    match description {
        Value::Null => {}
        Value::String(_) => schema["description"] = description.clone(),
        _ => return Err(Error::invalid("a type's description is a string")),
    }
    Ok(Type { schema, optional: false })
}

fn choices(values: &Value) -> Result<Value> {
    let values = decode::<List<Value>>(values.clone()).map(|list| list.0).unwrap_or_default();
    if values.is_empty() {
        return Err(Error::invalid("t.enum takes a list of at least one value, then a description"));
    }
    Ok(if values.iter().all(Value::is_string) {
        json!({ "type": "string", "enum": values })
    } else if values.iter().all(Value::is_i64) {
        json!({ "type": "integer", "enum": values })
    } else {
        json!({ "enum": values })
    })
}

fn refine(Type { mut schema, optional }: Type, refinement: &str, argument: &Value) -> Result<Type> {
    let keyword = match (refinement, schema["type"].as_str()) {
        ("optional", _) if argument.is_null() => return Ok(Type { schema, optional: true }),
        ("optional", _) => {
            let mut default = argument.clone();
            super::prepare::prepare(&schema, &mut default);
            check_default(&schema, &default)?;
            schema["default"] = default;
            return Ok(Type { schema, optional: true });
        }
        ("secret", _) => {
            schema["writeOnly"] = true.into();
            return Ok(Type { schema, optional });
        }
        ("min", Some("integer" | "number")) if argument.is_number() => "minimum",
        ("max", Some("integer" | "number")) if argument.is_number() => "maximum",
        ("min", Some("string")) if argument.is_u64() => "minLength",
        ("max", Some("string")) if argument.is_u64() => "maxLength",
        ("min", Some("array")) if argument.is_u64() => "minItems",
        ("max", Some("array")) if argument.is_u64() => "maxItems",
        ("pattern", Some("string")) if argument.is_string() => {
            let pattern = json!({ "pattern": argument });
            jsonschema::validator_for(&pattern)
                .map_err(|_| Error::invalid(format!("{argument} is not a regular expression")))?;
            "pattern"
        }
        _ => return Err(Error::invalid(format!("{refinement}({argument}) does not fit {}", super::describe(&schema)))),
    };
    schema[keyword] = argument.clone();
    Ok(Type { schema, optional })
}

/// Looks at the type and the choices only, since compiling a validator for every default would slow the start.
fn check_default(schema: &Value, default: &Value) -> Result<()> {
    let right_type = match schema["type"].as_str() {
        Some("string") => default.is_string(),
        Some("integer") => default.is_i64(),
        Some("number") => default.is_number(),
        Some("boolean") => default.is_boolean(),
        Some("array") => default.is_array(),
        Some("object") => default.is_object(),
        _ => true,
    };
    if right_type && schema["enum"].as_array().is_none_or(|choices| choices.contains(default)) {
        return Ok(());
    }
    Err(Error::invalid(format!("the default {default} is not {}", super::describe(schema))))
}
