//! Which of an agent's tools its model is offered, and in what form.

use std::sync::Arc;

use crate::domain::{ListedTool, Model, Origin, Provider};
use crate::error::Error;
use crate::schema::{PortableSchema, Schema};

/// The most tools that OpenAI takes in one request.
pub const MAX_TOOLS: usize = 128;
pub const TOO_MANY_TOOLS_HINT: &str =
    "list fewer in the agent's `tools`, or add `find_tools` and `run_lua` for code mode";
/// In code mode, the model sees only these tools, and uses them to find and call the others.
const CODE_MODE_TOOLS: [&str; 2] = ["find_tools", "run_lua"];
/// An agent with more tools than this is put in code mode, if it has both of [`CODE_MODE_TOOLS`].
const CODE_MODE_THRESHOLD: usize = 40;

/// A tool as a model sees it.
#[derive(Clone)]
pub struct ModelTool {
    pub name: String,
    pub description: String,
    pub params: PortableSchema,
    is_from_connector: bool,
}

pub fn offered_tools(tools: &[ListedTool]) -> Vec<ModelTool> {
    let is_code_mode_tool = |tool: &&ListedTool| CODE_MODE_TOOLS.contains(&tool.name.as_str());
    let supports_code_mode = tools.iter().filter(is_code_mode_tool).count() >= CODE_MODE_TOOLS.len();
    let is_code_mode = supports_code_mode && tools.len() > CODE_MODE_THRESHOLD;
    let to_model_tool = |tool: &ListedTool| ModelTool {
        name: tool.name.clone(),
        description: tool.description.clone(),
        params: PortableSchema::new(&tool.params),
        is_from_connector: matches!(tool.origin, Origin::Connector { .. }),
    };
    tools.iter().filter(|tool| !is_code_mode || is_code_mode_tool(tool)).map(to_model_tool).collect()
}

/// Keeps `max_tools`, the hub's own before those of connectors. Returns a warning if there were more.
pub fn withhold_excess(tools: &mut Vec<ModelTool>, max_tools: usize) -> Option<String> {
    let excess = tools.len().checked_sub(max_tools).filter(|excess| *excess > 0)?;
    tools.sort_by_key(|tool| tool.is_from_connector);
    let first = tools.split_off(max_tools).swap_remove(0).name;
    Some(format!("the model takes {max_tools} tools, so {excess} are withheld from it, beginning with \"{first}\""))
}

/// Returns a warning if `model` may not take all of an agent's tools.
pub fn tool_count_warning(model: &Model, tools: &[ListedTool]) -> Option<Error> {
    let has_limit = |model: &Model| matches!(model.provider, Provider::OpenAi | Provider::Azure | Provider::OpenRouter);
    if tools.len() <= MAX_TOOLS || !model.with_fallbacks().any(has_limit) {
        return None;
    }
    let warning = withhold_excess(&mut offered_tools(tools), MAX_TOOLS)?;
    Some(Error::invalid(warning).hint(TOO_MANY_TOOLS_HINT))
}

/// Returns a warning if models are offered a different schema from `params`.
pub fn schema_warning(tool_name: &str, params: &Arc<Schema>) -> Option<Error> {
    let changes = Some(PortableSchema::new(params).changes).filter(|changes| !changes.is_empty())?;
    let message = format!(
        "some model providers refuse the schema of \"{tool_name}\", so agents get an adapted one: {}",
        changes.join(", and ")
    );
    Some(Error::invalid(message))
}
