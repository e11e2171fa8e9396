//! What stops a release before anything changes.

use super::*;

#[test]
fn a_shallow_clone_is_refused() {
    let repo = Repo::with_fix("v1.2.3", &[]);
    repo.sh("git rev-parse HEAD > .git/shallow");
    assert_snapshot!(repo.release_error(""), @r#"
    error: step "plan": this is a shallow clone, so earlier tags and commits are missing
      help: run `git fetch --unshallow --tags`; in GitHub Actions, give the checkout `fetch-depth: 0`
    "#);
}

#[test]
fn a_clone_without_the_remotes_tags_is_refused() {
    let repo = Repo::with_fix("v1.2.3", &[]);
    repo.sh("git tag --delete v1.2.3");
    assert_snapshot!(repo.release_error(""), @r#"
    error: step "plan": the tag v1.2.3 exists on origin, and this clone lacks it
      help: run `git fetch --tags origin`, then start the release again
    "#);
}

#[test]
fn uncommitted_changes_are_refused() {
    let repo = Repo::with_fix("v1.2.3", &[]);
    repo.write("README", "new");
    assert_snapshot!(repo.release_error(""), @r#"
    error: step "plan": the working tree is not clean:
     M README
      help: commit or stash these first; if an interrupted release left them, `hubrun runs cancel ID` takes them back
    "#);
}

#[test]
fn a_detached_head_is_refused() {
    let repo = Repo::with_fix("v1.2.3", &[]);
    repo.sh("git switch -q --detach");
    assert_snapshot!(repo.release_error(""), @r#"
    error: step "plan": HEAD is detached, so the release would be on no branch
      help: run `git switch BRANCH`, or `git switch --create BRANCH` for a new one
    "#);
}

#[test]
fn a_branch_behind_its_remote_is_refused_even_before_a_fetch() {
    let repo = Repo::with_fix("v1.2.3", &[]);
    repo.sh("cd ../origin; git update-ref HEAD $(git commit-tree -m theirs -p HEAD HEAD^{tree})");
    assert_snapshot!(repo.release_error(""), @r#"
    error: step "plan": main is behind origin/main, so the release would lack commits
      help: run `git pull`, then start the release again
    "#);
}

#[test]
fn an_unreachable_remote_is_an_error_with_push_and_a_warning_without() {
    let repo = Repo::with_fix("v1.2.3", &[]);
    repo.sh("git remote set-url origin ../gone");
    // The rest of the message is git's.
    let error = repo.release_error("push=true");
    assert_contains(&error, "the remote origin cannot be reached");
    assert_contains(&error, "remote=NAME");
    assert_contains(&repo.plan("")["warnings"], "origin cannot be reached, so it may have newer commits or tags");
}

#[test]
fn the_version_of_the_last_tag_is_refused() {
    let repo = Repo::with_fix("v1.2.3", &[]);
    assert_snapshot!(repo.release_error("version=1.2.3"), @r#"
    error: step "plan": the tag v1.2.3 exists already
      help: choose a higher version, or release from a branch that does not contain that tag
    "#);
}

#[test]
fn a_version_that_is_tagged_on_another_branch_is_refused() {
    let repo = Repo::with_fix("v1.2.3", &[]);
    repo.sh("git tag 1.2.4 $(git commit-tree -m other HEAD^{tree})");
    assert_snapshot!(repo.release_error(""), @r#"
    error: step "plan": the tag 1.2.4 exists already, on a commit that this branch lacks
      help: merge the commit that has it, or choose another version with version= or bump=
    "#);
}

#[test]
fn a_version_that_is_tagged_on_the_remote_is_refused() {
    let repo = Repo::with_fix("v1.2.3", &[]);
    repo.sh("cd ../origin; git tag v1.3.0 $(git commit-tree -m theirs HEAD^{tree})");
    assert_snapshot!(repo.release_error("bump=minor"), @r#"
    error: step "plan": the tag v1.3.0 exists already on origin
      help: merge the commit that has it, or choose another version with version= or bump=
    "#);
}

#[test]
fn a_manifest_that_disagrees_with_the_last_tag_needs_an_explicit_version() {
    let repo = Repo::with_fix("v1.0.0", &[PACKAGE_JSON]);
    assert_snapshot!(repo.release_error(""), @r#"
    error: step "plan": package.json says 1.2.3, but the last tag is v1.0.0
      help: say which version to release with version=X.Y.Z, which also sets it there; version_files=false releases without setting it, and files= can then name the places
    "#);
    assert_eq!(repo.release("version=1.2.3"), "v1.2.3");
}

#[test]
fn a_version_below_the_manifests_is_refused() {
    let repo = Repo::with_fix("v1.0.0", &[PACKAGE_JSON]);
    assert_snapshot!(repo.release_error("version=1.1.0"), @r#"
    error: step "plan": package.json says 1.2.3, and a version never goes down to 1.1.0
      help: choose a higher version, or correct that file and commit it
    "#);
}

#[test]
fn a_dynamic_version_that_cannot_be_found_needs_version_files_false() {
    let repo = Repo::with_fix("v1.2.3", &[("pyproject.toml", "[project]\nname = 'a'\ndynamic = ['version']\n")]);
    assert_snapshot!(repo.release_error(""), @r#"
    error: step "plan": pyproject.toml has a dynamic version, and no file was found that sets it
      help: version_files=false releases without setting it, and files= can then name the places
    "#);
    assert_eq!(repo.release("version_files=false"), "v1.2.4");
}

#[test]
fn a_pre_release_label_that_python_does_not_allow_is_refused() {
    let repo = Repo::with_fix("v1.2.3", &[("pyproject.toml", "[project]\nname = 'a'\nversion = '1.2.3'\n")]);
    assert_snapshot!(repo.release_error("pre=next"), @r#"
    error: step "plan": 1.2.4-next.1 cannot be set in pyproject.toml: Python has no such pre-release
      help: use pre=alpha, pre=beta, pre=rc or pre=dev
    "#);
}

#[test]
fn a_manifest_with_a_syntax_error_is_refused() {
    let repo = Repo::with_fix("v1.2.3", &[("Cargo.toml", "[package]\nversion = 1.2.3\n")]);
    assert_snapshot!(repo.release_error(""), @r#"
    error: step "plan": Cargo.toml cannot be read: toml.decode: this is not TOML: invalid float, expected nothing at line 2
      help: fix the file and commit it
    "#);
}

#[test]
fn a_last_tag_that_is_a_date_is_refused() {
    let repo = Repo::with_fix("2026.01.05", &[]);
    assert_snapshot!(repo.release_error(""), @r#"
    error: step "plan": the last tag, 2026.01.05, is not a semantic version, so the next one cannot be worked out
      help: say which version to release with version=X.Y.Z
    "#);
}

#[test]
fn a_last_tag_that_is_a_single_number_is_refused() {
    let repo = Repo::with_fix("v5", &[]);
    assert_snapshot!(repo.release_error(""), @r#"
    error: step "plan": the last tag, v5, is not a semantic version, so the next one cannot be worked out
      help: say which version to release with version=X.Y.Z
    "#);
}

#[test]
fn a_release_without_new_commits_is_refused() {
    let repo = Repo::new("v1.2.3", &[]);
    assert_snapshot!(repo.release_error(""), @r#"
    error: step "plan": there is nothing to release: no commit since v1.2.3
      help: commit a change first, or `git pull` those that others made
    "#);
}

#[test]
fn a_release_needs_a_committer_from_gits_config_or_the_environment() {
    let repo = Repo::with_fix("v1.2.3", &[]);
    repo.hub.write("../.gitconfig", "[user]\nuseConfigOnly = true\n");
    assert_snapshot!(repo.release_error(""), @r#"
    error: step "plan": git does not know your name and address, which a commit and a tag need
      help: run `git config user.name NAME` and `git config user.email ADDRESS`
    "#);
    let mut command = repo.command("flow release");
    command.envs([("GIT_COMMITTER_NAME", "T"), ("GIT_COMMITTER_EMAIL", "t@example.com")]);
    let output = CommandOutput::at_terminal(command, "y\n").assert_exit_code(0);
    assert_eq!(output.json()["tagged"], "v1.2.4");
}

#[test]
fn a_version_with_two_numbers_is_refused() {
    let repo = Repo::with_fix("v1.2.3", &[PACKAGE_JSON]);
    assert_snapshot!(repo.release_error("version=1.3"), @r#"
    error: step "plan": version=1.3 is not a semantic version
      help: give three numbers, as in version=1.4.0 or version=2.0.0-rc.1
    "#);
}

#[test]
fn version_and_bump_together_are_refused() {
    let repo = Repo::with_fix("v1.2.3", &[PACKAGE_JSON]);
    assert_snapshot!(repo.release_error("version=1.3.0 bump=major"), @r#"
    error: step "plan": version= and bump= both say which version to release
      help: give only one of them
    "#);
}

#[test]
fn a_pre_release_label_with_a_number_is_refused() {
    let repo = Repo::with_fix("v1.2.3", &[PACKAGE_JSON]);
    assert_snapshot!(repo.release_error("pre=rc.1"), @r#"
    error: step "plan": pre=rc.1 is not a label
      help: give a word with no number, as in pre=rc
    "#);
}

#[test]
fn an_unknown_package_is_refused() {
    let repo = Repo::with_fix("v1.2.3", &[PACKAGE_JSON]);
    assert_snapshot!(repo.release_error("package=lmap"), @r#"
    error: step "plan": there is no package lmap
      help: the packages are lamp
    "#);
}

#[test]
fn a_file_outside_the_repository_is_refused() {
    let repo = Repo::with_fix("v1.2.3", &[PACKAGE_JSON]);
    assert_snapshot!(repo.release_error("files=../desk/hub.lua"), @r#"
    error: step "plan": files= names ../desk/hub.lua, which is not a committed file
      help: give its path from the repository's root
    "#);
}

#[test]
fn a_file_that_does_not_contain_the_version_is_refused() {
    let repo = Repo::with_fix("v1.2.3", &[PACKAGE_JSON]);
    assert_snapshot!(repo.release_error("files=README"), @r#"
    error: step "plan": files= names README, which does not say 1.2.3
      help: leave it out, or write that version in it and commit
    "#);
}

#[test]
fn github_without_push_is_refused() {
    let repo = Repo::with_fix("v1.2.3", &[PACKAGE_JSON]);
    assert_snapshot!(repo.release_error("github=true"), @r#"
    error: step "plan": github=true needs the tag on GitHub, and nothing is pushed by default
      help: add push=true
    "#);
}

#[test]
fn a_changelog_that_git_ignores_is_refused() {
    let repo = Repo::with_fix("v1.2.3", &[(".gitignore", "CHANGELOG.md"), ("CHANGELOG.md", "the only copy")]);
    assert_snapshot!(repo.release_error("changelog=true"), @r#"
    error: step "plan": CHANGELOG.md exists, and is not a committed file
      help: commit it, or give changelog=false
    "#);
}

#[test]
fn a_manifest_without_a_semantic_version_needs_an_explicit_version() {
    let repo = Repo::with_fix("v1.2.3", &[("pyproject.toml", "[project]\nversion = '1.2.3.post1'\n")]);
    assert_snapshot!(repo.release_error(""), @r#"
    error: step "plan": pyproject.toml says "1.2.3.post1", which is not a semantic version
      help: say which version to release with version=X.Y.Z, which also sets it there
    "#);
    repo.release("version=1.2.4");
    assert_eq!(repo.read("pyproject.toml"), "[project]\nversion = '1.2.4'\n");
}
