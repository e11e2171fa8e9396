//! The four scopes, overrides and agents' allowlists.

use crate::support::*;

const OWNERS: &str =
    r#"agent "a" { tools = { "*" } } team "t" { lead = "a" } flow "f" { description = "d", run = function() end }"#;

#[test]
fn the_narrowest_definition_wins_for_each_call() {
    let hub = TestHub::new(&[("tools/owners.lua", OWNERS)]).with_env("TOOL_DIR", "../shelf");
    for (path, word) in [
        ("../shelf/who.lua", "borrowed"),
        ("tools/who.lua", "global"),
        ("agents/a/tools/who.lua", "agent"),
        ("../shelf/teams/t/who.lua", "team"),
        ("tools/flows/f/who.lua", "flow"),
    ] {
        hub.write(path, &tool("who", "", &format!("'{word}'")));
    }
    for (flags, expected) in [
        ("", "global"),
        ("--agent a", "agent"),
        ("--agent a --team t", "team"),
        ("--agent a --team t --flow f", "flow"),
    ] {
        assert_eq!(hub.ok(&format!("call who {flags}")), expected);
    }
    let explained = hub.json("explain who --agent a");
    assert_eq!(
        column(&explained["definitions"], "status"),
        ["out of scope", "out of scope", "wins", "hidden", "hidden"]
    );
    assert_eq!(explained["allowed"], true);
    hub.run("call who --agent b").assert_exit_code(3).assert_stderr_contains("there is no agent \"b\"");
}

#[test]
fn overrides_stack_across_languages_and_base_keeps_its_own_schema_and_uses() {
    let hub = TestHub::new(&[
        (".env", "A=1\nB=2"),
        ("tools/owners.lua", OWNERS),
        (
            "tools/who.rhai",
            r#"tool("who", #{ description: "d", params: #{ n: t::integer() }, uses: #{ env: ["A"] }, run: |args, ctx| `r${args.n}${ctx.env.A}` });"#,
        ),
        (
            "agents/a/who.lua",
            &override_tool(
                "who",
                "params = { m = t.any() }, uses = { env = { 'B' } },",
                "'l' .. ctx.env.B .. base { n = args.m }",
            ),
        ),
        ("teams/t/who.rhai", r#"override("who", #{ run: |args, ctx, base| "r" + base.call(args) });"#),
    ]);
    assert_eq!(hub.ok("call who m=7 --agent a --team t"), "rl2r71");
    assert_eq!(hub.ok("call who n=7 --team t"), "rr71");
    hub.run("call who m=x --agent a").assert_exit_code(2).assert_stderr_contains("`n` takes an integer");
}

#[test]
fn of_two_tools_in_one_scope_the_first_wins_unless_the_other_is_restricted() {
    let hub = TestHub::new(&[("tools/b.lua", &tool("x", "", "'b'")), ("tools/a.lua", &tool("x", "", "'a'"))]);
    assert_eq!(hub.run("call x").assert_stderr_contains("tools/a.lua:1 wins over tools/b.lua:1").stdout, "a\n");
    hub.write("tools/c.lua", &tool("x", "restricted = 'finance',", "'c'"));
    hub.run("call x").assert_exit_code(3);
    hub.ok("grant local finance");
    assert_eq!(hub.ok("call x"), "c");
}

#[test]
fn an_agent_gets_its_list_and_its_own_tools_and_scripts_go_by_their_uses() {
    let globals = ["stock_a", "stock_b", "bash", "other"].map(|name| tool(name, "", "1")).concat();
    let hub = TestHub::new(&[
        ("hub.lua", "hub 'desk' { agent = 'main' }"),
        ("tools/all.lua", &globals),
        ("agents/all.lua", "agent 'none' {} agent 'main' {} agent 'star' { tools = { '*' } }"),
        ("agents/some/agent.lua", "agent 'some' { tools = { 'stock_*' } }"),
        (
            "agents/some/tools/own.lua",
            &(tool("own", "uses = { tools = { 'other' } },", "ctx.tools.other()")
                + &*override_tool("other", "", "base() + 1")),
        ),
    ]);
    assert!(hub.names("--agent none").is_empty());
    assert_eq!(hub.names("--agent some"), ["own", "stock_a", "stock_b"]);
    assert_eq!(hub.names("--agent star"), ["other", "stock_a", "stock_b"]);
    assert_eq!(hub.names("--agent main"), ["other", "stock_a", "stock_b"]);
    assert_eq!(hub.ok("call own --agent some"), "2");
    hub.run("call other --agent some")
        .assert_exit_code(3)
        .assert_stderr_contains("add \"other\" to the agent's `tools`");
}

#[test]
fn an_unset_variable_disables_a_tool_and_uncovers_nothing() {
    let narrow = tool("x", "uses = { http = { '${API_URL}' } },", "'narrow'");
    let hub = TestHub::new(&[("tools/x.lua", &(tool("x", "", "'wide'") + OWNERS)), ("agents/a/x.lua", &narrow)]);
    hub.run("call x --agent a").assert_exit_code(3).assert_stderr_contains("API_URL is not set");
    assert!(hub.names("--agent a").is_empty());
    hub.write(".env", "API_URL=http://127.0.0.1:9");
    assert_eq!(hub.ok("call x --agent a"), "narrow");
}

#[test]
fn check_warns_when_a_team_hides_an_agents_override() {
    let hub = TestHub::new(&[
        ("tools/x.lua", &(tool("x", "", "1") + OWNERS)),
        ("agents/a/x.lua", &override_tool("x", "", "2")),
        ("teams/t/x.lua", &tool("x", "", "3")),
    ]);
    hub.run("check").assert_exit_code(0).assert_stderr_contains("hides the override of agent \"a\"");
}

#[test]
fn endless_nesting_ends_at_the_limit() {
    let hub = TestHub::new(&[("tools/x.lua", &tool("x", "uses = { tools = { 'x' } },", "ctx.tools.x()"))]);
    hub.run("call x").assert_exit_code(1).assert_stderr_contains("nested over 16 deep");
}

#[tokio::test]
async fn an_embedding_program_registers_a_native_tool_that_lua_overrides() {
    let hub = TestHub::new(&[("tools/x.lua", &override_tool("native", "", "base(args) .. '!'"))]);
    let hub = hubrun::Hub::open(&hub.root).await.unwrap();
    let greet = |_, caller: hubrun::Caller| async move { Ok(json!(format!("hello {}", caller.name()))) };
    hub.register(hubrun::NativeTool::new("native", "Greets.", json!({ "type": "object" }), greet)).unwrap();
    assert_eq!(hub.call(&hubrun::Caller::new("ana", "api"), "native", json!({})).await.unwrap(), "hello ana!");
    hub.close().await;
}
