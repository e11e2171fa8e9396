//! A call's result as the pages show it.

use crate::domain::Output;
use crate::error::Error;
use crate::value::{self, Value, json};

const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

pub fn view(result: Result<&Output, &Error>) -> Value {
    match result {
        Ok(output) => json!({
            "outcome": "ok",
            "value": if output.content.is_some() && !is_structured(output) { output.text().into() } else { output.value.clone() },
            "cards": output.cards().map(card_document).collect::<Value>(),
            "links": output.content.iter().flatten().filter(|block| block["type"] == "resource_link").collect::<Vec<_>>(),
            "images": output.content.iter().flatten().filter_map(image_of_block).collect::<Value>(),
        }),
        Err(error) => json!({
            "outcome": error.kind().as_str(),
            "value": error.message(),
            "approval": error.approval(),
            "run": error.run(),
            "cards": [],
            "images": [],
        }),
    }
}

/// A connector's result may have a structured value beside its content blocks.
fn is_structured(output: &Output) -> bool {
    output.value.is_object() && value::marked(&output.value, value::marker::CONTENT).is_none()
}

/// Any tool can mark its result as a card, so the HTML is sanitized here too.
fn card_document(html: &str) -> String {
    let head = "<!doctype html><html lang=en><title>Card</title><link rel=stylesheet href=/assets/console.css>";
    format!("{head}<body class=card>{}", ammonia::clean(html))
}

fn image_of_block(block: &Value) -> Option<String> {
    image_url(block["mimeType"].as_str().filter(|_| block["type"] == "image")?, &value::text(&block["data"]))
}

pub fn image_url(mime_type: &str, base64: &str) -> Option<String> {
    IMAGE_TYPES.contains(&mime_type).then(|| format!("data:{mime_type};base64,{base64}"))
}
