//! `hubs/release`, on real git repositories.

use std::process::Command;

use crate::support::*;

struct Project(Desk);

impl Project {
    /// A clone with the tag v1.2.9, and two commits since.
    fn new(files: &[(&str, &str)]) -> Self {
        let project = Self(Desk::example("release"));
        project.0.write("../.gitconfig", "[user]\nname = T\nemail = t@example.com\n[init]\ndefaultBranch = main\n");
        project.0.write("../repo/README", "");
        files.iter().for_each(|(path, text)| project.0.write(&format!("../repo/{path}"), text));
        project.sh("git init -q && git add . && git commit -qm first && git tag v1.2.9 && git tag v1.2.10-rc1 && git tag v1.1.0
            git clone -q --bare . ../origin && git remote add origin ../origin
            git commit -q --allow-empty -m 'feat: add $(lamps)' && git commit -q --allow-empty -m 'Tidy up'");
        project
    }

    fn sh(&self, script: &str) -> String {
        Ran::of(self.0.program("sh").args(["-ec", script]).current_dir(self.0.path("../repo")))
            .exits(0)
            .stdout
            .trim()
            .to_owned()
    }

    fn command(&self, args: &str) -> Command {
        let mut command = self.0.command(&format!("flow release {args}"));
        command.current_dir(self.0.path("../repo"));
        command
    }

    fn run(&self, args: &str) -> Ran {
        Ran::of(&mut self.command(args))
    }

    fn confirm(&self, args: &str) -> Ran {
        Ran::at_terminal(self.command(args), "y\n")
    }

    fn newest_tag(&self) -> String {
        self.sh("git describe --tags --abbrev=0 --exclude '*rc*' --exclude v1.1.0")
    }
}

#[test]
fn it_tags_after_a_yes_and_only_then() {
    let project = Project::new(&[]);
    project.run("").exits(4);
    project.run("--dry-run").exits(0).says("would run `git tag");
    assert_eq!(project.newest_tag(), "v1.2.9");
    project.confirm("").exits(0).says("version: v1.2.10").says("| - add $(lamps)");
    assert_eq!(
        project.sh("git tag -l --format='%(contents)' v1.2.10"),
        "v1.2.10\n\n### Features\n\n- add $(lamps)\n\n### Changes\n\n- Tidy up"
    );
    assert_eq!(project.sh("git ls-remote origin v1.2.10"), "");

    // The first run still waits, and must not release again.
    project
        .0
        .run(&format!("approve {}", text(&project.0.json("approvals")[0]["id"])))
        .exits(1)
        .says("has changed since");
    project.run("").exits(1).says("nothing to release");
}

#[test]
fn a_dirty_tree_or_a_failed_check_stops_it() {
    let project = Project::new(&[]);
    Ran::of(project.command("").env("RELEASE_CHECKS", "true; echo lint is sad >&2 && false"))
        .exits(1)
        .says("lint is sad");
    project.sh("echo x > README");
    project.run("").exits(1).says("not clean");
}

#[test]
fn it_bumps_version_files_writes_the_changelog_and_pushes_when_asked() {
    let files = |version: &str, entry: &str| {
        [
            (
                "Cargo.toml",
                format!("[dependencies.x]\r\nversion = \"1.2.9\"\r\n[package]\r\nversion = \"{version}\" # ours\r\n"),
            ),
            (
                "Cargo.lock",
                format!(
                    "[[package]]\nname = \"a\"\nversion = \"{version}\"\n\n[[package]]\nname = \"x\"\nversion = \"1.2.9\"\nsource = \"r\"\n"
                ),
            ),
            (
                "package.json",
                format!("{{\n\t\"config\": {{ \"version\": \"1\" }},\n\t\"version\": \"{version}\"\n}}\n"),
            ),
            ("pyproject.toml", format!("[project]\nversion = '{version}'\n")),
            ("CHANGELOG.md", format!("# Changelog\n\n## Unreleased\n\n{entry}## 1.2.9\n")),
        ]
    };
    let project = Project::new(&files("1.2.9", "").each_ref().map(|(path, text)| (*path, text.as_str())));
    project.confirm("bump=minor push=true").exits(0);
    let date = jiff::Timestamp::now().strftime("%Y-%m-%d");
    for (path, expected) in
        files("1.3.0", &format!("## 1.3.0 - {date}\n\n### Features\n\n- add $(lamps)\n\n### Changes\n\n- Tidy up\n\n"))
    {
        assert_eq!(project.0.read(&format!("../repo/{path}")), expected);
    }
    assert_eq!(project.sh("git status --porcelain; git -C ../origin log -1 --format=%s v1.3.0"), "Release v1.3.0");
}

#[test]
fn a_failed_push_undoes_the_tag_and_the_commit() {
    let project = Project::new(&[("package.json", "{\"version\": \"1.2.9\"}")]);
    project.confirm("push=true remote=nowhere changelog=true").exits(1).says("✓ undo tag").says("✓ undo commit");
    assert_eq!(
        (project.newest_tag(), project.sh("git status --porcelain; git log -1 --format=%s")),
        ("v1.2.9".into(), "Tidy up".into())
    );
}

#[test]
fn with_an_approver_a_second_person_decides() {
    let project = Project::new(&[]);
    _ = ["grant local release", "grant ben release"].map(|line| project.0.ok(line));
    project.confirm("approver=release").exits(4).says("another holder of `release`");
    project.0.approve_all();
    assert_eq!(project.newest_tag(), "v1.2.10");
}
