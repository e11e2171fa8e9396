//! The steps of a release, and the hub that is built in.

use super::*;

#[test]
fn it_needs_no_hub_and_changes_nothing_until_it_is_approved() {
    let project = Project::with_fix("v1.2.3", &[PACKAGE, ("src/a", "")]);
    let before = project.state();
    let waiting = CommandOutput::of(project.command("flow release").current_dir(project.0.path("../repo/src")))
        .assert_exit_code(4);
    waiting
        .assert_stderr_contains("  after: v1.2.3\n  files: package.json\n")
        .assert_stderr_contains("  version: v1.2.4\n  why: patch, since");
    assert_eq!(project.state(), before);

    let approved = project.hubrun(&format!("approve {}", text(&project.last_run()["approval"]))).assert_exit_code(0);
    assert_contains(&approved.stdout, r#"{"pushed":false,"tagged":"v1.2.4"}"#);
    assert_eq!(project.sh("git status --porcelain --ignored; git log -1 --format=%s v1.2.4"), "Release v1.2.4");
    assert_eq!(project.sh("git tag -l --format='%(contents)' v1.2.4"), "v1.2.4\n\n### Fixes\n\n- the count");
    assert_eq!(project.sh("git -C ../origin tag"), "v1.2.3");
}

#[test]
fn only_the_release_and_its_commands_use_the_built_in_hub() {
    let project = Project::with_fix("v1.2.3", &[]);
    project.hubrun("runs").assert_exit_code(2).assert_stderr_contains("there is no hub.lua");
    project.start("").assert_exit_code(4);
    for other in ["check", "mcp", "serve", "call bash command=true", "flow other"] {
        project.hubrun(other).assert_exit_code(2).assert_stderr_contains("there is no hub.lua");
    }
    let outside = project.command("flow release").current_dir(project.0.outside.path()).output().unwrap();
    assert_contains(&String::from_utf8_lossy(&outside.stderr), "to release a repository, run this in its work tree");
    project
        .0
        .run("flow release")
        .assert_exit_code(3)
        .assert_stderr_contains("`hubrun init --template release DIR` writes a copy");
}

#[test]
fn a_dry_run_shows_the_plan_and_changes_nothing() {
    let project = Project::with_fix("v1.2.3", &[PACKAGE]);
    let before = project.state();
    let shown = CommandOutput::of(
        project.command("flow release push=true --dry-run").env("RELEASE_CHECKS", "touch ../checked"),
    );
    let shown = shown
        .assert_exit_code(0)
        .assert_stderr_contains("  version: v1.2.4\n")
        .assert_stderr_contains("    | - the count\n");
    shown
        .assert_stderr_contains("pushes_to: origin (../origin), branch main")
        .assert_stderr_contains("would run `git tag");
    assert_eq!(project.state(), before);
    assert!(project.0.path("../checked").exists());
}

#[test]
fn it_pushes_the_branch_and_only_its_own_tag_when_asked() {
    let project = Project::with_fix("v1.2.3", &[PACKAGE]);
    project.sh("git config push.followTags true; git tag -am private private");
    project.release("push=true");
    assert_eq!(project.sh("cd ../origin; git tag; git log -1 --format=%s"), "v1.2.3\nv1.2.4\nRelease v1.2.4");
}

#[test]
fn a_commits_words_reach_no_shell() {
    let project = Project::new("v1.2.3", &[]);
    project.commit("feat: add $(touch ../ran) and `true`");
    project.release("changelog=true");
    assert_contains(&project.read("CHANGELOG.md"), "\n\n### Features\n\n- add $(touch ../ran) and `true`\n");
    assert!(!project.0.path("../ran").exists());
}

#[test]
fn checks_see_the_edited_tree_and_it_is_put_back_for_the_wait() {
    let project = Project::with_fix("v1.2.3", &[PACKAGE]);
    let before = project.state();
    let checks = "grep -q 1.2.4 package.json; grep -q 'the count' CHANGELOG.md";
    CommandOutput::of(project.command("flow release changelog=true").env("RELEASE_CHECKS", checks)).assert_exit_code(4);
    assert_eq!(project.state(), before);
}

#[test]
fn a_failed_check_leaves_everything_as_it_was() {
    let mut project = Project::with_fix("v1.2.3", &[PACKAGE]);
    project.0.env.push(("RELEASE_CHECKS".into(), "true; echo lint is sad >&2 && false".into()));
    project.refuses("changelog=true", "lint is sad", "✓ undo edit");
}

#[test]
fn a_check_that_changes_a_file_stops_the_release_and_the_change_is_kept() {
    let project = Project::with_fix("v1.2.3", &[PACKAGE]);
    let ran = CommandOutput::of(project.command("flow release").env("RELEASE_CHECKS", "echo new > README"));
    ran.assert_exit_code(1).assert_stderr_contains("these files changed while the checks ran:\n M README");
    assert_eq!(project.sh("git status --porcelain"), "M README");
}

#[test]
fn a_release_that_was_killed_in_its_checks_is_taken_back_by_cancelling_it() {
    let project = Project::with_fix("v1.2.3", &[PACKAGE]);
    let before = project.state();
    CommandOutput::of(project.command("flow release").env("RELEASE_CHECKS", "kill -9 $PPID"));
    let id = project.last_run()["id"].clone();
    project.start("").assert_exit_code(1).assert_stderr_contains("`hubrun runs cancel ID` takes them back");
    project.hubrun(&format!("runs cancel {}", text(&id))).assert_exit_code(0);
    assert_eq!(project.state(), before);
}

#[test]
fn a_rejection_leaves_everything_as_it_was() {
    let project = Project::with_fix("v1.2.3", &[PACKAGE]);
    let before = project.state();
    project.start("push=true").assert_exit_code(4);
    project.hubrun(&format!("reject {}", text(&project.last_run()["approval"]))).assert_exit_code(0);
    assert_eq!(project.state(), before);
    assert_eq!(project.last_run()["status"], "failed");
}

#[test]
fn of_two_waiting_runs_only_one_releases() {
    let project = Project::with_fix("v1.2.3", &[]);
    project.start("").assert_exit_code(4);
    let first = project.last_run()["approval"].clone();
    project.release("");
    project
        .hubrun(&format!("approve {}", text(&first)))
        .assert_exit_code(1)
        .assert_stderr_contains("has changed since v1.2.4 was planned");
}

#[test]
fn a_refused_push_takes_the_tag_and_the_commit_back() {
    let project = Project::with_fix("v1.2.3", &[PACKAGE]);
    project.hook("../origin/hooks/pre-receive", "echo protected branch >&2; exit 1");
    project.refuses("push=true changelog=true", "protected branch", "the remote is as it was");
}

#[test]
fn a_hook_that_fails_or_changes_the_commit_stops_the_release() {
    let project = Project::with_fix("v1.2.3", &[PACKAGE]);
    project.hook(".git/hooks/pre-commit", "echo no commits today >&2; exit 1");
    project.refuses("changelog=true", "no commits today", "the files are as they were");
    project.hook(".git/hooks/pre-commit", "echo new > README; git add README");
    project
        .confirm("")
        .assert_exit_code(1)
        .assert_stderr_contains("a git hook changed the commit")
        .assert_stderr_contains("M  README");
    assert_eq!(project.sh("git log -1 --format=%s; git tag"), "fix: the count\nv1.2.3");
}

#[test]
fn with_an_approver_a_second_person_decides() {
    let project = Project::with_fix("v1.2.3", &[]);
    project
        .confirm("approver=release")
        .assert_exit_code(4)
        .assert_stderr_contains("someone else with `release`")
        .assert_stderr_contains("version: v1.2.4");
    let approve = format!("approve {} --as ben", text(&project.last_run()["approval"]));
    project.hubrun(&approve).assert_exit_code(3);
    project.hubrun("grant ben release").assert_exit_code(0);
    project.hubrun(&approve).assert_exit_code(0);
    assert_eq!(project.sh("git describe"), "v1.2.4");
}

#[test]
fn a_copy_of_the_first_release_hub_works_as_it_did_and_its_run_outlives_an_upgrade() {
    let project = Project::new("v1.2.3", &[PACKAGE]);
    project.commit("feat: lamps");
    let copy = |from: &str| {
        let source = crate::support::project().join(from);
        for file in files_under(&source).iter().filter(|file| file.extension().is_some_and(|end| end == "lua")) {
            let path = file.strip_prefix(&source).unwrap().to_str().unwrap();
            project.0.write(path, &std::fs::read_to_string(file).unwrap());
        }
    };
    copy("tests/formats/release-1");
    let run = project.hubrun("--hub ../desk flow release --json").assert_exit_code(4).json();
    copy("hubs/release");
    project.0.ok(&format!("approve {}", text(&run["approval"])));
    assert_eq!(project.sh("git describe"), "v1.2.4");
    assert_eq!(project.read("package.json"), PACKAGE.1.replace("1.2.3", "1.2.4"));
}
