//! The messages of a conversation, in a form that every provider's format can be built from.
//!
//! A tool call contains its result. So whichever messages are kept, no call loses its result and no result its call.

use serde::{Deserialize, Serialize};

use crate::clock;
use crate::error::ErrorKind;
use crate::secrets::Mask;
use crate::value::{Value, json};

/// An image takes about as many tokens as this many bytes of text.
const IMAGE_SIZE: usize = 6000;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    User,
    Assistant,
    /// The hub itself says what has happened, such as a decision.
    Notice,
}

// Conversations store this as JSON, so a new field needs a default.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub id: String,
    pub role: Role,
    pub text: String,
    /// Those that the user has attached.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<ToolImage>,
    pub calls: Vec<ToolCall>,
    pub original: Option<OriginalReply>,
    /// Whether it is no longer sent to the model.
    pub is_omitted: bool,
    /// Whether the messages before it were omitted to fit the context window.
    pub follows_omitted: bool,
}

/// A reply as its provider sent it, with the reasoning state that the provider needs back.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct OriginalReply {
    /// Identifies the server, API and model. No other can use `content`.
    pub source: String,
    pub content: Value,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// JSON text, which the model may have got wrong.
    pub args: String,
    /// What is shown in place of `args`, if the tool declares some of them secret.
    pub masked_args: Option<String>,
    /// `None` while it runs, or if it was interrupted.
    pub result: Option<ToolResult>,
}

/// The result of a tool call, as it is sent to the model.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub text: String,
    pub images: Vec<ToolImage>,
    /// Its documents, which are kept only to be sent on in a messaging service.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<ToolFile>,
    pub error: Option<ErrorKind>,
    /// How much of it the model still gets, once it has been shortened to fit the context window.
    pub max_bytes: Option<usize>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolImage {
    pub mime_type: String,
    pub base64: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolFile {
    pub name: String,
    pub mime_type: String,
    pub base64: String,
}

/// Why an answer ends, in the words of OpenAI's chat completions.
#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FinishReason {
    #[default]
    Stop,
    Length,
    ContentFilter,
}

impl Message {
    pub fn new(role: Role, text: impl Into<String>) -> Self {
        Self {
            id: clock::ordered_id(),
            role,
            text: text.into(),
            images: Vec::new(),
            calls: Vec::new(),
            original: None,
            is_omitted: false,
            follows_omitted: false,
        }
    }

    /// Returns what ends a turn that has no answer.
    pub fn no_answer(reason: &str) -> Self {
        Self::new(Role::Assistant, format!("[No answer: {reason}]"))
    }

    /// Returns the message as it may be shown, and stored without encryption.
    pub fn masked(&self, mask: &Mask) -> Self {
        let mut masked = self.clone();
        masked.text = mask.text(&self.text).into_owned();
        for call in &mut masked.calls {
            call.name = mask.text(&call.name).into_owned();
            call.masked_args = call.masked_args.as_ref().map(|args| mask_json(args, mask));
            call.args = call.masked_args.clone().unwrap_or_else(|| mask_json(&call.args, mask));
        }
        for result in masked.results_mut() {
            result.text = mask.text(&result.text).into_owned();
        }
        let has_secret = |original: &OriginalReply| mask.value(original.content.clone()) != original.content;
        if masked != *self || self.original.as_ref().is_some_and(has_secret) {
            masked.original = None;
        }
        masked
    }

    /// Returns what `conversations show --json` prints for it.
    pub fn to_json(&self) -> Value {
        let call_to_json = |call: &ToolCall| {
            let result = call.result.as_ref();
            let error = result.map_or(Some(ErrorKind::Unknown), |result| result.error);
            json!({
                "tool": call.name,
                "args": serde_json::from_str(&call.args).unwrap_or_else(|_| json!(call.args)),
                "outcome": error.map_or("ok", ErrorKind::as_str),
                "result": result.map(|result| &result.text),
            })
        };
        json!({ "role": self.role, "text": self.text, "calls": self.calls.iter().map(call_to_json).collect::<Value>() })
    }

    /// Whether it is the reply that ends a turn.
    pub fn is_answer(&self) -> bool {
        self.role == Role::Assistant && self.calls.is_empty()
    }

    /// Returns each call that has a result, with that result.
    pub fn results(&self) -> impl Iterator<Item = (&ToolCall, &ToolResult)> {
        self.calls.iter().filter_map(|call| Some((call, call.result.as_ref()?)))
    }

    /// Returns about how much of a context window it takes, in bytes of text.
    pub fn size(&self) -> usize {
        let call_size = |call: &ToolCall| call.args.len() + call.result.as_ref().map_or(0, ToolResult::size);
        self.text.len() + self.images.len() * IMAGE_SIZE + self.calls.iter().map(call_size).sum::<usize>()
    }

    pub fn has_images(&self) -> bool {
        !self.images.is_empty() || self.results().any(|(_, result)| !result.images.is_empty())
    }

    pub fn results_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut ToolResult> {
        self.calls.iter_mut().filter_map(|call| call.result.as_mut())
    }
}

impl ToolCall {
    pub fn new(id: impl Into<String>, name: impl Into<String>, args: impl Into<String>) -> Self {
        Self { id: id.into(), name: name.into(), args: args.into(), masked_args: None, result: None }
    }

    /// Returns the arguments to repeat in a history. Providers reject all of it if one call's are not an object.
    pub fn args_object(&self) -> Value {
        Value::Object(serde_json::from_str(&self.args).unwrap_or_default())
    }
}

impl ToolResult {
    pub fn failed(kind: ErrorKind, text: &str) -> Self {
        Self { text: format!("{}: {text}", kind.as_str()), error: Some(kind), ..Self::default() }
    }

    /// Gives the model only the start of the text from now on, and no images.
    pub fn limit_to(&mut self, max_bytes: usize) {
        self.max_bytes = Some(max_bytes.min(self.text.len()));
        self.images.clear();
    }

    pub fn size(&self) -> usize {
        self.max_bytes.unwrap_or(self.text.len() + self.images.len() * IMAGE_SIZE)
    }
}

impl ToolImage {
    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.mime_type, self.base64)
    }
}

/// Masks what the text decodes to, since JSON can spell a character in several ways.
fn mask_json(text: &str, mask: &Mask) -> String {
    let decoded: Value = serde_json::from_str(text).unwrap_or_default();
    let masked = mask.value(decoded.clone());
    if masked == decoded { mask.text(text).into_owned() } else { masked.to_string() }
}
