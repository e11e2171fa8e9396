//! The full-text index of memories: FTS5 on SQLite, and a `tsvector` on PostgreSQL.

use super::full_text::{MAX_QUERY_WORDS, any_word_query, plain_words};
use super::sql::{Connection, Dialect, json_column};
use crate::error::Result;

/// A `tsvector` has at most 1 MB.
const MAX_INDEXED_WORDS: usize = 20_000;
const SEARCH_SQLITE: &str = "SELECT id FROM thought_words JOIN thoughts ON seq = thought_words.rowid
    WHERE thought_words MATCH ? AND owner = ? ORDER BY rank LIMIT ?";
/// `ts_rank` would count a common word as much as a rare one. This sums their inverse document frequencies.
const SEARCH_POSTGRES: &str = "WITH matches AS (
        SELECT id, seq, length(words) AS size, count(*) OVER (PARTITION BY term) AS frequency
        FROM unnest(tsvector_to_array(to_tsvector('memory_words', ?1))) AS term
        JOIN thoughts ON words @@ quote_literal(term)::tsquery AND owner = ?2
    )
    SELECT id FROM matches GROUP BY id, seq, size
    ORDER BY sum(ln(1 + (SELECT count(*) FROM thoughts WHERE owner = ?2)::float8 / frequency)) DESC, size, seq DESC
    LIMIT ?3";

pub(super) fn add(db: &Connection, id: &str, text: &str, tags: &[String]) -> Result<()> {
    let tags = tags.join(" ");
    match db.dialect() {
        Dialect::Sqlite => {
            let insert = "INSERT INTO thought_words (rowid, text, tags) SELECT seq, ?, ? FROM thoughts WHERE id = ?";
            db.execute(insert, [text, &tags, id])?
        }
        Dialect::Postgres => {
            let words = plain_words(&format!("{tags} {text}"), MAX_INDEXED_WORDS);
            db.execute("UPDATE thoughts SET words = strip(to_tsvector('memory_words', ?)) WHERE id = ?", [&words, id])?
        }
    };
    Ok(())
}

/// Call this before the memories are deleted.
pub(super) fn remove_all_of(db: &Connection, owner: &str) -> Result<()> {
    if db.dialect() == Dialect::Sqlite {
        db.execute("DELETE FROM thought_words WHERE rowid IN (SELECT seq FROM thoughts WHERE owner = ?)", [owner])?;
        // Until the index is merged, their words are only marked as deleted.
        db.execute("INSERT INTO thought_words (thought_words) VALUES ('optimize')", ())?;
    }
    Ok(())
}

pub(super) fn rebuild(db: &Connection) -> Result<()> {
    if db.dialect() == Dialect::Sqlite {
        db.execute("INSERT INTO thought_words (thought_words) VALUES ('delete-all')", ())?;
    }
    let memories: Vec<(String, String, Vec<String>)> =
        db.query_all("SELECT id, text, tags FROM thoughts", (), |row| {
            Ok((row.get("id")?, row.get("text")?, json_column(row, "tags")?))
        })?;
    memories.iter().try_for_each(|(id, text, tags)| add(db, id, text, tags))
}

/// Returns the ids of the memories that have any of the words, best first.
pub(super) fn search(db: &Connection, owner: &str, words: &str, limit: u32) -> Result<Vec<String>> {
    let (query, terms) = match db.dialect() {
        Dialect::Sqlite => (SEARCH_SQLITE, any_word_query(words)),
        Dialect::Postgres => (SEARCH_POSTGRES, plain_words(words, MAX_QUERY_WORDS)),
    };
    db.query_all(query, (terms, owner, limit), |row| row.get(0))
}
