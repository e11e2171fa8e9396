//! Pinned scripts: copies of the scripts that a run started with, stored by the hash of their content.

use std::collections::BTreeMap;

use super::Store;
use crate::error::{Error, Result};

impl Store {
    /// Stores pairs of a hash and its content.
    pub fn store_pinned(&self, contents: impl IntoIterator<Item = (String, String)>) -> Result<()> {
        // In one order, so that two processes cannot deadlock.
        let contents = BTreeMap::from_iter(contents);
        self.write(|db| {
            for (hash, content) in &contents {
                db.execute("INSERT INTO pinned VALUES (?, ?) ON CONFLICT DO NOTHING", (hash, content))?;
            }
            Ok(())
        })
    }

    pub fn load_pinned(&self, hash: &str) -> Result<String> {
        let content = self.read(|db| db.query_scalar("SELECT content FROM pinned WHERE hash = ?", [hash]))?;
        content.ok_or_else(|| Error::failed("the scripts that this run started with are missing from the database"))
    }
}
