//! When the built-in release hub is used, and copies of it.

use super::*;

#[test]
fn a_release_can_be_started_from_a_subfolder_of_a_repository_without_a_hub() {
    let repo = Repo::with_fix("v1.2.3", &[PACKAGE_JSON, ("src/a", "")]);
    let before = repo.state();
    let output = CommandOutput::of(repo.command("flow release").current_dir(repo.hub.path("../repo/src")));
    output
        .assert_exit_code(4)
        .assert_stderr_contains("  after: v1.2.3\n  files: package.json\n")
        .assert_stderr_contains("  version: v1.2.4\n  why: patch, since no commit is marked as a feature");
    assert_eq!(repo.state(), before);

    repo.run(&format!("approve {}", repo.last_approval_id())).assert_exit_code(0);
    assert_eq!(repo.sh("git describe"), "v1.2.4");
}

#[test]
fn runs_needs_a_hub_until_a_release_has_been_started() {
    let repo = Repo::with_fix("v1.2.3", &[]);
    assert_snapshot!(repo.run("runs"), @r"
    exit code: 2
    --- stderr
    error: there is no hub.lua in this folder or any above it
      help: name a hub's folder with --hub, or make one with `hubrun init DIR`
    ");
    repo.start_release("").assert_exit_code(4);
    assert_eq!(repo.last_run()["status"], "waiting");
}

#[test]
fn other_commands_do_not_use_the_built_in_hub() {
    let repo = Repo::with_fix("v1.2.3", &[]);
    repo.start_release("").assert_exit_code(4);
    for line in ["check", "mcp", "serve", "call bash command=true", "flow other"] {
        repo.run(line).assert_exit_code(2).assert_stderr_contains("there is no hub.lua");
    }
}

#[test]
fn outside_a_repository_the_error_says_where_to_run_a_release() {
    let repo = Repo::with_fix("v1.2.3", &[]);
    let output = CommandOutput::of(repo.command("flow release").current_dir(repo.hub.outside.path()));
    // The rest of the message is git's.
    output.assert_exit_code(2).assert_stderr_contains("to release a repository, run this in its work tree");
}

#[test]
fn in_a_hub_without_a_release_flow_the_error_says_how_to_get_one() {
    let hub = TestHub::new(&[]);
    assert_snapshot!(hub.run("flow release"), @r#"
    exit code: 3
    --- stderr
    error: there is no flow "release"
      help: the built-in one is used only where there is no hub; `hubrun init --template release DIR` writes a copy
    "#);
}

fn copy_lua_files(source: &str, hub: &TestHub) {
    let source = project().join(source);
    for file in files_under(&source) {
        if file.extension().is_some_and(|extension| extension == "lua") {
            let path = file.strip_prefix(&source).unwrap().to_str().unwrap();
            hub.write(path, &std::fs::read_to_string(&file).unwrap());
        }
    }
}

#[test]
fn a_run_of_the_first_release_hub_keeps_its_old_behaviour_after_an_upgrade() {
    let repo = Repo::new("v1.2.3", &[PACKAGE_JSON]);
    repo.commit("feat: lamps");
    copy_lua_files("tests/formats/release-1", &repo.hub);
    let run = repo.run("--hub ../desk flow release --json").assert_exit_code(4).json();

    copy_lua_files("hubs/release", &repo.hub);
    repo.hub.ok(&format!("approve {}", text(&run["approval"])));

    // The current hub would choose v1.3.0 for a feature.
    assert_eq!(repo.sh("git describe"), "v1.2.4");
    assert_eq!(repo.read("package.json"), "{ \"name\": \"lamp\", \"version\": \"1.2.4\" }\n");
}
