//! `ctx.files.find`, `grep` and `search`: glob, regex and full-text search in the files that a script may read.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use walkdir::{DirEntry, WalkDir};

use super::paths::{self, FileAccess};
use super::{Ctx, Table, files, text};
use crate::error::{Context, Result};
use crate::markdown;
use crate::process::blocking;
use crate::secrets::Mask;
use crate::store::Document;
use crate::value::{self, Value, json};

const MAX_LINE_BYTES: usize = 500;
const DEFAULT_GREP_LIMIT: usize = 200;
const DEFAULT_SEARCH_LIMIT: usize = 10;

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
        "The readable files whose path matches, in order. \
         `**` spans folders, and a glob with no `/` matches at any depth.",
        |ctx, (glob,): (String,)| async move { blocking(|| Ok(find(&ctx, &glob)?.into())) },
    );
    table.read_only(
        "ctx.files.grep(pattern: string, glob: string, limit?: integer): Match[]",
        "The first lines, 200 by default, that match a regular expression in those text files.",
        |ctx, (pattern, glob, limit): (String, String, Option<usize>)| async move {
            blocking(|| grep(&ctx, &pattern, &glob, limit.unwrap_or(DEFAULT_GREP_LIMIT)))
        },
    );
    table.read_only(
        "ctx.files.search(query: string, glob: string, limit?: integer): Found[]",
        "The matching text files that contain any of the words, best first. \
         A word in the name or the front matter counts more.",
        |ctx, (query, glob, limit): (String, String, Option<usize>)| async move {
            blocking(|| search(&ctx, &query, &glob, limit.unwrap_or(DEFAULT_SEARCH_LIMIT)))
        },
    );
}

/// Returns the readable files that match `glob`, sorted. A folder's name matches everything in that folder.
fn find(ctx: &Ctx, glob: &str) -> Result<Vec<String>> {
    let root = &ctx.call.context.hub.layout().root;
    let glob = glob.trim_start_matches("./").trim_end_matches('/');
    // The glob is compiled to a regular expression, which is far larger.
    ctx.budget().ensure_fits(glob.len(), 1000)?;
    let glob = Path::new(glob).strip_prefix(root).ok().and_then(Path::to_str).unwrap_or(glob);

    // The exact path of a file needs no walk.
    if glob.contains('/') && root.join(glob).is_file() && is_normalized(glob) {
        return Ok(if can_read(ctx, Path::new(glob)) { vec![glob.to_owned()] } else { Vec::new() });
    }
    walk_readable_folders(ctx, &expand_glob(root, glob))
}

/// Expands the shorthands that a script may use into a glob for the whole path from `root`.
fn expand_glob(root: &Path, glob: &str) -> String {
    if glob.is_empty() || glob == "." {
        "**".to_owned()
    } else if root.join(glob).is_dir() {
        format!("{}/**", globset::escape(glob))
    } else if !glob.contains('/') {
        format!("**/{glob}")
    } else if root.join(glob).is_file() {
        globset::escape(glob)
    } else {
        glob.to_owned()
    }
}

fn walk_readable_folders(ctx: &Ctx, glob: &str) -> Result<Vec<String>> {
    let hub = &ctx.call.context.hub;
    let root = &hub.layout().root;
    let parsed = GlobBuilder::new(glob).literal_separator(true).case_insensitive(true).build();
    let matcher = parsed.context(|| "this is not a glob")?.compile_matcher();
    let should_visit = |entry: &DirEntry| {
        let path = entry.path();
        entry.file_name() != ".git"
            && !files::is_temp_file(entry.file_name())
            && matches_literal_prefix(path.strip_prefix(root).unwrap_or(path), glob)
            && can_read(ctx, path)
    };

    let folders: BTreeSet<_> = ctx.call.uses.readable(hub.settings()).collect();
    let mut found = BTreeSet::new();
    for folder in folders {
        let walker = WalkDir::new(root.join(folder)).follow_links(true);
        for entry in walker.into_iter().filter_entry(should_visit).flatten() {
            ctx.call.check()?;
            let path: PathBuf = entry.path().strip_prefix(root).unwrap_or(entry.path()).components().collect();
            if entry.file_type().is_file() && matcher.is_match(&path) {
                found.insert(path.to_string_lossy().into_owned());
            }
        }
    }
    Ok(found.into_iter().collect())
}

