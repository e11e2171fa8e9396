//! The memories behind `ctx.memory`, in the `thoughts` table. Every query reads those of one owner only.

use std::collections::BTreeMap;

use serde::Serialize;

use super::sql::{Connection, Json, Row, json_column};
use super::{Store, memory_index};
use crate::clock::{self, Millis};
use crate::error::{Error, Result};
use crate::value::{Map, Value, json};

const MAX_TAGS_IN_STATS: usize = 50;

#[derive(Serialize)]
pub struct Memory {
    pub id: String,
    pub text: String,
    pub tags: Vec<String>,
    #[serde(serialize_with = "clock::serialize")]
    pub time: Millis,
}

impl Memory {
    fn read(row: &Row) -> Result<Self> {
        Ok(Self { id: row.get("id")?, text: row.get("text")?, tags: json_column(row, "tags")?, time: row.get("time")? })
    }
}

impl Store {
    pub fn add_memory(&self, owner: &str, text: &str, tags: &[String]) -> Result<Memory> {
        let insert = "INSERT INTO thoughts (id, owner, text, tags, time) VALUES (?, ?, ?, ?, ?) RETURNING *";
        let id = clock::random_hex(6);
        self.write(|db| {
            let memory = db.query_first(insert, (&id, owner, text, Json(tags), clock::now()), Memory::read)?;
            memory_index::add(db, &id, text, tags)?;
            memory.ok_or_else(|| Error::failed("the memory was not stored"))
        })
    }

    pub fn memory(&self, owner: &str, id: &str) -> Result<Option<Memory>> {
        self.read(|db| db.query_first("SELECT * FROM thoughts WHERE owner = ? AND id = ?", [owner, id], Memory::read))
    }

    pub fn recent_memories(&self, owner: &str, limit: u32) -> Result<Vec<Memory>> {
        let query = "SELECT * FROM thoughts WHERE owner = ? ORDER BY seq DESC LIMIT ?";
        self.read(|db| db.query_all(query, (owner, limit), Memory::read))
    }

    /// Returns the ids of the matching memories, best first.
    pub fn search_memories_by_keyword(&self, owner: &str, words: &str, limit: u32) -> Result<Vec<String>> {
        self.read(|db| memory_index::search(db, owner, words, limit))
    }

    /// Returns the newest memories that have no vector from `model`.
    pub fn memories_to_embed(&self, owner: &str, model: &str, limit: u32) -> Result<Vec<Memory>> {
        let query = "SELECT * FROM thoughts WHERE owner = ? AND model IS DISTINCT FROM ? ORDER BY seq DESC LIMIT ?";
        self.read(|db| db.query_all(query, (owner, model, limit), Memory::read))
    }

    pub fn set_vector(&self, id: &str, model: &str, vector: &[f32]) -> Result<()> {
        let bytes: Vec<_> = vector.iter().flat_map(|component| component.to_le_bytes()).collect();
        let update = "UPDATE thoughts SET model = ?, vector = ? WHERE id = ?";
        self.write(|db| db.execute(update, (model, &bytes, id)))?;
        Ok(())
    }

    /// Returns each memory's id, and the dot product of its vector with `vector`.
    pub fn similarities(&self, owner: &str, model: &str, vector: &[f32]) -> Result<Vec<(String, f32)>> {
        let query = "SELECT id, vector FROM thoughts WHERE owner = ? AND model = ?";
        let read_similarity = |row: &Row| Ok((row.get(0)?, dot_product(&row.get::<Vec<u8>>(1)?, vector)));
        self.read(|db| db.query_all(query, [owner, model], read_similarity))
    }

    pub fn memory_stats(&self, owner: &str) -> Result<Value> {
        self.read(|db| {
            let tags = count_by_tag(db, owner)?;
            let query = "SELECT count(*), min(time), max(time) FROM thoughts WHERE owner = ?";
            let stats = db.query_first(query, [owner], |row| {
                let count: i64 = row.get(0)?;
                let first = row.get::<Option<Millis>>(1)?.map(clock::format);
                let last = row.get::<Option<Millis>>(2)?.map(clock::format);
                Ok(json!({ "count": count, "first": first, "last": last, "tags": tags }))
            })?;
            Ok(stats.unwrap_or_default())
        })
    }
}

/// `stored_vector` is a sequence of little-endian floats.
fn dot_product(stored_vector: &[u8], vector: &[f32]) -> f32 {
    let (components, _) = stored_vector.as_chunks();
    components.iter().zip(vector).map(|(bytes, other)| f32::from_le_bytes(*bytes) * other).sum()
}

/// Returns the most used tags, with how many memories have each.
fn count_by_tag(db: &Connection, owner: &str) -> Result<Map> {
    let query = "SELECT tags, count(*) FROM thoughts WHERE owner = ? GROUP BY tags";
    let read = |row: &Row| Ok((json_column::<Vec<String>>(row, "tags")?, row.get::<i64>(1)?));
    let mut counts = BTreeMap::<String, i64>::new();
    for (tags, count) in db.query_all(query, [owner], read)? {
        for tag in tags {
            *counts.entry(tag).or_default() += count;
        }
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| -count);
    Ok(counts.into_iter().take(MAX_TAGS_IN_STATS).map(|(tag, count)| (tag, count.into())).collect())
}
