//! `hubrun key rotate`.

use super::{PASSWORD, SECRET, hub_with_secrets};
use crate::support::*;

const NEW_KEY: &str = "the second key, long enough";
const THIRD_KEY: &str = "the third key, long enough";
const MORE_SCRIPTS: &str = r#"
tool "kept_length" { description = "d", run = function(_, ctx) return #ctx.store.get("kept")[1] end }
flow "child" { description = "d", params = { text = t.string() }, run = function(args, job)
  job.step("count", function(ctx) ctx.store.add "children" end)
  job.approve("go", { by = "p" })
  return args.text
end }
flow "parent" { description = "d", uses = { flows = { "child" }, secrets = { "TOKEN" } }, run = function(_, job)
  return #job.flow("child", { text = job.step("fetch", function(ctx) return ctx.secrets.TOKEN end) })
end }"#;

/// It has a stored secret, a waiting run and a pending approval, each with a secret in it.
fn busy_hub() -> TestHub {
    let hub = hub_with_secrets();
    hub.write("tools/b.lua", MORE_SCRIPTS);
    hub.ok("call leaky");
    hub.run(&format!("flow carries password={PASSWORD}")).assert_exit_code(4);
    hub.run(&format!("call guarded text={SECRET}")).assert_exit_code(4);
    hub
}

fn rotate(hub: &TestHub, key: &str) -> CommandOutput {
    CommandOutput::of(hub.command("key rotate --json").env("HUBRUN_NEW_KEY", key))
}

fn rotated(hub: TestHub, key: &str) -> TestHub {
    rotate(&hub, key).assert_exit_code(0);
    hub.with_env("HUBRUN_KEY", key)
}

#[track_caller]
fn assert_nothing_is_lost(hub: &TestHub) {
    assert_eq!(hub.ok("call kept_length"), SECRET.len().to_string());
    hub.approve_all();
    assert_eq!(hub.ok(&format!("call guarded text={SECRET}")), SECRET.len().to_string());
    hub.approve_all();
    assert_eq!(hub.json("runs")[0]["value"][0], SECRET.len() + PASSWORD.len());
}

#[test]
fn values_runs_and_pending_approvals_survive_two_rotations() {
    let hub = rotated(rotated(busy_hub(), NEW_KEY), THIRD_KEY);
    assert_nothing_is_lost(&hub);
    assert_eq!(hub.json("audit --tool hubrun:key-rotate").as_array().unwrap().len(), 2);
    assert!(!hub.stored_text().contains(THIRD_KEY));
}

#[test]
fn a_child_run_with_a_secret_argument_is_not_started_again() {
    let hub = hub_with_secrets();
    hub.write("tools/b.lua", MORE_SCRIPTS);
    hub.run("flow parent").assert_exit_code(4);
    let hub = rotated(hub, NEW_KEY);
    hub.approve_all();
    assert_eq!(column(&hub.json("runs"), "status"), ["done", "done"]);
    assert_eq!(hub.select("SELECT value FROM kept_values WHERE key = 'children'"), "1");
}

#[test]
fn the_old_key_opens_nothing_afterwards() {
    let hub = busy_hub();
    assert_eq!(rotate(&hub, NEW_KEY).json(), json!({ "rotated": true, "reencrypted": 3, "unreadable": 0 }));
    for command in ["call kept_length", "call leaky"] {
        hub.run(command).assert_exit_code(1).assert_stderr_contains("the key is not the one");
    }
    assert_eq!(rotate(&hub, NEW_KEY).json(), json!({ "rotated": false, "reencrypted": 0, "unreadable": 0 }));
}

#[test]
fn a_kill_at_any_point_loses_nothing() {
    let hub = busy_hub();
    let mut kills = 0;
    loop {
        let mut command = hub.command("key rotate");
        let output =
            CommandOutput::of(command.env("HUBRUN_NEW_KEY", NEW_KEY).env("HUBRUN_CRASH_AT", (kills + 1).to_string()));
        if output.code.is_some() {
            assert_contains(&output.stdout, "the hub already has the new key");
            break;
        }
        kills += 1;
        let with_new_key = CommandOutput::of(hub.command("call kept_length").env("HUBRUN_KEY", NEW_KEY));
        let working = [hub.run("call kept_length"), with_new_key].into_iter().filter(|output| output.code == Some(0));
        assert_eq!(working.count(), 1, "after the kill at point {kills}");
    }
    assert!(kills >= 4, "{kills}");
    assert_nothing_is_lost(&hub.with_env("HUBRUN_KEY", NEW_KEY));
}

#[test]
fn the_key_file_is_not_changed() {
    let _sqlite = sqlite_only();
    let hub = busy_hub();
    let read = || std::fs::read(hub.outside.path().join(".config/hubrun/key")).unwrap();
    let before = read();
    rotate(&hub, NEW_KEY).assert_exit_code(0);
    assert_eq!(read(), before);
}

#[test]
fn a_rotation_that_is_refused_changes_nothing() {
    let hub = busy_hub();
    hub.run("key rotate").assert_exit_code(2).assert_stderr_contains("HUBRUN_NEW_KEY is not set");
    rotate(&hub, "short").assert_exit_code(2).assert_stderr_contains("HUBRUN_NEW_KEY has under 16 characters");
    CommandOutput::of(hub.command("key rotate").env("HUBRUN_KEY", THIRD_KEY).env("HUBRUN_NEW_KEY", NEW_KEY))
        .assert_exit_code(1)
        .assert_stderr_contains("the key is not the one");
    let server = Server::start(&hub, "");
    rotate(&hub, NEW_KEY).assert_exit_code(2).assert_stderr_contains("the hub is in use");
    drop(server);
    assert_eq!(hub.ok("call kept_length"), SECRET.len().to_string());
}

#[test]
fn a_backup_from_before_is_restored_by_rotating_back() {
    let first_key = "the first key, long enough";
    let hub = rotated(busy_hub(), first_key);
    hub.ok("backup ../old.db");
    let hub = rotated(hub, NEW_KEY);
    if !hub.is_on_postgres() {
        hub.ok("backup ../new.db");
        hub.run("restore ../old.db").assert_stderr_contains("will need the key that the backup was made with");
        hub.ok("restore ../new.db");
    }
    let hub = rotated(hub, first_key);
    hub.ok("restore ../old.db");
    assert_eq!(rotated(hub, NEW_KEY).ok("call kept_length"), SECRET.len().to_string());
}

#[test]
fn doctor_says_that_a_key_in_the_env_file_is_not_read() {
    let _sqlite = sqlite_only();
    let hub = TestHub::new(&[(".env", &format!("HUBRUN_KEY={NEW_KEY}"))]);
    assert_contains(&hub.ok("doctor"), "HUBRUN_KEY is not read from .env");
}
