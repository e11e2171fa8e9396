//! Each call starts from what its file's top level made, whatever earlier calls did. And other people's Lua loads.

use crate::support::*;

#[test]
fn nothing_that_a_call_changes_reaches_the_next() {
    let changes = [
        ("local n = 0", "n = n + 1 return n"),
        ("", "N = (N or 0) + 1 return N"),
        ("local seen = { deep = {} }", "table.insert(seen.deep, 1) return #seen.deep"),
        ("local count = require 'count'", "return count()"),
        ("", "return require 'count'()"),
        ("local words = ('1 2 3'):gmatch '%d'", "return tonumber(words())"),
        ("local box = {}", "local n = box.n or 1 setmetatable(box, { __index = { n = 2 } }) return n"),
        ("local n = 1", "local was = math.type(n) n = 1.0 return was == 'integer' and 1 or 2"),
        ("local n = 0", "n = n + 1 if n == 1 then error '1' end return n"),
    ];
    let hub = TestHub::new(&[("lib/count.lua", "local n = 0 return function() n = n + 1 return n end")]);
    for (index, (top, body)) in changes.iter().enumerate() {
        let file = format!("{top}\ntool 't{index}' {{ description = 'd', run = function() {body} end }}");
        hub.write(&format!("tools/t{index}.lua"), &file);
    }
    hub.write(
        "tools/r.rhai",
        r#"let seen = []; tool("r", #{ description: "d", run: || { seen.push(1); seen.len() } });"#,
    );
    let mut client = McpClient::new(&hub, "");
    for name in (0..changes.len()).map(|index| format!("t{index}")).chain(["r".to_owned()]) {
        for _ in 0..3 {
            let answer = client.text(&name);
            assert_eq!(answer.lines().next(), Some("1"), "{name}: {answer}");
        }
    }
}

#[test]
fn the_idioms_of_portable_libraries_load_and_pass_check() {
    let modules = [
        ("a.lua", "return (unpack or table.unpack) { 4 }"),
        ("b.lua", "local trace = debug and debug.traceback return trace and 4"),
        ("c.lua", "local function unused(name) return io.open(name) end return 4"),
        ("d/init.lua", "return require('string').len 'four'"),
        ("e.lua", "return (loadstring or load)('return 2 + 2')()"),
        ("f.lua", "return os.date('!*t', os.time { year = 2020, month = 4, day = 15 }).month"),
        ("g.lua", "function string.twice(s) return s .. s end return #('ab'):twice()"),
    ];
    let hub = TestHub::new(&[("tools/other.lua", &tool("other", "", "string.twice == nil"))]);
    for (path, code) in modules {
        let name = &path[..1];
        hub.write(&format!("lib/{path}"), code);
        hub.write(&format!("tools/{name}.lua"), &tool(name, "", &format!("require '{name}'")));
    }
    hub.ok("check");
    let mut client = McpClient::new(&hub, "");
    modules.iter().for_each(|(path, _)| assert_eq!(client.text(&path[..1]), "4", "{path}"));
    assert_eq!(client.text("other"), "true");
}

#[test]
fn a_module_reaches_nothing_outside_the_sandbox() {
    let tries = [
        ("io.open 'hub.lua'", "not available"),
        ("os.execute 'true'", "not available"),
        ("debug.getupvalue(pcall, 1)", "not available"),
        ("load('return io')()", "no global `io`"),
        ("assert(load '\\27Lua')", "binary chunk"),
        ("(function() string.find = print end)()", "read-only"),
    ];
    let hub = TestHub::new(&[("tools/t.lua", &tool("t", "", "require 'm'"))]);
    for (code, refusal) in tries {
        hub.write("lib/m.lua", &format!("local result = {code} return result"));
        hub.run("call t").assert_exit_code(1).assert_stderr_contains(refusal);
    }
}

#[test]
fn a_number_parameter_is_a_float_in_rhai() {
    let margin = r#"tool("margin", #{ description: "d", params: #{ price: t::number(), costs: t::list(t::number()), n: t::integer() },
        run: |args| [(args.price - args.costs[0]) / args.price, args.n / 2] });"#;
    let hub = TestHub::new(&[("tools/margin.rhai", margin)]);
    assert_eq!(hub.call("margin", &json!({ "price": 10, "costs": [6], "n": 5 }))["value"], json!([0.4, 2]));
}
