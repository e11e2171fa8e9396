//! The file that a definition was loaded from.

use std::sync::Arc;

use crate::error::Location;
use crate::value::Value;

#[derive(Clone, Debug, PartialEq)]
pub struct DefinitionSource {
    pub location: Location,
    /// A hash of the file, and of the modules and files that it read.
    pub version: Arc<str>,
    /// Whether it is from `$TOOL_DIR`. The hub's own definitions take precedence over those.
    pub is_from_tool_dir: bool,
    /// Its fields as they are written. They are kept only if the variables are withheld.
    pub declared: Option<Arc<Value>>,
}

impl DefinitionSource {
    /// The source of a definition that is compiled into the program and has no file.
    pub fn built_in(label: &str) -> Self {
        Self {
            location: Location::new(label, None),
            version: env!("CARGO_PKG_VERSION").into(),
            is_from_tool_dir: false,
            declared: None,
        }
    }

    pub fn declared(&self) -> &Value {
        self.declared.as_deref().unwrap_or_default()
    }

    /// Returns the file and the start of its version, as the audit log shows them.
    pub fn label(&self) -> String {
        format!("{}@{:.12}", self.location.file, self.version)
    }
}
