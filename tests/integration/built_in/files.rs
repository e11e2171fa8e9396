//! The tools that read, search and write files, and `bash`.

use super::{value, without_locations};
use crate::support::*;

/// `data/` is outside the folders that may be read by default, and `workspace/link` leads to it.
fn hub_with_files() -> TestHub {
    let hub = TestHub::new(&[
        ("workspace/a.txt", "\u{feff}one\r\ntwo\r\nthree\r\n"),
        ("raw_data/deep/b.csv", "two"),
        ("raw_data/.env", "two=2"),
        ("data/c.txt", "two"),
    ]);
    std::os::unix::fs::symlink(hub.path("data"), hub.path("workspace/link")).unwrap();
    hub
}

fn hub_with_awkward_files() -> TestHub {
    let hub = TestHub::new(&[
        ("hub.lua", "hub 'desk' { limits = { result = '1KB' } }"),
        ("workspace/r[1].csv", "lamp"),
        ("workspace/large.log", &"lamp\n".repeat(1000)),
    ]);
    std::fs::write(hub.path("workspace/latin.csv"), b"Caf\xe9\nlamp").unwrap();
    hub
}

fn hub_with_write_permission() -> TestHub {
    let hub = TestHub::new(&[("workspace/a.txt", "a\r\nb\r\nb%")]);
    hub.ok("grant local write");
    hub
}

fn hub_with_shell_permission() -> TestHub {
    let hub = TestHub::new(&[(".env", "PIN=hidden-pin"), ("knowledge/a.md", "known")]);
    hub.ok("grant local shell");
    hub
}

#[test]
fn read_file_reads_in_pages() {
    let hub = hub_with_files();
    assert_eq!(
        value(&hub, "read_file", json!({ "path": "workspace/a.txt", "limit": 2 })),
        "one\ntwo\n[lines 1 to 2 of 3; continue with offset=3]"
    );
    assert_eq!(hub.ok("call read_file path=workspace/a.txt offset=3"), "three");
}

#[test]
fn read_file_refuses_secrets_and_files_outside_its_folders() {
    let hub = hub_with_files();
    let errors = ["data/c.txt", "workspace/link/c.txt", "workspace/../hub.lua", "raw_data/.env"]
        .map(|path| format!("{path}: {}", hub.run(&format!("call read_file path={path}")).assert_exit_code(3).stderr));
    assert_snapshot!(without_locations(errors.concat()), @r"
    data/c.txt: error: data/c.txt is outside the folders to read: knowledge, raw_data, skills, workspace
      help: to allow it, add its folder to the hub's `files.read`
    workspace/link/c.txt: error: workspace/link/c.txt is outside the folders to read: knowledge, raw_data, skills, workspace
      help: to allow it, add its folder to the hub's `files.read`
    workspace/../hub.lua: error: workspace/../hub.lua is outside the folders to read: knowledge, raw_data, skills, workspace
      help: to allow it, add its folder to the hub's `files.read`
    raw_data/.env: error: raw_data/.env may contain secrets, so no script can touch it
    ");
}

#[test]
fn list_files_lists_only_what_may_be_read() {
    assert_eq!(hub_with_files().ok("call list_files"), "raw_data/deep/b.csv\nworkspace/a.txt");
}

#[test]
fn list_files_matches_a_glob_whatever_its_case() {
    assert_eq!(hub_with_files().ok("call list_files glob=*.CSV"), "raw_data/deep/b.csv");
}

#[test]
fn grep_files_matches_whole_lines_of_a_crlf_file_in_the_given_folder() {
    assert_eq!(hub_with_files().ok("call grep_files pattern=^two$ path=workspace"), "workspace/a.txt:2:two");
}

#[test]
fn grep_files_skips_secrets_and_restricted_files_even_if_the_whole_hub_may_be_read() {
    let hub = hub_with_files();
    hub.write("hub.lua", "hub 'desk' { files = { read = { '.' } } }");
    hub.write("restricted/notes.txt", "two");
    assert_eq!(
        hub.ok("call grep_files pattern=two"),
        "data/c.txt:1:two\nraw_data/deep/b.csv:1:two\nworkspace/a.txt:2:two\nworkspace/link/c.txt:1:two"
    );
}

#[test]
fn grep_files_finds_a_file_whose_name_looks_like_a_glob() {
    let hub = hub_with_awkward_files();
    assert_eq!(hub.ok("call grep_files pattern=lamp path=workspace/r[1].csv"), "workspace/r[1].csv:1:lamp");
}

#[test]
fn grep_files_searches_a_file_that_is_not_utf8() {
    let hub = hub_with_awkward_files();
    assert_eq!(hub.ok("call grep_files pattern=lamp path=latin.csv"), "workspace/latin.csv:2:lamp");
}

#[test]
fn grep_files_says_when_a_file_is_too_large_to_search() {
    assert_snapshot!(hub_with_awkward_files().ok("call grep_files pattern=lamp path=*.log"), @"workspace/large.log:0:[not searched: workspace/large.log is over 1 KB]");
}

#[test]
fn grep_files_says_when_its_path_matches_no_file() {
    assert_snapshot!(hub_with_awkward_files().ok("call grep_files pattern=lamp path=missing"), @"There is no readable file at missing.");
}

#[test]
fn write_file_needs_the_write_permission() {
    assert_snapshot!(hub_with_files().run("call write_file path=workspace/x content=1"), @r#"
    exit code: 3
    --- stderr
    error: "write_file" is restricted: local does not have `write`
      help: to allow it, run `hubrun grant local write`
    "#);
}

#[test]
fn write_file_refuses_a_folder_that_is_read_only() {
    let output = hub_with_write_permission().run("call write_file path=knowledge/x content=1");
    assert_snapshot!(without_locations(output), @r"
    exit code: 3
    --- stderr
    error: knowledge/x is outside the folders to write: workspace
      help: to allow it, add its folder to the hub's `files.write`
    ");
}

#[test]
fn edit_file_refuses_text_that_appears_twice() {
    let hub = hub_with_write_permission();
    let output = hub.run("call edit_file path=workspace/a.txt old=b new=c");
    assert_snapshot!(without_locations(output), @r"
    exit code: 1
    --- stderr
    error: `old` appears 2 times in workspace/a.txt; give more of the text around it
    ");
    assert_eq!(hub.read("workspace/a.txt"), "a\r\nb\r\nb%");
}

#[test]
fn edit_file_replaces_text_literally_and_keeps_crlf() {
    let hub = hub_with_write_permission();
    value(&hub, "edit_file", json!({ "path": "workspace/a.txt", "old": "a\nb", "new": "%1\nc" }));
    assert_eq!(hub.read("workspace/a.txt"), "%1\r\nc\r\nb%");
}

#[test]
fn bash_reads_knowledge_and_writes_to_the_workspace() {
    let hub = hub_with_shell_permission();
    assert_eq!(value(&hub, "bash", json!({ "command": "cat ../knowledge/a.md | tee copy" })), "known");
    assert_eq!(hub.read("workspace/copy"), "known");
}

#[test]
fn bash_does_not_get_the_hubs_variables() {
    assert_eq!(value(&hub_with_shell_permission(), "bash", json!({ "command": "echo PIN=$PIN" })), "PIN=");
}

#[test]
fn bash_cannot_read_secrets_or_write_outside_the_workspace() {
    let hub = hub_with_shell_permission();
    for command in ["cat ../.env", "echo x > ../hub.lua", "echo x > ../knowledge/a.md"] {
        assert_contains(&hub.call("bash", &json!({ "command": command }))["error"], "Permission denied");
    }
}
