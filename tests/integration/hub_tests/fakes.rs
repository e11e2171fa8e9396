//! Fakes for each kind of effect, and the test's clock.

use super::{assert_tests_pass, hub_with_effects, real_api, write_test};
use crate::support::*;

#[track_caller]
fn assert_passes(body: &str) {
    let hub = hub_with_effects(&real_api());
    write_test(&hub, body);
    assert_tests_pass(&hub, 1);
}

#[test]
fn http_fakes_reply_in_order_and_the_last_one_repeats() {
    assert_passes(
        r#"desk.fake.http("*/a", "first", function(request) return { body = request.query.b } end)
        expect({ desk.call("get").value, desk.call("get").value, desk.call("get").value }).equals { "first", "1", "1" }"#,
    );
}

#[test]
fn an_exec_fake_sets_the_exit_status_and_stderr() {
    assert_passes(
        r#"desk.fake.exec("touch", { code = 3, stderr = "no room" })
        expect(desk.call("touch").error).matches "status 3.*no room""#,
    );
}

#[test]
fn a_faked_tool_keeps_its_schema_and_overrides() {
    assert_passes(
        r#"desk.fake.tool("count", 4, function() error "broken" end)
        expect(desk.call("count", { extra = 1 }).outcome).equals "invalid"
        expect(desk.call("count").value).equals(40)
        expect(desk.call("count")).contains { outcome = "error" }"#,
    );
}

#[test]
fn a_connectors_tool_can_be_faked() {
    assert_passes(
        r#"desk.fake.tool("mcp__far__a", function(args) return args end)
        expect(desk.call("mcp__far__a", { b = 1 }).value).equals { b = 1 }"#,
    );
}

#[test]
fn an_external_tool_can_be_faked() {
    assert_passes(
        r#"desk.fake.tool("program", "fake")
        expect(desk.call("program").value).equals "fake""#,
    );
}

#[test]
fn faking_an_unknown_tool_is_an_error() {
    assert_passes(r#"expect(function() desk.fake.tool "cuont" end).raises "no tool""#);
}

#[test]
fn a_faked_model_receives_a_faked_persons_answer() {
    assert_passes(
        r#"desk.fake.model({ tool = "ask" }, function(request) return request.messages[2].text end)
        desk.fake.person { a = 1 }
        expect(desk.ask("go").text).equals '{"a":1}'"#,
    );
}

#[test]
fn a_fake_can_use_the_test_api() {
    assert_passes(
        r#"desk.fake.http("*/a?b=1", function() desk.clock.set(5) return tostring(desk.clock.now()) end)
        expect(tonumber(desk.call("get").value)):equals(5)"#,
    );
}

#[test]
fn the_fake_that_is_suggested_for_a_secret_url_works() {
    let uses = "uses = { http = { '${HOOK}' }, secrets = { 'HOOK' } },";
    let hub = TestHub::new(&[
        (".env", "HOOK=https://hooks.example/T1/abc"),
        ("tools/x.lua", &tool("x", uses, "ctx.http.post(ctx.secrets.HOOK).status")),
    ]);
    let expectation = "expect(desk.call('x', {}).outcome).equals 'ok'";
    write_test(&hub, expectation);
    assert_snapshot!(hub.run("test"), @r#"
    exit code: 1
    --- stdout
    FAIL tests/a_test.lua: a
         the values differ (- expected, + actual):
         -"ok"
         +"denied"
         the last result's error was: `POST https://hooks.example/*` is not faked, so a test refuses it
           --> tools/x.lua:1
           help: add desk.fake.http("POST https://hooks.example/*", reply)
           --> tests/a_test.lua:1
           help: `POST https://hooks.example/*` is not faked, so a test refuses it: add desk.fake.http("POST https://hooks.example/*", reply)

    0 passed, 1 failed
    "#);

    write_test(&hub, &format!(r#"desk.fake.http("POST https://hooks.example/*", "ok") {expectation}"#));
    assert_tests_pass(&hub, 1);
}

#[test]
fn a_sleep_in_a_tool_advances_the_clock() {
    assert_passes(
        r#"desk.clock.set(1000)
        expect(desk.call("nap").value).equals(1020)"#,
    );
}

#[test]
fn a_sleeping_run_resumes_when_the_clock_reaches_its_time() {
    assert_passes(
        r#"desk.clock.set(1000)
        local run = desk.flow "later"
        desk.clock.advance "47h"
        expect(desk.run(run).status).equals "waiting"
        desk.clock.advance "1h"
        expect(desk.run(run).value).equals "woke""#,
    );
}

#[test]
fn a_parent_run_waits_through_its_childs_approvals_and_sleeps() {
    assert_passes(
        r#"local run = desk.approve(desk.flow "parent").parent
        desk.clock.advance "50h"
        desk.approve(desk.run(run))
        expect(desk.run(run).value).equals "over""#,
    );
}
