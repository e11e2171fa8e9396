//! `package=`, which releases one member of a workspace. `before_release` explains the `«»` markers.

use super::*;

const WORKSPACE: [(&str, &str); 4] = [
    ("p/core/package.json", r#"{ "name": "@shop/core", "version": "«»" }"#),
    ("p/core/CHANGELOG.md", "«→## 2.0.0\n\n### Breaking changes\n\n- lamps\n\n»## 1.2.3\n"),
    ("p/cli/package.json", r#"{ "name": "cli", "version": "1.2.3", "dependencies": { "@shop/core": "~«»" } }"#),
    ("package.json", r#"{ "name": "core", "private": true, "workspaces": ["p/*"] }"#),
];

#[test]
fn package_releases_one_member_with_its_own_tag_and_changelog() {
    for name in ["@shop/core", "core", "p/core/"] {
        let output = assert_release_updates("@shop/core@1.2.3 cli@1.2.3", &format!("package={name}"), &WORKSPACE);
        assert_eq!(output.json()["tagged"], "@shop/core@2.0.0", "{name}");
    }
}

#[test]
fn a_workspace_with_tags_for_each_member_needs_package() {
    let repo = Repo::with_breaking_change("core-v1.2.3 cli-v1.2.3", &WORKSPACE);
    assert_snapshot!(repo.release_error(""), @r#"
    error: step "plan": each package here has its own tags: cli, core
      help: say which one to release, as in package=cli
    "#);
}

#[test]
fn only_the_commits_that_touch_a_member_count_for_it() {
    let repo = Repo::with_breaking_change("core-v1.2.3 cli-v1.2.3", &WORKSPACE);
    assert_snapshot!(repo.release_error("package=cli"), @r#"
    error: step "plan": there is nothing to release: no commit to p/cli/ since cli-v1.2.3
      help: commit a change first, or `git pull` those that others made
    "#);
    repo.write("p/cli/a", "");
    repo.commit("fix: the count");
    assert_eq!(repo.release("package=cli"), "cli-v1.2.4");
}

#[test]
fn a_members_first_release_starts_from_the_repositorys_last_tag() {
    let repo = Repo::with_breaking_change("v1.2.3", &WORKSPACE);
    let plan = repo.plan("package=core");
    assert_eq!(plan["version"], "@shop/core@2.0.0");
    assert_eq!(plan["notes"], "### Breaking changes\n\n- lamps");
}

#[test]
fn a_member_that_shares_its_version_cannot_be_released_alone() {
    let files = [
        ("a/Cargo.toml", "[package]\nname = 'a'\nversion.workspace = true\n"),
        ("b/Cargo.toml", "[package]\nname = 'b'\nversion.workspace = true\n"),
        ("Cargo.toml", "[workspace]\nmembers = ['a', 'b']\npackage.version = '1.2.3'\n"),
    ];
    let repo = Repo::with_breaking_change("v1.2.3", &files);
    assert_snapshot!(repo.release_error("package=a"), @r#"
    error: step "plan": a shares its version with b
      help: release them together, without package=, or give it a version of its own
    "#);
}

#[test]
fn a_members_first_final_release_lists_only_the_commits_since_the_repositorys_last_tag() {
    let repo = Repo::with_breaking_change("v1.2.3", &WORKSPACE);
    repo.release("package=core pre=rc");
    assert_eq!(repo.plan("package=core")["notes"], "### Breaking changes\n\n- lamps");
}

#[test]
fn a_lock_file_that_links_to_the_package_gets_its_new_version() {
    let files = [
        ("y/package.json", r#"{ "name": "y", "version": "«»" }"#),
        ("package-lock.json", r#"{ "version": "1.2.3", "packages": { "y": { "version": "«»" } } }"#),
    ];
    assert_release_updates("y@1.2.3", "package=y", &files);
}
