//! Reads the hub's text files, and remembers them for as long as they stay the same.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use parking_lot::Mutex;

use super::discover::{BORROWED, File};
use crate::clock;
use crate::domain::Layout;
use crate::error::{Context, Error, Result};
use crate::script::Reader;
use crate::value::{self, ByteSize};

const LARGEST_FILE: ByteSize = ByteSize::megabytes(8);
/// File times are coarse, so a file that changed this recently may change again with no sign of it.
const FRESH_MILLIS: i64 = 50;

#[derive(Default)]
pub struct Disk {
    known: HashMap<OsString, Known>,
}

/// A file's device, inode, size and time of change.
type Stamp = [i64; 5];

#[derive(Default)]
struct Known {
    content: Option<Content>,
    real: Option<PathBuf>,
    /// How it was when this round first asked for it.
    seen: Option<Option<Stamp>>,
    /// The last finished round found it.
    was_there: bool,
}

struct Content {
    stamp: Stamp,
    text: Arc<str>,
    is_fresh: bool,
}

fn stamp(about: &fs::Metadata) -> Stamp {
    [about.dev() as i64, about.ino() as i64, about.len() as i64, about.ctime(), about.ctime_nsec()]
}

fn text_of(path: &Path) -> io::Result<Arc<str>> {
    Ok(value::normalize_text(&fs::read_to_string(path)?).into())
}

impl Disk {
    pub fn read(&mut self, path: &Path) -> Result<Arc<str>> {
        let known = self.known.entry(path.into()).or_default();
        let about = fs::metadata(path);
        known.seen.get_or_insert(about.as_ref().ok().map(stamp));
        let text = about.and_then(|about| {
            let stamp = stamp(&about);
            if let Some(same) = known.content.as_ref().filter(|then| then.stamp == stamp && !then.is_fresh) {
                return Ok(same.text.clone());
            }
            if !about.is_file() || about.len() > LARGEST_FILE.0 as u64 {
                return Err(io::Error::other(format!("it is not a plain file of at most {LARGEST_FILE}")));
            }
            let is_fresh = clock::now() - (about.ctime() * 1000 + about.ctime_nsec() / 1_000_000) < FRESH_MILLIS;
            known.content = None;
            let text = text_of(path)?;
            known.content = Some(Content { stamp, text: text.clone(), is_fresh });
            known.real = fs::canonicalize(path).ok();
            Ok(text)
        });
        let hint = text
            .as_ref()
            .is_err_and(|error| error.kind() == io::ErrorKind::InvalidData)
            .then(|| "save it as UTF-8".to_owned());
        text.context(|| "the file cannot be read").map_err(|error| error.with_hints(hint))
    }

    /// Whether the file exists. That counts as reading it.
    pub fn has(&mut self, path: &Path) -> bool {
        self.known.entry(path.into()).or_default().seen.get_or_insert(fs::metadata(path).ok().as_ref().map(stamp));
        path.symlink_metadata().is_ok()
    }

    pub fn begin_round(&mut self) {
        self.known.values_mut().for_each(|known| known.seen = None);
    }

    /// Whether every file is still as this round saw it. If so, they were all like that at one moment.
    pub fn is_unchanged(&self) -> bool {
        self.known.iter().all(|(path, known)| {
            let Some(seen) = known.seen else { return true };
            let fresh = known.content.as_ref().filter(|content| content.is_fresh && Some(content.stamp) == seen);
            fs::metadata(path).ok().as_ref().map(stamp) == seen
                && fresh.is_none_or(|content| text_of(path.as_ref()).is_ok_and(|text| text == content.text))
        })
    }

    /// Whether a file that the last round read is gone.
    pub fn has_lost_a_file(&self) -> bool {
        let is_lost = |path: &Path, known: &Known| known.was_there && known.seen.flatten().is_none() && !path.exists();
        self.known.iter().any(|(path, known)| is_lost(path.as_ref(), known))
    }

    pub fn knows(&self, path: &Path) -> bool {
        self.known.contains_key(path.as_os_str())
            || self.known.values().any(|known| known.real.as_deref() == Some(path))
    }

    /// Forgets the files that this round did not read, and gives the folders of the rest.
    pub fn finish_round(&mut self) -> HashSet<OsString> {
        self.known.retain(|_, known| known.seen.is_some());
        self.known.values_mut().for_each(|known| known.was_there = known.seen.flatten().is_some());
        let files = self.known.iter().map(|(path, known)| known.real.as_deref().unwrap_or(path.as_ref()));
        let folders: HashSet<_> = files.filter_map(|file| Some(file.parent()?.as_os_str())).collect();
        folders.into_iter().map(OsString::from).collect()
    }
}

pub fn was_emptied(before: &str, now: &str) -> bool {
    now.trim().is_empty() && !before.trim().is_empty()
}

pub fn emptied() -> Error {
    Error::invalid("the file has become empty").hint("to remove what it held, delete it or leave a comment in it")
}

pub type Reads = Arc<Mutex<Vec<(PathBuf, Result<Arc<str>>)>>>;

/// What `file "name"` does for one script: it reads beside the script, inside the hub, and nothing secret.
pub fn reader(disk: Arc<Mutex<Disk>>, layout: Layout, script: &File, tool_dir: Option<&Path>, reads: Reads) -> Reader {
    let folder = script.on_disk.parent().unwrap_or(&layout.root).to_owned();
    let home = tool_dir.filter(|_| script.path.starts_with(BORROWED)).unwrap_or(&layout.root).to_owned();
    let is_restricted = layout.is_secret(&script.on_disk);
    Arc::new(move |name| {
        let path = folder.join(name);
        let real = layout.resolve(&path).context(|| format!("cannot follow {name}"))?;
        let climbs_out = name.starts_with('/') || name.split('/').any(|part| part == "..");
        let beside_restricted = is_restricted && !climbs_out && !real.ends_with(".env") && !path.is_symlink();
        if (layout.is_secret(&real) && !beside_restricted) || path.ends_with(".env") {
            return Err(Error::denied(format!("{name} may hold secrets, so no script can read it")));
        }
        if climbs_out && !layout.resolve(&home).is_ok_and(|home| real.starts_with(home)) {
            return Err(
                Error::denied(format!("{name} is outside the hub")).hint("read it in `run`, with `ctx.files.read`")
            );
        }
        let text = disk.lock().read(&path);
        reads.lock().push((path, text.clone()));
        text.map(|text| text.to_string()).map_err(|error| error.about(name))
    })
}
