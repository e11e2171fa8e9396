//! A full-text index of files. It is kept in memory, and catches up with the files before each search.

use std::collections::HashMap;

use parking_lot::Mutex;
use rusqlite::Connection;

use super::sql::{Json, Statements};
use crate::error::Result;

const MOST_WORDS: usize = 64;

#[derive(Default)]
pub struct Documents(Mutex<Option<Index>>);

struct Index {
    db: Connection,
    /// Each path's row, and the stamp of the version in it.
    rows: HashMap<String, (i64, String)>,
}

pub struct Document {
    pub head: String,
    pub body: String,
}

/// An FTS5 query for any of the words in `text`, none of which can act as an operator.
pub(super) fn any_word(text: &str) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).take(MOST_WORDS);
    words.map(|word| format!("\"{word}\"")).reduce(|all, word| all + " OR " + &*word).unwrap_or_else(|| "\"\"".into())
}

impl Documents {
    /// Searches just `files`, which maps each path to a stamp that changes with it. Gives paths and passages.
    pub fn search(
        &self,
        files: HashMap<String, String>,
        read: impl Fn(&str) -> Document,
        query: &str,
        limit: usize,
    ) -> Result<Vec<(String, String)>> {
        let mut kept = self.0.lock();
        let Index { db, rows } = match &mut *kept {
            Some(index) => index,
            empty => {
                let db = Connection::open_in_memory()?;
                db.execute_batch("CREATE VIRTUAL TABLE documents USING fts5(path UNINDEXED, head, body, tokenize = 'porter unicode61 remove_diacritics 2')")?;
                empty.insert(Index { db, rows: HashMap::new() })
            }
        };
        for (path, stamp) in &files {
            let known = rows.get(path);
            if known.is_none_or(|(_, then)| then != stamp) {
                let Document { head, body } = read(path);
                db.execute_cached(
                    "REPLACE INTO documents (rowid, path, head, body) VALUES (?, ?, ?, ?)",
                    (known.map(|(row, _)| row), path, head, body),
                )?;
                rows.insert(path.clone(), (db.last_insert_rowid(), stamp.clone()));
            }
        }
        let search = "SELECT path, snippet(documents, 2, '', '', '…', 40) FROM documents
                      WHERE documents MATCH ? AND path IN (SELECT value FROM json_each(?)) ORDER BY bm25(documents, 0, 4, 1) LIMIT ?";
        let paths = Json(files.keys().collect::<Vec<_>>());
        db.query_all(search, (any_word(query), paths, limit.min(1000) as u32), |row| Ok((row.get(0)?, row.get(1)?)))
    }
}
