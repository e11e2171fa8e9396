//! The rules for tool names.

/// The longest name that model providers accept.
pub const MAX_LENGTH: usize = 64;

/// A connector's tools are named `mcp__<server>__<tool>`.
pub const CONNECTOR_PREFIX: &str = "mcp__";

pub fn is_valid_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

pub fn is_valid(name: &str) -> bool {
    (1..=MAX_LENGTH).contains(&name.len()) && name.chars().all(is_valid_char)
}
