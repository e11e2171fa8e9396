//! What a program in the sandbox may reach. `confine` has the system enforce it.

use std::fs;
use std::path::{Path, PathBuf};

use crate::domain::Layout;

const SYSTEM: [&str; 19] = [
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
const SINKS: [&str; 2] = ["/dev/null", "/dev/zero"];
/// The parts of an installation that its programs need. The rest, such as `~/.cargo/credentials.toml`, stays shut.
const INSTALLED: [&str; 13] = [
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
    /// The system's folders, the interpreters on `PATH` and the program's `own` folder to read, and `scratch` to write.
    pub fn basic(layout: &Layout, own: &Path, scratch: &Path) -> Self {
        let on_path: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
            .filter(|folder| folder.is_absolute())
            .collect();
        let linked = on_path
            .iter()
            .flat_map(|folder| INTERPRETERS.map(|name| fs::canonicalize(folder.join(name)).ok()))
            .flatten();
        let folders: Vec<_> =
            linked.filter_map(|program| program.parent().map(Path::to_owned)).chain(on_path.iter().cloned()).collect();
        let installed = folders
            .iter()
            .filter_map(|folder| folder.parent())
            .flat_map(|prefix| INSTALLED.map(|part| prefix.join(part)));
        let mut wanted: Vec<_> = SYSTEM
            .iter()
            .map(PathBuf::from)
            .chain(installed)
            .chain(folders.iter().cloned())
            .filter_map(|path| fs::canonicalize(path).ok())
            .collect();
        wanted.sort();
        wanted.dedup_by(|inner, outer| inner.starts_with(outer));

        // The hub may itself lie in one of those, such as /opt.
        let shut: Vec<_> = layout.secret_paths().chain([layout.root.clone()]).collect();
        let mut read = Vec::new();
        wanted.iter().for_each(|path| around(path, &shut, &mut read));
        let in_own: Vec<_> = layout
            .secret_paths()
            .filter(|secret| !own.starts_with(secret))
            .chain(Layout::env_files_under(own))
            .collect();
        around(own, &in_own, &mut read);
        Self { read, write: SINKS.iter().map(PathBuf::from).chain([scratch.to_owned()]).collect(), network: false }
    }
}

/// Adds all of `path` but what is `shut`. A grant covers everything beneath it, so it is split where it must be.
fn around(path: &Path, shut: &[PathBuf], open: &mut Vec<PathBuf>) {
    if !shut.iter().any(|inner| inner.starts_with(path)) {
        open.push(path.to_owned());
    } else if !shut.iter().any(|inner| inner == path) {
        let entries = fs::read_dir(path).into_iter().flatten().flatten().filter(|entry| !entry.path().is_symlink());
        entries.for_each(|entry| around(&entry.path(), shut, open));
    }
}
