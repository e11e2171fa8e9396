//! `ctx.files`: reading, writing, deleting, locking and listing files.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use super::paths::{self, FileAccess};
use super::{Ctx, Table};
use crate::clock;
use crate::domain::{Call, Effect, Impact, LocalEffect};
use crate::error::{Context, Error, Result};
use crate::process::blocking;
use crate::store::FileLock;
use crate::value::{self, Bytes, Value};

/// The start of the name of a temporary file that a write has not yet renamed into place.
const TEMP_FILE_PREFIX: &str = ".hubrun-write-";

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
    table.effect(
        "ctx.files.append(path: string, content: string)",
        "Adds to the end of a file under a folder in `uses.write`, and makes the file if needed.",
        append,
    );
    table.effect(
        "ctx.files.delete(path: string): boolean",
        "Deletes a file under a folder in `uses.write`. Gives false if there was none.",
        delete,
    );
    table.read_only(
        "ctx.files.lock(path: string)",
        "Locks a file, waiting if needed. No other call can lock or write it until this call or step ends. \
         Use it before you read a file to change it.",
        lock,
    );
    table.read_only(
        "ctx.files.list(path: string): string[]",
        "The names in a folder, in order. A folder's name ends in `/`.",
        list,
    );
}

/// Opens a regular file without following symbolic links. A resolved path contains none, so any that is there now
/// was put there after the path was authorized.
fn open_regular_file(resolved: &Path, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOFOLLOW;
    let mode = Mode::from_raw_mode(0o666);
    #[cfg(target_os = "linux")]
    let opened = {
        let mode = if flags.contains(OFlags::CREATE) { mode } else { Mode::empty() };
        rustix::fs::openat2(rustix::fs::CWD, resolved, flags, mode, rustix::fs::ResolveFlags::NO_SYMLINKS)
    };
    #[cfg(not(target_os = "linux"))]
    let opened = rustix::fs::open(resolved, flags, mode);
    let file = File::from(opened?);
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok(file)
}

async fn read(ctx: Ctx, (path,): (PathBuf,)) -> Result<Value> {
    read_bytes(&ctx, &path).map(value::from_bytes)
}

/// Authorizes `path` and opens it.
pub fn open_for_reading(ctx: &Ctx, path: &Path) -> Result<File> {
    let resolved = paths::authorize(ctx, path, FileAccess::Read)?;
    open_regular_file(&resolved, OFlags::RDONLY).context(|| format!("cannot read {}", path.display()))
}

/// Authorizes `path` and reads it. A file over the hub's result limit is an error.
pub fn read_bytes(ctx: &Ctx, path: &Path) -> Result<Vec<u8>> {
    let file = open_for_reading(ctx, path)?;
    let limits = ctx.call.context.hub.limits();
    let cannot_read = || format!("cannot read {}", path.display());
    let mut bytes = Vec::new();
    file.take(limits.result.0 as u64 + 1).read_to_end(&mut bytes).context(cannot_read)?;
    if bytes.len() > limits.result.0 {
        return Err(limits.too_large(&path.to_string_lossy()));
    }
    Ok(bytes)
}

fn write(ctx: Ctx, (path, Bytes(content)): (PathBuf, Bytes)) -> Result<impl Effect<Output = Value>> {
    let resolved = paths::authorize(&ctx, &path, FileAccess::Write)?;
    let impact = Impact::Change(format!("write {} bytes to {}", content.len(), path.display()));
    let work = async move {
        let _lock = acquire_lock(&ctx, &resolved).await?;
        blocking(|| replace_file(&resolved, &content)).context(|| format!("cannot write {}", path.display()))?;
        Ok(Value::Null)
    };
    Ok(LocalEffect { impact, dry_run_result: Value::Null, work })
}

fn append(ctx: Ctx, (path, Bytes(content)): (PathBuf, Bytes)) -> Result<impl Effect<Output = Value>> {
    let resolved = paths::authorize(&ctx, &path, FileAccess::Write)?;
    let impact = Impact::Change(format!("append {} bytes to {}", content.len(), path.display()));
    let work = async move {
        let _lock = acquire_lock(&ctx, &resolved).await?;
        blocking(|| append_to_file(&resolved, &content)).context(|| format!("cannot write {}", path.display()))?;
        Ok(Value::Null)
    };
    Ok(LocalEffect { impact, dry_run_result: Value::Null, work })
}

