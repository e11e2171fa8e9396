//! Finding runs, and what an operator does to them.

use super::{find_all, message_in};
use crate::support::*;

const FLOWS: &str = r#"
flow 'ship' { description = 'd', params = { order = t.string() }, run = function(args, job)
  return job.step('pack', function() assert(args.order ~= 'bad', 'no box') return args.order end)
end }

flow 'settle' { description = 'd', schedule = '0 3 1 1 *', run = function(_, job) return job.wait('paid', { key = 'bank' }) end }

flow 'charge' { description = 'd', uses = { exec = { 'sh' } }, run = function(_, job)
  job.step('card', function(ctx)
    ctx.exec { 'sh', '-c', 'echo card >> trace; until [ -e go ] || [ ! -e hub.lua ]; do sleep 0.02; done' }
  end, { once = true })
end }"#;

fn hub_with_flows() -> TestHub {
    TestHub::new(&[("flows/a.lua", FLOWS)])
}

fn start(hub: &TestHub, flow: &str) -> String {
    text(&hub.json(&format!("flow {flow}"))["id"]).to_owned()
}

fn status_of(hub: &TestHub, run: &str) -> Value {
    hub.json(&format!("runs show {run}"))["status"].clone()
}

#[test]
fn runs_are_found_by_flow_status_time_argument_and_id() {
    let hub = hub_with_flows();
    let runs = ["ship order=Köln-100%", "ship order=bad --as ana", "settle"].map(|flow| start(&hub, flow));
    let server = Server::start(&hub, "");
    let admin = server.sign_in(&hub, "local");
    let by_id = format!("q={}", runs[2]);
    for (query, expected) in [
        ("", vec![2, 1, 0]),
        ("flow=ship", vec![1, 0]),
        ("flow=ship&status=failed", vec![1]),
        ("caller=ana", vec![1]),
        ("q=köln-1", vec![0]),
        ("q=%25", vec![0]),
        ("q=%22+OR+%22", vec![]),
        ("since=1h", vec![2, 1, 0]),
        ("until=2020-01-01", vec![]),
        (&by_id, vec![2]),
        (&format!("after={}", runs[1]), vec![0]),
    ] {
        let found = find_all(&admin.get(&format!("/runs?{query}")).body, r#"<li id="run-(\w+)"#);
        assert_eq!(found, Vec::from_iter(expected.iter().map(|index| runs[*index].clone())), "{query}");
    }
    let page = admin.get("/runs?since=yesterdy");
    assert_eq!((page.status, find_all(&page.body, r#"name="(\w+)" aria-invalid"#)), (400, vec!["since".to_owned()]));
}

#[test]
fn only_an_admin_sends_a_signal_and_only_that_run_gets_it() {
    let hub = hub_with_flows();
    let [older, newer] = ["settle --as ana", "settle"].map(|flow| start(&hub, flow));
    let server = Server::start(&hub, "");
    let send = |name, run| server.sign_in(&hub, name).post(&format!("/runs/{run}"), "action=signal&key=bank&value=5");
    assert_eq!(send("ana", &older).status, 403);
    assert_contains(&send("local", &newer).body, "has waited longer for that signal");
    assert_snapshot!(message_in(&send("local", &older).body), @"The run has the signal.");
    eventually("the run ends", || status_of(&hub, &older) == "done");
    assert_contains(&send("local", &older).body, "notice failed");
    assert_eq!(status_of(&hub, &newer), "waiting");
}

#[test]
fn a_late_decision_on_a_step_in_doubt_does_nothing() {
    let hub = hub_with_flows();
    let charges = || std::fs::read_to_string(hub.path("trace")).unwrap_or_default().lines().count();
    let process = Process::start(&mut hub.command("flow charge"));
    eventually("the step runs", || charges() == 1);
    drop(process);
    assert_eq!(column(&hub.json("audit --tool flow__charge"), "outcome"), ["unknown"]);

    let run = column(&hub.json("runs"), "id").remove(0);
    hub.run(&format!("runs resume {run}")).assert_exit_code(1);
    let server = Server::start(&hub, "");
    let (admin, path) = (server.sign_in(&hub, "local"), format!("/runs/{run}"));
    assert_eq!(find_all(&admin.get(&path).body, r#"name="action" value="(\w+)"#), ["retry", "skip", "delete"]);
    admin.post(&path, "action=retry");
    eventually("the step runs again", || charges() == 2);
    assert_snapshot!(message_in(&admin.post(&path, "action=skip").body), @"The run no longer has a step in doubt, so nothing was done");
    assert!(!hub.json("audit --tool hubrun:run-resume").to_string().contains("skip"));
}

#[test]
fn only_an_admin_pauses_a_schedule() {
    let hub = hub_with_flows();
    let server = Server::start(&hub, "");
    let pause_as = |name| server.sign_in(&hub, name).post("/schedules", "action=pause&flow=settle").status;
    let is_paused = || hub.json("schedules")[0]["paused"] == true;
    assert_eq!((pause_as("ana"), is_paused()), (403, false));
    assert_eq!((pause_as("local"), is_paused()), (200, true));
}
