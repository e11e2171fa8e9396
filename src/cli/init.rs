//! `hubrun init`.

use std::fs;
use std::path::{Path, PathBuf};

use super::templates::Template;
use super::{Exit, Invocation, terminal, types};
use crate::domain::{Layout, Tool};
use crate::error::{Context, Error, Result};
use crate::value::json;

const MAX_NAME_CHARS: usize = 40;
const GITIGNORE_RULES: [&str; 3] = [".env", ".hubrun/", "workspace/"];

#[derive(clap::Args)]
pub struct Args {
    /// Where to create it [default: --hub, or else this folder]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    /// The template to copy
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    template: Template,
}

/// No file is replaced. An existing `.gitignore` or `.luarc.json` is extended.
pub async fn run(cli: &Invocation, Args { folder, template }: Args) -> Result<Exit> {
    let folder = folder.or(cli.folder.clone()).unwrap_or_else(|| ".".into());
    check_no_conflicts(&folder, template)?;
    let cannot_create = || format!("cannot make a hub in {}", folder.display());
    fs::create_dir_all(&folder).context(cannot_create)?;
    let root = folder.canonicalize().context(cannot_create)?;
    let name = hub_name(&root);

    let mut written = Vec::new();
    for (path, content) in files_to_write(&root, template, &name) {
        write_file(&root.join(path), &content).context(cannot_create)?;
        written.push(path.to_owned());
    }
    written.extend(types::write_stubs(&root).await?);

    let json = json!({ "name": name, "folder": root.to_string_lossy(), "files": written });
    cli.print_result(&json, || format!("made the hub \"{name}\" in {}", root.display()));
    let commands: String = template.example_commands().iter().map(|command| format!("\n  hubrun {command}")).collect();
    terminal::print_stderr(&format!("\nIn that folder, try:\n{commands}"));
    Ok(Exit::Done)
}

/// Fails if `folder` already has a hub, or one of the template's files other than a dotfile.
fn check_no_conflicts(folder: &Path, template: Template) -> Result<()> {
    let template_paths = template.files().iter().map(|(path, _)| path);
    for path in Layout::HUB_FILES.iter().chain(template_paths) {
        let file = folder.join(path);
        if !path.starts_with('.') && exists(&file) {
            return Err(Error::invalid(format!("{} exists already, so nothing was written", file.display()))
                .hint("name a new folder, as in `hubrun init my-hub`"));
        }
    }
    Ok(())
}

/// Unlike `Path::exists`, this is also true for a broken symbolic link.
fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// Returns the folder's name, reduced to the characters that a hub's name may have.
fn hub_name(root: &Path) -> String {
    let folder_name = root.file_name().unwrap_or_default().to_string_lossy();
    let name = folder_name.replace(|c| !Tool::is_name_character(c), "-");
    let name = name.trim_matches(['-', '_']);
    if name.is_empty() { "hub".into() } else { name.chars().take(MAX_NAME_CHARS).collect() }
}

/// Returns each file's path and content, with the hub renamed to `name`.
fn files_to_write(root: &Path, template: Template, name: &str) -> Vec<(&'static str, Vec<u8>)> {
    let old_declaration = format!("hub \"{}\"", template.name());
    let new_declaration = format!("hub \"{name}\"");
    let mut files = Vec::new();
    for (path, text) in template.files() {
        if !exists(&root.join(path)) {
            files.push((*path, text.replace(&old_declaration, &new_declaration).into_bytes()));
        }
    }
    let gitignore = fs::read(root.join(".gitignore")).unwrap_or_default();
    files.push((".gitignore", add_gitignore_rules(gitignore)));
    files
}

fn add_gitignore_rules(mut gitignore: Vec<u8>) -> Vec<u8> {
    let existing = String::from_utf8_lossy(&gitignore).into_owned();
    for rule in GITIGNORE_RULES {
        if existing.lines().any(|line| line.trim() == rule) {
            continue;
        }
        if !gitignore.is_empty() && !gitignore.ends_with(b"\n") {
            gitignore.push(b'\n');
        }
        gitignore.extend(format!("{rule}\n").bytes());
    }
    gitignore
}

fn write_file(file: &Path, content: &[u8]) -> std::io::Result<()> {
    if let Some(parent) = file.parent() {
        fs::create_dir_all(parent)?;
    }
    fs::write(file, content)
}
