//! Finds a hub's folder, and the files in it that are loaded.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::config::ConfigFormat;
use super::source_path::{SourcePath, TOOL_DIR_PREFIX};
use super::{python, scheduled_task};
use crate::domain::Layout;
use crate::error::{Context, Error, Location, Result};
use crate::script::Language;

const MAX_FOLDER_DEPTH: usize = 32;

#[derive(PartialEq)]
pub struct DiscoveredFile {
    /// The path as messages show it, relative to the hub's folder.
    pub path: String,
    pub disk_path: PathBuf,
}

/// The result of walking the hub's folder and `$TOOL_DIR`.
#[derive(Default, PartialEq)]
pub struct Discovery {
    /// The files that declare definitions, sorted by path.
    pub files: Vec<DiscoveredFile>,
    /// The scripts in `lib/`.
    pub modules: Vec<DiscoveredFile>,
    /// The path of every Python file, with or without tools.
    pub python_paths: Vec<String>,
    /// The real path of each folder that was listed.
    pub folders: BTreeSet<PathBuf>,
    pub symlinks: Vec<PathBuf>,
    /// The location of each error is the file or folder that could not be read.
    pub errors: Vec<Error>,
}

/// Returns the real path of the hub in the `given` folder, or else of the nearest one at or above `start`.
pub fn find_hub(given: Option<&Path>, start: &Path) -> Result<PathBuf> {
    let found = match given {
        Some(folder) => hub_in(folder).or_else(|| has_other_hub_file(folder).then(|| folder.to_owned())),
        None => start.ancestors().find_map(hub_in),
    };
    let Some(root) = found else {
        let error = match given {
            Some(folder) => Error::invalid(format!(
                "{} is not a hub: it has no hub.lua, hub.rhai, AGENTS.md or nebflow.json",
                folder.display()
            )),
            None => Error::invalid("there is no hub.lua in this folder or any above it"),
        };
        if has_other_hub_file(start) {
            return Err(error.hint("to use this folder as a hub, add `--hub .`"));
        }
        return Err(error.hint("name a hub's folder with --hub, or make one with `hubrun init DIR`"));
    };
    fs::canonicalize(&root).context(|| format!("cannot open {}", root.display()))
}

/// Returns `folder` or its subfolder `hub`, whichever is a hub.
fn hub_in(folder: &Path) -> Option<PathBuf> {
    [folder.to_owned(), folder.join("hub")].into_iter().find(|candidate| is_hub(candidate))
}

fn is_hub(folder: &Path) -> bool {
    Layout::HUB_FILES.iter().any(|name| folder.join(name).is_file())
}

fn has_other_hub_file(folder: &Path) -> bool {
    Layout::OTHER_HUB_FILES.iter().any(|name| folder.join(name).is_file())
}

/// `had_hub_file` means that the hub has been loaded with a `hub.lua` or `hub.rhai`, whose settings must not lapse.
pub fn discover(root: &Path, tool_dir: Option<&Path>, had_hub_file: bool) -> Discovery {
    let mut discovery = Discovery::default();
    if !is_hub(root) && (had_hub_file || !has_other_hub_file(root)) {
        discovery.errors.push(Error::invalid("the file is gone").at(Location::new(Layout::HUB_FILES[0], None)));
    }
    discovery.visit_folder(root, "", &mut Vec::new());
    if let Some(folder) = tool_dir {
        discovery.visit_folder(folder, TOOL_DIR_PREFIX, &mut Vec::new());
    }
    discovery.files.sort_by(|a, b| a.path.cmp(&b.path));
    discovery.python_paths.sort();
    discovery
}

impl Discovery {
    /// Whether `path` is in or at a location that could not be read. Such a file does not count as deleted.
    pub fn is_unreadable(&self, path: &str) -> bool {
        self.errors.iter().filter_map(Error::location).any(|location| Path::new(path).starts_with(&location.file))
    }

