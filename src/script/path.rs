//! Bounds on turning a script's value into JSON, and errors that name the part at fault.

use crate::error::{Error, Result};
use crate::value::{ByteSize, MAX_DEPTH};

/// What a value is turned into JSON for, which decides what it may hold.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Plain JSON only.
    Result,
    /// Raw bytes too.
    Argument,
    /// Functions too.
    WithFunctions,
}

/// Why a part cannot be JSON. Its path grows as it passes outward.
pub struct Unfit {
    reason: String,
    hint: Option<&'static str>,
    path: Vec<String>,
}

impl Unfit {
    pub fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), hint: None, path: Vec::new() }
    }

    pub fn hint(self, hint: &'static str) -> Self {
        Self { hint: Some(hint), ..self }
    }

    pub fn not_text() -> Self {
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

    pub fn into_error(self, root: &str) -> Error {
        const STEPS_SHOWN: usize = 12;
        let path: String = self.path.iter().rev().take(STEPS_SHOWN).map(String::as_str).collect();
        Error::failed(format!("JSON cannot hold `{root}{path}`: it {}", self.reason))
            .with_hints(self.hint.map(String::from))
    }
}

/// One table that is referred to many times is small in a script and huge as JSON, so the JSON is counted too.
pub struct Budget {
    limit: ByteSize,
    spent: usize,
}

impl Budget {
    pub fn new(limit: ByteSize) -> Self {
        Self { limit, spent: 0 }
    }

    pub fn spend(&mut self, text_bytes: usize, depth: usize) -> Result<(), Unfit> {
        self.spent += text_bytes + size_of::<crate::value::Value>();
        if depth >= MAX_DEPTH {
            Err(Unfit::new(format!("nests over {MAX_DEPTH} deep, or is cyclic")))
        } else if self.spent > self.limit.0 {
            Err(Unfit::new(format!("brings the value over {} of memory", self.limit)))
        } else {
            Ok(())
        }
    }
}
