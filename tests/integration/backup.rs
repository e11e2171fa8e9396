//! `hubrun backup` and `restore`, and the databases of each released format.

use std::fs;

use crate::support::*;

/// The hub that `tests/formats/` was made with, and its key.
fn formats_hub() -> TestHub {
    let tools = fs::read_to_string(project().join("tests/formats/tools.lua")).unwrap();
    TestHub::new(&[("tools/all.lua", &tools)]).with_env("HUBRUN_KEY", "the key of tests/formats")
}

/// `count` has been called once, and `good.db` is a backup from after that call.
fn backed_up_hub() -> TestHub {
    let hub = formats_hub();
    hub.ok("call count");
    hub.ok("backup good.db");
    hub
}

/// Creates `newer.db`, a backup in a format from the future, and returns its content.
fn create_newer_backup(hub: &TestHub) -> Vec<u8> {
    hub.ok("backup newer.db");
    rusqlite::Connection::open(hub.path("newer.db")).unwrap().pragma_update(None, "user_version", 99).unwrap();
    fs::read(hub.path("newer.db")).unwrap()
}

#[track_caller]
fn assert_unchanged(hub: &TestHub, path: &str, content: &[u8]) {
    assert!(fs::read(hub.path(path)).unwrap() == content, "{path} has changed");
}

#[test]
fn a_running_server_uses_the_restored_state() {
    let hub = formats_hub();
    let server = Server::start(&hub, "");
    let token = hub.ok("token create ana");
    hub.ok("call count");
    hub.ok("call capture_thought content=sofa");
    hub.ok("backup ../first.db");
    assert_eq!(hub.ok("call count"), "2");

    hub.ok("restore ../first.db");
    assert_eq!(server.post("/api/tools/count", &token, &json!({})).json()["value"], 2);
    assert_contains(&hub.ok("call search_thoughts query=sofa"), "sofa");
}

