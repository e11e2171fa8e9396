//! Runs that nobody starts by hand: schedules and webhooks.

use std::time::Duration;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::support::*;

/// Yearly, so that it is due only when a test makes it so.
const SCHEDULE: &str = "schedule = '17 3 9 7 *', timezone = 'Europe/Berlin',";
const CALLER_STEP: &str = "job.step('who', function(ctx) return ctx.caller.name .. '@' .. ctx.caller.surface end)";
const WEBHOOK_SECRET: &str = "sesame-street";
const PAYLOAD: &str = r#"{"ref":"main","sender":{"id":1}}"#;

fn flow(name: &str, fields: &str, body: &str) -> String {
    format!("flow '{name}' {{ description = 'd', {fields} run = function(args, job) {body} end }}\n")
}

fn scheduled_hub(fields: &str, body: &str) -> TestHub {
    TestHub::new(&[("flows/f.lua", &flow("f", &format!("{SCHEDULE} {fields}"), body))])
}

/// Its flow needs the permission `p`, runs as `robot`, and returns its caller.
fn restricted_hub() -> TestHub {
    scheduled_hub("run_as = 'robot', restricted = 'p',", &format!("return {CALLER_STEP}"))
}

/// Its flow `f` has a webhook and returns its arguments. Its flow `g` has no webhook.
fn webhook_hub() -> TestHub {
    TestHub::new(&[
        (".env", &format!("HOOK={WEBHOOK_SECRET}")),
        ("flows/f.lua", &flow("f", "webhook = { secret = 'HOOK' }, params = { ref = t.string() },", "return args")),
        ("flows/g.lua", &flow("g", "", "")),
    ])
}

/// Makes it look as if every scheduled time since 1970 had been missed.
fn make_overdue(hub: &TestHub) {
    eventually("a server has stored the schedule", || hub.execute("UPDATE schedules SET last_slot = 0") == 1);
}

fn last_run(hub: &TestHub) -> Value {
    hub.json("runs --flow f")[0].clone()
}

fn run_count(hub: &TestHub) -> usize {
    hub.json("runs").as_array().unwrap().len()
}

/// Sends a signed delivery as GitHub does. Returns the response's status and body.
fn deliver(server: &Server, flow: &str, secret: &str, delivery_id: &str) -> (u16, Value) {
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).unwrap().chain_update(PAYLOAD).finalize();
    let signature = format!("sha256={}", hex::encode(mac.into_bytes()));
    let headers = [("x-hub-signature-256", signature.as_str()), ("x-github-delivery", delivery_id)];
    let response = server.send(&format!("POST /hooks/{flow}"), "", &headers, PAYLOAD);
    (response.status, response.json())
}

#[test]
fn a_scheduled_run_acts_as_the_flows_own_principal() {
    let hub = scheduled_hub("", &format!("return {CALLER_STEP}"));
    let _server = Server::start(&hub, "");
    make_overdue(&hub);
    eventually("the run is done", || last_run(&hub)["status"] == "done");
    assert_eq!(last_run(&hub)["steps"][0]["value"], "workflow:f@workflow");
}

#[test]
fn two_servers_start_one_run_for_missed_times_and_skip_the_next_while_it_is_unfinished() {
    let hub = scheduled_hub("", "job.approve 'go'");
    let _servers = [Server::start(&hub, ""), Server::start(&hub, "")];
    make_overdue(&hub);
    eventually("a run is waiting", || last_run(&hub)["status"] == "waiting");

    make_overdue(&hub);
    eventually("the skip is in the audit log", || {
        let reason = hub.json("audit --tool flow__f")[0]["reason"].to_string();
        reason.contains("is skipped: the previous run has not ended")
    });
    assert_eq!(run_count(&hub), 1);
    assert_eq!(hub.json("audit --tool flow__f").as_array().unwrap().len(), 2, "expected one start and one skip");
}

#[test]
fn a_schedule_is_listed_with_its_next_time_in_its_time_zone() {
    let schedules = restricted_hub().json("schedules");
    let (_year, rest) = text(&schedules[0]["next"][0]).split_once('-').unwrap();
    assert_eq!(rest, "07-09T03:17:00+02:00");
}

