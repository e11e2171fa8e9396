//! The audit log.

use crate::support::*;

fn desk() -> Desk {
    let inner = tool("inner", "params = { note = t.string():optional() },", "args.note and error(args.note, 0)");
    Desk::new(&[("tools/a.lua", &(inner + &*tool("outer", "uses = { tools = { 'inner' } },", "ctx.tools.inner()")))])
}

#[test]
fn every_call_is_a_row_and_a_nested_one_stands_under_its_parent() {
    let desk = desk();
    _ = ["call outer --as ana", "call absent", "call inner x=1", "call inner note=no"].map(|line| desk.run(line));
    let rows = desk.json("audit");
    assert_eq!(column(&rows, "outcome"), ["error", "invalid", "denied", "ok", "ok"]);
    let fields = "id parent time caller surface agent team flow tool source args outcome reason duration_ms";
    assert_eq!(rows[0].as_object().unwrap().keys().map(String::as_str).collect::<Vec<_>>().join(" "), fields);
    assert_eq!(
        (&rows[3]["parent"], &rows[3]["caller"], &rows[0]["args"]),
        (&rows[4]["id"], &json!("ana"), &json!({ "note": "no" }))
    );
    has(&rows[0]["source"], "tools/a.lua@");
    let shown = desk.ok("audit --caller ana");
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
        assert_eq!(desk.json(&format!("audit {filter}")).as_array().unwrap().len(), count, "{filter}");
    }
}

#[test]
fn exports_keep_cells_text_and_long_arguments_are_cut() {
    let desk = desk();
    desk.run("call inner note==cmd|x --as @ana");
    desk.call("inner", &json!({ "note": "é".repeat(9000) }));
    let csv = desk.ok("audit --format csv --caller @ana");
    assert!(csv.starts_with("id,parent,time,") && csv.contains(",'@ana,") && csv.contains(",'=cmd|x,"), "{csv}");
    let newest: Value = serde_json::from_str(desk.ok("audit --format jsonl").lines().next().unwrap()).unwrap();
    assert!(text(&newest["args"]).len() < 4200 && text(&newest["args"]).ends_with("bytes in all]"));
}

#[test]
fn every_answered_call_is_there_after_kill_9() {
    let desk = desk();
    let mut client = Client::new(&desk, "");
    (0..500).for_each(|_| _ = client.text("inner"));
    drop(client);
    for _ in ["folded once", "and not again"] {
        assert_eq!(desk.ok("audit --format jsonl").lines().count(), 500);
    }
}

#[test]
fn calls_that_end_together_are_all_there_after_kill_9() {
    let desk = desk();
    let mut client = Client::new(&desk, "");
    let ids: Vec<_> = (0..500).map(|_| client.send("tools/call", json!({ "name": "inner" }))).collect();
    for id in ids {
        assert_eq!(client.answer(id)["result"]["isError"], false);
    }
    drop(client);
    assert_eq!(desk.ok("audit --format jsonl").lines().count(), 500);
}

#[test]
fn follow_shows_each_new_row_once() {
    let desk = desk();
    desk.ok("call inner");
    let _following =
        Process::start(desk.command("audit --follow --json").stdout(std::fs::File::create(desk.path("out")).unwrap()));
    eventually("the old row is shown", || desk.read("out").lines().count() == 1);
    desk.ok("call outer");
    eventually("the new rows are shown", || desk.read("out").lines().count() == 3);
}

#[test]
fn rows_past_the_retention_go() {
    let desk = desk();
    _ = ["call inner --as old", "call inner --as new"].map(|line| desk.ok(line));
    desk.database().execute("UPDATE audit SET id = '00000000000001abcdef', time = 0 WHERE caller = 'old'", []).unwrap();
    desk.write("hub.lua", "hub 'desk' { limits = { audit_retention = '30d' } }");
    let _server = Server::start(&desk, "");
    eventually("only the new row is left", || column(&desk.json("audit"), "caller") == ["new"]);
}
