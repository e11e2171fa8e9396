//! A full-text index of files. It lives in memory, and is brought up to date before each search.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::full_text::any_word_query;
use super::sql::{Connection, Json};
use crate::error::Result;

const MAX_RESULTS: usize = 1000;

/// The index is created by the first search.
#[derive(Default)]
pub struct DocumentIndex(Mutex<Option<FullTextIndex>>);

pub struct Document {
    /// A match here counts for more than one in the body.
    pub head: String,
    pub body: String,
}

struct FullTextIndex {
    db: rusqlite::Connection,
    files_by_path: HashMap<String, IndexedFile>,
}

struct IndexedFile {
    row_id: i64,
    version: String,
}

impl DocumentIndex {
    /// Searches only `files`, which maps each path to a version that changes whenever the file does.
    /// Returns each matching path with a snippet, best first.
    pub fn search(
        &self,
        files: HashMap<String, String>,
        read_document: impl Fn(&str) -> Document,
        query: &str,
        limit: usize,
    ) -> Result<Vec<(String, String)>> {
        let mut guard = self.0.lock();
        let index = match &mut *guard {
            Some(index) => index,
            empty => empty.insert(FullTextIndex::new()?),
        };
        index.update(&files, read_document)?;
        let search = "SELECT path, snippet(documents, 2, '', '', '…', 40) FROM documents
                      WHERE documents MATCH ? AND path IN (SELECT value FROM json_each(?)) \
                      ORDER BY bm25(documents, 0, 4, 1) LIMIT ?";
        let paths: Vec<_> = files.keys().collect();
        let params = (any_word_query(query), Json(paths), limit.min(MAX_RESULTS) as u32);
        Connection::query_all(&index.db, search, params, |row| Ok((row.get(0)?, row.get(1)?)))
    }
}

impl FullTextIndex {
    fn new() -> Result<Self> {
        let db = rusqlite::Connection::open_in_memory()?;
        db.execute_batch(
            "CREATE VIRTUAL TABLE documents \
             USING fts5(path UNINDEXED, head, body, tokenize = 'porter unicode61 remove_diacritics 2')",
        )?;
        Ok(Self { db, files_by_path: HashMap::new() })
    }

    /// Indexes the files that are new or have changed.
    fn update(&mut self, files: &HashMap<String, String>, read_document: impl Fn(&str) -> Document) -> Result<()> {
        for (path, version) in files {
            let indexed = self.files_by_path.get(path);
            if indexed.is_some_and(|indexed| indexed.version == *version) {
                continue;
            }
            let Document { head, body } = read_document(path);
            Connection::execute(
                &self.db,
                "REPLACE INTO documents (rowid, path, head, body) VALUES (?, ?, ?, ?)",
                (indexed.map(|indexed| indexed.row_id), path, head, body),
            )?;
            let indexed = IndexedFile { row_id: self.db.last_insert_rowid(), version: version.clone() };
            self.files_by_path.insert(path.clone(), indexed);
        }
        Ok(())
    }
}
