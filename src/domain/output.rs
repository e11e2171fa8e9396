//! The result of a successful call.

use crate::error::Error;
use crate::secrets::Mask;
use crate::value::{self, Map, Value, json, marker};

const CARD_URI: &str = "ui://hubrun/card";

#[derive(Clone, Debug, Default)]
pub struct Output {
    /// The value that a calling script receives.
    pub value: Value,
    /// MCP content blocks, when the result is more than its value's text.
    pub content: Option<Vec<Value>>,
    /// The other fields of a connector's result, such as `_meta`, if it goes straight to the hub's own client.
    pub relayed_fields: Option<Map>,
}

impl From<Value> for Output {
    fn from(value: Value) -> Self {
        let content = value::marked(&value, marker::CONTENT).and_then(Value::as_array).cloned();
        Self { value, content, relayed_fields: None }
    }
}

impl Output {
    /// Returns the result as plain JSON. For a script's rich result, that is its list of content blocks.
    pub fn into_json(self) -> Value {
        value::marked(&self.value, marker::CONTENT).cloned().unwrap_or(self.value)
    }

    /// Returns the value if it is an object that MCP can carry as `structuredContent`.
    pub fn into_structured(self) -> Option<Value> {
        let is_plain_object = self.value.is_object() && value::marked(&self.value, marker::CONTENT).is_none();
        is_plain_object.then_some(self.value)
    }

    /// Builds the JSON that `call --json` prints and the API responds with.
    pub fn report(result: Result<Self, &Error>) -> Value {
        let error = result.as_ref().err().copied();
        let mut report = json!({
            "outcome": error.map_or("ok", |error| error.kind().as_str()),
            "value": null,
            "error": error.map(Error::to_string),
            "approval": error.and_then(Error::approval),
        });
        // The value is moved in afterwards, because `json!` would copy it.
        if let Ok(output) = result {
            report["value"] = output.into_json();
        }
        report
    }

    /// Returns the result as text, without its cards.
    pub fn text(&self) -> String {
        let Some(blocks) = &self.content else { return value::text(&self.value).into_owned() };
        let lines: Vec<_> = blocks.iter().filter(|block| !is_card(block)).map(block_text).collect();
        lines.join("\n")
    }

    /// Returns the HTML of each card. A card's text form is a separate block next to it.
    pub fn cards(&self) -> impl Iterator<Item = &str> {
        let blocks = self.content.iter().flatten();
        blocks.filter(|block| is_card(block)).filter_map(|block| block["resource"]["text"].as_str())
    }

    /// Returns each embedded document.
    pub fn resources(&self) -> impl Iterator<Item = &Value> {
        self.content.iter().flatten().filter(|block| !is_card(block)).filter_map(|block| block.get("resource"))
    }

    pub fn masked(self, mask: &Mask) -> Self {
        let content = self.content.map(|blocks| blocks.into_iter().map(|block| mask.value(block)).collect());
        let relayed_fields = self.relayed_fields.map(|fields| mask.fields(fields));
        Self { value: mask.value(self.value), content, relayed_fields }
    }
}

fn is_card(block: &Value) -> bool {
    block["resource"]["uri"] == CARD_URI
}

/// Returns a content block's text, or a label such as `[image: image/png]` if it has none.
fn block_text(block: &Value) -> String {
    if let Some(text) = block["text"].as_str().or(block["resource"]["text"].as_str()) {
        return text.to_owned();
    }
    let details = [&block["mimeType"], &block["uri"], &block["resource"]["uri"]];
    let detail = details.into_iter().find_map(Value::as_str).unwrap_or("no text");
    format!("[{}: {detail}]", value::text(&block["type"]))
}
