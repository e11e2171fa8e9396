//! The audit log.

use crate::support::*;

fn hub() -> TestHub {
    let inner = tool("inner", "params = { note = t.string():optional() },", "args.note and error(args.note, 0)");
    TestHub::new(&[("tools/a.lua", &(inner + &*tool("outer", "uses = { tools = { 'inner' } },", "ctx.tools.inner()")))])
}

#[test]
fn every_call_is_a_row_and_a_nested_one_stands_under_its_parent() {
    let hub = hub();
    _ = ["call outer --as ana", "call absent", "call inner x=1", "call inner note=no"].map(|line| hub.run(line));
    let rows = hub.json("audit");
    assert_eq!(column(&rows, "outcome"), ["error", "invalid", "denied", "ok", "ok"]);
    let fields = "id parent time caller surface agent team flow tool source args outcome reason duration_ms";
    assert_eq!(rows[0].as_object().unwrap().keys().map(String::as_str).collect::<Vec<_>>().join(" "), fields);
    assert_eq!(
        (&rows[3]["parent"], &rows[3]["caller"], &rows[0]["args"]),
        (&rows[4]["id"], &json!("ana"), &json!({ "note": "no" }))
    );
    assert_contains(&rows[0]["source"], "tools/a.lua@");
    let shown = hub.ok("audit --caller ana");
    assert!(
        shown.lines().next().unwrap().contains(" outer ") && shown.lines().nth(1).unwrap().contains("└ inner"),
        "{shown}"
    );

    for (filter, count) in [
        ("--tool inner", 3),
        ("--outcome ok --tool inner", 1),
        ("--since 1h", 5),
        ("--since 2999-01-01", 0),
        ("--limit 2", 2),
    ] {
        assert_eq!(hub.json(&format!("audit {filter}")).as_array().unwrap().len(), count, "{filter}");
    }
}

#[test]
fn exports_keep_cells_text_and_long_arguments_are_cut() {
    let hub = hub();
    hub.run("call inner note==cmd|x --as @ana");
    hub.call("inner", &json!({ "note": "é".repeat(9000) }));
    let csv = hub.ok("audit --format csv --caller @ana");
    assert!(csv.starts_with("id,parent,time,") && csv.contains(",'@ana,") && csv.contains(",'=cmd|x,"), "{csv}");
    let newest: Value = serde_json::from_str(hub.ok("audit --format jsonl").lines().next().unwrap()).unwrap();
    assert!(text(&newest["args"]).len() < 4200 && text(&newest["args"]).ends_with("bytes in all]"));
}

#[test]
fn every_answered_call_is_there_after_kill_9() {
    let hub = hub();
    let mut client = McpClient::new(&hub, "");
    (0..500).for_each(|_| _ = client.text("inner"));
    drop(client);
    for _ in ["folded once", "and not again"] {
        assert_eq!(hub.ok("audit --format jsonl").lines().count(), 500);
    }
}

#[test]
fn calls_that_end_together_are_all_there_after_kill_9() {
    let hub = hub();
    let mut client = McpClient::new(&hub, "");
    let ids: Vec<_> = (0..500).map(|_| client.send("tools/call", json!({ "name": "inner" }))).collect();
    for id in ids {
        assert_eq!(client.answer(id)["result"]["isError"], false);
    }
    drop(client);
    assert_eq!(hub.ok("audit --format jsonl").lines().count(), 500);
}

#[test]
fn follow_shows_each_new_row_once() {
    let hub = hub();
    hub.ok("call inner");
    let _following =
        Process::start(hub.command("audit --follow --json").stdout(std::fs::File::create(hub.path("out")).unwrap()));
    eventually("the old row is shown", || hub.read("out").lines().count() == 1);
    hub.ok("call outer");
    eventually("the new rows are shown", || hub.read("out").lines().count() == 3);
}

#[test]
fn rows_past_the_retention_go() {
    let hub = hub();
    _ = ["call inner --as old", "call inner --as new"].map(|line| hub.ok(line));
    hub.database().execute("UPDATE audit SET id = '00000000000001abcdef', time = 0 WHERE caller = 'old'", []).unwrap();
    hub.write("hub.lua", "hub 'desk' { limits = { audit_retention = '30d' } }");
    let _server = Server::start(&hub, "");
    eventually("only the new row is left", || column(&hub.json("audit"), "caller") == ["new"]);
}
