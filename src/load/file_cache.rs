//! Reads the hub's text files and caches them until they change. It also detects a change in the middle of a load.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use crate::clock;
use crate::error::{Context, Result};
use crate::fingerprint::Fingerprint;
use crate::value::{self, ByteSize};

const MAX_FILE_SIZE: ByteSize = ByteSize::megabytes(8);
/// File times are coarse, so a file that changed this recently may change again and keep its fingerprint.
const RECENT_CHANGE_MILLIS: i64 = 50;

#[derive(Default)]
pub struct FileCache {
    entries: HashMap<OsString, CacheEntry>,
}

#[derive(Default)]
struct CacheEntry {
    content: Option<CachedContent>,
    real_path: Option<PathBuf>,
    /// The file's state when the current load first asked for it. It is `None` until then.
    observed: Option<FileState>,
    /// Whether the file existed in the last finished load.
    existed: bool,
}

struct CachedContent {
    fingerprint: Fingerprint,
    text: Arc<str>,
    /// The file was read so soon after a change that the fingerprint cannot vouch for the text.
    is_recent: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum FileState {
    Missing,
    Present(Fingerprint),
}

impl FileState {
    fn of(metadata: &io::Result<fs::Metadata>) -> Self {
        match metadata {
            Ok(metadata) => Self::Present(Fingerprint::of(metadata)),
            Err(_) => Self::Missing,
        }
    }
}

impl FileCache {
    pub fn read(&mut self, path: &Path) -> Result<Arc<str>> {
        let result = self.entries.entry(path.into()).or_default().read(path);
        let is_not_utf8 = result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::InvalidData);
        let result = result.context(|| "the file cannot be read");
        result.map_err(|error| if is_not_utf8 { error.hint("save it as UTF-8") } else { error })
    }

    /// Whether the file exists. The current load then depends on it, as if it had read it.
    pub fn exists(&mut self, path: &Path) -> bool {
        let entry = self.entries.entry(path.into()).or_default();
        entry.observed.get_or_insert(FileState::of(&fs::metadata(path)));
        path.symlink_metadata().is_ok()
    }

    /// Whether a load has asked for this file, by this path or through a symlink.
    pub fn contains(&self, path: &Path) -> bool {
        self.entries.contains_key(path.as_os_str())
            || self.entries.values().any(|entry| entry.real_path.as_deref() == Some(path))
    }

    pub fn begin_load(&mut self) {
        for entry in self.entries.values_mut() {
            entry.observed = None;
        }
    }

    /// Whether every file is still as the current load saw it. If so, they were all in that state at one moment.
    pub fn is_unchanged(&self) -> bool {
        self.entries.iter().all(|(path, entry)| entry.is_unchanged(Path::new(path)))
    }

    /// Whether a file that the last finished load read is gone.
    pub fn has_missing_file(&self) -> bool {
        self.entries.iter().any(|(path, entry)| entry.existed && !entry.was_found() && !Path::new(path).exists())
    }

    /// Forgets the files that the current load did not ask for, and returns the folders of the others.
    pub fn finish_load(&mut self) -> HashSet<OsString> {
        self.entries.retain(|_, entry| entry.observed.is_some());
        let mut folders = HashSet::new();
        for (path, entry) in &mut self.entries {
            entry.existed = entry.was_found();
            if let Some(folder) = entry.real_path.as_deref().unwrap_or(Path::new(path)).parent() {
                folders.insert(folder.as_os_str());
            }
        }
        folders.into_iter().map(OsString::from).collect()
    }
}

impl CacheEntry {
    fn read(&mut self, path: &Path) -> io::Result<Arc<str>> {
        let metadata = fs::metadata(path);
        self.observed.get_or_insert(FileState::of(&metadata));
        let metadata = metadata?;
        let fingerprint = Fingerprint::of(&metadata);
        if let Some(content) = &self.content
            && content.fingerprint == fingerprint
            && !content.is_recent
        {
            return Ok(content.text.clone());
        }
        if !metadata.is_file() || metadata.len() > MAX_FILE_SIZE.0 as u64 {
            return Err(io::Error::other(format!("it is not a regular file of at most {MAX_FILE_SIZE}")));
        }
        let is_recent = clock::now() - fingerprint.ctime_millis() < RECENT_CHANGE_MILLIS;
        self.content = None;
        let text = read_text(path)?;
        self.content = Some(CachedContent { fingerprint, text: text.clone(), is_recent });
        self.real_path = fs::canonicalize(path).ok();
        Ok(text)
    }

    /// Whether the current load asked for the file and found it.
    fn was_found(&self) -> bool {
        matches!(self.observed, Some(FileState::Present(_)))
    }

    fn is_unchanged(&self, path: &Path) -> bool {
        let Some(observed) = self.observed else { return true };
        if FileState::of(&fs::metadata(path)) != observed {
            return false;
        }
        match &self.content {
            Some(content) if content.is_recent && FileState::Present(content.fingerprint) == observed => {
                read_text(path).is_ok_and(|text| text == content.text)
            }
            _ => true,
        }
    }
}

fn read_text(path: &Path) -> io::Result<Arc<str>> {
    Ok(value::normalize_text(&fs::read_to_string(path)?).into())
}
