//! One attempt to load one file, which is reused for as long as its inputs are unchanged.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::file_cache::FileCache;
use super::file_reader::FileRead;
use super::loaded_file::LoadedFile;
use super::source_input::Modules;
use crate::error::{Error, Location, Result};
use crate::script::Chunk;

/// The latest attempt to load one file, whether or not it succeeded, with the inputs that it depended on.
pub struct LoadAttempt {
    pub text: Arc<str>,
    pub main: Option<Arc<Chunk>>,
    pub modules: Modules,
    pub reads: Vec<FileRead>,
    pub result: Result<Arc<LoadedFile>, Vec<Error>>,
}

impl LoadAttempt {
    /// Whether the attempt used exactly these `modules`, and the files that it read are unchanged.
    pub fn has_same_dependencies(&self, modules: &Modules, cache: &Mutex<FileCache>) -> bool {
        self.modules.values().map(Arc::as_ptr).eq(modules.values().map(Arc::as_ptr))
            && self.reads.iter().all(|read| cache.lock().read(&read.path) == read.result)
    }

    /// Returns the loaded file if it may go live. It may not if it imports a broken module, or has just been emptied.
    pub fn validate(
        &self,
        last_good: Option<&Arc<LoadedFile>>,
        broken_modules: &BTreeSet<String>,
    ) -> Result<Arc<LoadedFile>, Vec<Error>> {
        for chunk in self.main.iter().chain(self.modules.values()) {
            if let Some((module, line)) = chunk.imports.iter().find(|(path, _)| broken_modules.contains(path)) {
                let error = Error::invalid(format!("it needs {module}, which does not load"));
                return Err(vec![error.at(Location::new(&chunk.path, *line))]);
            }
        }
        let file = self.result.clone()?;
        if let Some(last_good) = last_good {
            file.check_not_emptied(last_good).map_err(|error| vec![error])?;
        }
        Ok(file)
    }
}
