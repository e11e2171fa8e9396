//! Finds the hub's Python interpreter, and says how to install what it lacks.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::domain::Layout;
use crate::error::{Error, Result};
use crate::process::child;

const SDK_PACKAGE: &str = "openai-agents";
/// Common packages whose name is not that of their module.
const PACKAGE_NAMES: [(&str, &str); 12] = [
    ("agents", SDK_PACKAGE),
    ("bs4", "beautifulsoup4"),
    ("cv2", "opencv-python"),
    ("dateutil", "python-dateutil"),
    ("docx", "python-docx"),
    ("dotenv", "python-dotenv"),
    ("github", "PyGithub"),
    ("jwt", "PyJWT"),
    ("PIL", "pillow"),
    ("psycopg2", "psycopg2-binary"),
    ("sklearn", "scikit-learn"),
    ("yaml", "pyyaml"),
];

#[derive(Clone, PartialEq)]
pub(super) struct Interpreter {
    pub path: PathBuf,
    /// Whether it is the `python3` on `PATH`, for want of a setting or a `.venv`.
    is_fallback: bool,
    /// When a package was last installed or removed.
    packages_modified: Option<SystemTime>,
}

impl Interpreter {
    pub fn find(layout: &Layout, configured: Option<&str>) -> Result<Self> {
        let venv = layout.venv_python();
        let path = match configured {
            Some(name) if name.contains('/') => Some(layout.root.join(name)),
            Some(name) => child::find_on_path(name),
            None => venv.clone().or_else(|| child::find_on_path("python3")),
        };
        match (path.filter(|path| path.is_file()), configured) {
            (Some(path), _) => {
                let is_fallback = configured.is_none() && venv.is_none();
                Ok(Self { packages_modified: packages_modified(&path), path, is_fallback })
            }
            (None, Some(name)) => Err(Error::failed(format!("the Python interpreter `{name}` does not exist"))
                .hint(format!("correct `python.interpreter`, or remove it and {}", create_venv_advice(SDK_PACKAGE)))),
            (None, None) if venv.is_some() => Err(Error::failed("the interpreter that .venv links to does not exist")
                .hint(format!("delete .venv, and {}", create_venv_advice(SDK_PACKAGE)))),
            (None, None) => Err(Error::failed("Python tools need `python3`, which is not on PATH")
                .hint("install it, for example with `sudo apt install python3-venv` or `brew install python`")
                .hint(format!("then {}", create_venv_advice(SDK_PACKAGE)))),
        }
    }

    pub fn is_venv(&self) -> bool {
        self.path.parent().is_some_and(|programs| programs.with_file_name("pyvenv.cfg").is_file())
    }

    /// Returns the command that installs the package of a module, as a hint.
    pub fn install_hint(&self, root: &Path, module: &str) -> String {
        let module = module.split('.').next().unwrap_or(module);
        let package = PACKAGE_NAMES.iter().find(|(name, _)| *name == module).map_or(module, |(_, package)| package);
        if self.is_fallback {
            let packages = if package == SDK_PACKAGE { package.into() } else { format!("{SDK_PACKAGE} {package}") };
            return create_venv_advice(&packages);
        }
        let python = self.path.strip_prefix(root).unwrap_or(&self.path).display();
        // `uv venv` does not install pip.
        if self.is_venv() && !self.path.with_file_name("pip").exists() {
            return format!("in the hub's folder, run `uv pip install --python {python} {package}`");
        }
        format!("in the hub's folder, run `{python} -m pip install {package}`")
    }
}

fn create_venv_advice(packages: &str) -> String {
    format!("run `python3 -m venv .venv && .venv/bin/pip install {packages}` in the hub's folder")
}

fn packages_modified(interpreter: &Path) -> Option<SystemTime> {
    let versions = fs::read_dir(interpreter.parent()?.with_file_name("lib")).ok()?.flatten();
    let versions = versions.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"python"));
    versions.filter_map(|entry| fs::metadata(entry.path().join("site-packages")).ok()?.modified().ok()).max()
}