fn can_read(ctx: &Ctx, path: &Path) -> bool {
    paths::authorize(ctx, path, FileAccess::Read).is_ok()
}

/// Returns whether a walk could return the path with exactly this spelling.
fn is_normalized(path: &str) -> bool {
    path.split('/').all(|name| !matches!(name, "" | "." | ".." | ".git"))
}

/// Returns whether `path` agrees with the components that `glob` has before its first wildcard.
fn matches_literal_prefix(path: &Path, glob: &str) -> bool {
    let literal_prefix =
        Path::new(glob).iter().take_while(|name| !name.to_string_lossy().contains(['*', '?', '[', '{', '\\']));
    path.iter().zip(literal_prefix).all(|(name, expected)| name.eq_ignore_ascii_case(expected))
}

/// Returns a file's text with secrets masked. A binary file counts as empty.
fn read_masked_text(ctx: &Ctx, path: &str, mask: &Mask) -> Result<String> {
    let bytes = files::read_bytes(ctx, Path::new(path))?;
    let decoded = encoding_rs::UTF_8.decode(&bytes).0;
    let text = if decoded.contains('\0') { "" } else { &decoded };
    Ok(value::normalize_text(&mask.text(text)))
}

fn grep(ctx: &Ctx, pattern: &str, glob: &str, limit: usize) -> Result<Value> {
    let regex = text::compile_regex(&ctx.budget(), pattern)?;
    let mut budget = ctx.budget();
    let mut matches = Vec::new();
    for path in find(ctx, glob)? {
        ctx.call.check()?;
        let remaining = limit - matches.len();
        if remaining == 0 {
            break;
        }
        match read_masked_text(ctx, &path, &ctx.call.context.mask) {
            Ok(text) => {
                let matching_lines = (1..).zip(text.lines()).filter(|(_, line)| regex.is_match(line));
                for (line_number, line) in matching_lines.take(remaining) {
                    matches.push(budget.charge_for(grep_match(&path, line_number, line))?);
                }
            }
            Err(error) => matches.push(grep_match(&path, 0, &format!("[not searched: {}]", error.message()))),
        }
    }
    Ok(matches.into())
}

fn grep_match(path: &str, line_number: u64, text: &str) -> Value {
    json!({ "path": path, "line": line_number, "text": value::truncate(text, MAX_LINE_BYTES) })
}

fn search(ctx: &Ctx, query: &str, glob: &str, limit: usize) -> Result<Value> {
    let root = &ctx.call.context.hub.layout().root;
    let mut fingerprints = HashMap::new();
    for path in find(ctx, glob)? {
        if let Some(fingerprint) = fingerprint(&root.join(&path)) {
            fingerprints.insert(path, fingerprint);
        }
    }
    let results = ctx.services.documents.search(fingerprints, |path| read_document(ctx, path), query, limit)?;
    Ok(results.into_iter().map(|(path, snippet)| json!({ "path": path, "snippet": snippet })).collect())
}

/// Returns text that changes whenever the file does, which tells the index to read it again.
fn fingerprint(path: &Path) -> Option<String> {
    let metadata = std::fs::metadata(path).ok()?;
    Some(format!("{} {} {} {}", metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec()))
}

/// Reads a file for the full-text index. The document's head is the file's name and its front matter.
fn read_document(ctx: &Ctx, path: &str) -> Document {
    // Every caller shares the index, so one caller's secret arguments must not be masked out of it.
    let text = read_masked_text(ctx, path, &ctx.call.context.mask.hub_secrets_only()).unwrap_or_default();
    let (fields, body) = markdown::split_front_matter(path, &text).unwrap_or((Default::default(), &text));
    let front_matter = fields.values().flat_map(|field| markdown::list(Some(field))).collect::<Vec<_>>().join(" ");
    let without_top_folder = path.split_once('/').map_or(path, |(_, rest)| rest);
    let name = without_top_folder.rsplit_once('.').map_or(without_top_folder, |(stem, _)| stem);
    Document { head: format!("{name} {front_matter}"), body: body.to_owned() }
}
