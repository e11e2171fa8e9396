//! `hubrun backup` and `restore`, and the databases of each format that was released.

use crate::support::*;

/// The hub that `tests/formats/` was made with, and its key.
fn desk() -> Desk {
    let tools = std::fs::read_to_string(project().join("tests/formats/tools.lua")).unwrap();
    Desk::new(&[("tools/all.lua", &tools)]).with_env("HUBRUN_KEY", "the key of tests/formats")
}

#[test]
fn a_restore_under_a_running_server_brings_state_back_and_sets_nothing_going() {
    let desk = desk();
    let server = Server::start(&desk, "");
    let [kept, leaked] = ["ana", "eve"].map(|name| desk.json(&format!("token create {name}")));
    _ = ["grant ben finance", "call count", "call capture_thought content=sofa"].map(|line| desk.ok(line));
    let (run, held) = (desk.json("flow ship"), desk.json("call refund"));
    desk.ok(&format!("approve {} --as ben", text(&held["approval"])));
    desk.ok("backup ../first.db");

    desk.approve_all();
    let show = format!("runs show {}", text(&run["id"]));
    eventually("the run is done", || desk.json(&show)["status"] == "done");
    let later = ["call refund", "call count", "revoke ben finance", &format!("token revoke {}", text(&leaked["id"]))];
    _ = later.map(|line| desk.ok(line));
    let restored = desk.json("restore ../first.db");
    assert_eq!((&restored["approvals_voided"], &restored["runs_stopped"]), (&json!(2), &json!(1)));

    assert_eq!(server.post("/api/tools/count", text(&kept["token"]), &json!({})).json()["value"], 2);
    assert_eq!(server.get("/api/tools", text(&leaked["token"])).status, 401);
    assert_eq!(desk.json("approvals"), json!([]));
    desk.run(&format!("approve {} --as ben", text(&run["approval"]))).exits(3).says("void");
    has(&desk.json(&show)["error"], "restored from a backup");
    has(&desk.ok("people"), "finance");
    has(&desk.ok("call search_thoughts query=sofa"), "sofa");
    assert_eq!(column(&desk.json("audit --tool refund"), "outcome"), ["ok", "held"]);
    desk.run("call refund").exits(4);

    desk.ok(&format!("restore {}", text(&restored["previous"])));
    assert_eq!(desk.json(&show)["status"], "done");
}

#[test]
fn what_is_not_a_whole_backup_of_a_known_format_is_refused_and_left_alone() {
    let desk = desk();
    _ = ["call count", "backup good.db", "backup good.db", "backup newer.db"].map(|line| desk.ok(line));
    rusqlite::Connection::open(desk.path("newer.db")).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let (newer, good) = ["newer.db", "good.db"].map(|name| std::fs::read(desk.path(name)).unwrap()).into();
    std::fs::write(desk.path("cut.db"), &good[..good.len() / 2]).unwrap();
    desk.run("restore newer.db").exits(2).says("newer hubrun");
    for other in ["hub.lua", "cut.db", "missing.db", "tools"] {
        desk.run(&format!("restore {other}")).exits(2).says(other);
    }
    for taken in ["hub.lua", "newer.db", ".hubrun/hub.db"] {
        desk.run(&format!("backup {taken}")).exits(2).says("not a backup");
    }
    Desk::new(&[]).run(&format!("backup {}", desk.path("good.db").display())).exits(2).says("the hub has none");
    assert_eq!(desk.ok("call count"), "2");

    std::fs::copy(desk.path("newer.db"), desk.path(".hubrun/hub.db")).unwrap();
    _ = ["call count", "restore good.db", "backup more.db"].map(|line| desk.run(line).exits(2).says("newer hubrun"));
    assert!([".hubrun/hub.db", "newer.db"].iter().all(|name| std::fs::read(desk.path(name)).unwrap() == newer));

    desk.write(".hubrun/hub.db", &"damaged ".repeat(1000));
    has(&desk.run("doctor").exits(1).stdout, "hubrun restore");
    desk.write("tools/broken.lua", "tool");
    _ = ["restore good.db", "backup more.db"].map(|line| desk.ok(line));
    std::fs::remove_file(desk.path("tools/broken.lua")).unwrap();
    assert_eq!(desk.ok("call count"), "2");
}

#[tokio::test(flavor = "multi_thread")]
async fn closing_a_hub_closes_its_database_while_clones_of_it_live() {
    let desk = desk();
    let hub = hubrun::Hub::open(&desk.root).await.unwrap();
    hub.watch();
    hub.call(&hubrun::Caller::new("ana", "api"), "count", json!({})).await.unwrap();
    assert!(desk.path(".hubrun/hub.db-wal").exists());
    hub.close().await;
    assert!(!desk.path(".hubrun/hub.db-wal").exists());
}

#[test]
fn no_command_leaves_the_write_ahead_log_behind() {
    let desk = desk();
    for line in ["call count", "flow ship", "check", "types", "test", "runs", "token create ana --agent none", "mcp"] {
        desk.run(line);
        assert!(!desk.path(".hubrun/hub.db-wal").exists(), "after `{line}`");
    }
}

#[test]
fn a_database_of_format_1_opens_whole() {
    let desk = desk();
    desk.write(".hubrun/.gitignore", "*");
    std::fs::copy(project().join("tests/formats/1.db"), desk.path(".hubrun/hub.db")).unwrap();
    assert_eq!(desk.ok("call count"), "2");
    assert_eq!(desk.ok("call recall"), "21");
    assert_eq!(desk.json("people")[1], json!({ "name": "ben", "permissions": ["finance"], "tokens": [] }));
    assert_eq!(column(&desk.json("token list"), "name"), ["ana"]);
    assert_eq!(column(&desk.json("audit --tool count"), "caller"), ["local", "ana"]);
    has(&desk.ok("call search_thoughts query=sofa --as ana"), "a green sofa");

    // The waiting run goes on with the scripts that it stored.
    desk.write("tools/all.lua", "flow 'ship' { description = 'd', run = function() end }");
    desk.approve_all();
    assert_eq!(desk.json("runs")[0]["value"], "shipped 1 from before");
}
