//! Each caller's memory. Every statement here is bound to one owner.

use rusqlite::Row;
use serde::Serialize;

use super::Store;
use super::documents::any_word;
use super::sql::{Json, Statements, json_column};
use crate::clock::{self, Millis};
use crate::error::{Error, Result};
use crate::value::{Map, Value, json};

#[derive(Serialize)]
pub struct Memory {
    pub id: String,
    pub text: String,
    pub tags: Vec<String>,
    #[serde(serialize_with = "clock::serialize")]
    pub time: Millis,
}

impl Memory {
    fn read(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self { id: row.get("id")?, text: row.get("text")?, tags: json_column(row, "tags")?, time: row.get("time")? })
    }
}

impl Store {
    pub fn add_memory(&self, owner: &str, text: &str, tags: &[String]) -> Result<Memory> {
        let add = "INSERT INTO thoughts (id, owner, text, tags, time) VALUES (?, ?, ?, ?, ?) RETURNING *";
        self.write(|db| {
            let added =
                db.query_first(add, (clock::random_hex(6), owner, text, Json(tags), clock::now()), Memory::read)?;
            db.execute_cached(
                "INSERT INTO thought_words (rowid, text, tags) VALUES (last_insert_rowid(), ?, ?)",
                (text, tags.join(" ")),
            )?;
            added.ok_or_else(|| Error::failed("the thought was not stored"))
        })
    }

    pub fn memory(&self, owner: &str, id: &str) -> Result<Option<Memory>> {
        self.read(|db| db.query_first("SELECT * FROM thoughts WHERE owner = ? AND id = ?", [owner, id], Memory::read))
    }

    pub fn recent_memories(&self, owner: &str, limit: u32) -> Result<Vec<Memory>> {
        self.read(|db| {
            db.query_all(
                "SELECT * FROM thoughts WHERE owner = ? ORDER BY seq DESC LIMIT ?",
                (owner, limit),
                Memory::read,
            )
        })
    }

    /// Their ids, best first.
    pub fn search_memories_by_keyword(&self, owner: &str, words: &str, limit: u32) -> Result<Vec<String>> {
        let query = "SELECT id FROM thought_words JOIN thoughts ON seq = thought_words.rowid
                     WHERE thought_words MATCH ? AND owner = ? ORDER BY rank LIMIT ?";
        self.read(|db| db.query_all(query, (any_word(words), owner, limit), |row| row.get(0)))
    }

    /// The newest of those that have no vector from `model`.
    pub fn memories_to_embed(&self, owner: &str, model: &str, limit: u32) -> Result<Vec<Memory>> {
        let query = "SELECT * FROM thoughts WHERE owner = ? AND model IS NOT ? ORDER BY seq DESC LIMIT ?";
        self.read(|db| db.query_all(query, (owner, model, limit), Memory::read))
    }

    pub fn set_vector(&self, id: &str, model: &str, vector: &[f32]) -> Result<()> {
        let bytes: Vec<_> = vector.iter().flat_map(|number| number.to_le_bytes()).collect();
        self.write(|db| {
            db.execute_cached("UPDATE thoughts SET model = ?, vector = ? WHERE id = ?", (model, bytes, id)).map(drop)
        })
    }

    /// Each one's id, and the dot product of its vector with `vector`.
    pub fn similarities(&self, owner: &str, model: &str, vector: &[f32]) -> Result<Vec<(String, f32)>> {
        let likeness = |row: &Row| {
            let stored = row.get_ref(1)?.as_blob()?.as_chunks().0.iter().copied().map(f32::from_le_bytes);
            Ok((row.get(0)?, stored.zip(vector).map(|(a, b)| a * b).sum()))
        };
        self.read(|db| {
            db.query_all("SELECT id, vector FROM thoughts WHERE owner = ? AND model = ?", [owner, model], likeness)
        })
    }

    pub fn memory_stats(&self, owner: &str) -> Result<Value> {
        self.read(|db| {
            let by_tag = "SELECT value, count(*) FROM thoughts, json_each(tags) WHERE owner = ? GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 50";
            let tags: Map = db.query_all(by_tag, [owner], |row| Ok((row.get(0)?, row.get::<_, i64>(1)?.into())))?.into_iter().collect();
            let stats = db.query_first("SELECT count(*), min(time), max(time) FROM thoughts WHERE owner = ?", [owner], |row| {
                let time = |column| row.get::<_, Option<Millis>>(column).map(|time| time.map(clock::format));
                Ok(json!({ "count": row.get::<_, i64>(0)?, "first": time(1)?, "last": time(2)?, "tags": tags }))
            });
            stats.map(Option::unwrap_or_default)
        })
    }
}
