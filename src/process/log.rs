//! The log of a long-running program's output, in `.hubrun/logs/`.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::domain::Layout;
use crate::secrets::Mask;
use crate::value;

pub const MAX_LINE_BYTES: u64 = 64 << 10;
/// Past this size the log is rotated to `<name>.log.1`, which replaces the previous one.
const MAX_LOG_BYTES: u64 = 1 << 20;
const MAX_QUOTED_LINE_BYTES: usize = 300;

pub struct ProgramLog {
    root: PathBuf,
    /// The path is relative to the hub's folder.
    path: PathBuf,
    mask: Mask,
    /// The last line that was not blank.
    last_line: String,
}

impl ProgramLog {
    pub fn new(root: &Path, name: &str, mask: Mask) -> Self {
        Self { root: root.to_owned(), path: Self::path(name), mask, last_line: String::new() }
    }

    pub fn path(name: &str) -> PathBuf {
        Path::new(Layout::STATE_FOLDER).join("logs").join(format!("{name}.log"))
    }

    /// Masks the line. A log that cannot be written is skipped, since that must not stop the program.
    pub fn append(&mut self, line: &[u8]) {
        let text = self.mask.text(&String::from_utf8_lossy(line)).into_owned();
        _ = append_to_file(&self.root.join(&self.path), &text);
        if !text.trim().is_empty() {
            self.last_line = value::truncate(text.trim(), MAX_QUOTED_LINE_BYTES).into_owned();
        }
    }

    /// Returns the end of a sentence about the program's exit. It is empty if the program wrote nothing.
    pub fn quote_last_line(&self) -> String {
        if self.last_line.is_empty() {
            return String::new();
        }
        format!(", saying \"{}\" (more in {})", self.last_line, self.path.display())
    }
}

fn append_to_file(path: &Path, text: &str) -> std::io::Result<()> {
    match fs::metadata(path) {
        Ok(metadata) if metadata.len() > MAX_LOG_BYTES => fs::rename(path, path.with_extension("log.1"))?,
        Ok(_) => {}
        Err(_) => fs::create_dir_all(path.parent().unwrap_or(path))?,
    }
    File::options().create(true).append(true).open(path)?.write_all(text.as_bytes())
}
