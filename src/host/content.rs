//! `content`: rich results, as MCP content blocks.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::Table;
use crate::error::Result;
use crate::value::{self, Bytes, List, Value, json, marker};

pub fn register(table: &mut Table) {
    table.pure(
        "content.image(data: string, mime_type?: string): Content",
        "An image, from its bytes or their base64. The default type is PNG.",
        |(data, mime_type)| media("image", data, mime_type, "image/png"),
    );
    table.pure(
        "content.audio(data: string, mime_type?: string): Content",
        "Sound, from its bytes or their base64. The default type is WAV.",
        |(data, mime_type)| media("audio", data, mime_type, "audio/wav"),
    );
    table.pure(
        "content.resource(uri: string, data: string, mime_type?: string): Content",
        "A document: text, or other bytes.",
        resource,
    );
    table.pure(
        "content.list(items: any[]): Content",
        "Several results in one. Any other value becomes text.",
        |(List(items),): (List<Value>,)| Ok(content_value(items.iter().flat_map(to_blocks).collect())),
    );
}

fn to_blocks(item: &Value) -> Vec<Value> {
    match value::marked(item, marker::CONTENT).and_then(Value::as_array) {
        Some(blocks) => blocks.clone(),
        None => vec![json!({ "type": "text", "text": value::text(item) })],
    }
}

/// Marks `blocks` as content, so that they are not mistaken for an ordinary list.
fn content_value(blocks: Vec<Value>) -> Value {
    json!({ marker::CONTENT: blocks })
}

/// `data` is raw bytes or base64. No image or sound format is also valid base64, so the two cannot be confused.
fn media(block_type: &str, Bytes(data): Bytes, mime_type: Option<String>, default_mime_type: &str) -> Result<Value> {
    let bytes = BASE64_STANDARD.decode(data.trim_ascii()).unwrap_or(data);
    let mime_type = mime_type.as_deref().unwrap_or(default_mime_type);
    let block = json!({ "type": block_type, "data": BASE64_STANDARD.encode(bytes), "mimeType": mime_type });
    Ok(content_value(vec![block]))
}

fn resource((uri, Bytes(data), mime_type): (String, Bytes, Option<String>)) -> Result<Value> {
    let mime_type = mime_type.as_deref();
    let resource = match String::from_utf8(data) {
        Ok(text) => json!({ "uri": uri, "mimeType": mime_type.unwrap_or("text/plain"), "text": text }),
        Err(not_utf8) => {
            let blob = BASE64_STANDARD.encode(not_utf8.as_bytes());
            json!({ "uri": uri, "mimeType": mime_type.unwrap_or("application/octet-stream"), "blob": blob })
        }
    };
    Ok(content_value(vec![json!({ "type": "resource", "resource": resource })]))
}
