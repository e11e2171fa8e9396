//! What both languages share in converting a script's value to JSON: the limits, and errors that name the bad part.

use crate::error::{Error, Result};
use crate::value::{ByteSize, MAX_DEPTH, Value};

/// How many keys and indexes of its path an error shows.
const MAX_PATH_SEGMENTS: usize = 12;

/// Why a value is converted to JSON, which decides what it may contain.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Plain JSON only.
    Result,
    /// Raw bytes too.
    Argument,
    /// Functions too.
    WithFunctions,
}

/// Why a part of a value cannot be converted to JSON.
pub struct ConversionError {
    reason: String,
    hint: Option<&'static str>,
    /// The keys and indexes that lead to the part, innermost first. Each enclosing value adds one.
    path: Vec<String>,
}

impl ConversionError {
    pub fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), hint: None, path: Vec::new() }
    }

    pub fn hint(self, hint: &'static str) -> Self {
        Self { hint: Some(hint), ..self }
    }

    pub fn not_utf8() -> Self {
        Self::new("is not UTF-8 text").hint("use base64.encode for bytes, and text.cut to shorten text")
    }

    pub fn in_field(mut self, name: &str) -> Self {
        self.path.push(format!(".{name}"));
        self
    }

    pub fn in_item(mut self, index: impl std::fmt::Display) -> Self {
        self.path.push(format!("[{index}]"));
        self
    }

    /// `root` is the name of the whole value in the message.
    pub fn into_error(self, root: &str) -> Error {
        let path: String = self.path.iter().rev().take(MAX_PATH_SEGMENTS).map(String::as_str).collect();
        Error::failed(format!("JSON cannot represent `{root}{path}`: it {}", self.reason))
            .with_hints(self.hint.map(String::from))
    }
}

/// Limits the size of the JSON. A table that is referred to many times is small in the script but huge as JSON.
pub struct ConversionBudget {
    limit: ByteSize,
    spent: usize,
}

impl ConversionBudget {
    pub fn new(limit: ByteSize) -> Self {
        Self { limit, spent: 0 }
    }

    /// Counts one value, with `text_bytes` of text, that is nested `depth` levels deep.
    pub fn charge(&mut self, text_bytes: usize, depth: usize) -> Result<(), ConversionError> {
        self.spent += text_bytes + size_of::<Value>();
        if depth >= MAX_DEPTH {
            Err(ConversionError::new(format!("nests over {MAX_DEPTH} deep, or is cyclic")))
        } else if self.spent > self.limit.0 {
            Err(ConversionError::new(format!("brings the value over {} of memory", self.limit)))
        } else {
            Ok(())
        }
    }
}
