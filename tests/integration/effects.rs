//! Every function of `ctx` in the host table, under a dry run, a deferred approval, a lost lease and `hubrun test`.

use std::collections::BTreeSet;

use axum::response::IntoResponse;

use crate::support::*;

#[derive(Clone, Copy, PartialEq)]
enum Does {
    /// It changes nothing, and needs no fake.
    Nothing,
    /// It runs in a dry run, but a test must fake it.
    ReadsOutside,
    /// It is a change to something that a test has its own copy of.
    ChangesTheHub,
    /// It is a change, and a test must fake it.
    ChangesOutside,
}

/// A use of each function. `URL` is a mock server, and `OUTSIDE` a folder outside the hub.
const EXAMPLES: &[(&str, &str, Does)] = &[
    ("ctx.ask", "'nobody', 'Hello'", Does::Nothing),
    ("ctx.can", "'admin'", Does::Nothing),
    ("ctx.deny", "", Does::Nothing),
    ("ctx.elicit", "'Sure?'", Does::Nothing),
    ("ctx.email.send", "{ to = 'a@shop.example', subject = 'a', text = 'a' }", Does::ChangesOutside),
    ("ctx.exec", "{ 'touch', 'OUTSIDE/by-exec' }", Does::ChangesOutside),
    ("ctx.files.append", "'workspace/log.txt', 'a'", Does::ChangesTheHub),
    ("ctx.files.delete", "'workspace/unwanted.txt'", Does::ChangesTheHub),
    ("ctx.files.find", "'*'", Does::Nothing),
    ("ctx.files.grep", "'a', '*'", Does::Nothing),
    ("ctx.files.list", "'workspace'", Does::Nothing),
    ("ctx.files.lock", "'workspace/old.txt'", Does::Nothing),
    ("ctx.files.read", "'workspace/old.txt'", Does::Nothing),
    ("ctx.files.rows", "'workspace/old.txt'", Does::Nothing),
    ("ctx.files.search", "'a', '*'", Does::Nothing),
    ("ctx.files.write", "'workspace/new.txt', 'a'", Does::ChangesTheHub),
    ("ctx.http.delete", "'URL/'", Does::ChangesOutside),
    ("ctx.http.get", "'URL/'", Does::ReadsOutside),
    ("ctx.http.head", "'URL/'", Does::ReadsOutside),
    ("ctx.http.patch", "'URL/'", Does::ChangesOutside),
    ("ctx.http.post", "'URL/'", Does::ChangesOutside),
    ("ctx.http.put", "'URL/'", Does::ChangesOutside),
    ("ctx.invoke", "'program'", Does::ChangesOutside),
    ("ctx.list_tools", "", Does::Nothing),
    ("ctx.log", "'a'", Does::Nothing),
    ("ctx.memory.add", "'a'", Does::ChangesTheHub),
    ("ctx.memory.recent", "", Does::Nothing),
    ("ctx.memory.search", "'a'", Does::Nothing),
    ("ctx.memory.stats", "", Does::Nothing),
    ("ctx.now", "", Does::Nothing),
    ("ctx.progress", "1", Does::Nothing),
    ("ctx.resource_changed", "'a://b'", Does::Nothing),
    ("ctx.run_status", "'none'", Does::Nothing),
    ("ctx.secret", "'hunter2'", Does::Nothing),
    ("ctx.shell", "'touch by-shell'", Does::ChangesOutside),
    ("ctx.signal", "'a'", Does::ChangesTheHub),
    ("ctx.sleep", "0", Does::Nothing),
    ("ctx.sql.execute", "'workspace/new.db', 'create table a (b)'", Does::ChangesTheHub),
    ("ctx.sql.query", "'workspace/old.db', 'select 1'", Does::Nothing),
    ("ctx.sql.transaction", "'workspace/other.db', { 'create table a (b)' }", Does::ChangesTheHub),
    ("ctx.store.add", "'count'", Does::ChangesTheHub),
    ("ctx.store.delete", "'old'", Does::ChangesTheHub),
    ("ctx.store.get", "'old'", Does::Nothing),
    ("ctx.store.keys", "", Does::Nothing),
    ("ctx.store.set", "'new', 1", Does::ChangesTheHub),
    ("ctx.uuid", "", Does::Nothing),
];

const SCRIPT: &str = r#"
local uses = {
  http = { "URL" }, exec = { "touch" }, write = { "workspace" }, tools = { "program" }, shell = true, memory = true,
  signals = { "a" }, email = { "*" },
}
local examples = { EXAMPLES }
local params = { name = t.string() }
local function try(args, ctx) pcall(examples[args.name], ctx) end

tool "try" { description = "d", params = params, uses = uses, run = try }
tool "strict" { description = "d", params = params, uses = uses, run = function(args, ctx) examples[args.name](ctx) end }

tool "guarded" { description = "d", params = params, approval = true, run = function() end }
override "guarded" { uses = uses, run = try }

flow "taken_over" { description = "d", params = params, uses = uses, run = function(args, job)
  job.step("only", function(ctx)
    ctx.http.get("URL/take-over")
    try(args, ctx)
  end)
end }

tool "seed" { description = "d", run = function(_, ctx) ctx.store.set("old", 1) end }
tool "stored" { description = "d", uses = uses, run = function(_, ctx)
  local state = { thoughts = ctx.memory.stats().count }
  for _, key in ipairs(ctx.store.keys()) do state[key] = ctx.store.get(key) end
  return state
end }
"#;

struct Fixture {
    hub: TestHub,
    mock: MockServer,
    mail: MockSmtp,
}

