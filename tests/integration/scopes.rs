//! The four scopes, overrides and agents' allowlists.

use crate::support::*;

const AGENT_TEAM_AND_FLOW: &str = r#"
agent "a" { tools = { "*" } }
team "t" { lead = "a" }
flow "f" { description = "d", run = function() end }"#;

/// It has the agent `a`, the team `t` and the flow `f`, as well as `files`.
fn scoped_hub(files: &[(&str, &str)]) -> TestHub {
    let hub = TestHub::new(files);
    hub.write("tools/owners.lua", AGENT_TEAM_AND_FLOW);
    hub
}

/// `who` is defined in every scope and in a `TOOL_DIR`. Each definition returns where it is.
fn hub_with_a_tool_in_every_scope() -> TestHub {
    scoped_hub(&[
        ("../shelf/who.lua", &tool("who", "", "'tool dir'")),
        ("tools/who.lua", &tool("who", "", "'global'")),
        ("agents/a/tools/who.lua", &tool("who", "", "'agent'")),
        ("../shelf/teams/t/who.lua", &tool("who", "", "'team'")),
        ("tools/flows/f/who.lua", &tool("who", "", "'flow'")),
    ])
    .with_env("TOOL_DIR", "../shelf")
}

#[test]
fn the_definition_with_the_narrowest_scope_wins() {
    let hub = hub_with_a_tool_in_every_scope();
    assert_eq!(hub.ok("call who"), "global");
    assert_eq!(hub.ok("call who --agent a"), "agent");
    assert_eq!(hub.ok("call who --agent a --team t"), "team");
    assert_eq!(hub.ok("call who --agent a --team t --flow f"), "flow");
}

#[test]
fn explain_shows_which_definition_wins() {
    let explanation = hub_with_a_tool_in_every_scope().json("explain who --agent a");
    let statuses = column(&explanation["definitions"], "status");
    assert_eq!(statuses, ["out of scope", "out of scope", "wins", "hidden", "hidden"]);
    assert_eq!(explanation["allowed"], true);
}

