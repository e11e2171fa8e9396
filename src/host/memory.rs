//! `ctx.memory`: each caller's private memories, with keyword and semantic search.
//!
//! Scripts know a memory as a `Thought`.

use std::collections::HashMap;

use super::{Ctx, Table};
use crate::domain::{Effect, Impact, LocalEffect, Uses};
use crate::error::{Error, Result};
use crate::value::{ByteSize, List, Value, json};

const MAX_MEMORY_SIZE: ByteSize = ByteSize(64 << 10);
const DEFAULT_LIMIT: u32 = 10;
/// Below this cosine similarity, two texts have little to do with each other.
const MIN_SIMILARITY: f32 = 0.25;
const EMBEDDING_BATCH_SIZE: u32 = 16;
/// The usual constant of reciprocal rank fusion.
const RANK_OFFSET: f32 = 60.0;
/// Semantic matches count a little more than keyword matches, which include words such as "the".
const SEMANTIC_WEIGHT: f32 = 1.1;
const KEYWORD_WEIGHT: f32 = 1.0;

pub fn register(table: &mut Table) {
    table.class(
        "Thought",
        &[
            ("id: string", "Its id."),
            ("text: string", "With secrets masked."),
            ("tags: string[]", "As given."),
            ("time: string", "When it was added, in RFC 3339."),
        ],
    );
    table.effect(
        "ctx.memory.add(text: string, tags?: string[]): Thought",
        "Adds to the caller's own memory. It needs `uses.memory`.",
        add,
    );
    table.read_only(
        "ctx.memory.search(query: string, limit?: integer): table",
        "Gives `thoughts`, best first, and `by`. That is `words`, with a `note` on why, if meaning cannot be searched.",
        search,
    );
    table.read_only(
        "ctx.memory.recent(limit?: integer): Thought[]",
        "The newest first.",
        |ctx, (limit,): (Option<u32>,)| async move {
            Ok(json!(ctx.services.store.recent_memories(authorized_owner(&ctx)?, limit.unwrap_or(DEFAULT_LIMIT))?))
        },
    );
    table.read_only(
        "ctx.memory.stats(): table",
        "Gives `count`, `first`, `last` and `tags`.",
        |ctx, []: [(); 0]| async move { ctx.services.store.memory_stats(authorized_owner(&ctx)?) },
    );
}

/// Checks `uses.memory`, and returns the name of the principal whose memories the script may use.
fn authorized_owner(ctx: &Ctx) -> Result<&str> {
    Uses::require(ctx.call.uses.memory, &ctx.call.file, "memory", "the caller's memory")?;
    Ok(ctx.call.context.caller.name())
}

fn add(ctx: Ctx, (text, tags): (String, Option<List<String>>)) -> Result<impl Effect<Output = Value>> {
    let owner = authorized_owner(&ctx)?.to_owned();
    let mask = &ctx.call.context.mask;
    let tags: Vec<_> = tags.unwrap_or_default().0.iter().map(|tag| mask.text(tag).into_owned()).collect();
    let size = text.len() + tags.iter().map(String::len).sum::<usize>();
    if size > MAX_MEMORY_SIZE.0 {
        return Err(
            Error::failed(format!("a memory can be at most {MAX_MEMORY_SIZE}")).hint("keep long text in a file")
        );
    }
    let text = mask.text(&text).into_owned();
    let work = async move { Ok(json!(ctx.services.store.add_memory(&owner, &text, &tags)?)) };
    Ok(LocalEffect { impact: Impact::Change("add to the caller's memory".into()), dry_run_result: Value::Null, work })
}

async fn search(ctx: Ctx, (query, limit): (String, Option<u32>)) -> Result<Value> {
    let store = &ctx.services.store;
    let owner = authorized_owner(&ctx)?;
    let limit = limit.unwrap_or(DEFAULT_LIMIT);
    let semantic_ids = semantic_search(&ctx, owner, &query).await;
    let keyword_ids = store.search_memories_by_keyword(owner, &query, limit)?;

    let ranked_ids = fuse_rankings(semantic_ids.as_deref().unwrap_or_default(), &keyword_ids);
    let mut memories = Vec::new();
    for id in ranked_ids.into_iter().take(limit as usize) {
        if let Some(memory) = store.memory(owner, id)? {
            memories.push(memory);
        }
    }
    Ok(match semantic_ids {
        Ok(_) => json!({ "thoughts": memories, "by": "meaning and words" }),
        Err(error) => {
            json!({ "thoughts": memories, "by": "words", "note": format!("Only words were searched: {error}") })
        }
    })
}

/// Returns the ids of the memories that are similar to `query`, best first.
async fn semantic_search(ctx: &Ctx, owner: &str, query: &str) -> Result<Vec<String>> {
    let store = &ctx.services.store;
    let embedder = ctx.services.embeddings.embedder(&ctx.call).await?;
    // Memories get their vectors when they are first searched, so adding one never waits for a model.
    loop {
        let memories = store.memories_to_embed(owner, &embedder.name, EMBEDDING_BATCH_SIZE)?;
        if memories.is_empty() {
            break;
        }
        let vectors = embedder.embed(memories.iter().map(|memory| memory.text.clone()).collect()).await?;
        for (memory, vector) in memories.iter().zip(vectors) {
            store.set_vector(&memory.id, &embedder.name, &vector)?;
        }
    }

    let masked_query = ctx.call.context.mask.text(query).into_owned();
    let query_vector = embedder.embed(vec![masked_query]).await?.concat();
    let mut similarities = store.similarities(owner, &embedder.name, &query_vector)?;
    similarities.retain(|(_, similarity)| *similarity >= MIN_SIMILARITY);
    Ok(ids_by_descending_score(similarities))
}

/// Merges two lists of ids, each best first, by reciprocal rank fusion.
fn fuse_rankings<'a>(semantic_ids: &'a [String], keyword_ids: &'a [String]) -> Vec<&'a str> {
    let mut scores = HashMap::<&str, f32>::new();
    for (ids, weight) in [(semantic_ids, SEMANTIC_WEIGHT), (keyword_ids, KEYWORD_WEIGHT)] {
        for (rank, id) in ids.iter().enumerate() {
            *scores.entry(id).or_default() += weight / (RANK_OFFSET + rank as f32);
        }
    }
    ids_by_descending_score(Vec::from_iter(scores))
}

fn ids_by_descending_score<Id>(mut scores: Vec<(Id, f32)>) -> Vec<Id> {
    scores.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    scores.into_iter().map(|(id, _)| id).collect()
}
