//! Which version and tag come next, given the existing tags and the arguments.

use super::*;

#[test]
fn bump_overrides_the_commits() {
    assert_eq!(next_tag("v1.2.3", &["feat!: a"], "bump=patch"), "v1.2.4");
    assert_eq!(next_tag("v0.4.1", &["fix: a"], "bump=major"), "v1.0.0");
}

#[test]
fn version_overrides_the_commits_and_follows_the_last_tags_style() {
    assert_eq!(next_tag("1.2.3", &["fix: a"], "version=v3.1.4"), "3.1.4");
}

#[test]
fn the_next_tag_follows_the_highest_tag_and_keeps_its_style() {
    for (tags, expected) in [
        ("1.9.0 1.10.0 nightly", "1.10.1"),
        ("0.9.0 v1.0.0 chart-7.0.0", "v1.0.1"),
        ("lamp-v1.2.3", "lamp-v1.2.4"),
        ("@shop/lamp@1.2.3", "@shop/lamp@1.2.4"),
        ("v1.2", "v1.2.1"),
        ("", "v0.0.1"),
    ] {
        assert_eq!(next_tag(tags, &["fix: a"], ""), expected, "{tags}");
    }
}

#[test]
fn a_tag_on_another_branch_does_not_count() {
    let repo = Repo::with_fix("v1.2.3", &[]);
    repo.sh("git tag v2.0.0 $(git commit-tree -m other -p HEAD HEAD^{tree})");
    let plan = repo.plan("");
    assert_eq!(plan["version"], "v1.2.4");
    assert_eq!(plan["warnings"], "v2.0.0 is on a commit that this branch lacks, so it does not count");
}

#[test]
fn a_first_release_counts_up_from_the_manifest() {
    let repo = Repo::with_fix("", &[PACKAGE_JSON]);
    assert_eq!(repo.release(""), "v1.2.4");
}

#[test]
fn pre_releases_count_up_and_the_final_release_has_all_their_notes() {
    let repo = Repo::new("v1.2.3", &[PACKAGE_JSON]);
    repo.commit("feat!: lamps");
    assert_eq!(repo.release("pre=rc"), "v2.0.0-rc.1");
    repo.commit("fix: the count");
    assert_eq!(repo.plan("pre=rc")["notes"], "### Fixes\n\n- the count");
    assert_eq!(repo.release("pre=rc"), "v2.0.0-rc.2");
    assert_eq!(repo.plan("")["notes"], "### Breaking changes\n\n- lamps\n\n### Fixes\n\n- the count");
    assert_eq!(repo.release(""), "v2.0.0");
    assert_eq!(repo.read("package.json"), "{ \"name\": \"lamp\", \"version\": \"2.0.0\" }\n");
}

#[test]
fn a_pre_release_below_the_last_one_is_refused() {
    let repo = Repo::new("v1.2.3", &[PACKAGE_JSON]);
    repo.commit("feat!: lamps");
    assert_eq!(repo.release("pre=rc"), "v2.0.0-rc.1");
    repo.commit("fix: the count");
    assert_snapshot!(repo.release_error("pre=beta"), @r#"
    error: step "plan": 2.0.0-beta.1 is lower than the last release, v2.0.0-rc.1, and a version never goes down
      help: choose a higher version, or release from a branch that does not contain that tag
    "#);
}

#[test]
fn a_feature_after_the_pre_release_of_a_patch_causes_a_warning() {
    let repo = Repo::new("v1.2.3 v1.2.4-rc.1", &[]);
    repo.commit("feat: lamps");
    let plan = repo.plan("");
    assert_eq!(plan["version"], "v1.2.4");
    assert_eq!(plan["warnings"], "\"feat: lamps\" calls for more than 1.2.4; bump=minor gives 1.3.0");
}

#[test]
fn a_pre_release_is_ignored_if_a_lower_version_was_tagged_after_it() {
    let repo = Repo::with_fix("1.0.0.beta0", &[]);
    repo.sh("git tag 0.28.0");
    repo.commit("fix: b");
    assert_eq!(repo.plan("")["version"], "0.28.1");
}

#[test]
fn a_first_release_without_a_known_version_warns_that_it_starts_from_zero() {
    let repo = Repo::with_fix("", &[("setup.py", "setup(version='1.4.0')")]);
    assert_snapshot!(text(&repo.plan("")["warnings"]), @"no tag and no manifest at the root says a version, so it counts up from 0.0.0; version= sets another");
}
