//! What stops a release before anything changes.

use super::*;

#[test]
fn a_shallow_clone() {
    let project = Project::with_fix("v1.2.3", &[]);
    project.sh("git rev-parse HEAD > .git/shallow");
    project.refuses("", "this is a shallow clone", "git fetch --unshallow --tags");
}

#[test]
fn a_clone_without_tags() {
    let project = Project::with_fix("v1.2.3", &[]);
    project.sh("git tag --delete v1.2.3");
    project.refuses("", "the tag v1.2.3 exists on origin, and this clone lacks it", "git fetch --tags origin");
}

#[test]
fn a_dirty_tree() {
    let project = Project::with_fix("v1.2.3", &[]);
    project.write("README", "new");
    project.refuses("", " M README", "commit or stash");
}

#[test]
fn a_detached_head() {
    let project = Project::with_fix("v1.2.3", &[]);
    project.sh("git switch -q --detach");
    project.refuses("", "HEAD is detached", "git switch BRANCH");
}

#[test]
fn a_branch_behind_its_remote_even_if_that_was_not_fetched() {
    let project = Project::with_fix("v1.2.3", &[]);
    project.sh("cd ../origin; git update-ref HEAD $(git commit-tree -m theirs -p HEAD HEAD^{tree})");
    project.refuses("", "main is behind origin/main", "git pull");
}

#[test]
fn a_remote_that_cannot_be_reached_stops_only_a_push() {
    let project = Project::with_fix("v1.2.3", &[]);
    project.sh("git remote set-url origin ../gone");
    project.refuses("push=true", "the remote origin cannot be reached", "remote=NAME");
    assert_contains(&project.plan("")["warnings"], "origin cannot be reached, so it may have newer commits or tags");
}

#[test]
fn a_tag_that_exists_here_or_on_the_remote() {
    let project = Project::with_fix("v1.2.3", &[]);
    project.refuses("version=1.2.3", "the tag v1.2.3 exists already", "choose a higher version");
    project.sh("git tag 1.2.4 $(git commit-tree -m other HEAD^{tree})");
    project.refuses("", "the tag 1.2.4 exists already, on a commit that this branch lacks", "version= or bump=");
    project.sh("cd ../origin; git tag v1.3.0 $(git commit-tree -m theirs HEAD^{tree})");
    project.refuses("bump=minor", "the tag v1.3.0 exists already on origin", "version= or bump=");
}

#[test]
fn a_manifest_that_disagrees_with_the_last_tag_until_the_version_is_named() {
    let project = Project::with_fix("v1.0.0", &[PACKAGE]);
    project.refuses("", "package.json says 1.2.3, but the last tag is v1.0.0", "version=X.Y.Z");
    project.refuses("version=1.1.0", "package.json says 1.2.3, and a version never goes down", "a higher version");
    assert_eq!(project.release("version=1.2.3"), "v1.2.3");
}

#[test]
fn a_version_that_cannot_be_found_until_files_are_left_alone() {
    let project = Project::with_fix("v1.2.3", &[("pyproject.toml", "[project]\nname = 'a'\ndynamic = ['version']\n")]);
    project.refuses("", "pyproject.toml has a dynamic version, and no file was found", "version_files=false");
    assert_eq!(project.release("version_files=false"), "v1.2.4");
}

#[test]
fn a_version_that_python_cannot_have() {
    let project = Project::with_fix("v1.2.3", &[("pyproject.toml", "[project]\nname = 'a'\nversion = '1.2.3'\n")]);
    project.refuses("pre=next", "1.2.4-next.1 cannot be set in pyproject.toml", "pre=rc");
}

#[test]
fn a_manifest_that_cannot_be_read() {
    let project = Project::with_fix("v1.2.3", &[("Cargo.toml", "[package]\nversion = 1.2.3\n")]);
    project.refuses("", "Cargo.toml cannot be read", "at line 2");
}

#[test]
fn tags_that_are_no_semantic_versions() {
    Project::with_fix("2026.01.05", &[]).refuses("", "2026.01.05, is not a semantic version", "version=X.Y.Z");
    Project::with_fix("v5", &[]).refuses("", "v5, is not a semantic version", "version=X.Y.Z");
}

#[test]
fn nothing_to_release() {
    Project::new("v1.2.3", &[]).refuses("", "nothing to release: no commit since v1.2.3", "commit a change first");
}

#[test]
fn a_git_that_does_not_know_who_commits_until_variables_say() {
    let project = Project::with_fix("v1.2.3", &[]);
    project.0.write("../.gitconfig", "[user]\nuseConfigOnly = true\n");
    project.refuses("", "git does not know your name", "git config user.name");
    let mut command = project.command("flow release");
    command.envs([("GIT_COMMITTER_NAME", "T"), ("GIT_COMMITTER_EMAIL", "t@example.com")]);
    CommandOutput::at_terminal(command, "y\n").assert_exit_code(0);
}

#[test]
fn arguments_that_cannot_be_followed() {
    let project = Project::with_fix("v1.2.3", &[PACKAGE]);
    project.refuses("version=1.3", "version=1.3 is not a semantic version", "three numbers");
    project.refuses("version=1.3.0 bump=major", "version= and bump= both say", "only one");
    project.refuses("pre=rc.1", "pre=rc.1 is not a label", "pre=rc");
    project.refuses("package=lmap", "there is no package lmap", "the packages are lamp");
    project.refuses("files=../desk/hub.lua", "is not a committed file", "from the repository's root");
    project.refuses("files=README", "README, which does not say 1.2.3", "leave it out");
    project.refuses("github=true", "github=true needs the tag on GitHub", "add push=true");
}

#[test]
fn a_changelog_that_git_ignores() {
    let project = Project::with_fix("v1.2.3", &[(".gitignore", "CHANGELOG.md"), ("CHANGELOG.md", "the only copy")]);
    project.refuses("changelog=true", "CHANGELOG.md exists, and is not a committed file", "changelog=false");
}

#[test]
fn a_manifest_with_no_semantic_version_until_one_is_named() {
    let project = Project::with_fix("v1.2.3", &[("pyproject.toml", "[project]\nversion = '1.2.3.post1'\n")]);
    project.refuses("", "pyproject.toml says \"1.2.3.post1\", which is not a semantic version", "version=X.Y.Z");
    project.release("version=1.2.4");
    assert_eq!(project.read("pyproject.toml"), "[project]\nversion = '1.2.4'\n");
}