#[test]
fn a_restricted_schedule_runs_only_once_its_run_as_principal_has_the_permission() {
    let hub = restricted_hub();
    assert_snapshot!(hub.run("schedules run f"), @r#"
    exit code: 3
    --- stderr
    error: there is no flow "f"
    "#);
    hub.ok("grant robot p");
    assert_eq!(hub.ok("schedules run f"), "robot@workflow");
}

#[test]
fn a_paused_schedule_starts_no_run_until_it_is_resumed() {
    let hub = restricted_hub();
    hub.ok("grant robot p");
    assert_eq!(hub.json("schedules pause f")["paused"], true);
    let _server = Server::start(&hub, "");
    make_overdue(&hub);
    // Long enough for the server to look at its schedules.
    std::thread::sleep(Duration::from_millis(600));
    assert_eq!(hub.json("schedules resume f")["paused"], false);
    assert_eq!(run_count(&hub), 0);

    make_overdue(&hub);
    eventually("the schedule starts a run", || run_count(&hub) == 1);
}

#[test]
fn a_scheduled_run_that_stops_without_failing_is_logged() {
    let hub = scheduled_hub("", "job.step('nap', function(ctx) ctx.sleep '1m' end)");
    let server = Server::start(&hub, "");
    make_overdue(&hub);
    eventually("a run has started", || last_run(&hub)["status"] == "running");
    hub.ok(&format!("runs cancel {}", text(&last_run(&hub)["id"])));
    server.process.wait_for_log("warning: the scheduled run of flow \"f\": ");
}

#[test]
fn a_failed_scheduled_run_is_sent_to_the_notify_tool() {
    let hub = scheduled_hub("", "error 'no stock'");
    let params = "params = { event = t.string(), text = t.string(), id = t.string() },";
    let tell = tool("tell", params, "ctx.log(args.event .. ': ' .. args.text)");
    hub.write("hub.lua", &format!("hub 'desk' {{ notify = 'tell' }} {tell}"));
    let server = Server::start(&hub, "");
    make_overdue(&hub);
    server.process.wait_for_log("tell: run_failed: run ");
    let run = last_run(&hub);
    server.process.wait_for_log(&format!("tell: run_failed: run {} of flow \"f\" failed: no stock", text(&run["id"])));
}

#[test]
fn a_delivery_with_a_wrong_signature_is_refused() {
    let hub = webhook_hub();
    let (status, body) = deliver(&Server::start(&hub, ""), "f", "wrong", "1");
    assert_eq!(status, 401);
    assert_snapshot!(body, @r#"{"outcome":"denied","value":null,"error":"the X-Hub-Signature-256 header is missing or wrong","approval":null}"#);
    assert_eq!(run_count(&hub), 0);
}

#[test]
fn a_delivery_without_a_signature_is_refused() {
    let hub = webhook_hub();
    let response = Server::start(&hub, "").send("POST /hooks/f", "", &[], PAYLOAD);
    assert_eq!(response.status, 401);
    assert_snapshot!(response.body, @r#"{"outcome":"denied","value":null,"error":"the X-Hub-Signature-256 header is missing or wrong","approval":null}"#);
    assert_eq!(run_count(&hub), 0);
}

#[test]
fn a_delivery_to_a_flow_without_a_webhook_is_not_found() {
    let hub = webhook_hub();
    let (status, body) = deliver(&Server::start(&hub, ""), "g", WEBHOOK_SECRET, "1");
    assert_eq!(status, 404);
    assert_snapshot!(body, @r#"{"outcome":"denied","value":null,"error":"there is no such webhook","approval":null}"#);
    assert_eq!(run_count(&hub), 0);
}

#[test]
fn a_signed_delivery_runs_the_flow_with_only_its_declared_arguments() {
    let hub = webhook_hub();
    let server = Server::start(&hub, "");
    let (status, body) = deliver(&server, "f", WEBHOOK_SECRET, "1");
    assert_eq!(status, 202, "{body}");
    eventually("the run is done", || last_run(&hub)["status"] == "done");
    let run = last_run(&hub);
    assert_eq!(run["value"], json!({ "ref": "main" }));
    assert_eq!(run["caller"], "workflow:f");
}

#[test]
fn a_repeated_delivery_does_not_start_another_run() {
    let hub = webhook_hub();
    let server = Server::start(&hub, "");
    let (_, first) = deliver(&server, "f", WEBHOOK_SECRET, "1");
    let (_, repeated) = deliver(&server, "f", WEBHOOK_SECRET, "1");
    let (_, second) = deliver(&server, "f", WEBHOOK_SECRET, "2");
    assert_eq!(repeated, json!({ "id": first["id"], "duplicate": true }));
    assert_ne!(second["id"], first["id"]);
    eventually("both runs are done", || column(&hub.json("runs"), "status") == ["done", "done"]);
}

#[test]
fn a_crash_at_any_write_neither_loses_nor_repeats_a_scheduled_run() {
    for point in 1..=10 {
        let hub = scheduled_hub("", "return 1");
        let first = Server::start(&hub, "");
        eventually("the schedule is stored", || hub.select("SELECT count(*) FROM schedules") == "1");
        drop(first);
        make_overdue(&hub);
        let mut crashing = Process::start(hub.command("serve --port 0").env("HUBRUN_CRASH_AT", point.to_string()));
        assert_eq!(crashing.wait(), None, "crash point {point}");
        let _server = Server::start(&hub, "");
        eventually("the run is done", || last_run(&hub)["status"] == "done");
        assert_eq!(run_count(&hub), 1, "crash point {point}");
    }
}
