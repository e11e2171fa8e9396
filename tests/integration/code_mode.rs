//! Code mode: the `find_tools` and `run_lua` tools.

use crate::support::*;

const AGENTS: &str = r#"
agent 'coder' { tools = { 'run_lua', 'find_tools', 'lamp_count' } }
agent 'other' { tools = { '*' } }"#;

fn hub_with_settings(settings: &str) -> TestHub {
    let definitions = [
        tool("lamp_count", "", "14"),
        tool("rug_count", "", "{ rugs = 3 }"),
        tool("key", "uses = { secrets = { 'KEY' } },", "ctx.secrets.KEY"),
        tool("count_the_till", "restricted = 'finance',", "900"),
        AGENTS.to_owned(),
    ];
    TestHub::new(&[
        ("hub.lua", &format!("hub 'desk' {{ {settings} }}")),
        (".env", "KEY=sk-very-secret"),
        ("tools/all.lua", &definitions.concat()),
    ])
}

fn code_mode_hub() -> TestHub {
    hub_with_settings("code_mode = true")
}

fn offers_run_lua(hub: &TestHub, flags: &str) -> bool {
    hub.names(flags).iter().any(|name| name == "run_lua")
}

fn run_lua(hub: &TestHub, code: &str) -> Value {
    hub.call("run_lua", &json!({ "code": code }))
}

#[test]
fn code_mode_is_off_by_default_even_for_a_star_allowlist() {
    let hub = hub_with_settings("");
    assert!(!offers_run_lua(&hub, ""));
    assert!(!offers_run_lua(&hub, "--agent other"));
}

#[test]
fn an_allowlist_that_names_run_lua_turns_it_on() {
    assert!(offers_run_lua(&hub_with_settings(""), "--agent coder"));
}

#[test]
fn the_code_mode_setting_turns_it_on() {
    assert!(offers_run_lua(&code_mode_hub(), ""));
}

#[test]
fn code_calls_tools_through_the_gate() {
    let hub = code_mode_hub();
    assert_eq!(run_lua(&hub, "return tools.lamp_count() + ctx.tools.rug_count().rugs")["value"], 17);
    assert_eq!(column(&hub.json("audit"), "tool"), ["rug_count", "lamp_count", "run_lua"]);
}

#[test]
fn find_tools_leaves_out_restricted_tools() {
    let found = code_mode_hub().call("find_tools", &json!({ "query": "count" }));
    assert_eq!(names(&found["value"]), ["lamp_count", "rug_count"]);
}

#[test]
fn code_cannot_call_a_restricted_tool() {
    let result = run_lua(&code_mode_hub(), "return tools.count_the_till()");
    assert_eq!(result["outcome"], "denied");
    assert_snapshot!(text(&result["error"]), @r#"
    "count_the_till" is restricted: local does not have `finance`
      --> code.lua:1
      help: to allow it, run `hubrun grant local finance`
    "#);
}

#[test]
fn code_cannot_have_effects_of_its_own() {
    let hub = code_mode_hub();
    let mut errors = String::new();
    for effect in ["store.get 'a'", "files.read 'hub.lua'", "secrets.KEY", "exec { 'true' }", "ask('coder', 'hi')"] {
        let result = run_lua(&hub, &format!("return ctx.{effect}"));
        assert_eq!(result["outcome"], "denied", "{effect}");
        errors += &format!("{effect}: {}\n", text(&result["error"]).lines().next().unwrap());
    }
    assert_snapshot!(errors, @r"
    store.get 'a': this code can only call tools, so it has no `ctx.store.get`
    files.read 'hub.lua': this code can only call tools, so it has no `ctx.files.read`
    secrets.KEY: the variable KEY is not in `uses.secrets`
    exec { 'true' }: this code can only call tools, so it has no `ctx.exec`
    ask('coder', 'hi'): this code can only call tools, so it has no `ctx.ask`
    ");
}

#[test]
fn a_secret_in_a_result_is_masked_before_the_code_can_disguise_it() {
    let result = run_lua(&code_mode_hub(), "return tools.key():reverse()");
    assert_eq!(result["value"], "]terces[");
    assert!(!result.to_string().contains("yrev"), "{result}");
}

#[test]
fn a_syntax_error_has_the_line_in_the_code() {
    let result = run_lua(&code_mode_hub(), "local a = 1\nreturn a +");
    assert_snapshot!(text(&result["error"]), @r"
    unexpected symbol near <eof>
      --> code.lua:2
      help: this is not valid Lua 5.4: look at that line and the one before it
    ");
}

#[test]
fn endless_code_times_out() {
    let hub = hub_with_settings("code_mode = true, limits = { timeout = '2s' }");
    assert_eq!(run_lua(&hub, "while true do end")["outcome"], "timeout");
}

#[test]
fn an_agents_code_can_call_only_the_agents_allowlist() {
    let hub = code_mode_hub();
    let mut coder = McpClient::new(&hub, "--agent coder");
    let mut run_as_coder = |code: &str| McpClient::text_of(&coder.call("run_lua", json!({ "code": code })));
    assert_eq!(run_as_coder("print(tools.lamp_count())"), "14");
    assert_snapshot!(run_as_coder("return tools.rug_count()"), @r#"
    there is no tool "rug_count"
      --> code.lua:1
    "#);
    assert_eq!(column(&hub.json("audit --tool rug_count"), "outcome"), ["denied"]);
}

#[test]
fn a_model_with_many_tools_reaches_them_through_find_tools_and_run_lua() {
    let model = MockModel::start();
    let hub = model.behind(code_mode_hub());
    let many_tools: String = (0..50).map(|n| tool(&format!("t{n}"), "", &n.to_string())).collect();
    hub.write("tools/many.lua", &many_tools);

    let answer = hub.ask("", r#"run_lua({"code":"return tools.t7{} + tools.t49{}"})"#).json();
    assert_eq!(model.tools(0), ["find_tools", "run_lua"]);
    assert_eq!(answer["text"], "got: 56");
    assert_eq!(column(&answer["calls"], "tool"), ["run_lua", "t7", "t49"]);
}
