//! Reads the hub's text files, and remembers them for as long as they stay the same.

use std::collections::HashMap;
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
use crate::value::{self, Size};

const LARGEST_FILE: Size = Size::megabytes(8);
/// File times are coarse, so a file that changed this recently may change again with no sign of it.
const FRESH_MILLIS: i64 = 50;

#[derive(Default)]
pub struct Disk {
    known: HashMap<PathBuf, Known>,
}

#[derive(Default)]
struct Known {
    /// The file's device, inode, size and time of change, with the text that went with them.
    content: Option<([i64; 5], Arc<str>)>,
    real: Option<PathBuf>,
    used: bool,
}

impl Disk {
    pub fn read(&mut self, path: &Path) -> Result<Arc<str>> {
        let known = self.known.entry(path.to_owned()).or_default();
        known.used = true;
        let mut read = || {
            let about = fs::metadata(path)?;
            let stamp = [about.dev() as i64, about.ino() as i64, about.len() as i64, about.ctime(), about.ctime_nsec()];
            if let Some((_, text)) = known.content.as_ref().filter(|(then, _)| *then == stamp) {
                return Ok(text.clone());
            }
            if !about.is_file() || about.len() > LARGEST_FILE.0 as u64 {
                return Err(io::Error::other(format!("it is not a plain file of at most {LARGEST_FILE}")));
            }
            let is_fresh = clock::now() - (about.ctime() * 1000 + about.ctime_nsec() / 1_000_000) < FRESH_MILLIS;
            let text: Arc<str> = value::clean_text(&fs::read_to_string(path)?).into();
            (known.content, known.real) = ((!is_fresh).then(|| (stamp, text.clone())), fs::canonicalize(path).ok());
            Ok(text)
        };
        let text = read();
        let hint = text
            .as_ref()
            .is_err_and(|error| error.kind() == io::ErrorKind::InvalidData)
            .then(|| "save it as UTF-8".to_owned());
        text.context(|| "the file cannot be read").map_err(|error| error.with_hints(hint))
    }

    pub fn knows(&self, path: &Path) -> bool {
        self.known.contains_key(path) || self.known.values().any(|known| known.real.as_deref() == Some(path))
    }

    /// Forgets the files that this round did not read, and gives the paths of the rest, by name and in fact.
    pub fn finish_round(&mut self) -> Vec<PathBuf> {
        self.known.retain(|_, known| std::mem::take(&mut known.used));
        self.known.iter().map(|(path, known)| known.real.clone().unwrap_or_else(|| path.clone())).collect()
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
