//! The body of an operation's request: JSON, a form, a multipart form, or a file's bytes.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use super::parameter::{ParameterLocation, Style};
use super::schema::{SchemaConverter, describe, file_schema};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::http::{FormPart, HttpRequest};
use crate::value::{self, Bytes, Map, Value, json};

/// In the order of preference.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum BodyFormat {
    Json,
    Form,
    Multipart,
    Raw,
}

pub struct RequestBody {
    preferred: Representation,
    /// Set if the operation takes files only as a multipart form, and prefers another type without them.
    with_files: Option<Representation>,
}

/// The body in one media type.
struct Representation {
    format: BodyFormat,
    media_type: String,
    /// For the fields of a form that the spec says more about.
    encodings: HashMap<String, FieldEncoding>,
}

#[derive(Default)]
struct FieldEncoding {
    style: Option<Style>,
    content_type: Option<String>,
    is_file: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct FileArgument {
    filename: Option<String>,
    content: Option<Bytes>,
    base64: Option<String>,
    content_type: Option<String>,
}

pub fn is_json(media_type: &str) -> bool {
    let essence = media_type.split(';').next().unwrap_or_default().trim().to_lowercase();
    essence.ends_with("/json") || essence.ends_with("+json")
}

impl BodyFormat {
    fn of(media_type: &str, media: &Value) -> Self {
        let is_described = media["schema"]
            .as_object()
            .is_some_and(|schema| !schema.is_empty() && schema.get("type").is_none_or(|name| name != "string"));
        match media_type.to_lowercase() {
            name if name.starts_with("application/x-www-form-urlencoded") => Self::Form,
            name if name.starts_with("multipart/form-data") => Self::Multipart,
            name if is_json(&name) || (name == "*/*" && is_described) => Self::Json,
            _ => Self::Raw,
        }
    }
}

impl RequestBody {
    /// Returns the body and the schema of its argument, or `None` if it has no media type.
    pub fn new<'a>(declared: &'a Value, converter: &mut SchemaConverter<'a>) -> Result<Option<(Self, Value)>> {
        let choices = || declared["content"].as_object().into_iter().flatten();
        let format_of = |(media_type, media): &(&String, &Value)| BodyFormat::of(media_type, media);
        let Some((media_type, media)) = choices().min_by_key(format_of) else { return Ok(None) };
        let (preferred, mut schema) = Representation::new(media_type, media, converter)?;

        let mut with_files = None;
        let multipart = choices().find(|choice| format_of(choice) == BodyFormat::Multipart);
        if let Some((media_type, media)) = multipart.filter(|_| preferred.format != BodyFormat::Multipart) {
            let (form, form_schema) = Representation::new(media_type, media, converter)?;
            if form.encodings.values().any(|encoding| encoding.is_file) {
                schema = json!({ "anyOf": [schema, form_schema] });
                with_files = Some(form);
            }
        }
        let raw_note = schema.get("description").filter(|_| preferred.format == BodyFormat::Raw).cloned();
        describe(&mut schema, declared);
        if let Some(note) = raw_note.filter(|note| schema["description"] != *note) {
            schema["description"] = format!("{} {}", value::text(&note), value::text(&schema["description"])).into();
        }
        Ok(Some((Self { preferred, with_files }, schema)))
    }

    pub fn write(&self, request: &mut HttpRequest, body: &Value) -> Result<()> {
        let has_file =
            |form: &&Representation| form.encodings.iter().any(|(name, it)| it.is_file && !body[name].is_null());
        self.with_files.as_ref().filter(has_file).unwrap_or(&self.preferred).write(request, body)
    }
}

