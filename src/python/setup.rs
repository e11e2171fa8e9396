//! Everything that decides how Python starts. When any of it changes, the fork servers are replaced.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use tokio::process::Command;

use super::interpreter::Interpreter;
use crate::domain::{Environment, Layout, Settings, Uses, Variables};
use crate::error::Result;
use crate::process::sandbox::SandboxAccess;
use crate::process::{child, confine, denial};
use crate::secrets::{has_secret_name, has_url_credentials, is_plain_setting};

#[derive(PartialEq)]
pub struct PythonSetup {
    pub(super) layout: Layout,
    pub(super) interpreter: Result<Interpreter>,
    variables: Variables,
    /// What restricted files get in place of `variables`.
    restricted_variables: Variables,
    source_folders: Vec<PathBuf>,
    /// The hub's readable folders, unless `python.read` replaces them.
    default_read: Vec<PathBuf>,
    read: Vec<PathBuf>,
    write: Vec<PathBuf>,
    network: bool,
    sandbox: bool,
    /// The sandbox grants a folder itself and not its path, so one that is created or replaced needs a new sandbox.
    folder_inodes: Vec<Option<u64>>,
}

impl PythonSetup {
    /// `source_folders` are those with Python files. This creates the folders that tools may write.
    pub fn new(layout: &Layout, settings: &Settings, environment: &Environment, source_folders: Vec<PathBuf>) -> Self {
        let python = &settings.python;
        let variables = |is_restricted| {
            let names = environment.names_for_programs(is_restricted);
            names.filter_map(|name| Some((name.clone(), environment.get(name, is_restricted)?))).collect()
        };
        let (default_read, read) = match &python.read {
            Some(folders) => (Vec::new(), folders.0.clone()),
            None => (settings.files.read.0.clone(), Vec::new()),
        };
        let write = python.write.0.clone();
        for folder in write.iter().filter_map(|folder| layout.resolve(folder).ok()) {
            if !layout.is_protected(&folder) {
                _ = fs::create_dir_all(folder);
            }
        }
        let folders = source_folders.iter().chain(&default_read).chain(&read).chain(&write);
        Self {
            folder_inodes: folders.map(|folder| Some(fs::metadata(layout.root.join(folder)).ok()?.ino())).collect(),
            layout: layout.without_redundant_paths(),
            interpreter: Interpreter::find(layout, python.interpreter.as_deref()),
            variables: variables(false),
            restricted_variables: variables(true),
            source_folders,
            default_read,
            read,
            write,
            network: python.network,
            sandbox: settings.sandbox,
        }
    }

    /// Returns the values to mask. A Python tool does not declare which of its variables are secret.
    pub(super) fn secrets(&self) -> impl Iterator<Item = &str> {
        let shared = self.variables.iter().filter(|(name, value)| has_secret_name(name) || has_url_credentials(value));
        let restricted = self
            .restricted_variables
            .iter()
            .filter(|(name, value)| self.variables.get(*name) != Some(value) && !is_plain_setting(name, "", value));
        shared.chain(restricted).map(|(_, value)| value.as_str())
    }

    /// Returns the command that starts the interpreter, confined if the sandbox is on.
    pub(super) fn command(&self, is_restricted: bool, temp_folder: &Path) -> Result<Command> {
        let interpreter = self.interpreter.clone()?;
        let mut command = child::command(&interpreter.path);
        command.current_dir(&self.layout.root);
        command.envs(if is_restricted { &self.restricted_variables } else { &self.variables });
        command.env("HUBRUN_HUB", &self.layout.root).env("TMPDIR", temp_folder);
        // The variables are already set, and `load_dotenv` would fail to read the file.
        command.env("PYTHON_DOTENV_DISABLED", "1");
        // Otherwise the SDK does not say which argument is invalid.
        command.env("OPENAI_AGENTS_DONT_LOG_TOOL_DATA", "0");
        if interpreter.is_venv() {
            child::activate_venv(&mut command, &interpreter.path);
        }
        if self.sandbox {
            let mut access = self.sandbox_access(is_restricted, temp_folder)?;
            access.allow_interpreter(&self.layout, &interpreter.path);
            confine::confine(&mut command, &access)?;
        }
        Ok(command)
    }

    fn sandbox_access(&self, is_restricted: bool, temp_folder: &Path) -> Result<SandboxAccess> {
        let layout = &self.layout;
        let mut access = SandboxAccess::basic(layout, temp_folder);
        access.network = self.network;
        access.process_groups = true;
        let (read, write) =
            layout.sandbox_paths(&self.uses(), &Settings::default()).map_err(|error| error.about("`python`"))?;
        access.read.extend(read);
        access.write.extend(write);
        for folder in self.source_folders.iter().chain(&self.default_read) {
            if let Ok(folder) = layout.resolve(folder)
                && !layout.is_secret(&folder)
            {
                access.allow_program_folder(layout, &folder);
            }
        }
        if is_restricted {
            let folders = self.source_folders.iter().filter(|folder| layout.is_secret(folder));
            access.read.extend(folders.cloned());
        }
        Ok(access)
    }

    fn uses(&self) -> Uses {
        Uses { read: self.read.clone(), write: self.write.clone(), network: self.network, ..Uses::default() }
    }

    /// Returns what to change, if a traceback shows that the sandbox stopped a tool.
    pub(super) fn sandbox_hint(&self, traceback: &str) -> Option<String> {
        let mut uses = self.uses();
        uses.read.extend(self.default_read.iter().chain(&self.source_folders).cloned());
        let hint = denial::sandbox_hint(traceback, &self.layout, &self.layout.root, &uses, "python");
        let mut hint = hint.filter(|_| self.sandbox)?;
        if hint.ends_with("`python.read`") || hint.ends_with("`python.write`") {
            hint += ", which replaces the default folders";
        }
        Some(hint)
    }
}
