//! Converts the schemas of one operation into one self-contained JSON Schema, in draft 2020-12.
//!
//! Only known keywords with well-formed values are kept. Where the two differ, the result accepts more than the spec,
//! since the server has the last word.

use super::spec::Spec;
use crate::error::{Error, Result};
use crate::value::{self, Map, Value, json};

const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];
const COUNTS: [&str; 6] = ["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"];
/// After this many subschemas, or this deep, a reference goes into `$defs` and is no longer copied in.
const MAX_INLINED_SCHEMAS: usize = 1000;
const MAX_INLINED_DEPTH: usize = 12;
const MAX_SCHEMAS: usize = 50_000;
const MAX_DEPTH: usize = 40;
pub const MAX_DESCRIPTION_BYTES: usize = 2000;

pub struct SchemaConverter<'a> {
    spec: &'a Spec,
    /// The references that are being copied in, each with the `value_depth` at which it was met.
    open_references: Vec<(&'a str, usize)>,
    /// How many properties and items lead to the current schema.
    value_depth: usize,
    depth: usize,
    count: usize,
    /// The references that go into `$defs`.
    shared: Vec<&'a str>,
    /// Only a multipart form has files. Elsewhere a binary string is a plain one.
    pub allows_files: bool,
}

/// The schema of a file's content. A script may pass bytes, and a model text or base64.
pub fn file_schema() -> Value {
    let text = |description| json!({ "type": "string", "description": description });
    json!({
        "type": ["string", "object"],
        "properties": {
            "filename": text("The file's name"),
            "content": { "description": "Its text" },
            "base64": text("Its bytes, in place of `content`"),
            "content_type": text("Its media type"),
        },
    })
}

fn is_file(schema: &Value) -> bool {
    match schema["contentEncoding"].as_str() {
        Some(encoding) => encoding == "binary",
        None => schema["format"] == "binary" || schema.get("contentMediaType").is_some(),
    }
}

impl<'a> SchemaConverter<'a> {
    pub fn new(spec: &'a Spec) -> Self {
        Self {
            spec,
            open_references: Vec::new(),
            value_depth: 0,
            depth: 0,
            count: 0,
            shared: Vec::new(),
            allows_files: false,
        }
    }

    /// Returns the `$defs` that the converted schemas refer to.
    pub fn finish(mut self) -> Result<Map> {
        let mut definitions = Map::new();
        while let Some(&reference) = self.shared.get(definitions.len()) {
            let name = definition_name(reference, definitions.len());
            definitions.insert(name, self.inline(reference)?);
        }
        Ok(definitions)
    }

    pub fn convert(&mut self, schema: &'a Value) -> Result<Value> {
        self.count += 1;
        if self.count > MAX_SCHEMAS || self.depth > MAX_DEPTH {
            return Err(Error::invalid(format!(
                "its schema has over {MAX_SCHEMAS} parts, or is over {MAX_DEPTH} deep"
            )));
        }
        self.depth += 1;
        let mut converted = match schema["$ref"].as_str() {
            Some(reference) => self.convert_reference(reference)?,
            None if self.allows_files && is_file(schema) => file_schema(),
            None => self.convert_keywords(schema)?.into(),
        };
        self.depth -= 1;
        describe(&mut converted, schema);
        Ok(if schema["nullable"] == true { nullable(converted) } else { converted })
    }

    fn convert_reference(&mut self, reference: &'a str) -> Result<Value> {
        let open_at = self.open_references.iter().rfind(|(open, _)| *open == reference).map(|(_, depth)| *depth);
        // A base that lists its subtypes, each of which includes the base, would be validated for ever.
        if open_at == Some(self.value_depth) {
            return Ok(json!({}));
        }
        if open_at.is_none() && self.count < MAX_INLINED_SCHEMAS && self.depth < MAX_INLINED_DEPTH {
            return self.inline(reference);
        }
        let index = self.shared.iter().position(|shared| *shared == reference).unwrap_or_else(|| {
            self.shared.push(reference);
            self.shared.len() - 1
        });
        Ok(json!({ "$ref": format!("#/$defs/{}", definition_name(reference, index)) }))
    }

    fn inline(&mut self, reference: &'a str) -> Result<Value> {
        self.open_references.push((reference, self.value_depth));
        let converted = self.convert(self.spec.look_up(reference)?);
        self.open_references.pop();
        converted
    }

    fn convert_part(&mut self, schema: &'a Value) -> Result<Value> {
        self.value_depth += 1;
        let converted = self.convert(schema);
        self.value_depth -= 1;
        converted
    }