fn append_to_file(resolved: &Path, content: &[u8]) -> io::Result<()> {
    fs::create_dir_all(resolved.parent().unwrap_or(resolved))?;
    let mut file = open_regular_file(resolved, OFlags::WRONLY | OFlags::CREATE | OFlags::APPEND)?;
    let length = file.metadata()?.len();
    // A full disk must not leave half a line.
    file.write_all(content).inspect_err(|_| _ = file.set_len(length))?;
    file.sync_data()
}

fn delete(ctx: Ctx, (path,): (PathBuf,)) -> Result<impl Effect<Output = Value>> {
    let resolved = paths::authorize(&ctx, &path, FileAccess::Write)?;
    if ctx.call.context.hub.layout().root.join(&path).is_symlink() {
        return Err(Error::failed(format!("{} is a symbolic link, so it is not deleted", path.display())));
    }
    let impact = Impact::Change(format!("delete {}", path.display()));
    let dry_run_result = resolved.exists().into();
    let work = async move {
        let _lock = acquire_lock(&ctx, &resolved).await?;
        match blocking(|| fs::remove_file(&resolved)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false.into()),
            result => result.map(|()| true.into()).context(|| format!("cannot delete {}", path.display())),
        }
    };
    Ok(LocalEffect { impact, dry_run_result, work })
}

/// Replaces a file atomically where that is possible, by renaming a temporary file over it.
fn replace_file(resolved: &Path, content: &[u8]) -> io::Result<()> {
    let folder = resolved.parent().unwrap_or(resolved);
    fs::create_dir_all(folder)?;
    // A file that may not be written must not be replaced either.
    let existing = match open_regular_file(resolved, OFlags::WRONLY) {
        Ok(file) => Some(file.metadata()?),
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };

    let temp_path = folder.join(format!("{TEMP_FILE_PREFIX}{}", clock::random_hex(8)));
    let Err(error) = write_and_rename(&temp_path, resolved, content, existing.as_ref()) else { return Ok(()) };
    _ = fs::remove_file(&temp_path);

    // A file in a read-only folder, or one that is itself a mount point, can only be overwritten in place.
    if existing.is_some() && matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | ResourceBusy) {
        return open_regular_file(resolved, OFlags::WRONLY | OFlags::TRUNC)?.write_all(content);
    }
    Err(error)
}

/// The new file takes its owner and permissions from `existing`.
fn write_and_rename(temp_path: &Path, target: &Path, content: &[u8], existing: Option<&Metadata>) -> io::Result<()> {
    let mut file = open_regular_file(temp_path, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
    if let Some(existing) = existing {
        // Only root may change a file's owner, so this is allowed to fail.
        _ = std::os::unix::fs::fchown(&file, Some(existing.uid()), Some(existing.gid()));
        file.set_permissions(existing.permissions())?;
    }
    file.write_all(content)?;
    file.sync_data()?;
    fs::rename(temp_path, target)
}

pub fn is_temp_file(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(TEMP_FILE_PREFIX.as_bytes())
}

async fn lock(ctx: Ctx, (path,): (PathBuf,)) -> Result<Value> {
    let resolved = paths::authorize(&ctx, &path, FileAccess::Write)?;
    if let Some(lock) = acquire_lock(&ctx, &resolved).await? {
        ctx.call.locks.lock().push((resolved, Box::new(lock)));
    }
    Ok(Value::Null)
}

/// Returns `None` if this call, or one that it is nested in, already owns the lock.
async fn acquire_lock(ctx: &Ctx, resolved: &Path) -> Result<Option<FileLock>> {
    let owns_lock = |call: &Call| call.locks.lock().iter().any(|(locked, _)| locked == resolved);
    if ctx.call.self_and_ancestors().any(owns_lock) {
        return Ok(None);
    }
    ctx.services.store.lock_file(resolved).await.map(Some)
}

async fn list(ctx: Ctx, (path,): (PathBuf,)) -> Result<Value> {
    let resolved = paths::authorize(&ctx, &path, FileAccess::Read)?;
    let entries = fs::read_dir(resolved).context(|| format!("cannot list {}", path.display()))?;
    let layout = ctx.call.context.hub.layout();
    let mut names = Vec::new();
    for entry in entries.flatten() {
        let name = entry.file_name();
        if is_temp_file(&name) || layout.is_secret(&entry.path()) {
            continue;
        }
        let suffix = if entry.path().is_dir() { "/" } else { "" };
        names.push(format!("{}{suffix}", name.to_string_lossy()));
    }
    names.sort();
    Ok(names.into())
}
