//! `hubrun init`.

use std::fs;
use std::path::{Path, PathBuf};

use super::templates::Template;
use super::{Exit, Invocation, terminal, types};
use crate::domain::{Layout, Tool};
use crate::error::{Context, Error, Result};
use crate::value::json;

const IGNORED: [&str; 3] = [".env", ".hubrun/", "workspace/"];

#[derive(clap::Args)]
pub struct Args {
    /// Where to make it [default: --hub, or else this folder]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    /// The hub to copy
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    template: Template,
}

/// No file is replaced. A `.gitignore` and a `.luarc.json` that are there are added to.
pub async fn run(cli: &Invocation, Args { folder, template }: Args) -> Result<Exit> {
    let given = folder.or(cli.folder.clone()).unwrap_or_else(|| ".".into());
    let exists = |path: &str| given.join(path).symlink_metadata().is_ok();
    let mut wanted = Layout::HUB_FILES.iter().chain(template.files().iter().map(|(path, _)| path));
    if let Some(taken) = wanted.find(|path| !path.starts_with('.') && exists(path)) {
        return Err(Error::invalid(format!("{} exists already, so nothing was written", given.join(taken).display()))
            .hint("name a new folder, as in `hubrun init my-hub`"));
    }
    let cannot = || format!("cannot make a hub in {}", given.display());
    let root = fs::create_dir_all(&given).and_then(|()| given.canonicalize()).context(cannot)?;
    let name = name_for(&root);

    let mut files = Vec::new();
    for (path, text) in template.files().iter().filter(|(path, _)| !exists(path)) {
        let text = text.replace(&format!("hub \"{}\"", template.name()), &format!("hub \"{name}\""));
        files.push((*path, text.into_bytes()));
    }
    files.push((".gitignore", ignoring(fs::read(root.join(".gitignore")).unwrap_or_default())));
    for (path, content) in &files {
        let file = root.join(path);
        file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&file, content)).context(cannot)?;
    }
    let files: Vec<_> = files.iter().map(|(path, _)| path.to_string()).chain(types::write(&root).await?).collect();

    let report = json!({ "name": name, "folder": root.to_string_lossy(), "files": files });
    cli.print_result(&report, || format!("made the hub \"{name}\" in {}", root.display()));
    let commands: String = template.first_commands().iter().map(|command| format!("\n  hubrun {command}")).collect();
    terminal::print_stderr(&format!("\nIn that folder, try:\n{commands}"));
    Ok(Exit::Done)
}

/// The folder's name, in the characters that a hub's name may have.
fn name_for(root: &Path) -> String {
    let name = root.file_name().unwrap_or_default().to_string_lossy().replace(|c| !Tool::is_name_character(c), "-");
    let name = name.trim_matches(['-', '_']);
    if name.is_empty() { "hub".into() } else { format!("{name:.40}") }
}

fn ignoring(mut rules: Vec<u8>) -> Vec<u8> {
    let known = String::from_utf8_lossy(&rules).into_owned();
    for rule in IGNORED.into_iter().filter(|rule| known.lines().all(|line| line.trim() != *rule)) {
        rules.extend(rules.last().is_some_and(|last| *last != b'\n').then_some(b'\n'));
        rules.extend(format!("{rule}\n").bytes());
    }
    rules
}
