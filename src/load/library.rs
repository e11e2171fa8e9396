//! The modules in `lib/`, which scripts import.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::discover::DiscoveredFile;
use super::empty_file;
use super::file_cache::FileCache;
use super::source_input::Modules;
use crate::error::{Error, Location, Result};
use crate::script::{self, Chunk};

/// The last good version of each module.
#[derive(Clone, Default)]
pub struct ModuleLibrary {
    modules: Modules,
}

impl ModuleLibrary {
    /// Compiles the modules that have changed. Returns the paths of those that fail and have no good version.
    pub fn reload(
        &mut self,
        files: &[DiscoveredFile],
        cache: &Mutex<FileCache>,
        errors: &mut Vec<Error>,
    ) -> BTreeSet<String> {
        let mut previous = std::mem::take(&mut self.modules);
        let mut broken = BTreeSet::new();
        for file in files {
            let last_good = previous.remove(&file.path);
            let module = match compile_module(file, last_good.as_ref(), cache) {
                Ok(module) => Some(module),
                Err(error) => {
                    errors.push(error.at(Location::new(&file.path, None)));
                    last_good
                }
            };
            if let Some(module) = module {
                self.modules.insert(file.path.clone(), module);
            } else {
                broken.insert(file.path.clone());
            }
        }
        broken
    }

    /// Returns the modules that `main` can import, directly or through others.
    pub fn reachable_from(&self, main: &Chunk) -> Modules {
        let mut reachable = Modules::new();
        let mut to_visit = vec![main];
        while let Some(chunk) = to_visit.pop() {
            if chunk.imports_any {
                let same_language = self.modules.iter().filter(|(_, module)| module.language() == main.language());
                return same_language.map(|(path, module)| (path.clone(), module.clone())).collect();
            }
            for (import, _) in &chunk.imports {
                let Some((path, module)) = script::find_module(&self.modules, import) else { continue };
                if reachable.insert(path.clone(), module.clone()).is_none() {
                    to_visit.push(module);
                }
            }
        }
        reachable
    }
}

fn compile_module(
    file: &DiscoveredFile,
    last_good: Option<&Arc<Chunk>>,
    cache: &Mutex<FileCache>,
) -> Result<Arc<Chunk>> {
    let text = cache.lock().read(&file.disk_path)?;
    match last_good {
        Some(module) if module.text == text => Ok(module.clone()),
        Some(module) if empty_file::was_emptied(&module.text, &text) => Err(empty_file::error()),
        _ => Chunk::compile(&file.path, text),
    }
}
