//! Infers from a program's error output what the sandbox denied it. The kernel reports that only to the program.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::domain::{Layout, Uses};

/// How C libraries, Python and Node.js word a denied system call.
const DENIED: [&str; 3] = ["Permission denied", "permission denied", "EACCES"];
const NO_NAME_RESOLUTION: [&str; 4] = ["name resolution", "Could not resolve host", "EAI_AGAIN", "ENOTFOUND"];
const NETWORK_WORDS: [&str; 4] = ["socket", "connect", "urlopen", "fetch failed"];

/// Returns what to change so that the program would be allowed. `uses` is what it has, and `setting` is where that is
/// declared. A relative path in `output` is resolved in `working_folder`.
pub fn sandbox_hint(
    output: &str,
    layout: &Layout,
    working_folder: &Path,
    uses: &Uses,
    setting: &str,
) -> Option<String> {
    let denied_line = output.lines().rfind(|line| DENIED.iter().any(|words| line.contains(words)));
    let path = denied_line.and_then(path_in).and_then(|path| layout.resolve(&working_folder.join(path)).ok());
    let mentions = |words: [&str; 4]| words.iter().any(|word| output.contains(word));
    let is_network = mentions(NO_NAME_RESOLUTION) || (denied_line.is_some() && mentions(NETWORK_WORDS));
    let advice = match path {
        Some(path) => path_advice(&path, layout, working_folder, uses, setting),
        None if is_network && !uses.network => format!("to allow the network, set `{setting}.network` to true"),
        None if denied_line.is_some() => format!("it may use only what `{setting}` lists"),
        None => return None,
    };
    Some(format!("the sandbox may have stopped it: {advice}"))
}

fn path_advice(path: &Path, layout: &Layout, working_folder: &Path, uses: &Uses, setting: &str) -> String {
    if layout.is_secret(path) {
        return "no program may read the hub's secrets, so take them from environment variables".into();
    }
    let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
    if layout.root.starts_with(folder) || folder == Path::new("/tmp") {
        return format!("use $TMPDIR, or a separate folder that `{setting}.read` or `{setting}.write` lists");
    }
    let is_readable =
        uses.read.iter().any(|listed| layout.resolve(listed).is_ok_and(|listed| path.starts_with(listed)))
            || (working_folder != layout.root && path.starts_with(working_folder));
    let is_write = is_readable || !path.exists();
    if is_write && layout.is_protected(path) {
        return format!("no program may write where the hub loads files, so add \"workspace\" to `{setting}.write`");
    }
    let name = folder.strip_prefix(&layout.root).unwrap_or(folder).display();
    format!("add \"{name}\" to `{setting}.{}`", if is_write { "write" } else { "read" })
}

/// Finds a quoted path, as Python and Node.js write it, or one before the colon, as shells and their commands do.
fn path_in(line: &str) -> Option<&str> {
    static PATH: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"ermission denied(?::|, \w+) ['"]([^'"]+)['"]|['‘]?([^\s'‘’]+)['’]?: Permission denied"#;
        Regex::new(pattern).expect("it is valid")
    });
    let captures = PATH.captures(line)?;
    Some(captures.get(1).or_else(|| captures.get(2))?.as_str()).filter(|path| !NETWORK_WORDS.contains(path))
}
