//! `hubrun init`.

use std::fs;
use std::path::PathBuf;

use super::{Exit, Invocation, terminal, types};
use crate::domain::{Layout, Tool};
use crate::error::{Context, Error, Result};
use crate::value::json;

macro_rules! starter {
    ($($path:literal),+) => { [$(($path, include_str!(concat!("../../hubs/starter/", $path)))),+] };
}

const FILES: [(&str, &str); 5] =
    starter!("hub.lua", "tools/greet.lua", "flows/welcome.lua", "tests/welcome_test.lua", ".env.example");
const IGNORED: [&str; 3] = [".env", ".hubrun/", "workspace/"];

#[derive(clap::Args)]
pub struct Args {
    /// Where to make it [default: --hub, or else this folder]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
}

/// No file is replaced. A `.gitignore` and a `.luarc.json` that are there are added to.
pub async fn run(cli: &Invocation, Args { folder }: Args) -> Result<Exit> {
    let given = folder.or(cli.folder.clone()).unwrap_or_else(|| ".".into());
    let mut wanted =
        Layout::MARKERS.into_iter().chain(FILES.map(|(path, _)| path)).filter(|path| !path.starts_with('.'));
    if let Some(taken) = wanted.find(|path| given.join(path).symlink_metadata().is_ok()) {
        return Err(Error::invalid(format!("{} exists already, so nothing was written", given.join(taken).display()))
            .hint("name a new folder, as in `hubrun init my-hub`"));
    }
    let cannot = || format!("cannot make a hub in {}", given.display());
    let root = fs::create_dir_all(&given).and_then(|()| given.canonicalize()).context(cannot)?;
    let name = root.file_name().unwrap_or_default().to_string_lossy().replace(|c| !Tool::is_name_character(c), "-");
    let name =
        Some(format!("{:.40}", name.trim_matches(['-', '_']))).filter(|name| !name.is_empty()).unwrap_or("hub".into());

    let new = FILES.into_iter().filter(|(path, _)| root.join(path).symlink_metadata().is_err());
    let mut files: Vec<_> =
        new.map(|(path, text)| (path, text.replace("\"starter\"", &format!("\"{name}\"")).into_bytes())).collect();
    files.push((".gitignore", ignoring(fs::read(root.join(".gitignore")).unwrap_or_default())));
    for (path, content) in &files {
        let file = root.join(path);
        file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&file, content)).context(cannot)?;
    }
    let files: Vec<_> = files.iter().map(|(path, _)| path.to_string()).chain(types::write(&root).await?).collect();

    let report = json!({ "name": name, "folder": root.to_string_lossy(), "files": files });
    cli.report(&report, || format!("made the hub \"{name}\" in {}", root.display()));
    terminal::note(
        "\nIn that folder, try:\n\n  hubrun call greet name=Ada\n  hubrun flow welcome name=Ada\n  hubrun test\n  \
         hubrun client claude-code\n  hubrun serve",
    );
    Ok(Exit::Done)
}

fn ignoring(mut rules: Vec<u8>) -> Vec<u8> {
    let known = String::from_utf8_lossy(&rules).into_owned();
    for rule in IGNORED.into_iter().filter(|rule| known.lines().all(|line| line.trim() != *rule)) {
        rules.extend(rules.last().is_some_and(|last| *last != b'\n').then_some(b'\n'));
        rules.extend(format!("{rule}\n").bytes());
    }
    rules
}
