//! The steps of a release: its checks, approval, commit, tag and push, and their undo.

use super::*;

fn repo_with_checks(checks: &str) -> Repo {
    Repo::with_fix("v1.2.3", &[PACKAGE_JSON]).with_env("RELEASE_CHECKS", checks)
}

#[test]
fn an_approved_release_is_committed_and_tagged_but_not_pushed() {
    let repo = Repo::with_fix("v1.2.3", &[PACKAGE_JSON]);
    repo.start_release("").assert_exit_code(4);
    let output = repo.run(&format!("approve {}", repo.last_approval_id())).assert_exit_code(0);
    assert_eq!(output.stdout.lines().last(), Some(r#"{"pushed":false,"tagged":"v1.2.4"}"#));

    assert_eq!(repo.sh("git status --porcelain --ignored"), "");
    assert_eq!(repo.sh("git log -1 --format=%s v1.2.4"), "Release v1.2.4");
    assert_eq!(repo.sh("git tag -l --format='%(contents)' v1.2.4"), "v1.2.4\n\n### Fixes\n\n- the count");
    assert_eq!(repo.sh("git -C ../origin tag"), "v1.2.3");
}

#[test]
fn a_dry_run_runs_the_checks_shows_the_plan_and_changes_nothing() {
    let repo = repo_with_checks("touch ../checked");
    let before = repo.state();
    repo.start_release("push=true --dry-run")
        .assert_exit_code(0)
        .assert_stderr_contains("  version: v1.2.4\n")
        .assert_stderr_contains("    | - the count\n")
        .assert_stderr_contains("  pushes_to: origin (../origin), branch main\n")
        .assert_stderr_contains("dry run, would run `git tag");
    assert_eq!(repo.state(), before);
    assert!(repo.hub.path("../checked").exists());
}

#[test]
fn push_sends_the_branch_and_only_the_new_tag() {
    let repo = Repo::with_fix("v1.2.3", &[PACKAGE_JSON]);
    repo.sh("git config push.followTags true; git tag -am private private");
    repo.release("push=true");
    assert_eq!(repo.sh("git -C ../origin tag"), "v1.2.3\nv1.2.4");
    assert_eq!(repo.sh("git -C ../origin log -1 --format=%s"), "Release v1.2.4");
}

#[test]
fn a_commit_message_is_never_run_by_a_shell() {
    let repo = Repo::new("v1.2.3", &[]);
    repo.commit("feat: add $(touch ../ran) and `true`");
    repo.release("changelog=true");
    assert_contains(&repo.read("CHANGELOG.md"), "\n\n### Features\n\n- add $(touch ../ran) and `true`\n");
    assert!(!repo.hub.path("../ran").exists());
}

#[test]
fn checks_see_the_edited_files_which_are_restored_before_the_approval() {
    let repo = repo_with_checks("grep -q 1.2.4 package.json; grep -q 'the count' CHANGELOG.md");
    let before = repo.state();
    repo.start_release("changelog=true").assert_exit_code(4);
    assert_eq!(repo.state(), before);
}

#[test]
fn a_failed_check_undoes_the_edits() {
    let repo = repo_with_checks("true; echo lint is sad >&2 && false");
    let before = repo.state();
    let output = repo.confirm_release("changelog=true").assert_exit_code(1).assert_stderr_contains("✓ undo edit");
    assert_snapshot!(error_message(&output), @r#"error: step "checks/echo lint is sad >&2 && false": `sh -c echo lint is sad >&2 && false` failed with status 1: lint is sad"#);
    assert_eq!(repo.state(), before);
}

#[test]
fn a_check_that_changes_a_file_stops_the_release_and_its_change_is_kept() {
    let repo = repo_with_checks("echo new > README");
    let output = repo.start_release("").assert_exit_code(1);
    assert_snapshot!(error_message(&output), @r#"
    error: step "restore": these files changed while the checks ran:
     M README
      help: nothing was released; `git diff` shows the changes, and `git restore FILE` takes them back
      help: "edit" could not be undone: these files changed while the checks ran:
     M README
    "#);
    assert_eq!(repo.sh("git status --porcelain"), "M README");
}

#[test]
fn cancelling_a_release_that_was_killed_during_its_checks_undoes_the_edits() {
    let repo = Repo::with_fix("v1.2.3", &[PACKAGE_JSON]);
    let before = repo.state();
    CommandOutput::of(repo.command("flow release").env("RELEASE_CHECKS", "kill -9 $PPID"));
    let killed_run = repo.last_run();

    let next_attempt = repo.start_release("").assert_exit_code(1);
    assert_snapshot!(error_message(&next_attempt), @r#"
    error: step "plan": the working tree is not clean:
     M package.json
      help: commit or stash these first; if an interrupted release left them, `hubrun runs cancel ID` takes them back
    "#);

    repo.run(&format!("runs cancel {}", text(&killed_run["id"]))).assert_exit_code(0);
    assert_eq!(repo.state(), before);
}

#[test]
fn a_rejected_release_fails_and_changes_nothing() {
    let repo = Repo::with_fix("v1.2.3", &[PACKAGE_JSON]);
    let before = repo.state();
    repo.start_release("push=true").assert_exit_code(4);
    repo.run(&format!("reject {}", repo.last_approval_id())).assert_exit_code(0);
    assert_eq!(repo.state(), before);
    let run = repo.last_run();
    assert_eq!(run["status"], "failed");
    assert_contains(text(&run["error"]), r#""ship" of flow "release" was rejected by local"#);
}

#[test]
fn a_waiting_release_fails_if_another_one_was_made_first() {
    let repo = Repo::with_fix("v1.2.3", &[]);
    repo.start_release("").assert_exit_code(4);
    let approval_id = repo.last_approval_id();
    repo.release("");
    let output = repo.run(&format!("approve {approval_id}")).assert_exit_code(1);
    assert_snapshot!(error_message(&output), @r#"
    error: step "unchanged": the repository has changed since v1.2.4 was planned: the tag exists now
      help: nothing was released; start a new release
    "#);
}

#[test]
fn a_refused_push_undoes_the_tag_and_the_commit() {
    let repo = Repo::with_fix("v1.2.3", &[PACKAGE_JSON]);
    repo.write_hook("../origin/hooks/pre-receive", "echo protected branch >&2; exit 1");
    // The rest of the message is git's.
    let error = repo.release_error("push=true changelog=true");
    assert_contains(&error, "protected branch");
    assert_contains(&error, "the remote is as it was");
}

#[test]
fn a_failing_commit_hook_undoes_the_edits() {
    let repo = Repo::with_fix("v1.2.3", &[PACKAGE_JSON]);
    repo.write_hook(".git/hooks/pre-commit", "echo no commits today >&2; exit 1");
    assert_snapshot!(repo.release_error("changelog=true"), @r#"
    error: step "commit": `git commit --message Release v1.2.4` failed with status 1: no commits today
      help: nothing was released, and the files are as they were
    "#);
}

#[test]
fn a_hook_that_changes_the_commit_stops_the_release() {
    let repo = Repo::with_fix("v1.2.3", &[PACKAGE_JSON]);
    repo.write_hook(".git/hooks/pre-commit", "echo new > README; git add README");
    let output = repo.confirm_release("").assert_exit_code(1);
    assert_snapshot!(error_message(&output), @r#"
    error: step "commit": a git hook changed the commit, so it is not what was checked and approved
      help: nothing was released; `git restore --staged --worktree FILE` takes these changes back:
    M  README
    "#);
    assert_eq!(repo.sh("git log -1 --format=%s"), "fix: the count");
    assert_eq!(repo.sh("git tag"), "v1.2.3");
}

#[test]
fn with_approver_only_a_second_person_with_that_permission_can_approve() {
    let repo = Repo::with_fix("v1.2.3", &[]);
    repo.confirm_release("approver=release")
        .assert_exit_code(4)
        .assert_stderr_contains("someone else with `release`")
        .assert_stderr_contains("version: v1.2.4");
    let approve_as_ben = format!("approve {} --as ben", repo.last_approval_id());
    assert_snapshot!(repo.run(&approve_as_ben), @r"
    exit code: 3
    --- stderr
    error: ben does not have `release`
      help: to allow it, run `hubrun grant ben release`
    ");

    repo.run("grant ben release").assert_exit_code(0);
    repo.run(&approve_as_ben).assert_exit_code(0);
    assert_eq!(repo.sh("git describe"), "v1.2.4");
}