impl Fixture {
    fn new() -> Self {
        let mail = MockSmtp::start();
        let hub = TestHub::new(&[("workspace/old.txt", "a"), ("workspace/old.db", ""), ("workspace/unwanted.txt", "")]);
        let hub = hub.with_env("SMTP_URL", &mail.url).with_env("SMTP_FROM", "desk@shop.example");
        let database = hub.database();
        let mock = MockServer::start(move |request, _| {
            if request.uri.path() == "/take-over" {
                database.execute("UPDATE runs SET holder = 'another', status = 'done', ended = 1");
            }
            ().into_response()
        });
        let outside = hub.outside.path().join("outside");
        std::fs::create_dir(&outside).unwrap();

        let example = |(name, arguments, _): &(&str, &str, Does)| {
            format!("['{name}'] = function(ctx) {name}({arguments}) end,\n")
        };
        let script = SCRIPT.replace("EXAMPLES", &EXAMPLES.iter().map(example).collect::<String>());
        hub.write("tools/all.lua", &script.replace("URL", &mock.url).replace("OUTSIDE", outside.to_str().unwrap()));
        let program = json!({
            "name": "program",
            "description": "d",
            "command": "touch \"$HUBRUN_HUB/workspace/by-program\"",
            "uses": { "write": ["workspace"] },
        });
        hub.write("tools/program/tool.json", &program.to_string());
        hub.ok("call seed");
        Self { hub, mock, mail }
    }

    /// Everything that one of the examples could change.
    fn world(&self) -> Value {
        let mut files = files_under(&self.hub.path("workspace"));
        files.extend(files_under(&self.hub.outside.path().join("outside")));
        let mut requests = self.mock.seen();
        requests.retain(|request| !request.starts_with("GET ") && !request.starts_with("HEAD "));
        requests.extend(self.mail.transcripts());
        let signals = self.hub.select("SELECT count(*) FROM signals");
        json!({ "files": files, "requests": requests, "stored": self.hub.ok("call stored"), "signals": signals })
    }

    /// Runs `command` with each example, and expects that nothing has changed.
    #[track_caller]
    fn assert_changes_nothing(&self, command: &str, exit_code: i32) {
        let before = self.world();
        for (name, ..) in EXAMPLES {
            self.hub.run(&format!("{command} name={name}")).assert_exit_code(exit_code);
        }
        assert_eq!(self.world(), before);
    }
}

#[test]
fn every_function_of_ctx_has_an_example() {
    let reference = std::fs::read_to_string(project().join("docs/reference.md")).unwrap();
    let signatures = reference.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    let in_table: BTreeSet<_> = signatures
        .filter_map(|signature| Some(signature.split_once('(')?.0))
        // These only call the browser's tools, as `ctx.invoke` would.
        .filter(|name| name.starts_with("ctx.") && !name.starts_with("ctx.browser."))
        .collect();
    let with_example: BTreeSet<_> = EXAMPLES.iter().map(|(name, ..)| *name).collect();
    assert_eq!(in_table, with_example, "add a line to EXAMPLES for each new function");
}

#[test]
fn each_example_changes_what_it_says() {
    let fixture = Fixture::new();
    let mut before = fixture.world();
    for (name, _, does) in EXAMPLES {
        fixture.hub.ok(&format!("call try name={name}"));
        let after = fixture.world();
        let is_change = matches!(does, Does::ChangesTheHub | Does::ChangesOutside);
        assert_eq!(after != before, is_change, "{name}: {before} became {after}");
        before = after;
    }
}

#[test]
fn a_dry_run_changes_nothing() {
    Fixture::new().assert_changes_nothing("call try --dry-run", 0);
}

#[test]
fn an_override_changes_nothing_before_its_approval() {
    Fixture::new().assert_changes_nothing("call guarded", 4);
}

#[test]
fn a_step_changes_nothing_after_its_run_is_taken_over() {
    let fixture = Fixture::new();
    let before = fixture.world();
    for (name, ..) in EXAMPLES {
        fixture.hub.run(&format!("flow taken_over name={name}"));
    }
    let takeovers = fixture.mock.seen().iter().filter(|request| *request == "GET /take-over").count();
    assert_eq!(takeovers, EXAMPLES.len());
    assert_eq!(fixture.world(), before);
}

#[test]
fn hubrun_test_refuses_whatever_reaches_outside_without_a_fake() {
    let fixture = Fixture::new();
    let test = |(name, _, does): &(&str, &str, Does)| {
        let is_refused = matches!(does, Does::ReadsOutside | Does::ChangesOutside);
        format!(
            "test('{name}', function(desk)
               local error = tostring(desk.call('strict', {{ name = '{name}' }}).error)
               expect(error:find('is not faked') ~= nil).equals({})
             end)\n",
            is_refused || *name == "ctx.elicit"
        )
    };
    fixture.hub.write("tests/all_test.lua", &EXAMPLES.iter().map(test).collect::<String>());
    let before = fixture.world();

    fixture.hub.ok("test");

    assert_eq!(fixture.world(), before);
    assert_eq!(fixture.mock.seen(), Vec::<String>::new());
}

#[test]
fn a_faked_read_only_program_is_no_change() {
    let both = tool("both", "uses = { tools = { 'look', 'pay' } },", "ctx.tools.look() and ctx.tools.pay()");
    let test = "test('held', function(desk)
        desk.fake.tool('look', '5')
        expect(desk.call('both').outcome).equals 'held'
    end)";
    let hub = TestHub::new(&[
        ("tools/look/tool.json", r#"{ "name": "look", "description": "d", "command": "echo 5" }"#),
        ("tools/pay.lua", &tool("pay", "approval = true,", "1")),
        ("tools/both.lua", &both),
        ("tests/both_test.lua", test),
    ]);

    assert_eq!(hub.json("call both")["outcome"], "held");
    hub.ok("test");
}
