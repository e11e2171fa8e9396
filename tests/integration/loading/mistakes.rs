//! Mistakes in a hub's files: how `check` reports them, and which commands they stop.

use crate::support::*;

fn check_file(path: &str, source: &str) -> CommandOutput {
    TestHub::new(&[(path, source)]).run("check")
}

fn hub_that_does_not_load() -> TestHub {
    TestHub::new(&[("tools/a.lua", "tool {")])
}

fn hub_with_a_misspelt_override() -> TestHub {
    let source = tool("stock", "", "1") + &*override_tool("stok", "", "2");
    TestHub::new(&[("tools/a.lua", &source)])
}

const MISSPELT_FIELD_AND_BAD_TIMEOUT: &str = r#"tool "stock_level" {
  description = "d",
  parms = {},
  timeout = "soon",
  run = function() end,
}"#;

const MISSING_COMMA: &str = r#"tool "b" {
  description = "d"
  run = 1 }"#;

const MISSPELT_GLOBAL: &str = r#"tool "c" { description = "d",
  run = function()
  return jsno.encode(1) end }"#;

const MISSPELT_RHAI_FUNCTION: &str = r#"tool("d", #{ description: "d",
  run: |args| to_uper(args.x) });"#;

const MISSPELT_RHAI_FIELD: &str = r#"tool("e", #{
  description: "d",
  restriced: "x",
  run: || 1 });"#;

const BAD_SCHEDULE_AND_TIMEZONE: &str = r#"flow "n" { description = "d",
  schedule = "61 * * * *",
  timezone = "Europe/Berln",
  run = function() end }"#;

#[test]
fn check_lists_every_mistake_with_its_line_and_a_hint() {
    let hub = TestHub::new(&[
        ("tools/a.lua", MISSPELT_FIELD_AND_BAD_TIMEOUT),
        ("tools/b.lua", MISSING_COMMA),
        ("tools/c.lua", MISSPELT_GLOBAL),
        ("tools/d.rhai", MISSPELT_RHAI_FUNCTION),
        ("tools/e.rhai", MISSPELT_RHAI_FIELD),
        ("tools/f.lua", "\ntoool 'f' {}"),
        ("tools/g.lua", &tool("g", "params = { n = t.integer():optional 'x' },", "1")),
        ("tools/h.lua", "while true do end"),
        ("agents/x.lua", "agent 'x' { tools = { 'C' } }"),
        ("flows/n.lua", BAD_SCHEDULE_AND_TIMEZONE),
    ]);
    assert_snapshot!(hub.run("check"), @r#"
    exit code: 1
    --- stdout
    12 errors, 0 warnings
    --- stderr
    error: `schedule` of flow "n": "61 * * * *" is not a cron expression: Component error: Number out of bounds.
      --> flows/n.lua:2
      help: it has five fields, minute hour day month weekday, as in "30 2 * * 1-5"

    error: `timezone` of flow "n": `Europe/Berln` is not a time zone such as "Europe/Berlin" or "UTC"
      --> flows/n.lua:3
      help: did you mean `Europe/Berlin`?

    error: tool "stock_level" has no field `parms`
      --> tools/a.lua:3
      help: did you mean `params`?

    error: `timeout` of tool "stock_level": `soon` is not a duration such as "500ms", "30s", "2d" or a number of seconds
      --> tools/a.lua:4

    error: '}' expected (to close '{' at line 1) near 'run'
      --> tools/b.lua:3
      help: look for a missing comma or `}` just before it

    error: unknown global `jsno`
      --> tools/c.lua:3
      help: did you mean `json`?

    error: unknown function `to_uper`
      --> tools/d.rhai:2
      help: did you mean `to_upper`?

    error: tool "e" has no field `restriced`
      --> tools/e.rhai:3
      help: did you mean `restricted`?

    error: unknown global `toool`
      --> tools/f.lua:2
      help: did you mean `tool`?

    error: `params` of tool "g": `n`: the default "x" is not an integer
      --> tools/g.lua:1

    error: loading took over 2s
      --> tools/h.lua:1
      help: the top level of a file should only declare; move the work into `run`

    error: agent "x" lists `C`, which matches no tool
      --> agents/x.lua:1
      help: did you mean `c`?
      help: an error above may be the cause; fix that first
    "#);
    assert!(!hub.path(".hubrun").exists(), "`check` created the state folder");
}

#[test]
fn a_file_that_does_not_load_stops_commands_that_need_the_definitions() {
    let hub = hub_that_does_not_load();
    let listed = hub.run("tools");
    assert_snapshot!(listed, @r"
    exit code: 2
    --- stderr
    error: unexpected symbol near <eof>
      --> tools/a.lua:1
      help: this is not valid Lua 5.4: look at that line and the one before it
    ");
    for command in ["call a", "mcp", "serve --port 0", "grant ana finance"] {
        assert_eq!(hub.run(command).to_string(), listed.to_string(), "{command}");
    }
}

#[test]
fn a_file_that_does_not_load_does_not_stop_commands_that_need_only_the_database() {
    let hub = hub_that_does_not_load();
    for command in ["revoke ana finance", "token create ana", "token list", "audit", "approvals", "runs"] {
        hub.ok(command);
    }
}

#[test]
fn an_override_of_a_missing_tool_fails_check() {
    assert_snapshot!(hub_with_a_misspelt_override().run("check"), @r#"
    exit code: 1
    --- stdout
    1 error, 0 warnings
    --- stderr
    error: override "stok" has no tool to wrap in its own scope or a wider one
      --> tools/a.lua:2
      help: did you mean `stock`?
    "#);
}

#[test]
fn an_override_of_a_missing_tool_is_only_a_warning_for_a_call() {
    assert_snapshot!(hub_with_a_misspelt_override().run("call stock"), @r#"
    exit code: 0
    --- stdout
    1
    --- stderr
    warning: override "stok" has no tool to wrap in its own scope or a wider one
      --> tools/a.lua:2
      help: did you mean `stock`?
    "#);
}

#[test]
fn a_bad_line_in_the_env_file_is_reported_without_its_text() {
    let checked = check_file(".env", "A=1\nhunter2 oops\n");
    assert!(!checked.stderr.contains("hunter2"), "{checked}");
    assert_snapshot!(checked, @r"
    exit code: 1
    --- stdout
    1 error, 0 warnings
    --- stderr
    error: this line is not NAME=value
      --> .env:2
    ");
}

#[test]
fn a_file_that_is_not_utf8_is_reported_along_with_other_mistakes() {
    let hub = TestHub::new(&[(".env", "A=1\noops oops\n"), ("tools/a.lua", "")]);
    std::fs::write(hub.path("tools/a.lua"), b"\xff\xfet\0").unwrap();
    assert_snapshot!(hub.run("check"), @r"
    exit code: 1
    --- stdout
    2 errors, 0 warnings
    --- stderr
    error: this line is not NAME=value
      --> .env:2

    error: the file cannot be read: stream did not contain valid UTF-8
      --> tools/a.lua
      help: save it as UTF-8
    ");
}
