//! Finds a hub's tests and runs them.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;

use super::files::{self, HubCopy};
use super::harness::TestHarness;
use crate::clock;
use crate::domain::Fakes;
use crate::error::{Context, Error, Result};
use crate::hub::Hub;
use crate::process::workers;

pub struct TestCase {
    pub file: String,
    pub name: String,
    /// The test's position in its file, or why the file does not load.
    index: Result<usize>,
}

#[derive(Serialize)]
pub struct TestResult {
    pub file: String,
    pub name: String,
    pub passed: bool,
    pub error: Option<String>,
    pub duration_ms: u128,
}

pub async fn find_tests(root: &Path) -> Result<Vec<TestCase>> {
    let files = files::test_files(root);
    let (hub, _) = Hub::load(root).await?;
    // Only the hub's scripts are needed from here on.
    hub.close().await;
    workers::run(move || Ok(files.into_iter().flat_map(|file| tests_in_file(&hub, file)).collect())).await
}

/// A file that does not load counts as one failing test.
fn tests_in_file(hub: &Hub, file: String) -> Vec<TestCase> {
    let names = match hub.test_script(&file).and_then(|script| script.test_names()) {
        Ok(names) => names,
        Err(error) => return vec![TestCase { file, name: "(the file does not load)".into(), index: Err(error) }],
    };
    names.into_iter().enumerate().map(|(index, name)| TestCase { file: file.clone(), name, index: Ok(index) }).collect()
}

impl TestCase {
    /// Returns an error only if the hub cannot be copied or does not load.
    pub async fn run(self, root: &Path) -> Result<TestResult> {
        let Self { file, name, index } = self;
        let started = Instant::now();
        let copy = HubCopy::create(root).context(|| "cannot copy the hub for a test")?;
        let (fakes, fake_requests) = Fakes::new();
        let fakes = Arc::new(fakes);
        let hub = Hub::open_for_test(&copy.root, fakes.clone()).await?;
        let harness = TestHarness::new(hub.clone(), fakes.clone(), fake_requests);
        let run_test = {
            let hub = hub.clone();
            let file = file.clone();
            move || hub.test_script(&file)?.run_test(index?, Arc::new(harness))
        };

        clock::freeze_at(Some(clock::now()));
        let result = workers::run(run_test).await;
        clock::freeze_at(None);
        hub.shutdown().stopping.cancel();
        hub.close().await;

        let error = result.err().map(|error| describe_failure(&hub, &fakes, error));
        Ok(TestResult { file, name, passed: error.is_none(), error, duration_ms: started.elapsed().as_millis() })
    }
}

/// Adds a hint for each effect that no fake matched, and masks secrets.
fn describe_failure(hub: &Hub, fakes: &Fakes, mut error: Error) -> String {
    if error.to_string().contains("`hubrun grant ") {
        error = error.hint("a test starts with no grants: add `desk.grant(NAME, PERMISSION)` to it");
    }
    let unmatched = fakes.refused.lock();
    let hints: BTreeSet<_> =
        unmatched.iter().map(|refusal| format!("{}: {}", refusal.message(), refusal.hints().join("; "))).collect();
    hub.mask().error(error.with_hints(hints)).to_string()
}