#[test]
fn a_restore_brings_back_revoked_permissions() {
    let hub = formats_hub();
    hub.ok("grant ben finance");
    hub.ok("backup ../first.db");
    hub.ok("revoke ben finance");
    hub.ok("restore ../first.db");
    assert_snapshot!(hub.ok("people"), @r"
    NAME  PERMISSIONS  TOKENS
    ben   finance
    ");
}

#[test]
fn a_restore_does_not_bring_back_a_revoked_token() {
    let hub = formats_hub();
    let server = Server::start(&hub, "");
    let leaked = hub.json("token create eve");
    hub.ok("backup ../first.db");
    hub.ok(&format!("token revoke {}", text(&leaked["id"])));
    hub.ok("restore ../first.db");
    let response = server.get("/api/tools", text(&leaked["token"]));
    assert_eq!(response.status, 401);
    assert_snapshot!(text(&response.json()["error"]), @r"
    the token is wrong, revoked or expired
      help: create one with `hubrun token create NAME`, and send it as `Authorization: Bearer TOKEN`
    ");
}

/// The backup has an approved refund and a waiting run. Both finish before it is restored.
#[test]
fn a_restore_does_not_repeat_work_that_finished_after_the_backup() {
    let hub = formats_hub();
    let _server = Server::start(&hub, "");
    hub.ok("grant ben finance");
    let run = hub.json("flow ship");
    let show_run = format!("runs show {}", text(&run["id"]));
    let refund = hub.json("call refund");
    hub.ok(&format!("approve {} --as ben", text(&refund["approval"])));
    hub.ok("backup ../first.db");

    hub.approve_all();
    eventually("the run is done", || hub.json(&show_run)["status"] == "done");
    hub.ok("call refund");

    let restored = hub.json("restore ../first.db");
    assert_eq!(restored["approvals_voided"], 2);
    assert_eq!(restored["runs_stopped"], 1);
    assert_eq!(hub.json("approvals"), json!([]));
    hub.run(&format!("approve {} --as ben", text(&run["approval"])))
        .assert_exit_code(3)
        .assert_stderr_contains("or a backup was restored");
    assert_contains(
        &hub.json(&show_run)["error"],
        "the run was restored from a backup, and may have gone further since",
    );

    // The audit log still shows the refund, and another refund needs another approval.
    assert_eq!(column(&hub.json("audit --tool refund"), "outcome"), ["ok", "held"]);
    hub.run("call refund").assert_exit_code(4);
}

#[test]
fn a_restore_can_be_undone() {
    let hub = formats_hub();
    let _server = Server::start(&hub, "");
    hub.ok("grant ben finance");
    let show_run = format!("runs show {}", text(&hub.json("flow ship")["id"]));
    hub.ok("backup ../first.db");
    hub.approve_all();
    eventually("the run is done", || hub.json(&show_run)["status"] == "done");

    let restored = hub.json("restore ../first.db");
    assert_ne!(hub.json(&show_run)["status"], "done");
    hub.ok(&format!("restore {}", text(&restored["previous"])));
    assert_eq!(hub.json(&show_run)["status"], "done");
}

#[test]
fn a_backup_can_replace_an_earlier_backup() {
    let hub = backed_up_hub();
    hub.ok("call count");
    hub.ok("backup good.db");
    hub.ok("restore good.db");
    assert_eq!(hub.ok("call count"), "3");
}

#[test]
fn restore_refuses_a_backup_in_a_newer_format() {
    let hub = backed_up_hub();
    let newer = create_newer_backup(&hub);
    // The help line after it names the current format, which changes between releases.
    let output = hub.run("restore newer.db").assert_exit_code(2);
    assert_snapshot!(output.stderr.lines().next().unwrap(), @"error: newer.db: the hub's database has format 99, from a newer hubrun");
    assert_unchanged(&hub, "newer.db", &newer);
    assert_eq!(hub.ok("call count"), "2");
}

#[test]
fn restore_refuses_what_is_not_a_complete_backup() {
    let hub = backed_up_hub();
    let good = fs::read(hub.path("good.db")).unwrap();
    fs::write(hub.path("truncated.db"), &good[..good.len() / 2]).unwrap();
    let mut errors = String::new();
    for path in ["hub.lua", "truncated.db", "missing.db", "tools"] {
        errors += &hub.run(&format!("restore {path}")).assert_exit_code(2).assert_stderr_contains(path).stderr;
    }
    assert_snapshot!(redact(&errors), @r"
    error: hub.lua is not a backup of a hub
    error: truncated.db is not a backup of a hub
    error: cannot read missing.db: No such file or directory (os error 2)
    error: tools is not a backup of a hub
    ");
    assert_eq!(hub.ok("call count"), "2");
}

#[test]
fn backup_does_not_overwrite_a_file_that_is_not_a_backup() {
    let _sqlite = sqlite_only();
    let hub = backed_up_hub();
    let newer = create_newer_backup(&hub);
    let mut errors = String::new();
    for path in ["hub.lua", "newer.db", ".hubrun/hub.db"] {
        errors += &hub.run(&format!("backup {path}")).assert_exit_code(2).stderr;
    }
    assert_snapshot!(redact(&errors), @r"
    error: hub.lua exists, and is not a backup
      help: name a new file
    error: newer.db exists, and is not a backup
      help: name a new file
    error: .hubrun/hub.db is a hub's own database, not a backup
      help: name a new file
    ");
    assert_unchanged(&hub, "newer.db", &newer);
    assert_eq!(hub.ok("call count"), "2");
}

#[test]
fn a_hub_without_state_does_not_overwrite_a_backup_that_has_state() {
    let hub = backed_up_hub();
    let good = fs::read(hub.path("good.db")).unwrap();
    let empty_hub = TestHub::new(&[]);
    assert_snapshot!(empty_hub.run(&format!("backup {}", hub.path("good.db").display())), @r"
    exit code: 2
    --- stderr
    error: [tmp]/desk/good.db contains state, and the hub has none
      help: name a new file
    ");
    assert_unchanged(&hub, "good.db", &good);
}

#[test]
fn a_database_in_a_newer_format_is_refused_and_left_unchanged() {
    let _sqlite = sqlite_only();
    let hub = backed_up_hub();
    let newer = create_newer_backup(&hub);
    fs::write(hub.path(".hubrun/hub.db"), &newer).unwrap();
    for command in ["call count", "restore good.db", "backup more.db"] {
        hub.run(command).assert_exit_code(2).assert_stderr_contains("newer hubrun");
    }
    assert_unchanged(&hub, ".hubrun/hub.db", &newer);
}

fn hub_with_a_damaged_database() -> TestHub {
    let hub = backed_up_hub();
    hub.write(".hubrun/hub.db", &"damaged ".repeat(1000));
    hub
}

#[test]
fn doctor_suggests_restoring_a_damaged_database() {
    let _sqlite = sqlite_only();
    let report = hub_with_a_damaged_database().run("doctor").assert_exit_code(1).stdout;
    // The checks before this one depend on the machine.
    let start = report.find("failed  database").expect(&report);
    assert_snapshot!(redact(&report[start..]), @r"
    failed  database    .hubrun/hub.db: the hub's database cannot be used: file is not a database
                          help: `hubrun restore FILE` replaces it with a backup
    ");
}

#[test]
fn a_damaged_database_can_be_restored_even_when_a_script_does_not_load() {
    let _sqlite = sqlite_only();
    let hub = hub_with_a_damaged_database();
    hub.write("tools/broken.lua", "tool");
    hub.ok("restore good.db");
    hub.ok("backup more.db");
    fs::remove_file(hub.path("tools/broken.lua")).unwrap();
    assert_eq!(hub.ok("call count"), "2");
}

#[tokio::test(flavor = "multi_thread")]
async fn closing_a_hub_closes_its_database_even_while_clones_exist() {
    let _sqlite = sqlite_only();
    let hub = formats_hub();
    let embedded = hubrun::Hub::open(&hub.root).await.unwrap();
    embedded.watch();
    embedded.call(&hubrun::Caller::new("ana", "api"), "count", json!({})).await.unwrap();
    assert!(hub.path(".hubrun/hub.db-wal").exists());
    embedded.close().await;
    assert!(!hub.path(".hubrun/hub.db-wal").exists());
}

#[test]
fn no_command_leaves_the_write_ahead_log_behind() {
    let _sqlite = sqlite_only();
    let hub = formats_hub();
    let commands =
        ["call count", "flow ship", "check", "types", "test", "runs", "token create ana --agent none", "mcp"];
    for command in commands {
        hub.run(command);
        assert!(!hub.path(".hubrun/hub.db-wal").exists(), "after `{command}`");
    }
}

const FORMATS: [u32; 2] = [1, 2];

fn with_database_in_format(format: u32) -> TestHub {
    let hub = formats_hub();
    hub.write(".hubrun/.gitignore", "*");
    fs::copy(project().join(format!("tests/formats/{format}.db")), hub.path(".hubrun/hub.db")).unwrap();
    hub
}

fn hub_in_format(format: u32) -> TestHub {
    let hub = with_database_in_format(format);
    hub.migrate();
    hub
}

#[test]
fn each_format_keeps_stored_values_and_secrets() {
    for hub in FORMATS.map(hub_in_format) {
        assert_eq!(hub.ok("call count"), "2");
        assert_eq!(hub.ok("call recall"), "21");
    }
}

#[test]
fn each_formats_key_can_be_rotated() {
    for hub in FORMATS.map(hub_in_format) {
        let hub = hub.with_env("HUBRUN_NEW_KEY", "another key, long enough");
        hub.ok("key rotate");
        assert_eq!(hub.with_env("HUBRUN_KEY", "another key, long enough").ok("call recall"), "21");
    }
}

#[test]
fn each_format_keeps_permissions_and_tokens() {
    for hub in FORMATS.map(hub_in_format) {
        assert_eq!(hub.json("people")[1], json!({ "name": "ben", "permissions": ["finance"], "tokens": [] }));
        assert_eq!(column(&hub.json("token list"), "name"), ["ana"]);
    }
}

#[test]
fn each_format_keeps_the_audit_log() {
    for hub in FORMATS.map(hub_in_format) {
        hub.ok("call count");
        assert_eq!(column(&hub.json("audit --tool count"), "caller"), ["local", "ana"]);
    }
}

#[test]
fn the_usage_in_format_1s_audit_log_is_reported() {
    let _sqlite = sqlite_only();
    let hub = with_database_in_format(1);
    let insert = "INSERT INTO audit (id, time, caller, surface, tool, args, outcome, duration_ms)
                  VALUES (?1, 1, 'ana', 'cli', 'hubrun:usage', ?1, 'ok', 0)";
    for args in [r#"{"model":"openai/m","input_tokens":20,"output_tokens":4}"#, r#"{"model":"open… [cut"#] {
        hub.sqlite().execute(insert, [args]).unwrap();
    }
    assert_eq!(hub.json("usage --by model"), json!([{ "name": "openai/m", "input_tokens": 20, "output_tokens": 4 }]));
}

#[test]
fn each_format_keeps_memories() {
    for hub in FORMATS.map(hub_in_format) {
        assert_contains(&hub.ok("call search_thoughts query=sofa --as ana"), "a green sofa");
    }
}

#[test]
fn a_waiting_run_in_each_format_resumes_with_the_scripts_that_it_stored() {
    for hub in FORMATS.map(hub_in_format) {
        hub.write("tools/all.lua", "flow 'ship' { description = 'd', run = function() end }");
        hub.approve_all();
        assert_eq!(hub.json("runs")[0]["value"], "shipped 1 from before");
    }
}

#[test]
fn format_2_keeps_a_waiting_run_whose_approval_is_under_an_earlier_key() {
    let hub = hub_in_format(2);
    hub.approve_all();
    assert_eq!(hub.json("runs --flow unlock")[0]["value"], 21);
}
