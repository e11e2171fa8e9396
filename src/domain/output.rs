//! What a tool gives back.

use crate::error::Error;
use crate::secrets::Mask;
use crate::value::{self, Value, json, marker};

#[derive(Clone, Debug, Default)]
pub struct Output {
    /// What a calling script gets.
    pub value: Value,
    /// MCP content blocks, when the result is more than its value's text.
    pub content: Option<Vec<Value>>,
}

impl From<Value> for Output {
    fn from(value: Value) -> Self {
        let content = value::marked(&value, marker::CONTENT).and_then(Value::as_array).cloned();
        Self { value, content }
    }
}

impl Output {
    /// The value for a reader of JSON: a script's rich result is its list of blocks.
    pub fn into_json(self) -> Value {
        value::marked(&self.value, marker::CONTENT).cloned().unwrap_or(self.value)
    }

    /// The value, when it is an object that MCP can carry as `structuredContent`.
    pub fn into_structured(self) -> Option<Value> {
        Some(self.value).filter(|value| value.is_object() && value::marked(value, marker::CONTENT).is_none())
    }

    /// What `call --json` prints and the API answers.
    pub fn report(result: Result<Self, &Error>) -> Value {
        let error = result.as_ref().err().copied();
        let outcome = error.map_or("ok", |error| error.kind().as_str());
        let mut report = json!({ "outcome": outcome, "value": null, "error": error.map(Error::to_string), "approval": error.and_then(Error::approval) });
        report["value"] = result.map(Self::into_json).unwrap_or_default();
        report
    }

    pub fn text(&self) -> String {
        let Some(blocks) = &self.content else { return value::text(&self.value).into_owned() };
        let line = |block: &Value| match block["text"].as_str().or(block["resource"]["text"].as_str()) {
            Some(text) => text.to_owned(),
            None => {
                let what =
                    [&block["mimeType"], &block["uri"], &block["resource"]["uri"]].into_iter().find_map(Value::as_str);
                format!("[{}: {}]", value::text(&block["type"]), what.unwrap_or("no text"))
            }
        };
        blocks.iter().filter(|block| !is_card(block)).map(line).collect::<Vec<_>>().join("\n")
    }

    /// The HTML of its cards. A card's text form stands beside it.
    pub fn cards(&self) -> impl Iterator<Item = &str> {
        self.content
            .iter()
            .flatten()
            .filter(|block| is_card(block))
            .filter_map(|block| block["resource"]["text"].as_str())
    }

    pub fn masked(self, mask: &Mask) -> Self {
        let content = self.content.map(|blocks| blocks.into_iter().map(|block| mask.value(block)).collect());
        Self { value: mask.value(self.value), content }
    }
}

fn is_card(block: &Value) -> bool {
    block["resource"]["uri"] == "ui://hubrun/card"
}
