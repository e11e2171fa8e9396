//! The JSON and Markdown configuration files of other programs, such as `.mcp.json`, `tool.json` and `AGENTS.md`. The
//! hub reads them as they are, and never writes them.
//!
//! - [`ConfigFormat`] recognizes such a file by its path.
//! - [`add_config_file`] parses one, and translates its entries into the fields that a script would declare.

mod agent;
mod agent_allowlist;
mod document;
mod entry;
mod external_tools;
mod format;
mod mcp_servers;
mod server_dialects;

pub use document::{add_config_file, looks_like_tool};
pub use format::ConfigFormat;
