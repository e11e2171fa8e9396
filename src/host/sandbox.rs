//! Runs a program in the sandbox, with the folders, variables and network access that the call's `uses` lists.

use std::path::{Path, PathBuf};

use tokio::process::Command;

use crate::domain::Call;
use crate::error::{Context, Result};
use crate::process::child::{ProcessOutput, ProcessTree};
use crate::process::sandbox::SandboxAccess;
use crate::process::{blocking, confine};

pub struct SandboxedCommand<'a> {
    pub command: Command,
    /// The default is the program's temporary folder.
    pub working_folder: Option<PathBuf>,
    /// An external tool's folder. It may read that and the hub's `.venv`, whatever `uses` says.
    pub tool_folder: Option<&'a Path>,
    pub stdin: &'a str,
    pub max_output_bytes: usize,
}

impl SandboxedCommand<'_> {
    /// Runs the program until it exits or the call stops. If the hub turns `sandbox` off, it runs unconfined.
    pub async fn run(mut self, call: &Call) -> Result<ProcessOutput> {
        let temp = tempfile::Builder::new().prefix("hubrun-").tempdir().context(|| "cannot make a temporary folder")?;
        let working_folder = self.working_folder.as_deref().unwrap_or(temp.path());
        let child = blocking(|| {
            set_environment(call, &mut self.command, temp.path());
            restrict_access(call, &mut self.command, self.tool_folder, temp.path())?;
            self.command.current_dir(working_folder).spawn().context(|| "cannot start the program")
        })?;
        tokio::select! {
            result = ProcessTree::new(child).communicate(self.stdin.as_bytes(), self.max_output_bytes) => {
                result.context(|| "cannot read the program's output")
            }
            reason = call.stopped() => Err(reason),
        }
    }
}

fn set_environment(call: &Call, command: &mut Command, temp_folder: &Path) {
    let hub = &call.context.hub;
    command.env("HUBRUN_HUB", &hub.layout().root).env("TMPDIR", temp_folder);
    for name in call.uses.env.iter().chain(&call.uses.secrets) {
        if let Some(value) = hub.environment().get(name, call.restricted) {
            command.env(name, value);
        }
    }
}

/// Creates the folders that the program may write, and confines it if the sandbox is on.
fn restrict_access(call: &Call, command: &mut Command, tool_folder: Option<&Path>, temp_folder: &Path) -> Result<()> {
    let uses = &call.uses;
    let layout = call.context.hub.layout();
    let settings = call.context.hub.settings();

    // This comes first, so that nothing is created if a path is refused.
    let allowed_paths = if settings.sandbox { Some(layout.sandbox_paths(uses, settings)?) } else { None };
    for folder in uses.writable(settings) {
        _ = std::fs::create_dir_all(layout.root.join(folder));
    }
    let Some((readable, writable)) = allowed_paths else { return Ok(()) };

    let mut access = SandboxAccess { network: uses.network, ..SandboxAccess::basic(layout, temp_folder) };
    if let Some(folder) = tool_folder {
        access.allow_program_folder(layout, folder);
        if let Some(python) = layout.venv_python() {
            access.allow_interpreter(layout, &python);
        }
    }
    access.read.extend(readable);
    access.write.extend(writable);
    confine::confine(command, &access)
}
