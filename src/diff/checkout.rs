//! The hub's files at a git ref, in a temporary folder. The repository, its index and its work tree are not changed.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use tempfile::TempDir;

use crate::domain::Layout;
use crate::error::{Context, Error, ErrorKind, Result};

const SYMLINK_MODE: &[u8] = b"120000";
const SUBMODULE_MODE: &[u8] = b"160000";

pub(super) struct Checkout {
    /// It has a hub with no definitions if the hub did not exist yet.
    pub root: PathBuf,
    _folder: TempDir,
}

impl Checkout {
    pub fn new(hub: &Path, git_ref: &str) -> Result<Self> {
        Self::create(hub, git_ref).map_err(|error| error.with_kind(ErrorKind::Invalid))
    }

    fn create(hub: &Path, git_ref: &str) -> Result<Self> {
        let line = |args: &[&str]| run(git(hub).args(args)).map(|output| path_of(output.trim_ascii_end()));
        let repository = line(&["rev-parse", "--show-toplevel"]).map_err(|error| error.hint("keep the hub in git"))?;
        let hub_in_repository = line(&["rev-parse", "--show-prefix"])?;
        let commit = line(&["rev-parse", "--verify", "--end-of-options", &format!("{git_ref}^{{commit}}")]);
        let commit = commit.map_err(|_| {
            Error::invalid(format!("git has no commit \"{git_ref}\""))
                .hint("name a branch, a tag or a commit; in a shallow clone, fetch it first")
        })?;

        let folder = tempfile::tempdir().context(|| "no temporary folder")?;
        let target = folder.path().canonicalize().context(|| "no temporary folder")?;
        export(&repository, commit.as_os_str(), &hub_in_repository, &target)?;
        let root = target.join(hub_in_repository);
        fs::create_dir_all(&root).context(|| "no temporary folder")?;
        if fs::read_dir(&root).is_ok_and(|mut entries| entries.next().is_none()) {
            fs::write(root.join(Layout::HUB_FILES[0]), "hub 'empty'").context(|| "no temporary file")?;
        }
        Ok(Self { root: root.components().collect(), _folder: folder })
    }
}

pub(super) fn is_tracked(hub: &Path, path: &str) -> bool {
    run(git(hub).args(["ls-files", "--", path])).is_ok_and(|listing| !listing.is_empty())
}

/// Writes the commit's files under `folder` into `target`. If one is a link, which may lead anywhere, it writes all.
fn export(repository: &Path, commit: &OsStr, folder: &Path, target: &Path) -> Result<()> {
    let listing = run(git(repository).args(["ls-tree", "-r", "-z"]).arg(commit))?;
    let mut entries: Vec<_> = listing.split(|byte| *byte == 0).filter_map(Entry::parse).collect();
    if !entries.iter().any(|entry| entry.mode == SYMLINK_MODE && entry.path.starts_with(folder)) {
        entries.retain(|entry| entry.path.starts_with(folder));
    }
    let (submodules, files): (Vec<_>, Vec<_>) = entries.into_iter().partition(|entry| entry.mode == SUBMODULE_MODE);

    let scratch = tempfile::tempdir().context(|| "no temporary folder")?;
    let (index, list) = (scratch.path().join("index"), scratch.path().join("list"));
    let paths: Vec<_> = files.iter().map(|file| [file.path.as_os_str().as_bytes(), b"\0"].concat()).collect();
    let list = fs::write(&list, paths.concat()).and_then(|()| fs::File::open(list)).context(|| "no temporary file")?;
    run(git(repository).env("GIT_INDEX_FILE", &index).arg("read-tree").arg(commit))?;
    let mut checkout = git(repository);
    checkout.env("GIT_INDEX_FILE", &index).args(["checkout-index", "-z", "--stdin", "--prefix"]).arg(target.join(""));
    run(checkout.stdin(list))?;

    for link in files.iter().filter(|file| file.mode == SYMLINK_MODE) {
        redirect_link(repository, target, &link.path).context(|| format!("cannot link {}", link.path.display()))?;
    }

    // One that is not cloned is missing from both versions.
    for submodule in submodules.iter().filter(|entry| repository.join(&entry.path).join(".git").exists()) {
        export(&repository.join(&submodule.path), submodule.id, Path::new(""), &target.join(&submodule.path))
            .map_err(|error| error.about(format_args!("the submodule {}", submodule.path.display())))?;
    }
    Ok(())
}

/// A link that leaves `target` gets the meaning that it has in the repository, but leads to the commit's files.
fn redirect_link(repository: &Path, target: &Path, path: &Path) -> io::Result<()> {
    let link = target.join(path);
    if !link.is_symlink() || link.canonicalize().is_ok_and(|real| real.starts_with(target)) {
        return Ok(());
    }
    let Ok(real) = repository.join(path).with_file_name(link.read_link()?).canonicalize() else { return Ok(()) };
    fs::remove_file(&link)?;
    std::os::unix::fs::symlink(real.strip_prefix(repository).map_or(real.clone(), |inside| target.join(inside)), link)
}

/// A line of `git ls-tree`: `MODE TYPE ID<tab>PATH`.
struct Entry<'a> {
    mode: &'a [u8],
    id: &'a OsStr,
    path: PathBuf,
}

impl<'a> Entry<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        let mut parts = line.splitn(4, |byte| b" \t".contains(byte));
        let (mode, id, path) = (parts.next()?, parts.nth(1)?, parts.next()?);
        Some(Self { mode, id: OsStr::from_bytes(id), path: path_of(path) })
    }
}

fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// In a hook, git's own variables would point every command at the top of one repository.
fn git(folder: &Path) -> Command {
    let mut command = Command::new("git");
    command.current_dir(folder).stdin(Stdio::null()).env_remove("GIT_DIR").env_remove("GIT_INDEX_FILE");
    command
}

fn run(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output().context(|| "cannot run git")?;
    if !output.status.success() {
        return Err(Error::failed(format!("git failed: {}", String::from_utf8_lossy(&output.stderr).trim())));
    }
    Ok(output.stdout)
}
