//! `hubrun test`.

use crate::support::*;

const TOOLS: &str = r#"
tool "count" { description = "d", run = function(_, ctx) return ctx.store.add "n" end }
tool "get" { description = "d", uses = { http = { "${API}" }, env = { "API" } },
  run = function(_, ctx) return ctx.http.get(ctx.env.API .. "/a", { query = { b = 1 } }).body end }
tool "touch" { description = "d", uses = { exec = { "touch" }, env = { "MARK" } }, run = function(_, ctx) return ctx.exec { "touch", ctx.env.MARK } end }
tool "write" { description = "d", params = { path = t.string() }, uses = { write = { "/" } },
  run = function(args, ctx) ctx.files.write(args.path, "x") end }
tool "nap" { description = "d", run = function(_, ctx) ctx.sleep "20s" return ctx.now() end }
tool "ask" { description = "d", run = function(_, ctx) return ctx.elicit("?", { a = t.integer() }) end }
override "count" { run = function(_, _, base) return base() * 10 end }
flow "later" { description = "d", run = function(_, job) job.sleep("rest", "2d") return "woke" end }
flow "child" { description = "d", run = function(_, job) job.approve "a" job.sleep("b", "1d") job.sleep("c", "1d") job.approve "d" end }
flow "parent" { description = "d", uses = { flows = { "child" } }, run = function(_, job) job.flow "child" return "over" end }
mcp "far" { url = "${API}", transport = "http" }"#;

fn hub(api: &MockServer, tests: &str) -> TestHub {
    let program = r#"{ "name": "program", "description": "d", "command": "echo real" }"#;
    let hub =
        TestHub::new(&[("tools/all.lua", TOOLS), ("tools/program/tool.json", program), ("tests/all_test.lua", tests)]);
    let mark = hub.path("mark");
    hub.with_env("API", &api.url).with_env("MARK", mark.to_str().unwrap()).with_env("OPENAI_BASE_URL", &api.url)
}

fn api() -> MockServer {
    MockServer::start(|_, _| axum::response::IntoResponse::into_response("real"))
}

#[test]
fn the_example_hubs_pass_their_own_tests() {
    for hub in std::fs::read_dir(project().join("hubs")).unwrap() {
        let hub = TestHub::example(hub.unwrap().file_name().to_str().unwrap());
        hub.run("check").assert_exit_code(0);
        hub.run("test").assert_exit_code(0);
    }
}

#[test]
fn an_effect_that_is_not_faked_is_refused_and_nothing_real_is_touched() {
    let tests = r#"
    test("refused", function(desk)
      for _, name in ipairs { "get", "touch", "program", "mcp__far__a", "ask" } do
        expect(desk.call(name).error).contains "not faked"
      end
      expect(desk.call("web_fetch", { url = "API" }).error).contains "not faked"
      expect(desk.ask("hello").error).contains "not faked"
      expect(desk.call("write", { path = "MARK" }).outcome).equals "denied"
      expect(desk.call("write", { path = "mark" }).outcome).equals "ok"
    end)
    for _ = 1, 2 do
      test("empty state", function(desk)
        expect(desk.call("count").value).equals(10)
        expect(desk.read "mark").equals(nil)
      end)
    end"#;
    let api = api();
    let hub = hub(&api, "");
    hub.write(
        "tests/all_test.lua",
        &tests.replace("API", &api.url).replace("MARK", hub.path("mark").to_str().unwrap()),
    );
    hub.ok("call count");
    assert_contains(&hub.ok("test"), "3 passed, 0 failed");
    assert_eq!((api.seen(), hub.path("mark").exists(), hub.ok("call count")), (vec![], false, "20".into()));
}

