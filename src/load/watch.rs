//! Watches the hub's files, and debounces their changes.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use notify::event::{AccessKind, AccessMode, ModifyKind};
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher as _};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use crate::domain::Layout;
use crate::script::Language;

/// The events of one save, or of one `git checkout`, come closer together than this.
const DEBOUNCE_DELAY: Duration = Duration::from_millis(15);
/// The longest wait for events to stop, or for a writer to close its file.
const MAX_DEBOUNCE_DELAY: Duration = Duration::from_millis(400);

/// Folders are watched one by one. A recursive watch would include `.hubrun/` and `workspace/`.
pub struct FileWatcher {
    /// If the system provides none, the caller finds changes only by polling.
    os_watcher: Option<RecommendedWatcher>,
    watched_folders: BTreeSet<PathBuf>,
    events: mpsc::UnboundedReceiver<Event>,
    /// This keeps the channel open without an `os_watcher`, so that `changed` still waits.
    _sender: mpsc::UnboundedSender<Event>,
    /// A folder was created, moved or removed, so a watch may be on one that no longer exists.
    has_stale_watches: bool,
}

impl FileWatcher {
    /// `is_input` tells whether loading read a file that is not a script.
    pub fn new(is_input: impl Fn(&Path) -> bool + Send + 'static) -> Self {
        let (sender, events) = mpsc::unbounded_channel();
        let _sender = sender.clone();
        let os_watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
            let event = event.unwrap_or_default();
            if is_relevant(&event, &is_input) {
                _ = sender.send(event);
            }
        });
        if let Err(error) = &os_watcher {
            tracing::warn!("cannot watch files, so a save may take a second to take effect: {error}");
        }
        Self {
            os_watcher: os_watcher.ok(),
            watched_folders: BTreeSet::new(),
            events,
            _sender,
            has_stale_watches: false,
        }
    }

    /// Watches exactly `folders`, and returns whether a watch was added. A change may have come just before a new
    /// watch, so the caller should then load again.
    pub fn set_folders(&mut self, folders: &BTreeSet<PathBuf>) -> bool {
        let Some(os_watcher) = &mut self.os_watcher else { return false };
        for removed in self.watched_folders.difference(folders) {
            _ = os_watcher.unwatch(removed);
        }
        let renew_all = std::mem::take(&mut self.has_stale_watches);
        let mut has_added = false;
        for folder in folders {
            let needs_watch = renew_all || !self.watched_folders.contains(folder);
            if needs_watch && os_watcher.watch(folder, RecursiveMode::NonRecursive).is_ok() {
                has_added = true;
            }
        }
        self.watched_folders.clone_from(folders);
        has_added
    }

    /// Waits up to `timeout` for a change, and then for the events to stop. Returns whether anything changed.
    pub async fn wait_for_change(&mut self, timeout: Duration) -> bool {
        let mut deadline = Instant::now() + timeout;
        let mut debounce_limit = None;
        let mut open_files = HashSet::new();
        while let Ok(Some(event)) = timeout_at(deadline, self.events.recv()).await {
            self.track_event(event, &mut open_files);
            let limit = *debounce_limit.get_or_insert_with(|| Instant::now() + MAX_DEBOUNCE_DELAY);
            deadline = if open_files.is_empty() { limit.min(Instant::now() + DEBOUNCE_DELAY) } else { limit };
        }
        debounce_limit.is_some()
    }

    /// `open_files` are those that have been written to, and not closed yet.
    fn track_event(&mut self, event: Event, open_files: &mut HashSet<PathBuf>) {
        match event.kind {
            // Only Linux reports when a writer has closed its file.
            EventKind::Modify(ModifyKind::Data(_)) if cfg!(target_os = "linux") => open_files.extend(event.paths),
            EventKind::Modify(ModifyKind::Data(_) | ModifyKind::Metadata(_)) => {}
            kind => {
                if !kind.is_access() && event.paths.iter().any(|path| !path.is_file()) {
                    self.has_stale_watches = true;
                }
                for path in &event.paths {
                    open_files.remove(path);
                }
            }
        }
    }
}

fn is_relevant(event: &Event, is_input: impl Fn(&Path) -> bool) -> bool {
    let is_loaded = |path: &PathBuf| Language::of(&path.to_string_lossy()).is_some() || is_input(path);
    match event.kind {
        EventKind::Access(AccessKind::Close(AccessMode::Write))
        | EventKind::Modify(ModifyKind::Data(_) | ModifyKind::Metadata(_)) => event.paths.iter().any(is_loaded),
        EventKind::Access(_) => false,
        _ => !event.paths.iter().any(|path| path.ends_with(Layout::STATE_FOLDER)),
    }
}
