//! Loading the hub's files, and loading them again when they change.
//!
//! The folder is *unsettled* from a change until a quiet period has passed. While it is, a file that has vanished may
//! be about to come back, so the loader does not treat it as deleted.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::{Hub, HubState};
use crate::domain::Dispatcher;
use crate::error::{Error, Result};
use crate::load::watch::FileWatcher;
use crate::load::{DELETE_GRACE_PERIOD, FileDiagnostics, LoadOutcome};
use crate::process::{blocking, workers};

/// How often the files are checked for changes that the system does not report, as on a network drive.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const MAX_LOAD_ATTEMPTS: usize = 50;
const MAX_FILES_IN_LOG_LINE: usize = 5;

/// What the last reload reported, so that the next one logs only what is new.
#[derive(Default)]
struct ReportedProblems {
    errors: Vec<Error>,
    deferred_files: Vec<String>,
    diagnostics: Vec<Error>,
    load_diagnostics: Arc<FileDiagnostics>,
}

impl HubState {
    /// Loads the files, and tries again if they change meanwhile. It runs scripts, so call it on a worker.
    pub(super) fn first_load(self: &Arc<Self>) -> Result<LoadOutcome> {
        let is_unsettled = false;
        for _ in 0..MAX_LOAD_ATTEMPTS {
            if let Some(outcome) = self.reload(is_unsettled) {
                return Ok(outcome);
            }
        }
        Err(Error::failed("the hub's files keep changing while they are read").hint("try again"))
    }

    /// Returns `None` if the files are in the middle of a change. It runs scripts, so call it on a worker.
    fn reload(self: &Arc<Self>, is_unsettled: bool) -> Option<LoadOutcome> {
        let mut loader = self.loader.lock();
        let mut outcome = loader.load(is_unsettled)?;
        let root = &loader.loaded.layout.root;
        let previous_root = std::mem::replace(&mut *self.connectors.root.lock(), root.clone());
        if previous_root != *root {
            tracing::info!("the hub's folder is now {}", root.display());
            if let Err(error) = self.store.share_with(root) {
                tracing::warn!("{error}");
            }
        }
        let live = self.live.load_full();
        if !outcome.changed.is_empty()
            || loader.loaded.layout != live.catalog().layout
            || loader.loaded.diagnostics != live.load_diagnostics
        {
            self.publish(&loader.loaded);
        }
        let mask = Hub(self.clone()).mask();
        outcome.errors = outcome.errors.into_iter().map(|error| mask.error(error)).collect();
        Some(outcome)
    }
}

impl Hub {
    /// Reloads on every save from now on, and keeps every connector running, until the hub is closed.
    pub fn watch(&self) {
        self.0.is_long_lived.store(true, Ordering::Relaxed);
        self.record_reload(&[], &[]);
        self.snapshot().start_connectors();
        let hub = self.clone();
        self.0.background.spawn(async move { hub.reload_on_changes().await });
    }

    async fn reload_on_changes(&self) {
        let mut watcher = FileWatcher::new(self.0.loader.lock().input_filter());
        let mut reported = ReportedProblems { diagnostics: self.diagnostics().all(), ..ReportedProblems::default() };
        let mut is_unsettled = false;
        loop {
            let folders = self.0.loader.lock().watched_folders.clone();
            // A change may have come just before a watch was added, so the files are then checked at once.
            let added_watch = blocking(|| watcher.set_folders(&folders));
            let timeout = if added_watch {
                Duration::ZERO
            } else if is_unsettled {
                DELETE_GRACE_PERIOD
            } else {
                POLL_INTERVAL
            };
            let Some(saw_change) = self.0.shutdown.draining.run_until_cancelled(watcher.wait_for_change(timeout)).await
            else {
                return;
            };
            // Only a quiet wait that follows an unsettled load settles the folder.
            let was_quiet = !saw_change && !added_watch;
            let has_settled = is_unsettled && was_quiet;
            is_unsettled = !has_settled;

            let state = self.0.clone();
            if let Ok(Some(outcome)) = workers::run(move || Ok(state.reload(is_unsettled))).await {
                blocking(|| self.report_reload(outcome, &mut reported));
            }
        }
    }

    /// Logs what is new since the last load.
    fn report_reload(&self, outcome: LoadOutcome, reported: &mut ReportedProblems) {
        let LoadOutcome { changed, errors, deferred: deferred_files } = outcome;
        if !changed.is_empty() || errors != reported.errors {
            self.record_reload(&changed, &errors);
        }
        for error in errors.iter().filter(|error| !reported.errors.contains(error)) {
            let file = error.location().map_or("a file", |location| &location.file);
            tracing::error!("{file} does not load, and its last good version, if any, stays live: {error}");
            self.snapshot().notify("reload_failed", format!("{file} does not load: {error}"), file);
        }
        let deferred_files = if errors.is_empty() { Vec::new() } else { deferred_files };
        for path in deferred_files.iter().filter(|path| !reported.deferred_files.contains(path)) {
            tracing::warn!(
                "the change to {path} removes an override or a guard, so it is not applied until every file loads"
            );
        }
        if errors.is_empty() && !reported.errors.is_empty() {
            tracing::info!("every file loads again");
        }
        reported.errors = errors;
        reported.deferred_files = deferred_files;

        if !changed.is_empty() {
            tracing::info!("reloaded {}", summarize_files(&changed));
        }
        let load_diagnostics = self.snapshot().load_diagnostics.clone();
        if !changed.is_empty() || load_diagnostics != reported.load_diagnostics {
            reported.load_diagnostics = load_diagnostics;
            let diagnostics = self.diagnostics().all();
            for diagnostic in diagnostics.iter().filter(|diagnostic| !reported.diagnostics.contains(diagnostic)) {
                tracing::warn!("{diagnostic}");
            }
            reported.diagnostics = diagnostics;
        }
    }
}

fn summarize_files(paths: &[String]) -> String {
    if paths.len() <= MAX_FILES_IN_LOG_LINE {
        return paths.join(", ");
    }
    let (named, others) = paths.split_at(MAX_FILES_IN_LOG_LINE);
    format!("{} and {} more", named.join(", "), others.len())
}
