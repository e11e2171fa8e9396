//! Getting the older hub from git, and the forms of the report.

use super::{changes, commit, committed, git};
use crate::support::*;

fn hub_that_lost_a_guard() -> TestHub {
    let hub = committed(TestHub::new(&[("tools/a.lua", &tool("refund", "restricted = 'finance',", "1"))]));
    hub.write("tools/a.lua", &tool("refund", "", "1"));
    hub
}

#[test]
fn what_widens_comes_first_and_fails_the_check() {
    let hub = hub_that_lost_a_guard();
    assert_snapshot!(hub.ok("diff HEAD"), @r"
    Access widens:
      tool `refund` no longer needs `finance`

    Other changes:
      tool `refund` is in a file that has changed, `tools/a.lua`
    ");
    assert_snapshot!(hub.run("diff HEAD --check --markdown").assert_exit_code(1).stdout, @r"
    ### Access widens

    - tool `refund` no longer needs `finance`

    ### Other changes

    - tool `refund` is in a file that has changed, `tools/a.lua`
    ");
    commit(&hub);
    assert_eq!(hub.ok("diff HEAD --check"), "Nothing changes in effect.");
    hub.run("diff HEAD~1 --check --json").assert_exit_code(1);
}

#[test]
fn it_leaves_the_repository_as_it_was_and_opens_no_database() {
    let hub = hub_that_lost_a_guard().with_env("HUBRUN_DATABASE_URL", "not a URL");
    let status = || git(&hub, "status --porcelain --ignored");
    let before = status();
    hub.ok("diff HEAD");
    assert_eq!(status(), before);
}

#[test]
fn no_example_differs_from_itself() {
    for name in ["ops-desk", "order-desk", "release"] {
        assert_eq!(changes(&committed(TestHub::example(name))), "", "{name}");
    }
}

#[test]
fn text_from_the_hubs_files_stays_in_a_code_span() {
    let hub = committed(TestHub::new(&[]));
    hub.write("tools/a.lua", &tool("a", r"uses = { exec = { '` @all <img src=x>\n# [a](b)\27[2J' } },", "1"));
    assert_snapshot!(hub.ok("diff HEAD --markdown"), @r"
    ### Access widens

    - tool `a` is new, with no guard
    - tool `a` may now use `' @all <img src=x>\n# [a](b)\u{1b}[2J` in `uses.exec`
    ");
}

#[test]
fn a_wrong_ref_or_a_hub_that_does_not_load_is_a_usage_error() {
    let hub = TestHub::new(&[]);
    hub.run("diff HEAD --check").assert_exit_code(2).assert_stderr_contains("keep the hub in git");
    let hub = committed(hub);
    for wrong in ["nowhere", "-- --help", "HEAD:desk"] {
        hub.run(&format!("diff {wrong}")).assert_exit_code(2).assert_stderr_contains("git has no commit");
    }
    hub.write("tools/a.lua", "tool {");
    hub.run("diff HEAD").assert_exit_code(2).assert_stderr_contains("tools/a.lua");

    commit(&hub);
    std::fs::remove_file(hub.path("tools/a.lua")).unwrap();
    assert_contains(&changes(&hub), "+ file tools/a.lua does not load at `HEAD`, so it cannot be compared: `");
}

#[test]
fn everything_is_new_in_a_hub_that_the_ref_does_not_have() {
    let hub = TestHub::new(&[("tools/a.lua", &tool("a", "", "1"))]);
    git(&hub, "init --quiet ..");
    git(&hub, "commit --quiet --allow-empty --message empty");
    assert_eq!(changes(&hub), "+ tool a is new, with no guard");
}

#[test]
fn an_env_file_counts_only_if_git_has_it() {
    let hub = committed(TestHub::new(&[(".gitignore", ".env")]));
    hub.write(".env", "TOKEN='unclosed");
    assert_eq!(changes(&hub), "");
    git(&hub, "add --force .env");
    assert_eq!(changes(&hub), "+ file .env has changed, and it sets variables");
}

#[test]
fn linked_folders_and_submodules_are_read_at_the_ref() {
    let guarded = |name| tool(name, "restricted = 'finance',", "1");
    let library = committed(TestHub::new(&[("../b.lua", &guarded("b"))]));
    git(&library, "rm --quiet hub.lua");
    git(&library, "commit --quiet --message library");
    let hub = committed(TestHub::new(&[("../shared/a.lua", &guarded("a"))]));
    git(&hub, &format!("submodule --quiet add {} tools/library", library.outside.path().display()));
    std::os::unix::fs::symlink("../../shared", hub.path("tools/shared")).unwrap();
    commit(&hub);
    assert_eq!(changes(&hub), "");

    hub.write("../shared/a.lua", &tool("a", "", "1"));
    hub.write("tools/library/b.lua", &tool("b", "", "1"));
    assert!(changes(&hub).starts_with("+ tool a no longer needs `finance`\n+ tool b no longer needs `finance`\n"));
}

#[test]
fn a_link_that_is_absolute_or_leaves_the_repository_keeps_its_meaning() {
    let hub = TestHub::new(&[("shared/a.lua", &tool("a", "restricted = 'finance',", "1")), ("tools/.keep", "")]);
    hub.write("../elsewhere/b.lua", &tool("b", "", "1"));
    std::os::unix::fs::symlink(hub.path("shared"), hub.path("tools/absolute")).unwrap();
    std::os::unix::fs::symlink("../../elsewhere", hub.path("tools/outside")).unwrap();
    git(&hub, "init --quiet");
    commit(&hub);
    assert_eq!(changes(&hub), "");
    hub.write("shared/a.lua", &tool("a", "", "1"));
    assert_contains(&changes(&hub), "+ tool a no longer needs `finance`");
}
