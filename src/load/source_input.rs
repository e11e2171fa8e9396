//! The inputs from which one file is loaded, and the hash that identifies them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::scheduled_task;
use super::source_path::SourcePath;
use crate::error::Result;
use crate::script::{Chunk, Language};
use crate::value;

/// Compiled modules by their path.
pub type Modules = BTreeMap<String, Arc<Chunk>>;

/// The text of each file that a script read with `file`, by the name that it used.
pub type IncludedFiles = BTreeMap<String, String>;

/// What a file is loaded from, except for the files that it reads while it loads.
#[derive(Clone)]
pub struct SourceInput {
    pub source_path: SourcePath,
    /// The file's folder on disk. Scripts do not need it.
    pub folder: PathBuf,
    pub text: Arc<str>,
    /// This is `None` for a file that is not a script.
    pub main: Option<Arc<Chunk>>,
    pub modules: Modules,
    /// The paths of all the hub's Python files. Only a Python file needs them.
    pub python_paths: Arc<[String]>,
}

impl SourceInput {
    /// Hashes the path and text of the file, its modules and its included files. Runs store the hash, so its parts and
    /// their order must not change.
    pub fn version(&self, included_files: &IncludedFiles) -> Arc<str> {
        let file = [&*self.source_path.path, &*self.text];
        let modules = self.modules.iter().flat_map(|(path, module)| [&**path, &*module.text]);
        let included_files = included_files.iter().flat_map(|(name, text)| [&**name, &**text]);
        value::digest(file.into_iter().chain(modules).chain(included_files)).into()
    }
}

/// Compiles a script, or the flow that a scheduled task stands for. Returns `None` for any other file.
pub fn compile_main(path: &str, text: &Arc<str>) -> Result<Option<Arc<Chunk>>> {
    if Language::of(path).is_some() {
        Chunk::compile(path, text.clone()).map(Some)
    } else if scheduled_task::is_task_file(path) {
        let flow = scheduled_task::to_lua_flow(path, text)?;
        Chunk::compile_as(Language::Lua, path, flow.into()).map(Some)
    } else {
        Ok(None)
    }
}
