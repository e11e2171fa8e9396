//! The documents among a tool's content blocks.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;

use crate::domain::{Output, ToolFile, ToolResult};
use crate::value::Value;

const MAX_BASE64_BYTES: usize = 14 << 20;

/// The model is told of each, so that its answer can refer to it.
pub fn attach(result: &mut ToolResult, output: &Output) {
    for file in output.resources().map(to_file) {
        if file.base64.len() > MAX_BASE64_BYTES {
            result.text += &*format!("\n[{} is over 10 MB, and cannot be sent to the person.]", file.name);
        } else {
            result.text += &*format!("\n[{} is sent to the person with your answer.]", file.name);
            result.files.push(file);
        }
    }
}

fn to_file(resource: &Value) -> ToolFile {
    let path = resource["uri"].as_str().unwrap_or_default().split(['?', '#']).next().unwrap_or_default();
    let name = percent_decode_str(path.rsplit(['/', ':']).next().unwrap_or_default()).decode_utf8_lossy();
    let name: String = name.chars().filter(|c| c.is_alphanumeric() || " ._-()".contains(*c)).take(100).collect();
    let text = resource["text"].as_str();
    let guessed = mime_guess::from_path(&name).first_raw().or(text.map(|_| "text/plain"));
    ToolFile {
        mime_type: resource["mimeType"].as_str().or(guessed).unwrap_or("application/octet-stream").into(),
        base64: text
            .map_or_else(|| resource["blob"].as_str().unwrap_or_default().into(), |text| BASE64_STANDARD.encode(text)),
        name: if name.is_empty() { "file".into() } else { name },
    }
}
