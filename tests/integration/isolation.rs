//! Calls share no state, and third-party Lua modules load without escaping the sandbox.

use crate::support::*;

#[test]
fn a_lua_call_does_not_see_what_earlier_calls_changed() {
    // Each is a name, a file's top level, and a body that gives 1 only on a fresh state.
    let cases = [
        ("upvalue", "local n = 0", "n = n + 1 return n"),
        ("global", "", "N = (N or 0) + 1 return N"),
        ("nested_table", "local seen = { deep = {} }", "table.insert(seen.deep, 1) return #seen.deep"),
        ("module", "local count = require 'count'", "return count()"),
        ("module_required_late", "", "return require 'count'()"),
        ("iterator", "local words = ('1 2 3'):gmatch '%d'", "return tonumber(words())"),
        ("metatable", "local box = {}", "local n = box.n or 1 setmetatable(box, { __index = { n = 2 } }) return n"),
        ("integer_to_float", "local n = 1", "local was = math.type(n) n = 1.0 return was == 'integer' and 1 or 2"),
        ("failed_call", "local n = 0", "n = n + 1 if n == 1 then error '1' end return n"),
    ];
    let hub = TestHub::new(&[("lib/count.lua", "local n = 0 return function() n = n + 1 return n end")]);
    for (name, top_level, body) in cases {
        let script = format!("{top_level}\ntool '{name}' {{ description = 'd', run = function() {body} end }}");
        hub.write(&format!("tools/{name}.lua"), &script);
    }
    let mut client = McpClient::new(&hub, "");
    for (name, _, _) in cases {
        for _ in 0..3 {
            let result = client.text(name);
            assert_eq!(result.lines().next(), Some("1"), "{name}: {result}");
        }
    }
}

#[test]
fn a_rhai_call_does_not_see_what_earlier_calls_changed() {
    let script = r#"let seen = []; tool("push", #{ description: "d", run: || { seen.push(1); seen.len() } });"#;
    let hub = TestHub::new(&[("tools/push.rhai", script)]);
    let mut client = McpClient::new(&hub, "");
    for _ in 0..3 {
        assert_eq!(client.text("push"), "1");
    }
}

const EXTENDS_STRING: &str = "function string.twice(s) return s .. s end return #('ab'):twice()";

#[test]
fn modules_that_use_the_idioms_of_portable_lua_load_and_pass_check() {
    // Each is a module's name, its file, and code that returns 4.
    let modules = [
        ("unpacks", "unpacks.lua", "return (unpack or table.unpack) { 4 }"),
        ("traces", "traces.lua", "local trace = debug and debug.traceback return trace and 4"),
        ("mentions_io", "mentions_io.lua", "local function unused(name) return io.open(name) end return 4"),
        ("folder", "folder/init.lua", "return require('string').len 'four'"),
        ("loads", "loads.lua", "return (loadstring or load)('return 2 + 2')()"),
        ("dates", "dates.lua", "return os.date('!*t', os.time { year = 2020, month = 4, day = 15 }).month"),
        ("extends", "extends.lua", EXTENDS_STRING),
    ];
    let hub = TestHub::new(&[]);
    for (name, path, code) in modules {
        hub.write(&format!("lib/{path}"), code);
        hub.write(&format!("tools/{name}.lua"), &tool(name, "", &format!("require '{name}'")));
    }
    hub.ok("check");
    let mut client = McpClient::new(&hub, "");
    for (name, _, _) in modules {
        assert_eq!(client.text(name), "4", "{name}");
    }
}

#[test]
fn a_function_that_a_module_adds_to_string_does_not_reach_other_tools() {
    let hub = TestHub::new(&[
        ("lib/extends.lua", EXTENDS_STRING),
        ("tools/extends.lua", &tool("extends", "", "require 'extends'")),
        ("tools/other.lua", &tool("other", "", "type(string.twice)")),
    ]);
    let mut client = McpClient::new(&hub, "");
    assert_eq!(client.text("extends"), "4");
    assert_eq!(client.text("other"), "nil");
}

#[test]
fn a_module_cannot_reach_outside_the_sandbox() {
    let attempts = [
        "io.open 'hub.lua'",
        "os.execute 'true'",
        "debug.getupvalue(pcall, 1)",
        "load('return io')()",
        r"assert(load '\27Lua')",
        "(function() string.find = print end)()",
    ];
    let hub = TestHub::new(&[("tools/t.lua", &tool("t", "", "require 'm'"))]);
    let mut errors = String::new();
    for code in attempts {
        hub.write("lib/m.lua", &format!("local result = {code} return result"));
        let output = hub.run("call t").assert_exit_code(1);
        errors += &format!("{code}\n  {}\n", output.stderr.lines().next().unwrap());
    }
    assert_snapshot!(errors, @r"
    io.open 'hub.lua'
      error: this part of `io` is not available in the sandbox
    os.execute 'true'
      error: this part of `os` is not available in the sandbox
    debug.getupvalue(pcall, 1)
      error: this part of `debug` is not available in the sandbox
    load('return io')()
      error: a script has no global `io`
    assert(load '\27Lua')
      error: attempt to load a binary chunk (mode is 't')
    (function() string.find = print end)()
      error: `string` is read-only
    ");
}

#[test]
fn a_number_parameter_is_a_float_in_rhai() {
    let margin = r#"
        tool("margin", #{
            description: "d",
            params: #{ price: t::number(), costs: t::list(t::number()), n: t::integer() },
            run: |args| [(args.price - args.costs[0]) / args.price, args.n / 2],
        });"#;
    let hub = TestHub::new(&[("tools/margin.rhai", margin)]);
    assert_eq!(hub.call("margin", &json!({ "price": 10, "costs": [6], "n": 5 }))["value"], json!([0.4, 2]));
}
