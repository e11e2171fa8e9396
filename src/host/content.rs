//! `content`: rich results, as MCP content blocks.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::Table;
use crate::error::Result;
use crate::value::{self, Bytes, List, Value, json, marker};

pub fn register(table: &mut Table) {
    table.pure(
        "content.image(data: string, mime_type?: string): Content",
        "An image, from its bytes or their base64. The default type is PNG.",
        |(data, kind)| media("image", data, kind, "image/png"),
    );
    table.pure(
        "content.audio(data: string, mime_type?: string): Content",
        "Sound, from its bytes or their base64. The default type is WAV.",
        |(data, kind)| media("audio", data, kind, "audio/wav"),
    );
    table.pure(
        "content.resource(uri: string, data: string, mime_type?: string): Content",
        "A document: text, or other bytes.",
        resource,
    );
    table.pure(
        "content.list(items: any[]): Content",
        "Several results in one. An item that is not rich becomes text.",
        |(List(items),): (List<Value>,)| {
            let blocks = |item: &Value| match value::marked(item, marker::CONTENT).and_then(Value::as_array) {
                Some(blocks) => blocks.clone(),
                None => vec![json!({ "type": "text", "text": value::text(item) })],
            };
            Ok(rich(items.iter().flat_map(blocks).collect()))
        },
    );
}

fn rich(blocks: Vec<Value>) -> Value {
    json!({ marker::CONTENT: blocks })
}

/// No image or sound format is also valid base64, so the two cannot be confused.
fn media(kind: &str, Bytes(data): Bytes, mime_type: Option<String>, default_type: &str) -> Result<Value> {
    let encoded = BASE64_STANDARD.encode(BASE64_STANDARD.decode(data.trim_ascii()).unwrap_or(data));
    Ok(rich(vec![json!({ "type": kind, "data": encoded, "mimeType": mime_type.as_deref().unwrap_or(default_type) })]))
}

fn resource((uri, Bytes(data), mime_type): (String, Bytes, Option<String>)) -> Result<Value> {
    let (field, data, default_type) = match String::from_utf8(data) {
        Ok(text) => ("text", text, "text/plain"),
        Err(raw) => ("blob", BASE64_STANDARD.encode(raw.as_bytes()), "application/octet-stream"),
    };
    let resource = json!({ "uri": uri, "mimeType": mime_type.as_deref().unwrap_or(default_type), field: data });
    Ok(rich(vec![json!({ "type": "resource", "resource": resource })]))
}
