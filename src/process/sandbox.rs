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
    /// Whether it may start process groups. It must then end them itself.
    pub process_groups: bool,
}

impl SandboxAccess {
    /// Allows reading the system's folders and the interpreters on `PATH`, and writing `scratch`.
    pub fn basic(layout: &Layout, scratch: &Path) -> Self {
        let write = WRITABLE_DEVICES.iter().map(PathBuf::from).chain([scratch.to_owned()]).collect();
        let mut access = Self { read: Vec::new(), write, network: false, process_groups: false };
        let installations = executable_folders().into_iter().flat_map(installation_paths);
        access.allow_outside_hub(layout, SYSTEM_PATHS.map(PathBuf::from).into_iter().chain(installations));
        access
    }

    /// Allows reading a folder of the program's own files, except for its secrets.
    pub fn allow_program_folder(&mut self, layout: &Layout, folder: &Path) {
        let mut secrets: Vec<_> = layout.secret_paths().filter(|secret| !folder.starts_with(secret)).collect();
        secrets.extend(Layout::env_files_under(folder));
        allow_except(folder, &secrets, &mut self.read);
    }

    /// Allows reading an interpreter's installation. For a virtual environment, that includes the one that it is
    /// based on.
    pub fn allow_interpreter(&mut self, layout: &Layout, interpreter: &Path) {
        let Some(folder) = interpreter.parent() else { return };
        let config = fs::read_to_string(folder.with_file_name("pyvenv.cfg")).unwrap_or_default();
        let base = config.lines().find_map(|line| line.strip_prefix("home = ")).map(PathBuf::from);
        let linked = fs::canonicalize(interpreter).ok().and_then(|target| target.parent().map(Path::to_owned));
        let secrets: Vec<_> = layout.secret_paths().collect();
        for path in [Some(folder.to_owned()), base, linked].into_iter().flatten().flat_map(installation_paths) {
            if let Ok(path) = fs::canonicalize(path) {
                allow_except(&path, &secrets, &mut self.read);
            }
        }
    }

    /// The hub may itself be inside a system folder, such as /opt.
    fn allow_outside_hub(&mut self, layout: &Layout, candidates: impl Iterator<Item = PathBuf>) {
        let mut paths: Vec<_> = candidates.filter_map(|path| fs::canonicalize(path).ok()).collect();
        paths.sort();
        paths.dedup_by(|inner, outer| inner.starts_with(outer));
        let hub_paths: Vec<_> = layout.secret_paths().chain([layout.root.clone()]).collect();
        for path in &paths {
            allow_except(path, &hub_paths, &mut self.read);
        }
    }
}

/// Returns a folder of programs, and the folders beside it that they need in order to run.
fn installation_paths(folder: PathBuf) -> Vec<PathBuf> {
    let mut paths = Vec::from(INSTALLATION_PARTS.map(|part| folder.with_file_name(part)));
    paths.push(folder);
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
