//! `ctx.files`, and the rule for every path that a script names.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use super::{Ctx, Table};
use crate::clock;
use crate::domain::{Effect, Impact, LocalEffect, Uses};
use crate::error::{Context, Error, Result};
use crate::process::blocking;
use crate::store::FileLock;
use crate::value::{self, Bytes, Value};

/// Begins the name of a file that is being written.
const DRAFT: &str = ".hubrun-write-";

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Read,
    Write,
}

pub fn register(table: &mut Table) {
    table.read_only(
        "ctx.files.read(path: string): string",
        "Reads a file under a folder in `uses.read` or `uses.write`.",
        read,
    );
    table.effect(
        "ctx.files.write(path: string, content: string)",
        "Writes a file under a folder in `uses.write`, and makes the folders above it. \
         A reader sees the old content or the new, and a write that fails leaves the old.",
        write,
    );
    table.read_only(
        "ctx.files.lock(path: string)",
        "Waits for its turn at a file, and keeps other calls from locking or writing it until this call or step ends. \
         Use it before you read a file to change it.",
        lock,
    );
    table.read_only(
        "ctx.files.list(path: string): string[]",
        "The names in a folder, in order. A folder's name ends in `/`.",
        list,
    );
}

/// Where `path` really leads, if the script may go there.
pub fn permit(ctx: &Ctx, path: &Path, need: Need) -> Result<PathBuf> {
    let (layout, uses) = (ctx.call.context.hub.layout(), &ctx.call.uses);
    let real = layout.resolve(path).context(|| format!("cannot follow {}", path.display()))?;
    if layout.is_secret(&real) {
        return Err(Error::denied(format!("{} may hold secrets, so no script can touch it", path.display())));
    }
    if need == Need::Write && layout.is_protected(&real) {
        return Err(Error::denied(format!(
            "{} is among what the hub loads, so no script can write it",
            path.display()
        )));
    }
    if ctx.call.context.hub.is_test() && !real.starts_with(&layout.root) {
        return Err(Error::denied(format!("{} is outside the test's copy of the hub", path.display())));
    }
    let settings = ctx.call.context.hub.settings();
    let folders: Vec<_> =
        if need == Need::Read { uses.readable(settings).collect() } else { uses.writable(settings).collect() };
    if folders.iter().any(|folder| layout.resolve(folder).is_ok_and(|folder| real.starts_with(folder))) {
        return Ok(real);
    }
    let folder = if real.is_dir() { Some(path) } else { path.parent().filter(|parent| !parent.as_os_str().is_empty()) };
    let list = if need == Need::Read { "read" } else { "write" };
    if uses.hub_files {
        let folders = folders.iter().map(|folder| folder.to_string_lossy()).collect::<BTreeSet<_>>();
        let error = Error::denied(format!(
            "{} is outside the folders to {list}: {}",
            path.display(),
            Vec::from_iter(folders).join(", ")
        ));
        return Err(error.hint(format!("the hub's `files.{list}` sets them")));
    }
    Err(Uses::refusal(&ctx.call.file, list, &folder.unwrap_or(Path::new(".")).to_string_lossy(), path.display()))
}

/// Opens a plain file. `real` has no links in it, so one that is there now was put there since it was checked.
fn open(real: &Path, flags: OFlags) -> io::Result<File> {
    let (flags, mode) = (flags | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOFOLLOW, Mode::from_raw_mode(0o666));
    #[cfg(target_os = "linux")]
    let opened = {
        let mode = if flags.contains(OFlags::CREATE) { mode } else { Mode::empty() };
        rustix::fs::openat2(rustix::fs::CWD, real, flags, mode, rustix::fs::ResolveFlags::NO_SYMLINKS)
    };
    #[cfg(not(target_os = "linux"))]
    let opened = rustix::fs::open(real, flags, mode);
    let file = File::from(opened?);
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a plain file")) }
}

async fn read(ctx: Ctx, (path,): (PathBuf,)) -> Result<Value> {
    bytes_of(&ctx, &path).map(value::from_bytes)
}

