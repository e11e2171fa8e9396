//! `job.trigger`, `callable` and `verify`. `tests/partners/test_webhooks.py` has the senders' own signatures.

use crate::support::*;

const SECRET: &str = "sesame-street";
const LUA: &str = r#"
flow "f" { description = "d", callable = false, schedule = "17 3 9 7 *",
  webhook = { secret = "HOOK", verify = function(request, secret)
    return request.headers["x-proof"] == secret .. #request.body and request.headers["x-id"]
  end },
  run = function(args, job) return { args = args, trigger = job.trigger } end }"#;
const RHAI: &str = r#"
flow("f", #{ description: "d", callable: false, schedule: "17 3 9 7 *",
  webhook: #{ secret: "HOOK", verify: |request, secret| {
    if request.headers["x-proof"] == `${secret}${request.body.len()}` { request.headers["x-id"] } else { false }
  } },
  run: |args, job| #{ args: args, trigger: job.trigger } });"#;

fn hubs() -> [TestHub; 2] {
    [("flows/f.lua", LUA), ("flows/f.rhai", RHAI)].map(|file| TestHub::new(&[file]).with_env("HOOK", SECRET))
}

fn deliver(server: &Server, id: &str, secret: &str) -> (u16, Value) {
    let proof = format!("{secret}7");
    let headers = [("x-id", id), ("x-proof", &proof), ("authorization", "Basic a"), ("x-api-key", "b")];
    let response = server.send("POST /hooks/f", "", &headers, r#"{"n":1}"#);
    (response.status, response.json())
}

fn last_value(hub: &TestHub) -> Value {
    eventually("the run is done", || hub.json("runs")[0]["status"] == "done");
    hub.json("runs")[0]["value"].clone()
}

#[test]
fn verify_decides_and_the_trigger_has_no_credentials() {
    for hub in hubs() {
        let server = Server::start(&hub, "");
        assert_eq!(deliver(&server, "d1", "wrong").0, 401);
        server.process.wait_for_log("a delivery to flow \"f\" is refused: `verify` did not accept it");
        assert_eq!(hub.json("runs"), json!([]));

        let (status, first) = deliver(&server, "d1", SECRET);
        assert_eq!((status, deliver(&server, "d1", SECRET).1), (202, json!({ "id": first["id"], "duplicate": true })));
        let value = last_value(&hub);
        let (trigger, headers) = (&value["trigger"], value["trigger"]["headers"].as_object().unwrap());
        assert_eq!(json!([value["args"], trigger["kind"], trigger["id"]]), json!([{ "n": 1 }, "webhook", "d1"]));
        assert_eq!(
            Vec::from_iter(headers.keys()),
            ["accept", "accept-encoding", "content-length", "content-type", "host", "x-id"]
        );
        assert!(!hub.stored_text().contains(SECRET));
    }
}

#[test]
fn a_repeat_is_recognized_after_its_run_is_deleted() {
    let [hub, _] = hubs();
    let server = Server::start(&hub, "");
    let (_, first) = deliver(&server, "d1", SECRET);
    last_value(&hub);
    hub.ok(&format!("runs delete {}", text(&first["id"])));
    assert_eq!(deliver(&server, "d1", SECRET), (202, json!({ "id": first["id"], "duplicate": true })));
    assert_eq!(hub.json("runs"), json!([]));
    hub.execute("UPDATE idempotency_keys SET expires = 1");
    assert_eq!(deliver(&server, "d1", SECRET).1["duplicate"], false);
}

#[test]
fn a_verify_that_fails_or_never_ends_refuses_the_delivery() {
    for (body, reason) in [
        ("while true do end", "timed out after 2s"),
        ("error(secret)", "[secret]"),
        ("return {}", "must return"),
        ("return ''", "must return"),
    ] {
        let webhook = format!("webhook = {{ secret = 'HOOK', verify = function(_, secret) {body} end }}");
        let source = format!("flow 'f' {{ description = 'd', {webhook}, run = function() end }}");
        let hub = TestHub::new(&[("flows/f.lua", &source)]).with_env("HOOK", SECRET);
        let server = Server::start(&hub, "");
        assert_eq!(deliver(&server, "d1", SECRET).0, 401);
        server.process.wait_for_log(reason);
    }
}

#[test]
fn only_its_schedule_or_webhook_starts_a_flow_that_is_not_callable() {
    let [hub, _] = hubs();
    hub.write("tools/a.lua", &tool("start", "uses = { flows = { 'f' } },", "ctx.invoke 'flow__f'"));
    for command in ["flow f", "flow f --as workflow:f", "call start"] {
        hub.run(command).assert_exit_code(3).assert_stderr_contains("has `callable = false`");
    }
    let server = Server::start(&hub, "");
    assert_eq!(server.post("/api/flows/f", &hub.ok("token create ana"), &json!({})).status, 404);
    assert_eq!(hub.names(""), ["start"]);

    eventually("the schedule is stored", || hub.execute("UPDATE schedules SET last_slot = 0") == 1);
    let trigger = &last_value(&hub)["trigger"];
    assert_eq!((text(&trigger["kind"]), text(&trigger["time"])), ("schedule", "1970-07-09T03:17:00.000Z"));
}

#[test]
fn a_list_or_a_form_loses_nothing() {
    let source = "flow 'f' { description = 'd', webhook = { secret = 'HOOK' }, run = function(args) return args end }";
    let test = r#"test("a", function(desk)
      local form = { ["Content-Type"] = "application/x-www-form-urlencoded; charset=utf-8" }
      expect(desk.webhook("f", "a=1&b=%C3%A9+x&a=2&a=3", form).value).equals { a = { "1", "2", "3" }, b = "é x" }
      expect(desk.webhook("f", '[{"n":1}]', form).value).equals { items = { { n = 1 } } }
      expect(desk.webhook("f", "{").outcome).equals "invalid"
      desk.write("flows/f.lua", [[flow "f" { description = "d", schedule = "@daily", callable = false,
        run = function(_, job) return job.trigger.kind end }]])
      expect(desk.flow("f", {}, { caller = "workflow:f", surface = "workflow" }).value).equals "schedule"
    end)"#;
    assert_contains(&TestHub::new(&[("flows/f.lua", source), ("tests/a_test.lua", test)]).ok("test"), "1 passed");
}

