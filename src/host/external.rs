//! External tools: programs in any language, which run in the sandbox and get their arguments as JSON on stdin.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;

use super::sandbox::SandboxedCommand;
use crate::domain::{Call, Handler, HandlerEffect, Impact, Output};
use crate::error::{Context, Error, Result};
use crate::process::child;
use crate::process::denial::sandbox_hint;
use crate::value::Value;

/// The part of the result limit that is reserved for the marker at the end of truncated output.
const TRUNCATION_MARKER_BYTES: usize = 100;

/// The handler of an external tool.
pub struct ExternalToolHandler {
    /// A command line for `sh`. The call's arguments never become part of it.
    pub command: String,
    pub folder: PathBuf,
}

#[async_trait]
impl Handler for ExternalToolHandler {
    fn effect(&self, call: &Call) -> HandlerEffect {
        let is_read_only = call.context.hub.settings().sandbox && !call.uses.network && call.uses.write.is_empty();
        HandlerEffect::External(Impact::change_unless(is_read_only, || format!("run \"{}\"", call.tool)))
    }

    async fn run(&self, call: Arc<Call>, args: Value) -> Result<Output> {
        let hub = &call.context.hub;
        let folder = hub.layout().resolve(&self.folder).context(|| "cannot find the tool's folder")?;
        let mut command = child::command("sh");
        // With an empty IFS, `$TOOL_DIR/run.py` stays one word when the path has a space.
        command.arg("-c").arg(format!("IFS=; {}", self.command)).env("TOOL_DIR", &folder);
        if let Some(python) = hub.layout().venv_python() {
            child::activate_venv(&mut command, &python);
        }

        let stdin = format!("{args}\n");
        let sandboxed = SandboxedCommand {
            command,
            working_folder: Some(folder.clone()),
            tool_folder: Some(&folder),
            stdin: &stdin,
            max_output_bytes: hub.limits().result.0.saturating_sub(TRUNCATION_MARKER_BYTES),
        };
        let output = sandboxed.run(&call).await?;
        if output.code != 0 {
            let tail = output.output_tail(&call.context.mask);
            let hint =
                sandbox_hint(&tail, hub.layout(), &folder, &call.uses, "uses").filter(|_| hub.settings().sandbox);
            return Err(Error::failed(format!("the program failed with status {}{tail}", output.code)).with_hints(hint));
        }
        let stdout = String::from_utf8_lossy(&output.stdout);
        Ok(Value::from(stdout.strip_suffix('\n').unwrap_or(&stdout)).into())
    }
}
