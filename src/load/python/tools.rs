//! Imports a Python file, and turns the SDK's tools into the hub's.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::files;
use crate::domain::{ApprovalRule, Condition, Guard, Layout, Origin, Tool};
use crate::error::{Error, Location, Result};
use crate::load::declare::{DefinitionsBuilder, check_name};
use crate::load::source_input::SourceInput;
use crate::python::{ModuleSources, PythonModule, PythonTool, ToolDescription};
use crate::schema::Schema;
use crate::value::HumanDuration;

/// `helpers` has the text of each file that it may import, by its path in the hub.
pub fn add_tools(builder: &mut DefinitionsBuilder, helpers: BTreeMap<String, String>) -> Result<()> {
    if !files::has_tools(&builder.input.text) {
        return Ok(());
    }
    let path = &builder.source_path.path;
    let is_restricted = builder.source_path.permission().is_some();
    let module = PythonModule::new(builder.services.python.clone(), sources(builder.input, helpers), is_restricted);
    let tools = module.load(builder.version()).map_err(|error| match error.location() {
        Some(location) if location.file != *path => error.hint(format!("{path} imports this file")),
        _ => error,
    })?;
    for tool in tools {
        let line = line_of(&builder.input.text, &tool.attribute);
        add_tool(builder, &module, tool, line).map_err(|error| error.at(Location::new(path, line)))?;
    }
    Ok(())
}

fn sources(input: &SourceInput, helpers: BTreeMap<String, String>) -> ModuleSources {
    let path = &input.source_path.path;
    let root = input.folder.ancestors().nth(path.matches('/').count()).unwrap_or(&input.folder);
    let tool_files = helpers.iter().filter(|(path, text)| files::is_tool_path(path) && files::has_tools(text));
    let other_tool_files = tool_files.map(|(path, _)| root.join(path)).collect();
    let texts = helpers.into_iter().chain([(path.clone(), input.text.to_string())]);
    ModuleSources {
        path: root.join(path),
        sources: texts.map(|(path, text)| (root.join(path), text)).collect(),
        other_tool_files,
        shared_folder: root.join(Layout::PYTHON_FOLDER),
    }
}

fn add_tool(
    builder: &mut DefinitionsBuilder,
    module: &Arc<PythonModule>,
    tool: ToolDescription,
    line: Option<usize>,
) -> Result<()> {
    let name = check_name("tool", &tool.name)?;
    let source = builder.source_at(line);
    if tool.description.is_empty() {
        let warning = Error::invalid(format!("tool \"{name}\" has no docstring")).at(source.location.clone());
        builder.diagnostics.warnings.push(warning.hint("a model chooses what to call by its description"));
    }
    let disabled = Error::denied("it has `is_enabled=False`").at(source.location.clone());
    let handler = Arc::new(PythonTool::new(module.clone(), tool.attribute));
    let when = tool.has_approval_condition.then(|| handler.clone() as Arc<dyn Condition>);
    let approval = tool.needs_approval.then_some(ApprovalRule { by: None, within: ApprovalRule::DEFAULT_WITHIN, when });
    let timeout = tool.timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    builder.definitions.tools.push(Arc::new(Tool {
        description: Some(tool.description),
        params: Some(Schema::from_strict_mode(tool.schema)?),
        timeout: timeout.map(|timeout| timeout.min(HumanDuration::MAX)),
        guard: Guard { restricted: builder.source_path.permission().into_iter().collect(), approval },
        handler: Some(handler),
        disabled: (!tool.is_enabled).then_some(disabled),
        ..Tool::new(name, builder.source_path.scope(), source, Origin::External)
    }));
    Ok(())
}

/// Returns the line that defines a name at module level.
fn line_of(text: &str, name: &str) -> Option<usize> {
    let starts = [format!("def {name}("), format!("async def {name}("), format!("{name} =")];
    text.lines().position(|line| starts.iter().any(|start| line.starts_with(start))).map(|index| index + 1)
}
