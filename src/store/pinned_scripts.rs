//! Pinned scripts: copies of the scripts that a run started with, stored by the hash of their content.
//!
//! A run names a manifest, which lists scripts. A script's JSON names its `modules`. All of these are stored together,
//! and deleted when no run needs them.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::Deserialize;

use super::Store;
use super::sql::{Connection, LockMode, json_column};
use crate::error::{Error, Result};

/// Whoever gives a run scripts shares this lock, and whoever deletes scripts takes it alone.
const LOCK: &str = "pinned scripts";

/// One version of the hub's scripts.
pub trait Scripts: Sync {
    fn manifest_hash(&self) -> &str;
    /// Returns the manifest, the scripts and the modules, by their hashes.
    fn contents(&self) -> BTreeMap<String, String>;
}

#[derive(Deserialize)]
struct StoredScript {
    modules: BTreeMap<String, String>,
}

pub(super) fn store(db: &Connection, scripts: &dyn Scripts) -> Result<()> {
    db.lock(LOCK, "", LockMode::Shared)?;
    if db.query_scalar::<bool>("SELECT true FROM pinned WHERE hash = ?", [scripts.manifest_hash()])?.is_some() {
        return Ok(());
    }
    for (hash, content) in scripts.contents() {
        db.execute("INSERT INTO pinned VALUES (?, ?) ON CONFLICT DO NOTHING", (hash, content))?;
    }
    Ok(())
}

/// If no run has one of `manifests` any more, deletes all that no run needs.
pub(super) fn delete_unused(db: &Connection, manifests: &BTreeSet<String>) -> Result<()> {
    let is_used = |manifest| db.query_scalar::<bool>("SELECT true FROM runs WHERE scripts = ? LIMIT 1", [manifest]);
    if !manifests.iter().map(is_used).collect::<Result<Vec<_>>>()?.contains(&None) {
        return Ok(());
    }
    db.lock(LOCK, "", LockMode::Exclusive)?;
    let mut needed = HashSet::new();
    let in_use = "SELECT * FROM pinned WHERE EXISTS (SELECT 1 FROM runs WHERE scripts = hash)";
    for (hash, manifest) in db.query_all(in_use, (), |row| Ok((row.get("hash")?, row.get::<String>("content")?)))? {
        needed.insert(hash);
        for script in manifest.lines() {
            if needed.insert(script.to_owned()) {
                let find = "SELECT content FROM pinned WHERE hash = ?";
                let stored = db.query_first(find, [script], |row| json_column::<StoredScript>(row, "content"))?;
                needed.extend(stored.into_iter().flat_map(|script| script.modules.into_values()));
            }
        }
    }
    for hash in db.query_all("SELECT hash FROM pinned", (), |row| row.get::<String>(0))? {
        if !needed.contains(&hash) {
            db.execute("DELETE FROM pinned WHERE hash = ?", [hash])?;
        }
    }
    Ok(())
}

impl Store {
    pub fn load_pinned(&self, hash: &str) -> Result<String> {
        let content = self.read(|db| db.query_scalar("SELECT content FROM pinned WHERE hash = ?", [hash]))?;
        content.ok_or_else(|| Error::failed("the scripts that this run started with are missing from the database"))
    }
}
