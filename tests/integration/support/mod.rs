//! A hub in a temporary folder, and ways to reach it.

mod client;
mod console;
mod database;
mod event_stream;
mod model;
mod smtp;
mod snapshot;
mod web;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

pub use client::McpClient;
pub use console::ConsoleSession;
pub use database::sqlite_only;
pub use event_stream::EventStream;
pub use insta::assert_snapshot;
pub use model::MockModel;
pub use serde_json::{Value, json};
pub use smtp::MockSmtp;
pub use snapshot::redact;
pub use web::{HttpResponse, MockServer, Process, Server};

/// Only a failing test waits this long.
pub const TEST_TIMEOUT: Duration = Duration::from_secs(30);

pub struct TestHub {
    pub outside: tempfile::TempDir,
    pub root: PathBuf,
    pub env: Vec<(String, String)>,
}

impl TestHub {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let outside = tempfile::tempdir().unwrap();
        let root = outside.path().canonicalize().unwrap().join("desk");
        let hub = Self { outside, root, env: vec![("HUBRUN_EMBEDDINGS".into(), "off".into())] };
        hub.write("hub.lua", "hub \"desk\"\n");
        for (path, text) in files {
            hub.write(path, text);
        }
        hub.on_chosen_database()
    }

    /// A copy of one of `hubs/`.
    pub fn example(name: &str) -> Self {
        let hub = Self::new(&[]);
        let source = project().join("hubs").join(name);
        for file in files_under(&source) {
            let path = file.strip_prefix(&source).unwrap();
            let is_local_state = [".hubrun", ".env", "workspace"].iter().any(|local| path.starts_with(local));
            if !is_local_state {
                hub.write(path.to_str().unwrap(), &fs::read_to_string(&file).unwrap());
            }
        }
        hub
    }

    pub fn with_env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    pub fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_default()
    }

    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.outside.path());
        command.envs(self.env.clone()).current_dir(&self.root).stdin(Stdio::null());
        command
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_hubrun"));
        command.arg("--hub").arg(&self.root).args(line.split_whitespace());
        command
    }

    pub fn run(&self, line: &str) -> CommandOutput {
        CommandOutput::of(&mut self.command(line))
    }

    /// The output of a command that must succeed.
    pub fn ok(&self, line: &str) -> String {
        self.run(line).assert_exit_code(0).stdout.trim_end().to_owned()
    }

    pub fn json(&self, line: &str) -> Value {
        self.run(&format!("{line} --json")).json()
    }

    pub fn call(&self, tool: &str, args: &Value) -> Value {
        CommandOutput::of(self.command(&format!("call {tool} --json --args")).arg(args.to_string())).json()
    }

    pub fn names(&self, flags: &str) -> Vec<String> {
        names(&self.json(&format!("tools {flags}")))
    }

    /// Approves every pending approval, as `ben`.
    pub fn approve_all(&self) {
        for approval in self.json("approvals").as_array().unwrap() {
            self.run(&format!("approve {} --as ben", text(&approval["id"])));
        }
    }
}

#[derive(Debug)]
pub struct CommandOutput {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl CommandOutput {
    pub fn of(command: &mut Command) -> Self {
        let Output { status, stdout, stderr } = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: status.code(), stdout: text(stdout), stderr: text(stderr) }
    }

    /// Runs the command in a pseudo-terminal and types `typed`. `stderr` is what the terminal shows.
    pub fn at_terminal(mut command: Command, typed: &str) -> Self {
        use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
        let keyboard = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        grantpt(&keyboard).unwrap();
        unlockpt(&keyboard).unwrap();
        let name = ptsname(&keyboard, Vec::new()).unwrap().into_string().unwrap();
        let terminal = || fs::File::options().read(true).write(true).open(&name).unwrap();
        let mut keyboard = fs::File::from(keyboard);
        let child = command.stdin(terminal()).stderr(terminal()).stdout(Stdio::piped()).env("NO_COLOR", "1").spawn();
        drop(command);
        keyboard.write_all(typed.as_bytes()).unwrap();
        let mut shown = Vec::new();
        // Reading ends with an error once the program has closed the terminal.
        _ = std::io::Read::read_to_end(&mut keyboard, &mut shown);
        let output = child.unwrap().wait_with_output().unwrap();
        let stdout = String::from_utf8(output.stdout).unwrap();
        Self { code: output.status.code(), stdout, stderr: String::from_utf8_lossy(&shown).into() }
    }

    #[track_caller]
    pub fn assert_exit_code(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn assert_stderr_contains(self, part: &str) -> Self {
        assert_contains(&self.stderr, part);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {self:#?}"))
    }
}

#[track_caller]
pub fn assert_contains(whole: &(impl ToString + ?Sized), part: &str) {
    let whole = whole.to_string();
    assert!(whole.contains(part), "expected {part:?} in:\n{whole}");
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}"))
}

/// One string field from each object in a list.
#[track_caller]
pub fn column(rows: &Value, field: &str) -> Vec<String> {
    rows.as_array()
        .unwrap_or_else(|| panic!("not a list: {rows}"))
        .iter()
        .map(|row| text(&row[field]).to_owned())
        .collect()
}

#[track_caller]
pub fn names(tools: &Value) -> Vec<String> {
    column(&without_built_ins(tools), "name")
}

/// The listed tools, without the unrestricted built-in ones.
#[track_caller]
pub fn without_built_ins(tools: &Value) -> Value {
    const BUILT_INS: &str = "read_file list_files grep_files list_knowledge read_knowledge search_knowledge list_skills load_skill \
        web_search web_fetch current_time card run_status capture_thought search_thoughts browse_recent get_stats mail";
    let tools = tools.as_array().unwrap_or_else(|| panic!("not a list: {tools}"));
    tools.iter().filter(|tool| BUILT_INS.split(' ').all(|name| tool["name"] != name)).cloned().collect()
}

#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < TEST_TIMEOUT, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A Lua tool with no parameters that returns `expression`. `fields` are its other fields.
pub fn tool(name: &str, fields: &str, expression: &str) -> String {
    format!("tool \"{name}\" {{ description = \"d\", {fields} run = function(args, ctx) return {expression} end }}\n")
}

/// The same for an override.
pub fn override_tool(name: &str, fields: &str, expression: &str) -> String {
    format!("override \"{name}\" {{ {fields} run = function(args, ctx, base) return {expression} end }}\n")
}

pub fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(folder) else { return Vec::new() };
    let mut files = Vec::new();
    for entry in entries {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(files_under(&path));
        } else {
            files.push(path);
        }
    }
    files.sort();
    files
}

/// Whether the process with this id, as text, still runs.
pub fn is_running(id: &str) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", id.trim()]).output().unwrap().stdout;
    !state.is_empty() && !state.trim_ascii().starts_with(b"Z")
}