    fn convert_keywords(&mut self, schema: &'a Value) -> Result<Map> {
        let mut converted = plain_keywords(schema);
        if let Some(properties) = self.spec.resolve(&schema["properties"])?.as_object() {
            let mut writable = Map::new();
            for (name, property) in properties {
                if !self.is_read_only(property) {
                    writable.insert(name.clone(), self.convert_part(property)?);
                }
            }
            converted.insert("properties".into(), writable.into());
        }
        let mut required = Vec::new();
        for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            if !required.contains(&name) {
                required.push(name);
            }
        }
        if !required.is_empty() {
            converted.insert("required".into(), required.into());
        }
        for keyword in ["items", "additionalProperties"] {
            // Each of these would change what it applies to.
            let is_qualified = schema.get("prefixItems").is_some() || schema.get("patternProperties").is_some();
            match &schema[keyword] {
                Value::Bool(false) if !is_qualified => _ = converted.insert(keyword.into(), false.into()),
                part @ Value::Object(_) if !is_qualified => {
                    _ = converted.insert(keyword.into(), self.convert_part(part)?)
                }
                _ => {}
            }
        }
        // The alternatives of a real `oneOf` often overlap, so it would refuse what the server accepts.
        if let Some(alternatives) =
            schema["oneOf"].as_array().or(schema["anyOf"].as_array()).filter(|it| !it.is_empty())
        {
            converted.insert("anyOf".into(), alternatives.iter().map(|it| self.convert(it)).collect::<Result<_>>()?);
        }
        for part in schema["allOf"].as_array().into_iter().flatten() {
            merge(&mut converted, self.convert(part)?);
        }
        if let Some(Value::Array(required)) = converted.get_mut("required") {
            let read_only = self.read_only_names(schema);
            required.retain(|name| !read_only.iter().any(|other| name == other));
        }
        Ok(converted)
    }

    /// One part of an `allOf` may require a property that another declares.
    fn read_only_names(&self, schema: &'a Value) -> Vec<&'a str> {
        let properties = self.parts_of(schema).into_iter().filter_map(|part| part["properties"].as_object()).flatten();
        properties.filter(|(_, property)| self.is_read_only(property)).map(|(name, _)| name.as_str()).collect()
    }

    /// The server sets such a property, and a request has none.
    fn is_read_only(&self, property: &'a Value) -> bool {
        property["readOnly"] == true || self.parts_of(property).iter().any(|part| part["readOnly"] == true)
    }

    /// Returns the schema and each one under its `allOf`, with references resolved.
    fn parts_of(&self, schema: &'a Value) -> Vec<&'a Value> {
        const MAX_PARTS: usize = 100;
        let (mut parts, mut to_visit) = (Vec::new(), vec![schema]);
        while parts.len() < MAX_PARTS
            && let Some(Ok(part)) = to_visit.pop().map(|part| self.spec.resolve(part))
        {
            to_visit.extend(part["allOf"].as_array().into_iter().flatten());
            parts.push(part);
        }
        parts
    }
}

fn definition_name(reference: &str, index: usize) -> String {
    let name = reference.rsplit('/').next().unwrap_or_default().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    format!("{name}_{index}")
}

/// Returns the keywords that have no subschemas.
fn plain_keywords(schema: &Value) -> Map {
    let mut kept = Map::new();
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        let is_kept = match keyword.as_str() {
            "type" => {
                value::items(value).iter().all(|name| TYPES.iter().any(|known| name == known)) && *value != json!([])
            }
            "enum" => value.as_array().is_some_and(|options| !options.is_empty()),
            "const" => true,
            "format" => value.is_string(),
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => value.is_number(),
            "uniqueItems" => value.is_boolean(),
            "pattern" => value.is_string() && jsonschema::validator_for(&json!({ "pattern": value })).is_ok(),
            other => COUNTS.contains(&other) && value.is_u64(),
        };
        if is_kept {
            kept.insert(keyword.clone(), value.clone());
        }
    }
    // OpenAPI 3.0 has flags where JSON Schema has numbers.
    for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if schema[flag] == true
            && let Some(limit) = kept.shift_remove(bound)
        {
            kept.insert(flag.into(), limit);
        }
    }
    if schema["format"] == "password" {
        kept.insert("writeOnly".into(), true.into());
    }
    kept
}

/// A default is only described. If the hub filled it in, an update would overwrite fields that it left out.
pub fn describe(converted: &mut Value, source: &Value) {
    let description =
        source["description"].as_str().map(|text| value::truncate(text.trim(), MAX_DESCRIPTION_BYTES).into_owned());
    let default =
        source.get("default").filter(|value| !value.is_null()).map(|value| format!("The default is {value}."));
    let parts: Vec<_> = description.into_iter().chain(default).filter(|part| !part.is_empty()).collect();
    if !parts.is_empty() {
        converted["description"] = parts.join(" ").into();
    }
}

fn nullable(mut schema: Value) -> Value {
    if ["$ref", "anyOf", "allOf", "const"].iter().any(|keyword| schema.get(keyword).is_some()) {
        return json!({ "anyOf": [schema, { "type": "null" }] });
    }
    for (keyword, null) in [("type", json!("null")), ("enum", Value::Null)] {
        if let Some(allowed) = schema.get_mut(keyword).filter(|allowed| !value::items(allowed).contains(&null)) {
            *allowed = value::items(allowed).iter().cloned().chain([null]).collect();
        }
    }
    schema
}

/// Adds one part of an `allOf`. Models read one flat object better, and a part that forbids other properties does
/// not mean those of the other parts.
fn merge(schema: &mut Map, part: Value) {
    let Value::Object(part) = part else { return };
    for (keyword, value) in part {
        match (keyword.as_str(), schema.get_mut(&keyword), value) {
            ("properties", Some(Value::Object(properties)), Value::Object(more)) => {
                for (name, property) in more {
                    if let Value::Object(existing) = properties.entry(name).or_insert_with(|| json!({})) {
                        merge(existing, property);
                    }
                }
            }
            ("required", Some(Value::Array(names)), Value::Array(more)) => {
                let new: Vec<_> = more.into_iter().filter(|name| !names.contains(name)).collect();
                names.extend(new);
            }
            ("enum", Some(Value::Array(options)), Value::Array(more)) if more.iter().any(|it| options.contains(it)) => {
                options.retain(|option| more.contains(option));
            }
            ("allOf", Some(Value::Array(parts)), Value::Array(more)) => parts.extend(more),
            ("$ref" | "anyOf", Some(_), value) => merge(schema, json!({ "allOf": [{ keyword: value }] })),
            (_, _, value) => _ = schema.insert(keyword, value),
        }
    }
}
