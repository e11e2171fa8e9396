//! A hub's own tests. Each one runs on a copy of the hub's folder, with empty state and a stopped clock.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;
use walkdir::{DirEntry, WalkDir};

use super::desk::Bench;
use crate::clock;
use crate::domain::{Fakes, Layout};
use crate::error::{Context, Error, Result};
use crate::hub::Hub;
use crate::process::{blocking, workers};

/// State, and what is large and no part of a hub.
const NOT_COPIED: [&str; 4] = [Layout::STATE_FOLDER, "workspace", "target", ".venv"];
const NOT_COPIED_AT_ANY_DEPTH: [&str; 2] = [".git", "node_modules"];

pub struct Test {
    pub file: String,
    pub name: String,
    /// Its place in the file, or why the file does not load.
    index: Result<usize>,
}

#[derive(Serialize)]
pub struct Verdict {
    pub file: String,
    pub name: String,
    pub passed: bool,
    pub error: Option<String>,
    pub duration_ms: u128,
}

/// Everything of a hub that a test sees. Links are followed, so that no write can pass through one.
fn entries(root: &Path) -> impl Iterator<Item = DirEntry> {
    let is_wanted = |entry: &DirEntry| {
        let is_in = |names: &[&str]| names.iter().any(|name| entry.file_name() == *name);
        !(is_in(&NOT_COPIED_AT_ANY_DEPTH) || entry.depth() == 1 && is_in(&NOT_COPIED))
    };
    WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_wanted).flatten()
}

fn within(root: &Path, entry: &DirEntry) -> PathBuf {
    entry.path().strip_prefix(root).unwrap_or(entry.path()).to_owned()
}

/// The folders in which a change can matter to a test.
pub fn folders(root: &Path) -> impl Iterator<Item = PathBuf> {
    entries(root).filter(|entry| entry.file_type().is_dir()).map(DirEntry::into_path)
}

pub async fn find(root: &Path) -> Result<Vec<Test>> {
    let is_test = |path: &String| {
        let (path, name) = (path.to_lowercase(), path.rsplit('/').next().unwrap_or(path));
        path.starts_with("tests/") && path.ends_with("_test.lua") && !name.starts_with(['.', '#', '_'])
    };
    let files = entries(root).map(|entry| within(root, &entry).to_string_lossy().into_owned()).filter(is_test);
    let (files, (hub, _)) = (files.collect::<Vec<_>>(), Hub::load(root).await?);
    // Only its scripts are needed from here on.
    hub.close().await;
    workers::run(move || {
        let tests_in = |file: String| match hub.test_script(&file).and_then(|script| script.test_names()) {
            Ok(names) => (0..).zip(names).map(|(at, name)| Test { file: file.clone(), name, index: Ok(at) }).collect(),
            Err(mistake) => vec![Test { file, name: "(the file does not load)".into(), index: Err(mistake) }],
        };
        Ok(files.into_iter().flat_map(tests_in).collect())
    })
    .await
}

impl Test {
    /// It is an error if the hub does not load.
    pub async fn run(self, root: &Path) -> Result<Verdict> {
        let (began, private) = (Instant::now(), fs::Permissions::from_mode(0o700));
        let scratch = tempfile::Builder::new().prefix("hubrun-test-").permissions(private).tempdir();
        let copied = scratch.and_then(|scratch| Ok((blocking(|| copy(root, scratch.path()))?, scratch)));
        let (copy, _scratch) = copied.context(|| "cannot copy the hub for a test")?;
        let (fakes, effects) = Fakes::new();
        let fakes = Arc::new(fakes);
        let hub = Hub::open_for_test(&copy, fakes.clone()).await?;
        let (bench, file, staged) = (Bench::new(hub.clone(), fakes.clone(), effects), self.file.clone(), hub.clone());

        clock::freeze_at(Some(clock::now()));
        let result = workers::run(move || staged.test_script(&file)?.run_test(self.index?, Arc::new(bench))).await;
        clock::freeze_at(None);
        hub.shutdown().stopping.cancel();
        hub.close().await;

        let explain = |error: Error| {
            let refused = fakes.refused.lock();
            let notes = refused.iter().map(|refusal| format!("{}: {}", refusal.message(), refusal.hints().join("; ")));
            hub.mask().error(error.with_hints(notes.collect::<std::collections::BTreeSet<_>>())).to_string()
        };
        let (error, duration_ms) = (result.err().map(explain), began.elapsed().as_millis());
        Ok(Verdict { file: self.file, name: self.name, passed: error.is_none(), error, duration_ms })
    }
}

/// Gives the copy's real path.
fn copy(root: &Path, to: &Path) -> std::io::Result<PathBuf> {
    for entry in entries(root) {
        let copy = to.join(within(root, &entry));
        match entry.file_type() {
            kind if kind.is_dir() => fs::create_dir_all(copy)?,
            kind if kind.is_file() => _ = fs::copy(entry.path(), copy)?,
            _ => {}
        }
    }
    to.canonicalize()
}
