//! `/metrics` and JSON logs. `tests/partners/test_telemetry.py` has the traces.

use crate::support::*;

const FLOWS: &str = r#"
flow "waits" { description = "d", run = function(_, job) job.approve("go", { by = "p" }) end }
flow "fails" { description = "d", run = function(_, job) job.step("s", function(ctx) ctx.log "a\nb" error "no" end) end }"#;

fn desk() -> TestHub {
    let tools = [tool("fine", "", "1"), tool("broken", "", "error 'no'"), override_tool("fine", "", "base()")].concat();
    TestHub::new(&[("tools/a.lua", &tools), ("flows/a.lua", FLOWS)])
}

#[test]
fn an_admin_sees_each_tool_and_flow_and_what_waits() {
    let hub = desk();
    hub.ok("grant ops admin");
    let (server, token) = (Server::start(&hub, ""), hub.ok("token create ops"));
    for path in ["tools/fine", "tools/broken", "tools/made-up", "tools/invented", "flows/waits", "flows/fails"] {
        server.post(&format!("/api/{path}"), &token, &json!({}));
    }
    hub.execute("UPDATE approvals SET created = created - 3600000");

    let metrics = server.get("/metrics", &token).body;
    let samples: Vec<_> = metrics.lines().filter(|line| !line.contains("_seconds") && line.contains('{')).collect();
    assert_snapshot!(samples.join("\n"), @r#"
    hubrun_calls_total{outcome="denied"} 2
    hubrun_calls_total{outcome="error"} 2
    hubrun_calls_total{outcome="held"} 1
    hubrun_calls_total{outcome="ok"} 2
    hubrun_tool_calls_total{tool="(unknown)",outcome="denied"} 2
    hubrun_tool_calls_total{tool="broken",outcome="error"} 1
    hubrun_tool_calls_total{tool="fine",outcome="ok"} 1
    hubrun_tool_calls_total{tool="flow__fails",outcome="error"} 1
    hubrun_tool_calls_total{tool="flow__waits",outcome="held"} 1
    hubrun_flow_runs_total{flow="fails",outcome="failed"} 1
    hubrun_runs_waiting{flow="waits",reason="approval"} 1
    "#);
    assert_contains(&metrics, "hubrun_tool_call_duration_seconds_bucket{tool=\"fine\",le=\"60\"} 1\n");
    assert_contains(&metrics, "hubrun_approvals_pending 1\n");
    assert_contains(&metrics, "\nhubrun_oldest_pending_approval_age_seconds 36");

    let for_others = server.get("/metrics", &hub.ok("token create ana")).body;
    assert_contains(&for_others, "hubrun_calls_total{outcome=\"ok\"} 2\n");
    assert!(["fine", "waits", "approval"].iter().all(|name| !for_others.contains(name)), "{for_others}");
}

#[test]
fn every_line_of_a_json_log_is_an_object_with_its_ids() {
    let hub = desk().with_env("HUBRUN_LOG_FORMAT", "JSON");
    let process = Process::start(&mut hub.command("serve --port 0"));
    process.wait_for_log("/mcp\"}\n");
    let url = process.log().split_whitespace().find_map(|word| word.strip_suffix("/mcp\"}")).unwrap().to_owned();
    let server = Server { process, url };
    let run = server.post("/api/flows/fails", &hub.ok("token create ana"), &json!({})).json();
    server.process.wait_for_log("failed");

    let lines: Vec<Value> = server.process.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let of_run: Vec<_> = lines.iter().filter(|line| line["run_id"] == run["id"]).collect();
    assert_eq!(column(&json!(of_run), "level"), ["info", "warn"]);
    assert_eq!(of_run[0]["message"], "fails/s: a\nb");
    assert_eq!(of_run[0]["call_id"], hub.json("audit --tool flow__fails")[0]["id"]);
    assert!(of_run[0].get("trace_id").is_none());

    let refused = hub.run("call missing").assert_exit_code(3);
    assert_eq!(serde_json::from_str::<Value>(&refused.stderr).unwrap()["level"], "error");
}