#[test]
fn a_call_as_an_unknown_agent_is_denied() {
    assert_snapshot!(hub_with_a_tool_in_every_scope().run("call who --agent b"), @r#"
    exit code: 3
    --- stderr
    error: there is no agent "b"
      help: did you mean `a`?
    "#);
}

/// A Rhai tool, under the agent's Lua override, under the team's Rhai override. Each adds to the result.
fn hub_with_stacked_overrides() -> TestHub {
    let base = r#"
        tool("who", #{
            description: "d",
            params: #{ n: t::integer() },
            uses: #{ env: ["A"] },
            run: |args, ctx| `base(n=${args.n}, A=${ctx.env.A})`,
        });"#;
    let agent_override = override_tool(
        "who",
        "params = { m = t.any() }, uses = { env = { 'B' } },",
        "'agent(B=' .. ctx.env.B .. ') ' .. base { n = args.m }",
    );
    scoped_hub(&[
        (".env", "A=1\nB=2"),
        ("tools/who.rhai", base),
        ("agents/a/who.lua", &agent_override),
        ("teams/t/who.rhai", r#"override("who", #{ run: |args, ctx, base| "team " + base.call(args) });"#),
    ])
}

#[test]
fn overrides_stack_across_languages_and_each_keeps_its_own_uses() {
    let hub = hub_with_stacked_overrides();
    assert_eq!(hub.ok("call who m=7 --agent a --team t"), "team agent(B=2) base(n=7, A=1)");
    assert_eq!(hub.ok("call who n=7 --team t"), "team base(n=7, A=1)");
}

#[test]
fn base_validates_the_arguments_that_an_override_passes() {
    assert_snapshot!(hub_with_stacked_overrides().run("call who m=x --agent a"), @r#"
    exit code: 2
    --- stderr
    error: wrong arguments for "who": `n` takes an integer, not "x"
      --> agents/a/who.lua:1
    "#);
}

fn hub_with_a_duplicate_tool() -> TestHub {
    TestHub::new(&[("tools/b.lua", &tool("x", "", "'b'")), ("tools/a.lua", &tool("x", "", "'a'"))])
}

#[test]
fn of_two_tools_in_one_scope_the_first_by_path_wins_with_a_warning() {
    assert_snapshot!(hub_with_a_duplicate_tool().run("call x"), @r#"
    exit code: 0
    --- stdout
    a
    --- stderr
    warning: tool "x" is declared twice in one scope: tools/a.lua:1 wins over tools/b.lua:1
      --> tools/b.lua:1
    "#);
}

#[test]
fn a_restricted_tool_wins_over_others_in_its_scope() {
    let hub = hub_with_a_duplicate_tool();
    hub.write("tools/c.lua", &tool("x", "restricted = 'finance',", "'c'"));
    hub.run("call x").assert_exit_code(3).assert_stderr_contains("local does not have `finance`");
    hub.ok("grant local finance");
    assert_eq!(hub.ok("call x"), "c");
}

/// `main` is the default agent. `some` has a tool of its own, which calls a tool outside its allowlist.
fn hub_with_allowlists() -> TestHub {
    let global_tools = ["stock_a", "stock_b", "bash", "other"].map(|name| tool(name, "", "1"));
    let own_tools =
        [tool("own", "uses = { tools = { 'other' } },", "ctx.tools.other()"), override_tool("other", "", "base() + 1")];
    TestHub::new(&[
        ("hub.lua", "hub 'desk' { agent = 'main' }"),
        ("tools/all.lua", &global_tools.concat()),
        ("agents/all.lua", "agent 'none' {} agent 'main' {} agent 'star' { tools = { '*' } }"),
        ("agents/some/agent.lua", "agent 'some' { tools = { 'stock_*' } }"),
        ("agents/some/tools/own.lua", &own_tools.concat()),
    ])
}

#[test]
fn an_agent_without_an_allowlist_has_no_tools() {
    assert_eq!(hub_with_allowlists().names("--agent none"), Vec::<String>::new());
}

#[test]
fn an_agent_has_its_allowlist_and_its_own_tools() {
    assert_eq!(hub_with_allowlists().names("--agent some"), ["own", "stock_a", "stock_b"]);
}

#[test]
fn a_star_allows_every_global_tool_except_bash() {
    assert_eq!(hub_with_allowlists().names("--agent star"), ["other", "stock_a", "stock_b"]);
}

#[test]
fn the_default_agent_without_an_allowlist_has_every_global_tool_except_bash() {
    assert_eq!(hub_with_allowlists().names("--agent main"), ["other", "stock_a", "stock_b"]);
}

#[test]
fn a_nested_call_is_limited_by_uses_and_not_by_the_allowlist() {
    assert_eq!(hub_with_allowlists().ok("call own --agent some"), "2");
}

#[test]
fn an_agent_cannot_call_a_tool_outside_its_allowlist() {
    assert_snapshot!(hub_with_allowlists().run("call other --agent some"), @r#"
    exit code: 3
    --- stderr
    error: agent "some" does not list "other"
      --> agents/some/agent.lua:1
      help: to allow it, add "other" to the agent's `tools`
    "#);
}

#[test]
fn a_tool_disabled_by_an_unset_variable_still_hides_the_wider_one() {
    let narrow = tool("x", "uses = { http = { '${API_URL}' } },", "'narrow'");
    let hub = scoped_hub(&[("tools/x.lua", &tool("x", "", "'wide'")), ("agents/a/x.lua", &narrow)]);
    assert_snapshot!(hub.run("call x --agent a"), @r#"
    exit code: 3
    --- stderr
    error: "x" is disabled: the variable API_URL is not set
      --> agents/a/x.lua:1
      help: set API_URL in .env or in the environment
    "#);
    assert_eq!(hub.names("--agent a"), Vec::<String>::new());

    hub.write(".env", "API_URL=http://127.0.0.1:9");
    assert_eq!(hub.ok("call x --agent a"), "narrow");
}

#[test]
fn check_warns_when_a_team_hides_an_agents_override() {
    let hub = scoped_hub(&[
        ("tools/x.lua", &tool("x", "", "1")),
        ("agents/a/x.lua", &override_tool("x", "", "2")),
        ("teams/t/x.lua", &tool("x", "", "3")),
    ]);
    assert_snapshot!(hub.run("check"), @r#"
    exit code: 0
    --- stdout
    ok: 5 files, 1 warning
    --- stderr
    warning: tool "x" of team "t" hides the override of agent "a" (agents/a/x.lua:1)
      --> teams/t/x.lua:1
      help: to keep that override in force, declare this one with `override` too
    "#);
}

#[test]
fn endless_nesting_stops_at_the_depth_limit() {
    let hub = TestHub::new(&[("tools/x.lua", &tool("x", "uses = { tools = { 'x' } },", "ctx.tools.x()"))]);
    let output = hub.run("call x").assert_exit_code(1);
    assert_snapshot!(output.stderr.lines().next().unwrap(), @"error: calls are nested more than 16 deep");
}

#[tokio::test]
async fn lua_can_override_a_native_tool_of_an_embedding_program() {
    let hub = TestHub::new(&[("tools/x.lua", &override_tool("native", "", "base(args) .. '!'"))]);
    let embedded = hubrun::Hub::open(&hub.root).await.unwrap();
    let greet = |_, caller: hubrun::Caller| async move { Ok(json!(format!("hello {}", caller.name()))) };
    embedded.register(hubrun::NativeTool::new("native", "Greets.", json!({ "type": "object" }), greet)).unwrap();
    let result = embedded.call(&hubrun::Caller::new("ana", "api"), "native", json!({})).await;
    assert_eq!(result.unwrap(), "hello ana!");
    embedded.close().await;
}