pub fn bytes_of(ctx: &Ctx, path: &Path) -> Result<Vec<u8>> {
    let (real, limits) = (permit(ctx, path, Need::Read)?, ctx.call.context.hub.limits());
    let mut bytes = Vec::new();
    let read =
        open(&real, OFlags::RDONLY).and_then(|file| file.take(limits.result.0 as u64 + 1).read_to_end(&mut bytes));
    if read.context(|| format!("cannot read {}", path.display()))? > limits.result.0 {
        return Err(limits.too_large(&path.to_string_lossy()));
    }
    Ok(bytes)
}

fn write(ctx: Ctx, (path, Bytes(content)): (PathBuf, Bytes)) -> Result<impl Effect<Output = Value>> {
    let real = permit(&ctx, &path, Need::Write)?;
    let impact = Impact::Change(format!("write {} bytes to {}", content.len(), path.display()));
    let work = async move {
        let _lock = take_turn(&ctx, &real).await?;
        blocking(|| replace(&real, &content)).context(|| format!("cannot write {}", path.display()))?;
        Ok(Value::Null)
    };
    Ok(LocalEffect { impact, dry_run_result: Value::Null, work })
}

/// Writes a draft beside the file, and renames it over the file.
fn replace(real: &Path, content: &[u8]) -> io::Result<()> {
    let folder = real.parent().unwrap_or(real);
    fs::create_dir_all(folder)?;
    // A file that may not be written must not be replaced either.
    let old = match open(real, OFlags::WRONLY) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        opened => Some(opened?.metadata()?),
    };
    let draft = folder.join(format!("{DRAFT}{}", clock::random_hex(8)));
    let write = || {
        let mut file = open(&draft, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
        if let Some(old) = &old {
            // Only root may give a file away.
            _ = std::os::unix::fs::fchown(&file, Some(old.uid()), Some(old.gid()));
            file.set_permissions(old.permissions())?;
        }
        file.write_all(content)?;
        file.sync_data()?;
        fs::rename(&draft, real)
    };
    match write().inspect_err(|_| _ = fs::remove_file(&draft)) {
        // A file in a folder that cannot be written, or one that is mounted by itself, can only be overwritten.
        Err(error) if old.is_some() && matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | ResourceBusy) => {
            open(real, OFlags::WRONLY | OFlags::TRUNC)?.write_all(content)
        }
        result => result,
    }
}

pub fn is_draft(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(DRAFT.as_bytes())
}

async fn lock(ctx: Ctx, (path,): (PathBuf,)) -> Result<Value> {
    let real = permit(&ctx, &path, Need::Write)?;
    if let Some(lock) = take_turn(&ctx, &real).await? {
        ctx.call.locks.lock().push((real, Box::new(lock)));
    }
    Ok(Value::Null)
}

/// Gives nothing if this call, or one that it is nested in, already holds the lock.
async fn take_turn(ctx: &Ctx, real: &Path) -> Result<Option<FileLock>> {
    if ctx.call.self_and_ancestors().any(|call| call.locks.lock().iter().any(|(locked, _)| locked == real)) {
        return Ok(None);
    }
    ctx.services.store.lock_file(real).await.map(Some)
}

async fn list(ctx: Ctx, (path,): (PathBuf,)) -> Result<Value> {
    let entries =
        fs::read_dir(permit(&ctx, &path, Need::Read)?).context(|| format!("cannot list {}", path.display()))?;
    let is_hidden =
        |entry: &fs::DirEntry| is_draft(&entry.file_name()) || ctx.call.context.hub.layout().is_secret(&entry.path());
    let visible = entries.flatten().filter(|entry| !is_hidden(entry));
    let name = |entry: fs::DirEntry| {
        format!("{}{}", entry.file_name().to_string_lossy(), if entry.path().is_dir() { "/" } else { "" })
    };
    let mut names: Vec<_> = visible.map(name).collect();
    names.sort();
    Ok(names.into())
}