#[test]
fn check_warns_of_a_webhooks_flow_that_anyone_can_call() {
    let hub = TestHub::new(&[("flows/f.lua", &LUA.replace("callable = false,", ""))]);
    hub.run("check").assert_exit_code(0).assert_stderr_contains("any caller can also start it with a made-up event");
    assert_eq!(hub.json("flow f")["value"]["trigger"]["kind"], "call");
    hub.write("flows/f.lua", &LUA.replace("callable = false", "callable = true"));
    assert!(!hub.run("check").stderr.contains("made-up"));
    hub.write("flows/f.lua", &LUA.replace("secret = \"HOOK\",", "secret = 'HOOK', scheme = 'strip',"));
    assert_contains(&hub.run("check").stderr, "stripe");
}

#[test]
fn a_hubs_test_delivers_a_signed_webhook_of_each_scheme() {
    let flows = r#"for _, scheme in ipairs { "github", "stripe", "slack", "standard", "shopify", "gitlab" } do
      flow(scheme) { description = "d", callable = false, webhook = { secret = "HOOK", scheme = scheme },
        run = function(event, job) return job.trigger.event or event.type end }
    end"#;
    let test = r#"test("a", function(desk)
      for _, scheme in ipairs { "github", "stripe", "slack", "standard", "shopify", "gitlab" } do
        expect(desk.webhook(scheme, { type = "paid" })).contains { value = "paid", duplicate = false }
      end
      expect(desk.webhook("github", {}, { ["X-GitHub-Event"] = "push" }).value).equals "push"
      expect(desk.webhook("stripe", { type = "paid" }).duplicate).equals(true)
      expect(desk.webhook("stripe", {}, { ["Stripe-Signature"] = "t=1,v1=00" }).outcome).equals "denied"
    end)"#;
    assert_contains(&TestHub::new(&[("flows/f.lua", flows), ("tests/a_test.lua", test)]).ok("test"), "1 passed");
}
