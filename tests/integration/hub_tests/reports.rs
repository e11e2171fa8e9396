//! Which tests run, and how their results are reported.

use std::process::Stdio;

use super::{assert_tests_pass, hub_with_effects, real_api, write_test};
use crate::support::*;

/// Runs `body` as a hub's only test.
fn run_test(body: &str) -> CommandOutput {
    let hub = hub_with_effects(&real_api());
    write_test(&hub, body);
    hub.run("test")
}

/// A test that fails, then one that passes, then a file that does not load.
fn hub_with_mixed_results() -> TestHub {
    let tests = r#"test("fails", function() expect(1).equals(2) end)
    test("passes", function() expect({}).equals(json.array()) end)"#;
    TestHub::new(&[("tests/all_test.lua", tests), ("tests/broken_test.lua", "test('a', function(")])
}

#[test]
fn a_failed_expectation_shows_a_diff_and_its_line() {
    assert_snapshot!(run_test("expect({ a = 1, b = { 2, 3 } }).equals { a = 1, b = { 2, 4 } }"), @r#"
    exit code: 1
    --- stdout
    FAIL tests/a_test.lua: a
         the values differ (- expected, + actual):
            "a": 1,
            "b": [
              2,
         -    4
         +    3
            ]
          }
           --> tests/a_test.lua:1

    0 passed, 1 failed
    "#);
}

#[test]
fn a_failure_after_an_unfaked_request_suggests_the_fake() {
    assert_snapshot!(run_test("expect(desk.call('get').outcome).equals 'ok'"), @r#"
    exit code: 1
    --- stdout
    FAIL tests/a_test.lua: a
         the values differ (- expected, + actual):
         -"ok"
         +"denied"
         the last result's error was: `GET http://127.0.0.1:[port]/a` is not faked, so a test refuses it
           --> tools/all.lua:5
           help: add desk.fake.http("GET http://127.0.0.1:[port]/a", reply)
           --> tests/a_test.lua:1
           help: `GET http://127.0.0.1:[port]/a` is not faked, so a test refuses it: add desk.fake.http("GET http://127.0.0.1:[port]/a", reply)

    0 passed, 1 failed
    "#);
}

#[test]
fn a_failed_expectation_inside_a_fake_fails_the_test() {
    assert_snapshot!(run_test("desk.fake.tool('count', function() expect(1).equals(2) end) desk.call 'count'"), @r"
    exit code: 1
    --- stdout
    FAIL tests/a_test.lua: a
         the values differ (- expected, + actual):
         -2
         +1
           --> tests/a_test.lua:1

    0 passed, 1 failed
    ");
}

#[test]
fn a_misspelt_matcher_gets_a_suggestion() {
    assert_snapshot!(run_test("expect(1).equal(1)"), @r"
    exit code: 1
    --- stdout
    FAIL tests/a_test.lua: a
         `expect(...)` has no `equal`
           --> tests/a_test.lua:1
           help: did you mean `equals`?

    0 passed, 1 failed
    ");
}

#[test]
fn lacks_fails_when_the_value_is_present() {
    let tests = r#"test("item", function() expect({ 1 }):lacks(1) end)
    test("key", function() expect({ a = 1 }).lacks "a" end)
    test("sublist", function() expect({ 1, 2 }).lacks { 2 } end)"#;
    assert_snapshot!(TestHub::new(&[("tests/a_test.lua", tests)]).run("test"), @r#"
    exit code: 1
    --- stdout
    FAIL tests/a_test.lua: item
         expected [1] to lack 1
           --> tests/a_test.lua:1
    FAIL tests/a_test.lua: key
         expected {"a":1} to lack "a"
           --> tests/a_test.lua:2
    FAIL tests/a_test.lua: sublist
         expected [1,2] to lack [2]
           --> tests/a_test.lua:3

    0 passed, 3 failed
    "#);
}

#[test]
fn an_expect_without_a_matcher_fails_the_test() {
    assert_snapshot!(run_test("expect(false)"), @r"
    exit code: 1
    --- stdout
    FAIL tests/a_test.lua: a
         an `expect(...)` checks nothing: go on with `.equals(...)` or the like
           --> tests/a_test.lua

    0 passed, 1 failed
    ");
}

#[test]
fn a_test_inside_a_test_fails_it() {
    assert_snapshot!(run_test("test('', print)"), @r"
    exit code: 1
    --- stdout
    FAIL tests/a_test.lua: a
         a `test` inside another would never run
           --> tests/a_test.lua:1

    0 passed, 1 failed
    ");
}

#[test]
fn the_json_report_has_every_result_despite_failures_and_a_broken_file() {
    let results = hub_with_mixed_results().run("test --json").assert_exit_code(1).json();
    let passed: Vec<_> = results.as_array().unwrap().iter().map(|result| result["passed"].clone()).collect();
    assert_eq!(passed, [false, true, false]);
    assert_snapshot!(text(&results[0]["error"]), @r"
    the values differ (- expected, + actual):
    -2
    +1
      --> tests/all_test.lua:1
    ");
    assert_snapshot!(text(&results[2]["error"]), @r"
    <name> or '...' expected near <eof>
      --> tests/broken_test.lua:1
      help: this is not valid Lua 5.4: look at that line and the one before it
    ");
}

#[test]
fn a_filter_selects_tests_by_name_in_any_case() {
    assert_snapshot!(hub_with_mixed_results().run("test PASSES"), @r"
    exit code: 0
    --- stdout
    ok   tests/all_test.lua: passes

    1 passed, 0 failed
    ");
}

#[test]
fn a_filter_selects_tests_by_file() {
    let hub = hub_with_mixed_results();
    hub.write("tests/other_test.lua", "test('a', function() end)");
    assert_snapshot!(hub.run("test other_test"), @r"
    exit code: 0
    --- stdout
    ok   tests/other_test.lua: a

    1 passed, 0 failed
    ");
}

#[test]
fn a_filter_that_matches_no_test_is_an_error() {
    assert_snapshot!(hub_with_mixed_results().run("test nothing"), @r#"
    exit code: 2
    --- stderr
    error: no test's name or file contains that text
      help: tests are in tests/*_test.lua, as test("what it shows", function(desk) ... end)
    "#);
}

#[test]
fn no_test_runs_if_the_hub_does_not_load() {
    let hub = hub_with_mixed_results();
    hub.write("tools/broken.lua", "tool");
    assert_snapshot!(hub.run("test"), @r"
    exit code: 2
    --- stderr
    error: syntax error near <eof>
      --> tools/broken.lua:1
      help: this is not valid Lua 5.4: look at that line and the one before it
    ");
}

#[test]
fn a_test_file_can_have_a_bom_and_crlf() {
    let tests = "\u{feff}test('a', function()\r\n  expect(1).equals(1)\r\nend)\r\n";
    assert_tests_pass(&TestHub::new(&[("tests/a_test.lua", tests)]), 1);
}

#[test]
fn watch_runs_the_tests_again_after_a_save() {
    let hub = TestHub::new(&[("tools/a.lua", &tool("a", "", "'one'"))]);
    write_test(&hub, "print('got', desk.call('a').value)");
    let watcher = Process::start(hub.command("test --watch").stdout(Stdio::null()));
    watcher.wait_for_log("got\tone");
    hub.write("tools/a.lua", &tool("a", "", "'two'"));
    watcher.wait_for_log("got\ttwo");
}
