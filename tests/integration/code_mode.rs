//! `find_tools` and `run_lua`.

use crate::support::*;

fn hub(settings: &str) -> TestHub {
    let tools = [
        tool("lamp_count", "", "14"),
        tool("rug_count", "", "{ rugs = 3 }"),
        tool("key", "uses = { secrets = { 'KEY' } },", "ctx.secrets.KEY"),
        tool("count_the_till", "restricted = 'finance',", "900"),
        "agent 'coder' { tools = { 'run_lua', 'find_tools', 'lamp_count' } } agent 'other' { tools = { '*' } }".into(),
    ];
    let hub = format!("hub 'desk' {{ {settings} }}");
    TestHub::new(&[("hub.lua", &hub), (".env", "KEY=sk-very-secret"), ("tools/all.lua", &tools.concat())])
}

#[test]
fn it_is_off_unless_the_hub_or_an_agents_list_names_it() {
    let offered = |hub: &TestHub, flags| hub.names(flags).contains(&"run_lua".into());
    let (off, on) = (hub(""), hub("code_mode = true"));
    assert_eq!(["", "--agent other", "--agent coder"].map(|flags| offered(&off, flags)), [false, false, true]);
    assert!(offered(&on, ""));
}

#[test]
fn the_code_reaches_only_what_its_caller_could_call() {
    let hub = hub("code_mode = true, limits = { timeout = '2s' }");
    let run = |code: &str| hub.call("run_lua", &json!({ "code": code }));
    assert_eq!(run("return tools.lamp_count() + ctx.tools.rug_count().rugs")["value"], 17);
    assert_eq!(column(&hub.json("audit --limit 3"), "tool"), ["rug_count", "lamp_count", "run_lua"]);
    assert_eq!(names(&hub.call("find_tools", &json!({ "query": "count" }))["value"]), ["lamp_count", "rug_count"]);
    assert_eq!(run("return tools.count_the_till()")["outcome"], "denied");
    for effect in ["store.get 'a'", "files.read 'hub.lua'", "secrets.KEY", "exec { 'true' }", "ask('coder', 'hi')"] {
        assert_eq!(run(&format!("return ctx.{effect}"))["outcome"], "denied", "{effect}");
    }
    assert!(!run("return tools.key():reverse()").to_string().contains("yrev"));
    assert_contains(&run("local a = 1\nreturn a +")["error"], "code.lua:2");
    assert_eq!(run("while true do end")["outcome"], "timeout");

    let mut coder = McpClient::new(&hub, "--agent coder");
    let mut run = |code: &str| McpClient::text_of(&coder.call("run_lua", json!({ "code": code })));
    assert_eq!(run("print(tools.lamp_count())"), "14");
    assert_contains(&run("return tools.rug_count()"), "rug_count");
    assert_eq!(hub.json("audit --tool rug_count")[0]["outcome"], "denied");
}

#[test]
fn a_model_with_many_tools_is_shown_only_the_two() {
    let model = MockModel::start();
    let hub = model.behind(hub("code_mode = true"));
    hub.write("tools/many.lua", &(0..50).map(|n| tool(&format!("t{n}"), "", &n.to_string())).collect::<String>());
    let answer = hub.ask("", r#"run_lua({"code":"return tools.t7{} + tools.t49{}"})"#).json();
    assert_eq!(answer["text"], "got: 56");
    assert_eq!(column(&answer["calls"], "tool"), ["run_lua", "t7", "t49"]);
    assert_eq!(model.tools(0), ["find_tools", "run_lua"]);
}
