//! Waits for the hub's files to change and come to rest.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use notify::event::{AccessKind, AccessMode, ModifyKind};
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher as _};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use crate::domain::Layout;
use crate::script::Language;

/// The steps of one save, or of one `git checkout`, come closer together than this.
const QUIET: Duration = Duration::from_millis(15);
/// The longest wait for quiet, or for a writer to close its file.
const LONGEST_SETTLING: Duration = Duration::from_millis(400);

/// Folders are watched one by one, not as a tree, which would take in `.hubrun/` and `workspace/`.
pub struct Watcher {
    /// Without one, changes are found by looking from time to time.
    system: Option<RecommendedWatcher>,
    watched: BTreeSet<PathBuf>,
    events: mpsc::UnboundedReceiver<Event>,
    _open: mpsc::UnboundedSender<Event>,
    /// A folder was made, moved or removed, so a watch may be on one that is gone.
    stale: bool,
}

impl Watcher {
    /// `is_input` says whether a file that is no script was read in loading.
    pub fn new(is_input: impl Fn(&Path) -> bool + Send + 'static) -> Self {
        let (sender, events) = mpsc::unbounded_channel();
        let _open = sender.clone();
        let system = notify::recommended_watcher(move |event: notify::Result<Event>| {
            let event = event.unwrap_or_default();
            let is_loaded = |path: &PathBuf| Language::of(&path.to_string_lossy()).is_some() || is_input(path);
            let matters = match event.kind {
                EventKind::Access(AccessKind::Close(AccessMode::Write))
                | EventKind::Modify(ModifyKind::Data(_) | ModifyKind::Metadata(_)) => event.paths.iter().any(is_loaded),
                EventKind::Access(_) => false,
                _ => !event.paths.iter().any(|path| path.ends_with(Layout::STATE_FOLDER)),
            };
            if matters {
                _ = sender.send(event);
            }
        });
        let system = system
            .inspect_err(|error| tracing::warn!("cannot watch files, so a save may take a second to go live: {error}"))
            .ok();
        Self { system, watched: BTreeSet::new(), events, _open, stale: false }
    }

    /// Whether a watch was added. A change may have come just before it, so the caller then looks again.
    pub fn cover(&mut self, folders: &BTreeSet<PathBuf>) -> bool {
        let Some(system) = &mut self.system else { return false };
        for gone in self.watched.difference(folders) {
            _ = system.unwatch(gone);
        }
        let stale = std::mem::take(&mut self.stale);
        let wanted = folders.iter().filter(|folder| stale || !self.watched.contains(*folder));
        let added = wanted.filter(|folder| system.watch(folder, RecursiveMode::NonRecursive).is_ok()).count();
        self.watched.clone_from(folders);
        added > 0
    }

    /// Whether anything changed within `patience`.
    pub async fn changed(&mut self, patience: Duration) -> bool {
        let (mut until, mut latest, mut being_written) = (Instant::now() + patience, None, HashSet::new());
        while let Ok(Some(event)) = timeout_at(until, self.events.recv()).await {
            match event.kind {
                // Only Linux tells when a writer has closed its file.
                EventKind::Modify(ModifyKind::Data(_)) if cfg!(target_os = "linux") => {
                    being_written.extend(event.paths)
                }
                EventKind::Modify(ModifyKind::Data(_) | ModifyKind::Metadata(_)) => {}
                kind => {
                    self.stale |= !kind.is_access() && event.paths.iter().any(|path| !path.is_file());
                    event.paths.iter().for_each(|path| _ = being_written.remove(path));
                }
            }
            let latest = *latest.get_or_insert_with(|| Instant::now() + LONGEST_SETTLING);
            until = if being_written.is_empty() { latest.min(Instant::now() + QUIET) } else { latest };
        }
        latest.is_some()
    }
}
