//! Which version comes next, and its tag.

use super::*;

#[track_caller]
fn next(tags: &str, messages: &[&str], args: &str) -> String {
    let project = Project::new(tags, &[]);
    messages.iter().for_each(|message| project.commit(message));
    text(&project.plan(args)["version"]).to_owned()
}

#[test]
fn the_commits_decide_the_bump() {
    for (tag, message, expected) in [
        ("v1.2.3", "Tidy up", "v1.2.4"),
        ("v1.2.3", "feat(cart): lamps", "v1.3.0"),
        ("v1.2.3", "refactor!: lamps", "v2.0.0"),
        ("v1.2.3", "Drop lamps\n\nBREAKING CHANGE: no lamps", "v2.0.0"),
        ("v1.2.3", "fix: say BREAKING CHANGE: less\n\nNo breaking change: really", "v1.2.4"),
        ("v1.2.3", "Lamps (#7)\n\n* feat: lamps\n\n* fix: typo", "v1.3.0"),
        ("v0.4.1", "feat!: lamps", "v0.5.0"),
    ] {
        assert_eq!(next(tag, &[message, "fix: b"], ""), expected, "{message}");
    }
}

#[test]
fn bump_and_version_overrule_the_commits() {
    assert_eq!(next("v1.2.3", &["feat!: a"], "bump=patch"), "v1.2.4");
    assert_eq!(next("v0.4.1", &["fix: a"], "bump=major"), "v1.0.0");
    assert_eq!(next("1.2.3", &["fix: a"], "version=v3.1.4"), "3.1.4");
}

#[test]
fn the_last_tag_is_the_highest_and_its_style_is_kept() {
    for (tags, expected) in [
        ("1.9.0 1.10.0 nightly", "1.10.1"),
        ("0.9.0 v1.0.0 chart-7.0.0", "v1.0.1"),
        ("lamp-v1.2.3", "lamp-v1.2.4"),
        ("@shop/lamp@1.2.3", "@shop/lamp@1.2.4"),
        ("v1.2", "v1.2.1"),
        ("", "v0.0.1"),
    ] {
        assert_eq!(next(tags, &["fix: a"], ""), expected);
    }
}

#[test]
fn a_tag_on_another_branch_does_not_count() {
    let project = Project::with_fix("v1.2.3", &[]);
    project.sh("git tag v2.0.0 $(git commit-tree -m other -p HEAD HEAD^{tree})");
    let plan = project.plan("");
    assert_eq!(plan["version"], "v1.2.4");
    assert_eq!(plan["warnings"], "v2.0.0 is on a commit that this branch lacks, so it does not count");
}

#[test]
fn a_first_release_counts_up_from_the_manifest() {
    assert_eq!(Project::with_fix("", &[PACKAGE]).release(""), "v1.2.4");
}

#[test]
fn pre_releases_count_up_and_end_in_their_final_version_with_all_their_notes() {
    let project = Project::new("v1.2.3", &[PACKAGE]);
    project.commit("feat!: lamps");
    assert_eq!(project.release("pre=rc"), "v2.0.0-rc.1");
    project.commit("fix: the count");
    assert_eq!(project.plan("pre=rc")["notes"], "### Fixes\n\n- the count");
    project.refuses("pre=beta", "2.0.0-beta.1 is lower than the last release, v2.0.0-rc.1", "choose a higher");
    assert_eq!(project.release("pre=rc"), "v2.0.0-rc.2");
    assert_eq!(project.plan("")["notes"], "### Breaking changes\n\n- lamps\n\n### Fixes\n\n- the count");
    assert_eq!(project.release(""), "v2.0.0");
    assert_eq!(project.read("package.json"), PACKAGE.1.replace("1.2.3", "2.0.0"));
}

#[test]
fn a_feature_after_a_patchs_pre_release_is_pointed_out() {
    let project = Project::new("v1.2.3 v1.2.4-rc.1", &[]);
    project.commit("feat: lamps");
    let plan = project.plan("");
    assert_eq!(plan["version"], "v1.2.4");
    assert_eq!(plan["warnings"], "\"feat: lamps\" calls for more than 1.2.4; bump=minor gives 1.3.0");
}

#[test]
fn a_pre_release_that_lower_versions_followed_was_abandoned() {
    let project = Project::with_fix("1.0.0.beta0", &[]);
    project.sh("git tag 0.28.0");
    project.commit("fix: b");
    assert_eq!(project.plan("")["version"], "0.28.1");
}

#[test]
fn a_reverted_commit_does_not_count_until_it_is_applied_again() {
    let project = Project::with_fix("v1.2.3", &[]);
    project.write("lamp", "");
    project.commit("feat: lamps");
    project.sh("git revert --no-edit HEAD");
    let plan = project.plan("");
    assert_eq!((&plan["version"], &plan["notes"]), (&json!("v1.2.4"), &json!("### Fixes\n\n- the count")));
    project.sh("git revert --no-edit HEAD");
    assert_eq!(project.plan("")["version"], "v1.3.0");
}

#[test]
fn a_revert_finds_a_squashed_commit_by_its_subject() {
    let revert = "Revert \"feat: lamps\" (#9)\n\nThis reverts commit 0123456789abcdef0123456789abcdef01234567.";
    assert_eq!(next("v1.2.3", &["fix: a", "feat: lamps (#8)", revert], ""), "v1.2.4");
}

#[test]
fn a_merge_counts_by_its_pull_requests_title_and_can_be_reverted_whole() {
    let project = Project::with_fix("v1.2.3", &[]);
    project.sh("git switch -qc topic; touch lamp; git add .; git commit -qm 'fix: part'; git switch -q main
                git merge -q --no-ff topic -m 'Merge pull request #7 from a/topic' -m 'feat: lamps'");
    assert_eq!(project.plan("")["notes"], "### Features\n\n- lamps\n\n### Fixes\n\n- part\n- the count");
    project.sh("git revert --no-edit -m 1 HEAD");
    assert_eq!(project.plan("")["notes"], "### Fixes\n\n- the count");
}

#[test]
fn gits_own_squash_message_counts_by_the_commits_in_it() {
    let project = Project::new("v1.2.3", &[]);
    project.sh("git switch -qc topic; touch a; git add .; git commit -qm 'feat: a' -m 'BREAKING CHANGE: no b'
                git commit -q --allow-empty -m 'fix: c'
                git switch -q main; git merge -q --squash topic; git commit -q --no-edit");
    assert_eq!(project.plan("")["notes"], "### Breaking changes\n\n- a\n\n  no b\n\n### Fixes\n\n- c");
}

#[test]
fn a_partial_revert_cancels_nothing() {
    let project = Project::new("v1.2.3", &[]);
    project.commit("feat!: lamps");
    project.commit(&format!("fix: a\n\nThis reverts commit {} for Windows only.", project.sh("git rev-parse HEAD")));
    assert_eq!(project.plan("")["version"], "v2.0.0");
}

#[test]
fn a_start_from_nothing_is_pointed_out() {
    let project = Project::with_fix("", &[("setup.py", "setup(version='1.4.0')")]);
    assert_contains(&project.plan("")["warnings"], "it counts up from 0.0.0; version= sets another");
}
