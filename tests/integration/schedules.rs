//! Schedules and webhooks.

use hmac::{KeyInit, Mac};

use crate::flows::{flow, last_run};
use crate::support::*;

/// Yearly, so that only the slots which a test makes pass can come.
const SCHEDULE: &str = "schedule = '17 3 9 7 *', timezone = 'Europe/Berlin',";
const WHO: &str = "job.step('who', function(ctx) return ctx.caller.name .. '@' .. ctx.caller.surface end)";

fn miss_slots(hub: &TestHub) {
    eventually("the schedule is known", || {
        hub.database().execute("UPDATE schedules SET last_slot = 0", []).unwrap() == 1
    });
}

#[test]
fn missed_slots_make_one_run_on_two_servers_and_an_overlap_is_skipped() {
    let hub = TestHub::new(&[("flows/f.lua", &flow("f", SCHEDULE, &format!("{WHO} job.approve 'go'")))]);
    let _servers = [Server::start(&hub, ""), Server::start(&hub, "")];
    miss_slots(&hub);
    eventually("a run waits", || last_run(&hub)["status"] == "waiting");
    assert_eq!(last_run(&hub)["steps"][0]["value"], "workflow:f@workflow");
    miss_slots(&hub);
    eventually("the skip is recorded", || {
        hub.json("audit --tool flow__f")[0]["reason"].to_string().contains("skipped")
    });
    assert_eq!(hub.json("runs").as_array().unwrap().len(), 1);
    assert_eq!(hub.json("audit --tool flow__f").as_array().unwrap().len(), 2);
}

#[test]
fn schedules_are_listed_run_now_paused_and_resumed() {
    let hub = TestHub::new(&[(
        "flows/f.lua",
        &flow("f", &format!("{SCHEDULE} run_as = 'robot', restricted = 'p',"), &format!("return {WHO}")),
    )]);
    assert_contains(&hub.json("schedules")[0]["next"][0], "-07-09T03:17:00+02:00");
    hub.run("schedules run f").assert_exit_code(3);
    hub.ok("grant robot p");
    assert_eq!(hub.ok("schedules run f"), "robot@workflow");

    assert_eq!(hub.json("schedules pause f")["paused"], true);
    let _server = Server::start(&hub, "");
    miss_slots(&hub);
    std::thread::sleep(std::time::Duration::from_millis(600));
    assert_eq!(hub.json("schedules resume f")["paused"], false);
    assert_eq!(hub.json("runs").as_array().unwrap().len(), 1);
    miss_slots(&hub);
    eventually("the schedule runs again", || hub.json("runs").as_array().unwrap().len() == 2);
}

#[test]
fn a_failed_scheduled_run_goes_to_notify() {
    let tell = tool(
        "tell",
        "params = { event = t.string(), text = t.string(), id = t.string() },",
        "ctx.log(args.event .. ': ' .. args.text)",
    );
    let hub = TestHub::new(&[
        ("hub.lua", &format!("hub 'desk' {{ notify = 'tell' }} {tell}")),
        ("flows/f.lua", &flow("f", SCHEDULE, "error 'no stock'")),
    ]);
    let server = Server::start(&hub, "");
    miss_slots(&hub);
    server.process.wait_for_log("tell: run_failed: run ");
}

#[test]
fn a_signed_delivery_starts_one_run() {
    let fields = "webhook = { secret = 'HOOK' }, params = { ref = t.string() },";
    let hub = TestHub::new(&[
        (".env", "HOOK=sesame-street"),
        ("flows/f.lua", &flow("f", fields, "return args")),
        ("flows/g.lua", &flow("g", "", "")),
    ]);
    let (server, body) = (Server::start(&hub, ""), r#"{"ref":"main","sender":{"id":1}}"#);
    let deliver = |path: &str, key: &str, id: &str| {
        let mac = hmac::Hmac::<sha2::Sha256>::new_from_slice(key.as_bytes())
            .unwrap()
            .chain_update(body)
            .finalize()
            .into_bytes();
        server.send(
            &format!("POST {path}"),
            "",
            &[("x-hub-signature-256", &format!("sha256={}", hex::encode(mac))), ("x-github-delivery", id)],
            body,
        )
    };
    assert_eq!(
        [deliver("/hooks/f", "wrong", "1").status, server.send("POST /hooks/f", "", &[], body).status],
        [401, 401]
    );
    assert_eq!(deliver("/hooks/g", "sesame-street", "1").status, 404);
    let [first, again, second] = ["1", "1", "2"].map(|id| deliver("/hooks/f", "sesame-street", id).json());
    assert!(first["id"] == again["id"] && first["id"] != second["id"], "{first} {again} {second}");
    eventually("both are done", || column(&hub.json("runs"), "status") == ["done", "done"]);
    assert_eq!(
        (&last_run(&hub)["value"], &last_run(&hub)["caller"]),
        (&json!({ "ref": "main" }), &json!("workflow:f"))
    );
}
