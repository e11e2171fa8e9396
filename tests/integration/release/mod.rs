//! `hubrun flow release`, on real git repositories that have no hub.

mod built_in_hub;
mod commits;
mod github;
mod manifests;
mod packages;
mod refusals;
mod steps;
mod versions;

use std::process::Command;

use regex::Regex;

use crate::support::*;

const PACKAGE_JSON: (&str, &str) = ("package.json", "{ \"name\": \"lamp\", \"version\": \"1.2.3\" }\n");

const GIT_CONFIG: &str = "
[user]
name = T
email = t@example.com
[init]
defaultBranch = main
";

/// A git repository in `../repo`, with its remote in `../origin`.
struct Repo {
    /// Provides the temporary folder and the environment. The repository is beside this hub, not in it.
    hub: TestHub,
}

impl Repo {
    /// The first commit has `files` and the space-separated `tags`, and is pushed.
    fn new(tags: &str, files: &[(&str, &str)]) -> Self {
        let repo = Self { hub: TestHub::new(&[]) };
        repo.hub.write("../.gitconfig", GIT_CONFIG);
        repo.write("README", "");
        for (path, content) in files {
            repo.write(path, content);
        }
        repo.sh(&format!(
            r"git init -q && git add . && git commit -qm first
              for tag in {tags}; do git tag $tag; done
              git clone -q --bare . ../origin && git remote add origin ../origin"
        ));
        repo
    }

    /// Like `new`, with one fix committed after the tags.
    fn with_fix(tags: &str, files: &[(&str, &str)]) -> Self {
        let repo = Self::new(tags, files);
        repo.commit("fix: the count");
        repo
    }

    /// The files have version markers (see `before_release`). A breaking change after the tags touches the first
    /// file's folder.
    fn with_breaking_change(tags: &str, marked_files: &[(&str, &str)]) -> Self {
        let contents: Vec<_> = marked_files.iter().map(|(path, marked)| (*path, before_release(marked))).collect();
        let files: Vec<_> = contents.iter().map(|(path, content)| (*path, content.as_str())).collect();
        let repo = Self::new(tags, &files);
        let (first_path, _) = marked_files[0];
        repo.write(&format!("{first_path}.new"), "");
        repo.commit("feat!: lamps");
        repo
    }

    fn with_env(self, name: &str, value: &str) -> Self {
        Self { hub: self.hub.with_env(name, value) }
    }

    fn write(&self, path: &str, content: &str) {
        self.hub.write(&format!("../repo/{path}"), content);
    }

    fn read(&self, path: &str) -> String {
        self.hub.read(&format!("../repo/{path}"))
    }

    fn program(&self, program: &str) -> Command {
        let mut command = self.hub.program(program);
        command.current_dir(self.hub.path("../repo"));
        command
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        CommandOutput::of(self.program("sh").args(["-ec", script])).assert_exit_code(0).stdout.trim().to_owned()
    }

    fn commit(&self, message: &str) {
        self.sh("git add --all");
        CommandOutput::of(self.program("git").args(["commit", "--allow-empty", "-qm", message])).assert_exit_code(0);
    }

    fn write_hook(&self, path: &str, script: &str) {
        self.write(path, &format!("#!/bin/sh\n{script}\n"));
        self.sh(&format!("chmod +x {path}"));
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_hubrun"));
        command.args(line.split_whitespace());
        command
    }

    fn run(&self, line: &str) -> CommandOutput {
        CommandOutput::of(&mut self.command(line))
    }

    /// Starts a release without a terminal, so that it stops at its approval.
    fn start_release(&self, args: &str) -> CommandOutput {
        self.run(&format!("flow release {args}"))
    }

    /// Starts a release at a terminal, and answers yes to its approval.
    fn confirm_release(&self, args: &str) -> CommandOutput {
        CommandOutput::at_terminal(self.command(&format!("flow release {args}")), "y\n")
    }

    /// Makes a release that must succeed, and returns its tag.
    #[track_caller]
    fn release(&self, args: &str) -> String {
        let result = self.confirm_release(args).assert_exit_code(0).json();
        text(&result["tagged"]).to_owned()
    }

    /// Starts a release, and returns the plan that its approver is shown.
    #[track_caller]
    fn plan(&self, args: &str) -> Value {
        self.start_release(args).assert_exit_code(4);
        let approvals = self.run("approvals --json").json();
        approvals.as_array().unwrap().last().unwrap()["args"].clone()
    }

    /// Tries a release that must fail and change nothing, and returns its error message.
    #[track_caller]
    fn release_error(&self, args: &str) -> String {
        let before = self.state();
        let output = self.confirm_release(args).assert_exit_code(1);
        assert_eq!(self.state(), before);
        error_message(&output)
    }

    fn last_run(&self) -> Value {
        self.run("runs --json").json()[0].clone()
    }

    fn last_approval_id(&self) -> String {
        text(&self.last_run()["approval"]).to_owned()
    }

    /// The work tree, the refs and the remote's refs: all that a failed release must leave as it was.
    fn state(&self) -> String {
        self.sh("git status --porcelain --ignored; git diff; git show-ref --head; git -C ../origin show-ref")
    }
}

/// The tag that is planned for a repository with these tags and, after them, these commits.
#[track_caller]
fn next_tag(tags: &str, commit_messages: &[&str], args: &str) -> String {
    let repo = Repo::new(tags, &[]);
    for message in commit_messages {
        repo.commit(message);
    }
    text(&repo.plan(args)["version"]).to_owned()
}

/// The redacted error. It omits the progress lines, and the Lua location, which changes with edits to the hub.
#[track_caller]
fn error_message(output: &CommandOutput) -> String {
    let start = output.stderr.find("error: ").unwrap_or_else(|| panic!("no error in:\n{output}"));
    let lines: Vec<_> = output.stderr[start..].lines().filter(|line| !line.starts_with("  --> ")).collect();
    redact(&lines.join("\n"))
}

/// In a marked file, `«old→new»` is text that the release changes. `«»` is short for `«1.2.3→2.0.0»`.
fn before_release(marked: &str) -> String {
    replace_markers(marked, "$old")
}

fn after_release(marked: &str) -> String {
    replace_markers(marked, "$new")
}

fn replace_markers(marked: &str, replacement: &str) -> String {
    let marker = Regex::new("(?s)«(?<old>.*?)→(?<new>.*?)»").unwrap();
    marker.replace_all(&marked.replace("«»", "«1.2.3→2.0.0»"), replacement).into_owned()
}

/// Releases a breaking change, and checks that exactly the marked text is changed and committed.
#[track_caller]
fn assert_release_updates(tags: &str, args: &str, marked_files: &[(&str, &str)]) -> CommandOutput {
    let repo = Repo::with_breaking_change(tags, marked_files);
    let output = repo.confirm_release(args).assert_exit_code(0);
    for (path, marked) in marked_files {
        assert_eq!(repo.read(path), after_release(marked), "{path}");
    }
    assert_eq!(repo.sh("git status --porcelain"), "");
    output
}
