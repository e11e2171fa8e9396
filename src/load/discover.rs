//! Which files a hub loads.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::foreign::Format;
use super::source_path::SourcePath;
use crate::domain::Layout;
use crate::error::{Context, Error, Location, Result};
use crate::script::Language;

/// What the paths of `$TOOL_DIR`'s files begin with.
pub const BORROWED: &str = "$TOOL_DIR";
const DEEPEST_FOLDER: usize = 32;

#[derive(PartialEq)]
pub struct File {
    /// From the hub's folder, as messages show it.
    pub path: String,
    pub on_disk: PathBuf,
}

#[derive(Default, PartialEq)]
pub struct Found {
    pub files: Vec<File>,
    pub modules: Vec<File>,
    pub folders: BTreeSet<PathBuf>,
    pub links: Vec<PathBuf>,
    /// Each has the path of what could not be looked into as its place.
    pub errors: Vec<Error>,
}

fn is_hub(folder: &Path) -> bool {
    Layout::HUB_FILES.iter().any(|marker| folder.join(marker).is_file())
}

/// The hub that is `given`, or else the nearest one upward from `start`.
pub fn find_hub(given: Option<&Path>, start: &Path) -> Result<PathBuf> {
    let hub_at =
        |folder: &Path| [folder.to_owned(), folder.join("hub")].into_iter().find(|candidate| is_hub(candidate));
    let found = match given {
        Some(folder) => hub_at(folder)
            .ok_or_else(|| Error::invalid(format!("{} is not a hub: it has no hub.lua or hub.rhai", folder.display()))),
        None => start
            .ancestors()
            .find_map(hub_at)
            .ok_or_else(|| Error::invalid("there is no hub.lua in this folder or any above it")),
    };
    let found =
        found.map_err(|error| error.hint("name a hub's folder with --hub, or make one with `hubrun init DIR`"))?;
    fs::canonicalize(&found).context(|| format!("cannot open {}", found.display()))
}

pub fn discover(root: &Path, tool_dir: Option<&Path>) -> Found {
    let mut found = Found::default();
    if !is_hub(root) {
        found.errors.extend(
            Layout::HUB_FILES
                .iter()
                .take(1)
                .map(|marker| Error::invalid("the file is gone").at(Location::new(*marker, None))),
        );
    }
    found.walk(root, "", &mut Vec::new());
    if let Some(folder) = tool_dir {
        found.walk(folder, BORROWED, &mut Vec::new());
    }
    found.files.sort_by(|a, b| a.path.cmp(&b.path));
    found
}

fn is_skipped(name: &str) -> bool {
    (name.starts_with(['.', '_', '#']) && name != ".mcp.json") || name.ends_with('~') || name == "node_modules"
}

impl Found {
    /// `above` is the real paths of the folders that lead here, so that a link back up is not followed.
    fn walk(&mut self, folder: &Path, path: &str, above: &mut Vec<PathBuf>) {
        let listed =
            fs::canonicalize(folder).and_then(|real| Ok((real, fs::read_dir(folder)?.collect::<Result<Vec<_>, _>>()?)));
        let (real, entries) = match listed.context(|| format!("cannot list {}", folder.display())) {
            Ok((real, _)) if above.contains(&real) || above.len() > DEEPEST_FOLDER => return,
            Ok(listed) => listed,
            Err(error) => return self.errors.push(error.at(Location::new(path, None))),
        };
        self.folders.insert(real.clone());
        above.push(real);
        let is_program =
            !path.is_empty() && entries.iter().any(|entry| entry.file_name().eq_ignore_ascii_case("tool.json"));
        for entry in entries {
            let name = entry.file_name().to_string_lossy().into_owned();
            let lower = name.to_lowercase();
            let wanted = match path {
                "" => {
                    Layout::HUB_FILES.contains(&&*name)
                        || Layout::SCRIPT_FOLDERS.contains(&&*lower)
                        || name == "lib"
                        || name == "schedule"
                        || name == "AGENTS.md"
                }
                _ if is_program => lower == "tool.json",
                _ if super::task::is_in_folder(path) => {
                    !is_skipped(&name) && (lower.ends_with(".md") || entry.path().is_dir())
                }
                _ if is_library(path) => !name.starts_with('.') && name != "node_modules",
                _ => !is_skipped(&name),
            };
            if wanted {
                self.visit(&entry, if path.is_empty() { name } else { format!("{path}/{name}") }, above);
            }
        }
        above.pop();
    }

    fn visit(&mut self, entry: &fs::DirEntry, path: String, above: &mut Vec<PathBuf>) {
        let (on_disk, mut kind) = (entry.path(), entry.file_type());
        if kind.as_ref().is_ok_and(fs::FileType::is_symlink) {
            self.links.push(on_disk.clone());
            kind = fs::metadata(&on_disk).map(|target| target.file_type());
        }
        let is_script = Language::of(&path).is_some() || super::task::is_task(&path);
        let is_foreign = !is_script && !is_library(&path) && Format::of(&SourcePath { path: path.clone() }).is_some();
        match kind.context(|| "the link leads nowhere") {
            Ok(kind) if kind.is_dir() => self.walk(&on_disk, &path, above),
            Ok(_) if is_script && is_library(&path) => self.modules.push(File { path, on_disk }),
            Ok(_) if is_script || is_foreign => self.files.push(File { path, on_disk }),
            Err(error) if is_script || is_foreign || on_disk.extension().is_none() => {
                self.errors.push(error.at(Location::new(path, None)))
            }
            Ok(_) | Err(_) => {}
        }
    }
}

fn is_library(path: &str) -> bool {
    path.split('/').next() == Some("lib")
}
