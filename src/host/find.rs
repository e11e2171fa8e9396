//! Finding among the files that a script may read: by name, by pattern, and by words.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use walkdir::WalkDir;

use super::files::{self, Need};
use super::{Ctx, Table, text};
use crate::error::{Context, Result};
use crate::markdown;
use crate::process::blocking;
use crate::secrets::Mask;
use crate::store::Document;
use crate::value::{self, Value, json};

const LONGEST_LINE: usize = 500;

pub fn register(table: &mut Table) {
    table.class(
        "Match",
        &[
            ("path: string", "The file."),
            ("line: integer", "From 1. It is 0 for a file that could not be searched, and `text` says why."),
            ("text: string", "The line, cut at 500 bytes."),
        ],
    );
    table.class("Found", &[("path: string", "The file."), ("snippet: string", "The passage that matches best.")]);
    table.read_only(
        "ctx.files.find(glob: string): string[]",
        "The readable files whose path matches, in order. `**` spans folders, and a glob with no `/` matches at any depth.",
        |ctx, (glob,): (String,)| async move { blocking(|| Ok(find(&ctx, &glob)?.into())) },
    );
    table.read_only(
        "ctx.files.grep(pattern: string, glob: string, limit?: integer): Match[]",
        "The first lines, 200 by default, that match a regular expression in those text files.",
        |ctx, (pattern, glob, limit): (String, String, Option<usize>)| async move {
            blocking(|| grep(&ctx, &pattern, &glob, limit.unwrap_or(200)))
        },
    );
    table.read_only(
        "ctx.files.search(query: string, glob: string, limit?: integer): Found[]",
        "Those text files that hold any of the words, best first. A word in the name or the front matter counts more.",
        |ctx, (query, glob, limit): (String, String, Option<usize>)| async move {
            blocking(|| search(&ctx, &query, &glob, limit.unwrap_or(10)))
        },
    );
}

/// A folder's name stands for all that is in it.
fn find(ctx: &Ctx, glob: &str) -> Result<Vec<String>> {
    let (hub, glob) = (&ctx.call.context.hub, glob.trim_start_matches("./").trim_end_matches('/'));
    let root = &hub.layout().root;
    // It is compiled to a regular expression.
    ctx.budget().ensure_room(glob.len(), 1000)?;
    let glob = Path::new(glob).strip_prefix(root).ok().and_then(Path::to_str).unwrap_or(glob);
    if glob.contains('/') && root.join(glob).is_file() && is_plain(glob) {
        return Ok(files::permit(ctx, Path::new(glob), Need::Read).map(|_| glob.to_owned()).into_iter().collect());
    }
    let glob = match glob {
        "" | "." => "**".to_owned(),
        _ if root.join(glob).is_dir() => format!("{}/**", globset::escape(glob)),
        _ if glob.contains('/') && root.join(glob).is_file() => globset::escape(glob),
        _ if glob.contains('/') => glob.to_owned(),
        _ => format!("**/{glob}"),
    };
    let matcher = GlobBuilder::new(&glob).literal_separator(true).case_insensitive(true).build();
    let (matcher, mut found) = (matcher.context(|| "this is not a glob")?.compile_matcher(), BTreeSet::new());
    for folder in ctx.call.uses.readable(hub.settings()).collect::<BTreeSet<_>>() {
        let may_read = |path: &Path| files::permit(ctx, path, Need::Read).is_ok();
        let is_wanted = |entry: &walkdir::DirEntry| {
            let (name, path) = (entry.file_name(), entry.path());
            name != ".git"
                && !files::is_draft(name)
                && is_on_the_way(path.strip_prefix(root).unwrap_or(path), &glob)
                && may_read(path)
        };
        for entry in WalkDir::new(root.join(folder)).follow_links(true).into_iter().filter_entry(is_wanted).flatten() {
            ctx.call.check()?;
            let path: PathBuf = entry.path().strip_prefix(root).unwrap_or(entry.path()).components().collect();
            found.extend(
                (entry.file_type().is_file() && matcher.is_match(&path)).then(|| path.to_string_lossy().into_owned()),
            );
        }
    }
    Ok(found.into_iter().collect())
}

/// Whether a path is spelled as `find` gives it.
fn is_plain(path: &str) -> bool {
    path.split('/').all(|name| !matches!(name, "" | "." | ".." | ".git"))
}

/// Whether `path` agrees with the names that the glob has before its first wildcard.
fn is_on_the_way(path: &Path, glob: &str) -> bool {
    let literal =
        Path::new(glob).iter().take_while(|name| !name.to_string_lossy().contains(['*', '?', '[', '{', '\\']));
    path.iter().zip(literal).all(|(name, wanted)| name.eq_ignore_ascii_case(wanted))
}

/// A file that is not text has none.
fn text_of(ctx: &Ctx, path: &str, mask: &Mask) -> Result<String> {
    let bytes = files::bytes_of(ctx, Path::new(path))?;
    let text = Some(encoding_rs::UTF_8.decode(&bytes).0).filter(|text| !text.contains('\0')).unwrap_or_default();
    Ok(value::normalize_text(&mask.text(&text)))
}

fn grep(ctx: &Ctx, pattern: &str, glob: &str, limit: usize) -> Result<Value> {
    let (pattern, mut found) = (text::compile(&ctx.budget(), pattern)?, Vec::new());
    let mut budget = ctx.budget();
    for path in find(ctx, glob)? {
        ctx.call.check()?;
        let (hit, room) = (
            |line: u64, text: &str| json!({ "path": path, "line": line, "text": value::truncate(text, LONGEST_LINE) }),
            limit - found.len(),
        );
        match (room > 0).then(|| text_of(ctx, &path, &ctx.call.context.mask)) {
            Some(Ok(text)) => {
                let lines = (1..).zip(text.lines()).filter(|(_, line)| pattern.is_match(line));
                found.extend(budget.collect(lines.take(room).map(|(line, text)| hit(line, text)))?);
            }
            Some(Err(why)) => found.push(hit(0, &format!("[not searched: {}]", why.message()))),
            None => break,
        }
    }
    Ok(found.into())
}

fn search(ctx: &Ctx, query: &str, glob: &str, limit: usize) -> Result<Value> {
    let stamped = |path: String| {
        let about = std::fs::metadata(ctx.call.context.hub.layout().root.join(&path)).ok()?;
        Some((path, format!("{} {} {} {}", about.ino(), about.len(), about.ctime(), about.ctime_nsec())))
    };
    let read = |path: &str| {
        // Every caller shares the index, so one caller's secret arguments must not leave holes in it.
        let text = text_of(ctx, path, &ctx.call.context.mask.hub_secrets_only()).unwrap_or_default();
        let (fields, body) = markdown::split(path, &text).unwrap_or((Default::default(), &text));
        let head = fields.values().flat_map(|field| markdown::list(Some(field))).collect::<Vec<_>>().join(" ");
        let name = path.split_once('/').map_or(path, |(_, name)| name);
        Document {
            head: format!("{} {head}", name.rsplit_once('.').map_or(name, |(stem, _)| stem)),
            body: body.to_owned(),
        }
    };
    let found = ctx.services.documents.search(
        find(ctx, glob)?.into_iter().filter_map(stamped).collect(),
        read,
        query,
        limit,
    )?;
    Ok(found.into_iter().map(|(path, snippet)| json!({ "path": path, "snippet": snippet })).collect())
}