    /// `ancestors` has the real paths of the folders that lead here, so that a symlink back up is not followed.
    fn visit_folder(&mut self, disk_path: &Path, path: &str, ancestors: &mut Vec<PathBuf>) {
        let (real_path, entries) =
            match list_folder(disk_path).context(|| format!("cannot list {}", disk_path.display())) {
                Ok(listing) => listing,
                Err(error) => {
                    self.errors.push(error.at(Location::new(path, None)));
                    return;
                }
            };
        if ancestors.contains(&real_path) || ancestors.len() > MAX_FOLDER_DEPTH {
            return;
        }
        self.folders.insert(real_path.clone());
        ancestors.push(real_path);
        if python::files::is_source_folder(path) {
            self.python_paths.extend(python::files::list(disk_path).map(|name| format!("{path}/{name}")));
        }
        let is_external_tool = entries.iter().any(|entry| entry.file_name().eq_ignore_ascii_case("tool.json"));
        for entry in entries {
            let name = entry.file_name().to_string_lossy().into_owned();
            if should_visit(path, is_external_tool, &entry, &name) {
                let entry_path = if path.is_empty() { name } else { format!("{path}/{name}") };
                self.visit_entry(&entry, entry_path, ancestors);
            }
        }
        ancestors.pop();
    }

    fn visit_entry(&mut self, entry: &fs::DirEntry, path: String, ancestors: &mut Vec<PathBuf>) {
        let disk_path = entry.path();
        let mut file_type = entry.file_type();
        if file_type.as_ref().is_ok_and(fs::FileType::is_symlink) {
            self.symlinks.push(disk_path.clone());
            file_type = fs::metadata(&disk_path).map(|target| target.file_type());
        }
        let is_script = Language::of(&path).is_some() || scheduled_task::is_task_file(&path);
        let is_config = !is_script && !is_in_library(&path) && ConfigFormat::of(&SourcePath::new(&path)).is_some();
        let is_source = is_script || is_config || python::files::is_tool_path(&path);
        match file_type.context(|| "the symbolic link's target does not exist") {
            Ok(file_type) if file_type.is_dir() => self.visit_folder(&disk_path, &path, ancestors),
            Ok(_) if is_script && is_in_library(&path) => self.modules.push(DiscoveredFile { path, disk_path }),
            Ok(_) if is_source => self.files.push(DiscoveredFile { path, disk_path }),
            // A broken symlink without an extension probably led to a folder.
            Err(error) if is_source || disk_path.extension().is_none() => {
                self.errors.push(error.at(Location::new(path, None)));
            }
            Ok(_) | Err(_) => {}
        }
    }
}

/// Returns a folder's real path and its entries.
fn list_folder(folder: &Path) -> io::Result<(PathBuf, Vec<fs::DirEntry>)> {
    let real_path = fs::canonicalize(folder)?;
    let entries = fs::read_dir(folder)?.collect::<io::Result<_>>()?;
    Ok((real_path, entries))
}

/// Whether to look at the entry `name` of `folder`. The other files in an external tool's folder are its program's.
fn should_visit(folder: &str, is_external_tool: bool, entry: &fs::DirEntry, name: &str) -> bool {
    let lowercase_name = name.to_lowercase();
    if folder.is_empty() {
        Layout::HUB_FILES.contains(&name)
            || Layout::SCRIPT_FOLDERS.contains(&lowercase_name.as_str())
            || Layout::OTHER_HUB_FILES.contains(&name)
            || lowercase_name == Layout::PYTHON_FOLDER
            || matches!(name, "lib" | "schedule")
    } else if folder.eq_ignore_ascii_case(Layout::PYTHON_FOLDER) {
        !is_ignored(name) && name.ends_with(".py") && !entry.path().is_dir()
    } else if is_external_tool {
        lowercase_name == "tool.json"
    } else if scheduled_task::is_in_schedule_folder(folder) {
        !is_ignored(name) && (lowercase_name.ends_with(".md") || entry.path().is_dir())
    } else if is_in_library(folder) {
        !name.starts_with('.') && name != "node_modules"
    } else {
        !is_ignored(name)
    }
}

pub(super) fn is_ignored(name: &str) -> bool {
    (name.starts_with(['.', '_', '#']) && name != ".mcp.json") || name.ends_with('~') || name == "node_modules"
}

fn is_in_library(path: &str) -> bool {
    path.split('/').next() == Some("lib")
}
