//! The rules for the name of a definition.

use crate::domain::{Connector, DefinitionKind, Tool};
use crate::error::{Error, Result};
use crate::value::Value;

/// Returns `name` if it is valid for a declaration with this `keyword`.
pub fn check_name(keyword: &str, name: &Value) -> Result<String> {
    let Some(name) = name.as_str() else {
        let example =
            format!("write `{keyword} \"name\" {{ ... }}` in Lua, or `{keyword}(\"name\", #{{ ... }})` in Rhai");
        return Err(Error::invalid(format!("`{keyword}` takes a name first")).hint(example));
    };
    let prefix_length = if keyword == "flow" { DefinitionKind::Flow.prefix().len() } else { 0 };
    let max_length = Tool::MAX_NAME_LENGTH - prefix_length;
    let is_tool = !matches!(keyword, "hub" | "agent" | "team" | "mcp" | "openapi" | "prompt" | "resource");

    let is_valid_tool_name = name.len() <= max_length && name.chars().all(Tool::is_name_character);
    if name.is_empty() || (is_tool && !is_valid_tool_name) {
        return Err(Error::invalid(format!("{name:?} cannot be the name of a {keyword}")).hint(format!(
            "use up to {max_length} characters from a-z, A-Z, 0-9, `_` and `-`, which is what models accept"
        )));
    }
    let has_kind_prefix = is_tool && DefinitionKind::of(name) != DefinitionKind::Tool;
    let has_connector_prefix = keyword == "tool" && name.starts_with(Connector::PREFIX);
    if has_kind_prefix || has_connector_prefix {
        let message = format!("{name:?} begins with a prefix that is reserved for flows, agents, prompts or resources");
        return Err(Error::invalid(message));
    }
    Ok(name.to_owned())
}
