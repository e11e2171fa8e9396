//! The audit log: what it records, how it is read, and how long it lasts.

use crate::support::*;

/// `outer` calls `inner`, which fails with its `note` if it gets one.
fn nested_hub() -> TestHub {
    let inner = tool("inner", "params = { note = t.string():optional() },", "args.note and error(args.note, 0)");
    let outer = tool("outer", "uses = { tools = { 'inner' } },", "ctx.tools.inner()");
    TestHub::new(&[("tools/a.lua", &[inner, outer].concat())])
}

/// Its audit log has a call with a nested call, and then a denied, an invalid and a failed call.
fn hub_with_five_rows() -> TestHub {
    let hub = nested_hub();
    hub.ok("call outer --as ana");
    hub.run("call absent");
    hub.run("call inner x=1");
    hub.run("call inner note=no");
    hub
}

fn count_rows(hub: &TestHub) -> usize {
    hub.ok("audit --format jsonl").lines().count()
}

#[test]
fn every_call_is_recorded_with_its_outcome_newest_first() {
    let rows = hub_with_five_rows().json("audit");
    assert_eq!(column(&rows, "tool"), ["inner", "inner", "absent", "inner", "outer"]);
    assert_eq!(column(&rows, "outcome"), ["error", "invalid", "denied", "ok", "ok"]);
}

#[test]
fn a_row_describes_the_call_and_its_source() {
    let hub = nested_hub();
    hub.run("call inner note=no");
    let row = &hub.json("audit")[0];
    let fields: Vec<_> = row.as_object().unwrap().keys().map(String::as_str).collect();
    assert_eq!(
        fields.join(" "),
        "id parent time caller surface agent team flow tool source args outcome reason duration_ms client"
    );
    assert_eq!(row["args"], json!({ "note": "no" }));
    assert!(text(&row["source"]).starts_with("tools/a.lua@"), "{row}");
}

#[test]
fn a_nested_call_has_its_parents_id_and_caller() {
    let hub = nested_hub();
    hub.ok("call outer --as ana");
    let rows = hub.json("audit");
    assert_eq!(column(&rows, "tool"), ["inner", "outer"]);
    assert_eq!(rows[0]["parent"], rows[1]["id"]);
    assert_eq!(rows[0]["caller"], "ana");
}

#[test]
fn a_nested_call_is_printed_under_its_parent() {
    let listing = hub_with_five_rows().ok("audit --caller ana");
    let lines: Vec<_> = listing.lines().collect();
    assert_eq!(lines.len(), 2, "{listing}");
    assert_contains(lines[0], " outer ");
    assert_contains(lines[1], "└ inner");
}

#[test]
fn filters_select_rows() {
    let hub = hub_with_five_rows();
    let cases: [(&str, &[&str]); 5] = [
        ("--tool inner", &["error", "invalid", "ok"]),
        ("--outcome ok --tool inner", &["ok"]),
        ("--since 1h", &["error", "invalid", "denied", "ok", "ok"]),
        ("--since 2999-01-01", &[]),
        ("--limit 2", &["error", "invalid"]),
    ];
    for (filter, outcomes) in cases {
        assert_eq!(column(&hub.json(&format!("audit {filter}")), "outcome"), outcomes, "{filter}");
    }
}

#[test]
fn csv_escapes_cells_that_a_spreadsheet_would_run_as_formulas() {
    let hub = nested_hub();
    hub.run("call inner note==cmd|x --as @ana");
    let csv = hub.ok("audit --format csv --caller @ana");
    assert_snapshot!(csv.lines().next().unwrap(), @"id,parent,time,caller,surface,agent,team,flow,tool,source,args,outcome,reason,duration_ms,client");
    assert_contains(&csv, ",'@ana,");
    assert_contains(&csv, ",'=cmd|x,");
}

#[test]
fn long_arguments_are_truncated() {
    let hub = nested_hub();
    hub.call("inner", &json!({ "note": "é".repeat(9000) }));
    let row: Value = serde_json::from_str(&hub.ok("audit --format jsonl")).unwrap();
    let args = text(&row["args"]);
    assert!(args.len() < 4200, "{} bytes were stored", args.len());
    assert_snapshot!(args.replace('é', ""), @r#"{"note":"… [cut: 18011 bytes in all]"#);
}

#[test]
fn every_answered_call_is_recorded_once_after_the_process_is_killed() {
    let hub = nested_hub();
    let mut client = McpClient::new(&hub, "");
    for _ in 0..500 {
        client.text("inner");
    }
    // This sends SIGKILL.
    drop(client);
    assert_eq!(count_rows(&hub), 500);
    assert_eq!(count_rows(&hub), 500, "the rows must not be recovered a second time");
}

#[test]
fn parallel_calls_are_all_recorded_after_the_process_is_killed() {
    let hub = nested_hub();
    let mut client = McpClient::new(&hub, "");
    let ids: Vec<_> = (0..500).map(|_| client.send("tools/call", json!({ "name": "inner" }))).collect();
    for id in ids {
        assert_eq!(client.answer(id)["result"]["isError"], false);
    }
    // This sends SIGKILL.
    drop(client);
    assert_eq!(count_rows(&hub), 500);
}

#[test]
fn follow_prints_each_new_row_once() {
    let hub = nested_hub();
    hub.ok("call inner");
    let output = std::fs::File::create(hub.path("out")).unwrap();
    let _follower = Process::start(hub.command("audit --follow --json").stdout(output));
    eventually("the old row is printed", || hub.read("out").lines().count() == 1);
    hub.ok("call outer");
    eventually("the two new rows are printed", || hub.read("out").lines().count() == 3);
}

#[test]
fn the_server_deletes_rows_older_than_the_retention() {
    let hub = nested_hub();
    hub.ok("call inner --as old");
    hub.ok("call inner --as new");
    hub.execute("UPDATE audit SET id = '00000000000001abcdef', time = 0 WHERE caller = 'old'");
    hub.write("hub.lua", "hub 'desk' { limits = { audit_retention = '30d' } }");
    let _server = Server::start(&hub, "");
    eventually("only the new row is left", || column(&hub.json("audit"), "caller") == ["new"]);
}

#[test]
fn a_secret_argument_does_not_hide_another_of_a_tool_that_inherits() {
    let fields = "params = { amount = t.string(), password = t.string():secret() }, uses = { inherit = true },";
    let hub = TestHub::new(&[("tools/pay.lua", &tool("pay", fields, "1"))]);
    hub.ok("call pay amount=50000 password=50000");
    assert_eq!(hub.json("audit --tool pay")[0]["args"], json!({ "amount": "50000", "password": "[secret]" }));
}
