//! `ctx.files`, and the rule for every path that a script names.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use super::{Ctx, Table};
use crate::domain::Uses;
use crate::error::{Context, Error, Result};
use crate::value::{self, Bytes, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Read,
    Write,
}

pub fn register(table: &mut Table) {
    table.effect(
        "ctx.files.read(path: string): string",
        "Reads a file under a folder in `uses.read` or `uses.write`.",
        read,
    );
    table.effect(
        "ctx.files.write(path: string, content: string)",
        "Writes a file under a folder in `uses.write`, and makes the folders above it.",
        write,
    );
    table.effect(
        "ctx.files.list(path: string): string[]",
        "The names in a folder, in order. A folder's name ends in `/`.",
        list,
    );
}

/// Where `path` really leads, if the script may go there.
pub fn permit(ctx: &Ctx, path: &Path, need: Need) -> Result<PathBuf> {
    let (layout, uses) = (ctx.call.task.hub.layout(), &ctx.call.uses);
    let real = layout.resolve(path).context(|| format!("cannot follow {}", path.display()))?;
    if layout.is_secret(&real) {
        return Err(Error::denied(format!("{} may hold secrets, so no script can touch it", path.display())));
    }
    if need == Need::Write && layout.is_fixed(&real) {
        return Err(Error::denied(format!(
            "{} is among what the hub loads, so no script can write it",
            path.display()
        )));
    }
    if ctx.call.task.hub.fakes().is_some() && !real.starts_with(&layout.root) {
        return Err(Error::denied(format!("{} is outside the test's copy of the hub", path.display())));
    }
    let settings = ctx.call.task.hub.settings();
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
    let (real, limits) = (permit(ctx, path, Need::Read)?, ctx.call.task.hub.limits());
    let mut bytes = Vec::new();
    let read =
        open(&real, OFlags::RDONLY).and_then(|file| file.take(limits.result.0 as u64 + 1).read_to_end(&mut bytes));
    if read.context(|| format!("cannot read {}", path.display()))? > limits.result.0 {
        return Err(limits.too_large(&path.to_string_lossy()));
    }
    Ok(bytes)
}

async fn write(ctx: Ctx, (path, Bytes(content)): (PathBuf, Bytes)) -> Result<Value> {
    let real = permit(&ctx, &path, Need::Write)?;
    if ctx.call.may_change(|| format!("write {} bytes to {}", content.len(), path.display())).await? {
        let write = || {
            real.parent().map_or(Ok(()), fs::create_dir_all)?;
            open(&real, OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC)?.write_all(&content)
        };
        write().context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(Value::Null)
}

async fn list(ctx: Ctx, (path,): (PathBuf,)) -> Result<Value> {
    let entries =
        fs::read_dir(permit(&ctx, &path, Need::Read)?).context(|| format!("cannot list {}", path.display()))?;
    let visible = entries.flatten().filter(|entry| !ctx.call.task.hub.layout().is_secret(&entry.path()));
    let name = |entry: fs::DirEntry| {
        format!("{}{}", entry.file_name().to_string_lossy(), if entry.path().is_dir() { "/" } else { "" })
    };
    let mut names: Vec<_> = visible.map(name).collect();
    names.sort();
    Ok(names.into())
}
