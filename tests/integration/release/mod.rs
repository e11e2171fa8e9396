//! `hubrun flow release`, on real git repositories that have no hub.

mod flow;
mod github;
mod manifests;
mod refusals;
mod versions;

use std::process::Command;

use crate::support::*;

/// A repository in `../repo`, with its remote in `../origin`.
struct Project(TestHub);

impl Project {
    /// Its first commit has `files` and `tag`, and is pushed.
    fn new(tag: &str, files: &[(&str, &str)]) -> Self {
        let project = Self(TestHub::new(&[]));
        project.0.write("../.gitconfig", "[user]\nname = T\nemail = t@example.com\n[init]\ndefaultBranch = main\n");
        project.write("README", "");
        files.iter().for_each(|(path, text)| project.write(path, text));
        project.sh(&format!(
            "git init -q && git add . && git commit -qm first
             for tag in {tag}; do git tag $tag; done
             git clone -q --bare . ../origin && git remote add origin ../origin"
        ));
        project
    }

    /// The same, with one fix since the tag.
    fn with_fix(tag: &str, files: &[(&str, &str)]) -> Self {
        let project = Self::new(tag, files);
        project.commit("fix: the count");
        project
    }

    fn write(&self, path: &str, text: &str) {
        self.0.write(&format!("../repo/{path}"), text);
    }

    fn read(&self, path: &str) -> String {
        self.0.read(&format!("../repo/{path}"))
    }

    fn program(&self, program: &str) -> Command {
        let mut command = self.0.program(program);
        command.current_dir(self.0.path("../repo"));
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

    fn hook(&self, path: &str, script: &str) {
        self.write(path, &format!("#!/bin/sh\n{script}\n"));
        self.sh(&format!("chmod +x {path}"));
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_hubrun"));
        command.args(line.split_whitespace());
        command
    }

    fn hubrun(&self, line: &str) -> CommandOutput {
        CommandOutput::of(&mut self.command(line))
    }

    /// Starts a release with nobody at the terminal.
    fn start(&self, args: &str) -> CommandOutput {
        self.hubrun(&format!("flow release {args}"))
    }

    fn confirm(&self, args: &str) -> CommandOutput {
        CommandOutput::at_terminal(self.command(&format!("flow release {args}")), "y\n")
    }

    /// Releases, and gives the new tag.
    #[track_caller]
    fn release(&self, args: &str) -> String {
        text(&self.confirm(args).assert_exit_code(0).json()["tagged"]).to_owned()
    }

    /// What the approver would be shown.
    #[track_caller]
    fn plan(&self, args: &str) -> Value {
        self.start(args).assert_exit_code(4);
        self.hubrun("approvals --json").json().as_array().unwrap().last().unwrap()["args"].clone()
    }

    fn last_run(&self) -> Value {
        self.hubrun("runs --json").json()[0].clone()
    }

    /// Everything that a release that did not happen must leave as it was.
    fn state(&self) -> String {
        self.sh("git status --porcelain --ignored; git diff; git show-ref --head; git -C ../origin show-ref")
    }

    /// The release must fail with these words, and change nothing.
    #[track_caller]
    fn refuses(&self, args: &str, cause: &str, way_out: &str) {
        let before = self.state();
        self.confirm(args).assert_exit_code(1).assert_stderr_contains(cause).assert_stderr_contains(way_out);
        assert_eq!(self.state(), before);
    }
}

const PACKAGE: (&str, &str) = ("package.json", "{ \"name\": \"lamp\", \"version\": \"1.2.3\" }\n");
