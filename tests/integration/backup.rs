//! `hubrun backup` and `restore`, and the databases of each format that was released.

use crate::support::*;

/// The hub that `tests/formats/` was made with, and its key.
fn hub() -> TestHub {
    let tools = std::fs::read_to_string(project().join("tests/formats/tools.lua")).unwrap();
    TestHub::new(&[("tools/all.lua", &tools)]).with_env("HUBRUN_KEY", "the key of tests/formats")
}

#[test]
fn a_restore_under_a_running_server_brings_state_back_and_sets_nothing_going() {
    let hub = hub();
    let server = Server::start(&hub, "");
    let [kept, leaked] = ["ana", "eve"].map(|name| hub.json(&format!("token create {name}")));
    _ = ["grant ben finance", "call count", "call capture_thought content=sofa"].map(|line| hub.ok(line));
    let (run, held) = (hub.json("flow ship"), hub.json("call refund"));
    hub.ok(&format!("approve {} --as ben", text(&held["approval"])));
    hub.ok("backup ../first.db");

    hub.approve_all();
    let show = format!("runs show {}", text(&run["id"]));
    eventually("the run is done", || hub.json(&show)["status"] == "done");
    let later = ["call refund", "call count", "revoke ben finance", &format!("token revoke {}", text(&leaked["id"]))];
    _ = later.map(|line| hub.ok(line));
    let restored = hub.json("restore ../first.db");
    assert_eq!((&restored["approvals_voided"], &restored["runs_stopped"]), (&json!(2), &json!(1)));

    assert_eq!(server.post("/api/tools/count", text(&kept["token"]), &json!({})).json()["value"], 2);
    assert_eq!(server.get("/api/tools", text(&leaked["token"])).status, 401);
    assert_eq!(hub.json("approvals"), json!([]));
    hub.run(&format!("approve {} --as ben", text(&run["approval"]))).assert_exit_code(3).assert_stderr_contains("void");
    assert_contains(&hub.json(&show)["error"], "restored from a backup");
    assert_contains(&hub.ok("people"), "finance");
    assert_contains(&hub.ok("call search_thoughts query=sofa"), "sofa");
    assert_eq!(column(&hub.json("audit --tool refund"), "outcome"), ["ok", "held"]);
    hub.run("call refund").assert_exit_code(4);

    hub.ok(&format!("restore {}", text(&restored["previous"])));
    assert_eq!(hub.json(&show)["status"], "done");
}

#[test]
fn what_is_not_a_whole_backup_of_a_known_format_is_refused_and_left_alone() {
    let hub = hub();
    _ = ["call count", "backup good.db", "backup good.db", "backup newer.db"].map(|line| hub.ok(line));
    rusqlite::Connection::open(hub.path("newer.db")).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let (newer, good) = ["newer.db", "good.db"].map(|name| std::fs::read(hub.path(name)).unwrap()).into();
    std::fs::write(hub.path("cut.db"), &good[..good.len() / 2]).unwrap();
    hub.run("restore newer.db").assert_exit_code(2).assert_stderr_contains("newer hubrun");
    for other in ["hub.lua", "cut.db", "missing.db", "tools"] {
        hub.run(&format!("restore {other}")).assert_exit_code(2).assert_stderr_contains(other);
    }
    for taken in ["hub.lua", "newer.db", ".hubrun/hub.db"] {
        hub.run(&format!("backup {taken}")).assert_exit_code(2).assert_stderr_contains("not a backup");
    }
    TestHub::new(&[])
        .run(&format!("backup {}", hub.path("good.db").display()))
        .assert_exit_code(2)
        .assert_stderr_contains("the hub has none");
    assert_eq!(hub.ok("call count"), "2");

    std::fs::copy(hub.path("newer.db"), hub.path(".hubrun/hub.db")).unwrap();
    _ = ["call count", "restore good.db", "backup more.db"]
        .map(|line| hub.run(line).assert_exit_code(2).assert_stderr_contains("newer hubrun"));
    assert!([".hubrun/hub.db", "newer.db"].iter().all(|name| std::fs::read(hub.path(name)).unwrap() == newer));

    hub.write(".hubrun/hub.db", &"damaged ".repeat(1000));
    assert_contains(&hub.run("doctor").assert_exit_code(1).stdout, "hubrun restore");
    hub.write("tools/broken.lua", "tool");
    _ = ["restore good.db", "backup more.db"].map(|line| hub.ok(line));
    std::fs::remove_file(hub.path("tools/broken.lua")).unwrap();
    assert_eq!(hub.ok("call count"), "2");
}

#[tokio::test(flavor = "multi_thread")]
async fn closing_a_hub_closes_its_database_while_clones_of_it_live() {
    let hub = hub();
    let opened = hubrun::Hub::open(&hub.root).await.unwrap();
    opened.watch();
    opened.call(&hubrun::Caller::new("ana", "api"), "count", json!({})).await.unwrap();
    assert!(hub.path(".hubrun/hub.db-wal").exists());
    opened.close().await;
    assert!(!hub.path(".hubrun/hub.db-wal").exists());
}

#[test]
fn no_command_leaves_the_write_ahead_log_behind() {
    let hub = hub();
    for line in ["call count", "flow ship", "check", "types", "test", "runs", "token create ana --agent none", "mcp"] {
        hub.run(line);
        assert!(!hub.path(".hubrun/hub.db-wal").exists(), "after `{line}`");
    }
}

#[test]
fn a_database_of_format_1_opens_whole() {
    let hub = hub();
    hub.write(".hubrun/.gitignore", "*");
    std::fs::copy(project().join("tests/formats/1.db"), hub.path(".hubrun/hub.db")).unwrap();
    assert_eq!(hub.ok("call count"), "2");
    assert_eq!(hub.ok("call recall"), "21");
    assert_eq!(hub.json("people")[1], json!({ "name": "ben", "permissions": ["finance"], "tokens": [] }));
    assert_eq!(column(&hub.json("token list"), "name"), ["ana"]);
    assert_eq!(column(&hub.json("audit --tool count"), "caller"), ["local", "ana"]);
    assert_contains(&hub.ok("call search_thoughts query=sofa --as ana"), "a green sofa");

    // The waiting run goes on with the scripts that it stored.
    hub.write("tools/all.lua", "flow 'ship' { description = 'd', run = function() end }");
    hub.approve_all();
    assert_eq!(hub.json("runs")[0]["value"], "shipped 1 from before");
}
