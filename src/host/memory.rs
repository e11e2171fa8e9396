//! `ctx.memory`: thoughts that only their caller can find again.

use std::collections::HashMap;

use super::{Ctx, Table};
use crate::domain::{Effect, Impact, LocalEffect, Uses};
use crate::error::{Error, Result};
use crate::value::{ByteSize, List, Value, json};

const LONGEST: ByteSize = ByteSize(64 << 10);
const DEFAULT_LIMIT: u32 = 10;
/// Below this cosine, two texts have little to do with each other.
const LEAST_LIKENESS: f32 = 0.25;
const EMBEDDED_AT_ONCE: u32 = 16;
/// The usual constant of reciprocal rank fusion.
const RANK_OFFSET: f32 = 60.0;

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
            Ok(json!(ctx.services.store.recent_memories(owner(&ctx)?, limit.unwrap_or(DEFAULT_LIMIT))?))
        },
    );
    table.read_only(
        "ctx.memory.stats(): table",
        "Gives `count`, `first`, `last` and `tags`.",
        |ctx, []: [(); 0]| async move { ctx.services.store.memory_stats(owner(&ctx)?) },
    );
}

fn owner(ctx: &Ctx) -> Result<&str> {
    Uses::require(ctx.call.uses.memory, &ctx.call.file, "memory", "the caller's memory")
        .map(|()| ctx.call.context.caller.name())
}

fn add(ctx: Ctx, (text, tags): (String, Option<List<String>>)) -> Result<impl Effect<Output = Value>> {
    let owner = owner(&ctx)?.to_owned();
    let mask = &ctx.call.context.mask;
    let tags: Vec<_> = tags.unwrap_or_default().0.iter().map(|tag| mask.text(tag).into_owned()).collect();
    if text.len() + tags.iter().map(String::len).sum::<usize>() > LONGEST.0 {
        return Err(Error::failed(format!("a thought is at most {LONGEST}")).hint("keep long text in a file"));
    }
    let text = mask.text(&text).into_owned();
    let work = async move { Ok(json!(ctx.services.store.add_memory(&owner, &text, &tags)?)) };
    Ok(LocalEffect { impact: Impact::Change("add to the caller's memory".into()), dry_run_result: Value::Null, work })
}

/// Thoughts get their vectors when they are first searched, so adding one never waits for a model.
async fn by_meaning(ctx: &Ctx, owner: &str, query: &str) -> Result<Vec<String>> {
    let (store, embedder) = (&ctx.services.store, ctx.services.embeddings.embedder(&ctx.call).await?);
    loop {
        let thoughts = store.memories_to_embed(owner, &embedder.name, EMBEDDED_AT_ONCE)?;
        if thoughts.is_empty() {
            break;
        }
        let vectors = embedder.embed(thoughts.iter().map(|thought| thought.text.clone()).collect()).await?;
        thoughts
            .iter()
            .zip(vectors)
            .try_for_each(|(thought, vector)| store.set_vector(&thought.id, &embedder.name, &vector))?;
    }
    let query = embedder.embed(vec![ctx.call.context.mask.text(query).into_owned()]).await?.concat();
    let mut near = store.similarities(owner, &embedder.name, &query)?;
    near.retain(|(_, likeness)| *likeness >= LEAST_LIKENESS);
    near.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    Ok(near.into_iter().map(|(id, _)| id).collect())
}

async fn search(ctx: Ctx, (query, limit): (String, Option<u32>)) -> Result<Value> {
    let (store, owner, limit) = (&ctx.services.store, owner(&ctx)?, limit.unwrap_or(DEFAULT_LIMIT));
    let (near, mut scores) = (by_meaning(&ctx, owner, &query).await, HashMap::<_, f32>::new());
    // Meaning counts a little more, since words such as "the" match too.
    for (ranking, weight) in
        [(near.clone().unwrap_or_default(), 1.1), (store.search_memories_by_keyword(owner, &query, limit)?, 1.0)]
    {
        ranking
            .into_iter()
            .enumerate()
            .for_each(|(rank, id)| *scores.entry(id).or_default() += weight / (RANK_OFFSET + rank as f32));
    }
    let mut ranked = Vec::from_iter(scores);
    ranked.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    let thoughts = ranked.iter().take(limit as usize).filter_map(|(id, _)| store.memory(owner, id).transpose());
    let mut found = json!({ "thoughts": thoughts.collect::<Result<Vec<_>>>()?, "by": "meaning and words" });
    if let Err(why) = near {
        (found["by"], found["note"]) = ("words".into(), format!("Only words were searched: {why}").into());
    }
    Ok(found)
}
