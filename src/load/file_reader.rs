//! Implements `file "name"`, by which a script reads another file while it loads.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::discover::DiscoveredFile;
use super::file_cache::FileCache;
use super::source_path::TOOL_DIR_PREFIX;
use crate::domain::Layout;
use crate::error::{Context, Error, Result};
use crate::script::ReadFile;

/// A file that a script asked for, and what it got. The script is loaded again when that changes.
pub struct FileRead {
    pub path: PathBuf,
    pub result: Result<Arc<str>>,
}

/// Reads files for one script: relative to its folder, inside the hub, and nothing secret.
pub struct FileReader {
    cache: Arc<Mutex<FileCache>>,
    layout: Layout,
    script_folder: PathBuf,
    /// The folder that `..` and absolute paths may not leave: the hub's, or `$TOOL_DIR` for a script in it.
    boundary: PathBuf,
    is_script_restricted: bool,
    reads: Mutex<Vec<FileRead>>,
}

impl FileReader {
    pub fn new(cache: Arc<Mutex<FileCache>>, layout: Layout, script: &DiscoveredFile, tool_dir: Option<&Path>) -> Self {
        let boundary = match tool_dir {
            Some(tool_dir) if script.path.starts_with(TOOL_DIR_PREFIX) => tool_dir.to_owned(),
            _ => layout.root.clone(),
        };
        Self {
            cache,
            script_folder: script.disk_path.parent().unwrap_or(&layout.root).to_owned(),
            boundary,
            is_script_restricted: layout.is_secret(&script.disk_path),
            layout,
            reads: Mutex::default(),
        }
    }

    pub fn to_function(self: &Arc<Self>) -> ReadFile {
        let reader = self.clone();
        Arc::new(move |name| reader.read(name))
    }

    pub fn take_reads(&self) -> Vec<FileRead> {
        std::mem::take(&mut *self.reads.lock())
    }

    fn read(&self, name: &str) -> Result<String> {
        let path = self.script_folder.join(name);
        self.check_access(name, &path)?;
        let result = self.cache.lock().read(&path);
        self.reads.lock().push(FileRead { path, result: result.clone() });
        result.map(|text| text.to_string()).map_err(|error| error.about(name))
    }

    fn check_access(&self, name: &str, path: &Path) -> Result<()> {
        let real_path = self.layout.resolve(path).context(|| format!("cannot follow {name}"))?;
        let leaves_folder = name.starts_with('/') || name.split('/').any(|part| part == "..");
        // All of `restricted/` is secret, but a script in it may read the ordinary files in and below its folder.
        let is_restricted_sibling =
            self.is_script_restricted && !leaves_folder && !real_path.ends_with(".env") && !path.is_symlink();
        if (self.layout.is_secret(&real_path) && !is_restricted_sibling) || path.ends_with(".env") {
            return Err(Error::denied(format!("{name} may contain secrets, so no script can read it")));
        }
        if leaves_folder && !self.layout.resolve(&self.boundary).is_ok_and(|boundary| real_path.starts_with(boundary)) {
            let error = Error::denied(format!("{name} is outside the hub"));
            return Err(error.hint("read it in `run`, with `ctx.files.read`"));
        }
        Ok(())
    }
}