#[test]
fn fakes_stand_in_for_each_kind_of_effect() {
    let tests = r#"
    test("http", function(desk)
      desk.fake.http("*/a", "first", function(request) return { body = request.query.b } end)
      expect({ desk.call("get").value, desk.call("get").value, desk.call("get").value }).equals { "first", "1", "1" }
    end)
    test("exec", function(desk)
      desk.fake.exec("touch", { code = 3, stderr = "no room" })
      expect(desk.call("touch").error).matches "status 3.*no room"
    end)
    test("tools keep their overrides, guards and schema", function(desk)
      desk.fake.tool("count", 4, function() error "broken" end)
      expect(desk.call("count", { extra = 1 }).outcome).equals "invalid"
      expect(desk.call("count").value).equals(40)
      expect(desk.call("count")).contains { outcome = "error" }
      desk.fake.tool("mcp__far__a", function(args) return args end)
      desk.fake.tool("program", "fake")
      expect({ desk.call("mcp__far__a", { b = 1 }).value, desk.call("program").value }).equals { { b = 1 }, "fake" }
      expect(function() desk.fake.tool "cuont" end).raises "no tool"
    end)
    test("the model and the person", function(desk)
      desk.fake.model({ tool = "ask" }, function(request) return request.messages[2].text end)
      desk.fake.person { a = 1 }
      expect(desk.ask("go").text).equals '{"a":1}'
    end)
    test("the clock", function(desk)
      desk.clock.set(1000)
      expect(desk.call("nap").value).equals(1020)
      local run = desk.flow "later"
      desk.clock.advance "47h"
      expect(desk.run(run).status).equals "waiting"
      desk.clock.advance "1h"
      expect(desk.run(run).value).equals "woke"
    end)
    test("a parent waits for whatever its child does", function(desk)
      local run = desk.approve(desk.flow "parent").parent
      desk.clock.advance "50h"
      desk.approve(desk.run(run))
      expect(desk.run(run).value).equals "over"
    end)
    test("a fake may use the desk", function(desk)
      desk.fake.http("*/a?b=1", function() desk.clock.set(5) return tostring(desk.clock.now()) end)
      expect(tonumber(desk.call("get").value)):equals(5)
    end)"#;
    assert_contains(&hub(&api(), &format!("\u{feff}{}", tests.replace('\n', "\r\n"))).ok("test"), "7 passed");
}

#[test]
fn a_failure_gives_its_line_and_a_diff_and_the_rest_still_run() {
    let tests = r#"test("differs", function() expect({ a = 1, b = { 2, 3 } }).equals { a = 1, b = { 2, 4 } } end)
    test("unfaked", function(desk) expect(desk.call("get").outcome).equals "ok" end)
    test("inside a fake", function(desk) desk.fake.tool("count", function() expect(1).equals(2) end) desk.call "count" end)
    test("misspelt", function() expect(1).equal(1) end)
    test("passes", function() expect({}).equals(json.array()) end)"#;
    let hub = hub(&api(), tests);
    hub.write("tests/broken_test.lua", "test('a', function(");
    let verdicts = hub.run("test --json").assert_exit_code(1).json();
    let why = |index: usize| text(&verdicts[index]["error"]);
    _ = ["-    4\n+    3", "tests/all_test.lua:1"].map(|part| assert_contains(why(0), part));
    assert_contains(why(1), "add desk.fake.http(\"GET http://127.0.0.1");
    assert_contains(why(2), "-2\n+1");
    assert_contains(why(3), "`equals`");
    assert_eq!(verdicts[4]["passed"], true);
    assert_contains(why(5), "tests/broken_test.lua:1");
    assert_contains(&hub.ok("test PASSES"), "1 passed");
    hub.run("test nothing").assert_exit_code(2);
    let wrong = [
        "expect({ 1 }):lacks(1)",
        "expect({ a = 1 }).lacks 'a'",
        "expect({ 1, 2 }).lacks { 2 }",
        "expect(false)",
        "test('', print)",
    ];
    hub.write("tests/wrong_test.lua", &wrong.map(|body| format!("test('a', function() {body} end)\n")).concat());
    assert_contains(&hub.run("test wrong_test").stdout, "0 passed, 5 failed");
    hub.write("tools/broken.lua", "tool");
    hub.run("test").assert_exit_code(2).assert_stderr_contains("tools/broken.lua");
}

#[test]
fn with_watch_they_run_again_on_a_save() {
    let hub = TestHub::new(&[("tests/a_test.lua", "test('a', function(desk) print('got', desk.call('a').value) end)")]);
    hub.write("tools/a.lua", &tool("a", "", "'one'"));
    let watching = Process::start(hub.command("test --watch").stdout(std::process::Stdio::null()));
    watching.wait_for_log("got\tone");
    hub.write("tools/a.lua", &tool("a", "", "'two'"));
    watching.wait_for_log("got\ttwo");
}

#[test]
fn the_fake_that_is_suggested_for_a_secret_url_works() {
    let post =
        tool("x", "uses = { http = { '${HOOK}' }, secrets = { 'HOOK' } },", "ctx.http.post(ctx.secrets.HOOK).status");
    let test =
        |fake: &str| format!("test('x', function(desk) {fake} expect(desk.call('x', {{}}).outcome).equals 'ok' end)");
    let hub = TestHub::new(&[
        (".env", "HOOK=https://hooks.example/T1/abc"),
        ("tools/x.lua", &post),
        ("tests/x_test.lua", &test("")),
    ]);
    let fake = r#"desk.fake.http("POST https://hooks.example/*", "#;
    assert_contains(&hub.run("test").assert_exit_code(1).stdout, fake);
    hub.write("tests/x_test.lua", &test(&format!("{fake}'ok')")));
    hub.ok("test");
}
