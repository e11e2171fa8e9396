//! How commits, merges and reverts decide the version and the release notes.

use super::*;

#[test]
fn conventional_commit_messages_decide_the_bump() {
    for (tag, message, expected) in [
        ("v1.2.3", "Tidy up", "v1.2.4"),
        ("v1.2.3", "feat(cart): lamps", "v1.3.0"),
        ("v1.2.3", "refactor!: lamps", "v2.0.0"),
        ("v1.2.3", "Drop lamps\n\nBREAKING CHANGE: no lamps", "v2.0.0"),
        ("v1.2.3", "fix: say BREAKING CHANGE: less\n\nNo breaking change: really", "v1.2.4"),
        ("v1.2.3", "Lamps (#7)\n\n* feat: lamps\n\n* fix: typo", "v1.3.0"),
        ("v0.4.1", "feat!: lamps", "v0.5.0"),
    ] {
        assert_eq!(next_tag(tag, &[message, "fix: b"], ""), expected, "{message}");
    }
}

#[test]
fn a_reverted_commit_does_not_count_until_it_is_applied_again() {
    let repo = Repo::with_fix("v1.2.3", &[]);
    repo.write("lamp", "");
    repo.commit("feat: lamps");
    repo.sh("git revert --no-edit HEAD");
    let plan = repo.plan("");
    assert_eq!(plan["version"], "v1.2.4");
    assert_eq!(plan["notes"], "### Fixes\n\n- the count");
    repo.sh("git revert --no-edit HEAD");
    assert_eq!(repo.plan("")["version"], "v1.3.0");
}

#[test]
fn a_revert_finds_a_squashed_commit_by_its_subject() {
    let revert = "Revert \"feat: lamps\" (#9)\n\nThis reverts commit 0123456789abcdef0123456789abcdef01234567.";
    assert_eq!(next_tag("v1.2.3", &["fix: a", "feat: lamps (#8)", revert], ""), "v1.2.4");
}

#[test]
fn a_partly_reverted_commit_still_counts() {
    let repo = Repo::new("v1.2.3", &[]);
    repo.commit("feat!: lamps");
    let hash = repo.sh("git rev-parse HEAD");
    repo.commit(&format!("fix: a\n\nThis reverts commit {hash} for Windows only."));
    assert_eq!(repo.plan("")["version"], "v2.0.0");
}

#[test]
fn a_merge_counts_by_its_pull_requests_title_and_can_be_reverted_whole() {
    let repo = Repo::with_fix("v1.2.3", &[]);
    repo.sh("git switch -qc topic");
    repo.write("lamp", "");
    repo.commit("fix: part");
    repo.sh("git switch -q main");
    repo.sh("git merge -q --no-ff topic -m 'Merge pull request #7 from a/topic' -m 'feat: lamps'");
    assert_eq!(repo.plan("")["notes"], "### Features\n\n- lamps\n\n### Fixes\n\n- part\n- the count");
    repo.sh("git revert --no-edit -m 1 HEAD");
    assert_eq!(repo.plan("")["notes"], "### Fixes\n\n- the count");
}

#[test]
fn a_squash_merge_counts_as_the_commits_that_its_message_lists() {
    let repo = Repo::new("v1.2.3", &[]);
    repo.sh("git switch -qc topic");
    repo.write("a", "");
    repo.commit("feat: a\n\nBREAKING CHANGE: no b");
    repo.commit("fix: c");
    repo.sh("git switch -q main; git merge -q --squash topic; git commit -q --no-edit");
    assert_eq!(repo.plan("")["notes"], "### Breaking changes\n\n- a\n\n  no b\n\n### Fixes\n\n- c");
}
