//! The ways in which a file can change, all of which cause a reload.

use std::fs;
use std::os::unix::fs::symlink;
use std::time::{Duration, Instant};

use super::{hub_with_dependencies, wait_for_result, x_returning};
use crate::support::*;

fn git(hub: &TestHub, line: &str) {
    let mut command = hub.program("git");
    command.args(["-c", "user.name=T", "-c", "user.email=t@example.com"]).args(line.split(' '));
    CommandOutput::of(&mut command).assert_exit_code(0);
}

#[test]
fn a_new_tool_is_announced_to_clients_of_both_protocol_versions() {
    let hub = TestHub::new(&[]);
    let clients = [McpClient::new(&hub, ""), McpClient::stateless(&hub)];
    hub.write("tools/new/folder/x.lua", &x_returning("new"));
    for mut client in clients {
        client.notification("notifications/tools/list_changed");
        assert_eq!(client.names(), ["x"]);
    }
}

/// One server sees all the saves, because the file must still be watched after each time that it is replaced.
#[test]
fn a_file_stays_watched_however_it_is_saved() {
    let hub = TestHub::new(&[("tools/x.lua", &x_returning("first"))]);
    let mut client = McpClient::new(&hub, "");
    hub.write("tools/x.lua", &x_returning("in place"));
    wait_for_result(&mut client, "x", "in place");

    hub.write("tools/.x.tmp", &x_returning("renamed over"));
    fs::rename(hub.path("tools/.x.tmp"), hub.path("tools/x.lua")).unwrap();
    wait_for_result(&mut client, "x", "renamed over");

    hub.write("../elsewhere/x.lua", &x_returning("linked"));
    fs::remove_file(hub.path("tools/x.lua")).unwrap();
    symlink("../../elsewhere/x.lua", hub.path("tools/x.lua")).unwrap();
    wait_for_result(&mut client, "x", "linked");

    hub.write("../elsewhere/x.lua", &x_returning("through the link"));
    wait_for_result(&mut client, "x", "through the link");

    fs::remove_dir_all(hub.path("tools")).unwrap();
    client.until("x", "there is no tool");
}

#[test]
fn a_folder_that_git_replaces_is_reloaded_and_stays_watched() {
    let hub = TestHub::new(&[("tools/a/x.lua", &x_returning("one"))]);
    for line in ["init -q", "add .", "commit -qm one", "tag one", "rm -qr tools"] {
        git(&hub, line);
    }
    hub.write("tools/b/x.lua", &x_returning("two"));
    git(&hub, "add .");
    git(&hub, "commit -qm two");

    let mut client = McpClient::new(&hub, "");
    git(&hub, "checkout -q one");
    wait_for_result(&mut client, "x", "one");
    hub.write("tools/a/x.lua", &x_returning("three"));
    wait_for_result(&mut client, "x", "three");
}

#[test]
fn a_tool_is_reloaded_when_its_module_file_or_variable_changes() {
    let hub = hub_with_dependencies();
    let mut client = McpClient::new(&hub, "");
    hub.write("lib/m.lua", "return 'm2'");
    wait_for_result(&mut client, "x", "m2n1a1");
    hub.write("tools/note.md", "n2");
    wait_for_result(&mut client, "x", "m2n2a1");
    hub.write(".env", "A=a2");
    wait_for_result(&mut client, "x", "m2n2a2");
}

#[test]
fn a_file_that_does_not_depend_on_a_change_is_not_loaded_again() {
    let hub = hub_with_dependencies();
    let mut client = McpClient::new(&hub, "");
    hub.write("lib/m.lua", "return 'm2'");
    hub.write("tools/note.md", "n2");
    wait_for_result(&mut client, "x", "m2n2a1");
    assert_eq!(client.process.log().matches("y loads").count(), 1);
}

/// Some editors save by renaming the old file away and then writing a new one.
#[test]
fn a_file_that_is_renamed_away_counts_as_deleted_only_after_a_delay() {
    let hub = TestHub::new(&[("tools/x.lua", &x_returning("old"))]);
    let mut client = McpClient::new(&hub, "");
    let began = Instant::now();
    fs::rename(hub.path("tools/x.lua"), hub.path("tools/x.lua~")).unwrap();
    eventually("the tool is removed", || client.text("x") != "old");
    let delay = began.elapsed();
    assert!(delay >= Duration::from_millis(300), "the tool was removed after only {delay:?}");
    assert_snapshot!(client.text("x"), @r#"there is no tool "x""#);
}

#[test]
fn a_link_to_the_hub_is_followed_when_its_target_changes() {
    let mut hub = TestHub::new(&[
        ("tools/x.lua", &x_returning("one")),
        ("../two/hub.lua", "hub 'desk'"),
        ("../two/tools/x.lua", &x_returning("two")),
    ]);
    let current = hub.outside.path().join("current");
    symlink("desk", &current).unwrap();
    hub.root = current.clone();
    let mut client = McpClient::new(&hub, "");
    assert_eq!(client.text("x"), "one");

    let next = hub.outside.path().join("next");
    symlink("two", &next).unwrap();
    fs::rename(next, current).unwrap();
    wait_for_result(&mut client, "x", "two");

    hub.write("tools/x.lua", &x_returning("edited"));
    wait_for_result(&mut client, "x", "edited");
    assert_eq!(column(&hub.json("audit --limit 1"), "tool"), ["x"], "commands must still see the server's state");
}