impl Representation {
    fn new<'a>(media_type: &str, media: &'a Value, converter: &mut SchemaConverter<'a>) -> Result<(Self, Value)> {
        let format = BodyFormat::of(media_type, media);
        if format == BodyFormat::Raw && media_type.starts_with("multipart/") {
            return Err(Error::invalid(format!("its body is {media_type}")));
        }
        converter.allows_files = format == BodyFormat::Multipart;
        let schema = if format == BodyFormat::Raw {
            raw_schema(media_type, media)
        } else {
            converter.convert(&media["schema"])?
        };
        converter.allows_files = false;
        let encodings = field_encodings(&media["encoding"], &schema)?;
        let media_type = match format {
            BodyFormat::Json if media_type.contains('*') => "application/json",
            BodyFormat::Raw if media_type.contains('*') => "application/octet-stream",
            _ => media_type,
        };
        Ok((Self { format, media_type: media_type.to_owned(), encodings }, schema))
    }

    fn write(&self, request: &mut HttpRequest, body: &Value) -> Result<()> {
        let fields = || body.as_object().ok_or_else(|| Error::invalid("`body` is a form, so it takes an object"));
        match self.format {
            BodyFormat::Json => request.set_body(&self.media_type, body.to_string()),
            BodyFormat::Form => request.set_body(&self.media_type, self.form_pairs(fields()?)?.join("&")),
            BodyFormat::Multipart => request.set_multipart_body(self.form_parts(fields()?)?),
            BodyFormat::Raw => {
                let file = file_part("body", body)?;
                request.set_body(file.content_type.as_deref().unwrap_or(&self.media_type), file.content)
            }
        }
    }

    fn form_pairs(&self, fields: &Map) -> Result<Vec<String>> {
        let mut pairs = Vec::new();
        for (name, field) in fields.iter().filter(|(_, field)| !field.is_null()) {
            let style = match self.encodings.get(name).and_then(|encoding| encoding.style) {
                Some(style) => style,
                None if field.is_object() => Style::JSON,
                None => Style::of(&Value::Null, ParameterLocation::Query)?,
            };
            pairs.extend(style.pairs(name, field));
        }
        Ok(pairs)
    }

    fn form_parts(&self, fields: &Map) -> Result<Vec<FormPart>> {
        let mut parts = Vec::new();
        let plain = FieldEncoding::default();
        for (name, field) in fields {
            let encoding = self.encodings.get(name).unwrap_or(&plain);
            for item in value::items(field).iter().filter(|item| !item.is_null()) {
                let mut part =
                    if encoding.is_file { file_part(name, item)? } else { FormPart::text(name, &*value::text(item)) };
                let json_type = (item.is_object() && !encoding.is_file).then(|| "application/json".to_owned());
                part.content_type = part.content_type.or(encoding.content_type.clone()).or(json_type);
                parts.push(part);
            }
        }
        parts.sort_by_key(|part| part.filename.is_some());
        Ok(parts)
    }
}

/// Some specs say `format: byte` and mean base64, and others mean plain bytes, so the caller is told and decides.
fn raw_schema(media_type: &str, media: &Value) -> Value {
    let note =
        if media["schema"]["format"] == "byte" { " The spec asks for base64 text as the `content`." } else { "" };
    let mut schema = file_schema();
    schema["description"] = format!("The content, as {media_type}.{note}").into();
    schema
}

fn field_encodings(declared: &Value, schema: &Value) -> Result<HashMap<String, FieldEncoding>> {
    let mut encodings = HashMap::<String, FieldEncoding>::new();
    for (name, encoding) in declared.as_object().into_iter().flatten() {
        let has_style = encoding.get("style").is_some() || encoding.get("explode").is_some();
        let style = has_style.then(|| Style::of(encoding, ParameterLocation::Query)).transpose()?;
        let content_type = encoding["contentType"].as_str().filter(|name| !name.contains(['*', ','])).map(String::from);
        encodings.insert(name.clone(), FieldEncoding { style, content_type, is_file: false });
    }
    let alternatives = schema["anyOf"].as_array().into_iter().flatten().chain([schema]);
    for (name, property) in alternatives.filter_map(|object| object["properties"].as_object()).flatten() {
        encodings.entry(name.clone()).or_default().is_file |= takes_file(property);
    }
    Ok(encodings)
}

fn takes_file(schema: &Value) -> bool {
    let mut parts = schema.get("items").into_iter().chain(schema["anyOf"].as_array().into_iter().flatten());
    schema["properties"] == file_schema()["properties"] || parts.any(takes_file)
}

fn file_part(name: &str, argument: &Value) -> Result<FormPart> {
    let is_content = argument.is_string() || value::marked_bytes(argument).is_some();
    let fields = if is_content { json!({ "content": argument }) } else { argument.clone() };
    let invalid = |error: Error| error.with_kind(ErrorKind::Invalid).about(format_args!("the file `{name}`"));
    let FileArgument { filename, content, base64, content_type } = value::decode(fields).map_err(invalid)?;
    let content = match (content, base64) {
        (Some(Bytes(content)), None) => content,
        (None, Some(encoded)) => {
            BASE64_STANDARD.decode(encoded.trim()).context(|| "this is not base64").map_err(invalid)?
        }
        _ => return Err(invalid(Error::invalid("it needs either `content` or `base64`"))),
    };
    Ok(FormPart { name: name.to_owned(), content, filename: filename.or_else(|| Some(name.to_owned())), content_type })
}
