//! What a program in the sandbox may access. `confine` makes the kernel enforce it.

use std::fs;
use std::path::{Path, PathBuf};

use crate::domain::Layout;

const SYSTEM_PATHS: [&str; 19] = [
    "/bin",
    "/sbin",
    "/usr",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/opt",
    "/nix",
    "/snap",
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/proc/stat",
    "/proc/sys/vm",
    "/run/systemd/resolve",
    "/dev/urandom",
    "/dev/random",
];
const WRITABLE_DEVICES: [&str; 2] = ["/dev/null", "/dev/zero"];
/// The parts of an installation that its programs need. The rest, such as `~/.cargo/credentials.toml`, is denied.
const INSTALLATION_PARTS: [&str; 13] = [
    "bin",
    "lib",
    "lib64",
    "libexec",
    "shims",
    "versions",
    "version",
    "plugins",
    "pyenv.d",
    "installs",
    "pyvenv.cfg",
    "ssl",
    "conda-meta",
];
/// Programs whose links lead to another installation, as a virtual environment's do.
const INTERPRETERS: [&str; 4] = ["python3", "python", "node", "ruby"];

pub struct SandboxAccess {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub network: bool,
}

impl SandboxAccess {
    /// Allows reading the system's folders, the interpreters on `PATH` and `program_folder`, and writing `scratch`.
    pub fn basic(layout: &Layout, program_folder: &Path, scratch: &Path) -> Self {
        let system_paths = system_and_installation_paths();
        let mut read = Vec::new();

        // The hub may itself be inside a system folder, such as /opt.
        let hub_paths: Vec<_> = layout.secret_paths().chain([layout.root.clone()]).collect();
        for path in &system_paths {
            allow_except(path, &hub_paths, &mut read);
        }

        let mut secrets: Vec<_> = layout.secret_paths().filter(|secret| !program_folder.starts_with(secret)).collect();
        secrets.extend(Layout::env_files_under(program_folder));
        allow_except(program_folder, &secrets, &mut read);

        let write = WRITABLE_DEVICES.iter().map(PathBuf::from).chain([scratch.to_owned()]).collect();
        Self { read, write, network: false }
    }
}

/// Returns the paths that programs need in order to run. They are canonical, and none is inside another.
fn system_and_installation_paths() -> Vec<PathBuf> {
    let mut candidates = Vec::from(SYSTEM_PATHS.map(PathBuf::from));
    for folder in executable_folders() {
        if let Some(prefix) = folder.parent() {
            candidates.extend(INSTALLATION_PARTS.map(|part| prefix.join(part)));
        }
        candidates.push(folder);
    }
    let mut paths: Vec<_> = candidates.into_iter().filter_map(|path| fs::canonicalize(path).ok()).collect();
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    paths
}

/// Returns the absolute folders on `PATH`, and the folders that their interpreters link to.
fn executable_folders() -> Vec<PathBuf> {
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let mut folders = Vec::new();
    for folder in std::env::split_paths(&search_path).filter(|folder| folder.is_absolute()) {
        for name in INTERPRETERS {
            if let Ok(interpreter) = fs::canonicalize(folder.join(name)) {
                folders.extend(interpreter.parent().map(Path::to_owned));
            }
        }
        folders.push(folder);
    }
    folders
}

/// Adds `path` to `allowed`, except for the `denied` paths in it. A rule covers everything beneath its path, so a
/// folder that contains a denied path is added entry by entry.
fn allow_except(path: &Path, denied: &[PathBuf], allowed: &mut Vec<PathBuf>) {
    if !denied.iter().any(|denied_path| denied_path.starts_with(path)) {
        allowed.push(path.to_owned());
        return;
    }
    if denied.iter().any(|denied_path| denied_path == path) {
        return;
    }
    let Ok(entries) = fs::read_dir(path) else { return };
    for entry in entries.flatten() {
        let entry_path = entry.path();
        if !entry_path.is_symlink() {
            allow_except(&entry_path, denied, allowed);
        }
    }
}
