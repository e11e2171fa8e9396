//! A script stays within its memory, in whatever it calls and whatever it leaves behind.
#![cfg(target_os = "linux")]

use fastrand::Rng;

use crate::support::*;

/// How far the server's resident memory rises during `work`, in MB.
fn growth(server: &Server, work: impl FnOnce()) -> usize {
    let folder = format!("/proc/{}", server.process.child.id());
    let peak = || {
        let status = std::fs::read_to_string(format!("{folder}/status")).unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<usize>().unwrap() >> 10
    };
    // This sets the peak back to what is in use.
    std::fs::write(format!("{folder}/clear_refs"), "5").unwrap();
    let before = peak();
    work();
    peak().saturating_sub(before)
}

/// Lua expressions of under 1 MB, each of which some function could blow up a hundredfold or more.
const SMALL_BUT_HUGE: [&str; 16] = [
    "''",
    "('x'):rep(9e5)",
    "'[' .. ('[0],'):rep(2e5) .. '0]'",
    "'a = [' .. ('{b.c=0},'):rep(1e5) .. ']'",
    "names(2000, ',') .. ('\\nx'):rep(2e4)",
    "'---\\na: &a ' .. ('x'):rep(1e5) .. '\\nb: [' .. ('*a,'):rep(5000) .. ']\\n---\\n'",
    "('<b></b>a'):rep(1e5)",
    "('(x?)'):rep(4000)",
    "('\\\\w'):rep(1e5)",
    "('$0'):rep(1e4)",
    "('%255Y'):rep(18e4)",
    "('# a\\n'):rep(2e5)",
    "'{% set n = namespace(s=\"x\") %}{% for i in range(29) %}{% set n.s = n.s ~ n.s %}{% endfor %}'",
    "{ [('k'):rep(1e5)] = text.split(('x '):rep(5000)) }",
    "rows(15000)",
    "'with recursive r(n) as (select 1 union all select n from r) select n a, n b, n c from r'",
];

#[test]
fn no_host_function_takes_many_times_the_limit() {
    let reference = std::fs::read_to_string(project().join("docs/reference.md")).unwrap();
    let signatures = reference.lines().filter_map(|line| line.strip_prefix("| `")?.split_once(')')?.0.split_once('('));
    let functions: Vec<_> = signatures.filter(|(path, _)| path.contains('.') && !path.starts_with("job.")).collect();
    assert!(functions.len() > 70, "{functions:?}");

    let makers = SMALL_BUT_HUGE.map(|value| format!("function() return {value} end")).join(",\n");
    let script = format!(
        "local function names(n, between) local all = {{}} for i = 1, n do all[i] = 'c' .. i end return table.concat(all, between) end
         local function rows(n) local all = {{}} for i = 1, n do all[i] = {{ ['c' .. i] = 1 }} end return all end
         local makers = {{ {makers} }}
         tool 'try' {{ description = 'd', params = {{ path = t.string(), given = t.list() }}, timeout = 2,
           uses = {{ write = {{ 'workspace' }} }},
           run = function(args, ctx)
             local found, given = args.path:find '^ctx' and {{ ctx = ctx }} or _G, {{}}
             for name in args.path:gmatch '[^.]+' do found = found[name] end
             for i, which in ipairs(args.given) do given[i] = makers[which] and makers[which]() or which end
             found(table.unpack(given))
           end }}"
    );
    let hub = TestHub::new(&[("hub.lua", "hub 'desk' { limits = { memory = '8MB' } }"), ("tools/try.lua", &script)]);
    hub.write("workspace/a.db", "");
    let (server, token) = (Server::start(&hub, ""), hub.ok("token create ana"));
    server.post("/api/tools/try", &token, &json!({ "path": "text.trim", "given": [2] }));

    for (seed, (path, params)) in (0..).zip(functions) {
        let (random, required) = (
            &mut Rng::with_seed(seed),
            params.split(", ").filter(|param| param.contains(": ") && !param.contains("?:")),
        );
        let required: Vec<_> = required.collect();
        // Each value comes once as the first argument, with others beside it by chance.
        for first in 1..=if required.is_empty() { 1 } else { SMALL_BUT_HUGE.len() } {
            let mut values =
                std::iter::once(first).chain(std::iter::repeat_with(|| random.usize(1..=SMALL_BUT_HUGE.len())));
            let given = required.iter().map(|param| match *param {
                "file: string" => json!("workspace/a.db"),
                "seconds: number" => json!(0),
                _ => json!(values.next()),
            });
            let mut given: Vec<_> = given.collect();
            given.extend((path == "time.format").then(|| json!(first)));
            let case = json!({ "path": path, "given": given });
            let grown = growth(&server, || _ = server.post("/api/tools/try", &token, &case));
            assert!(grown < 64, "{case} took {grown} MB under a limit of 8 MB");
        }
    }
}

#[test]
fn rhai_closures_that_refer_to_themselves_are_freed() {
    let cycle = r#"tool("cycle", #{ description: "d", run: || { let s = ""; s.pad(4000000, "x"); let m = #{ s: s }; m.f = || m; 1 } });"#;
    let hub = TestHub::new(&[("tools/cycle.rhai", cycle)]);
    let (server, token) = (Server::start(&hub, ""), hub.ok("token create ana"));
    let call = || assert_eq!(server.post("/api/tools/cycle", &token, &json!({})).status, 200);
    call();
    assert!(growth(&server, || (0..25).for_each(|_| call())) < 50);
}

#[test]
fn calls_nest_under_a_limit_on_address_space() {
    let down = tool(
        "down",
        "params = { n = t.integer() }, uses = { tools = { 'down' } },",
        "args.n == 0 and 'bottom' or ctx.tools.down { n = args.n - 1 }",
    );
    let hub = TestHub::new(&[("tools/down.lua", &down)]);
    let line = "ulimit -v 2000000; exec \"$0\" call down n=15";
    assert_contains(
        &CommandOutput::of(hub.program("sh").args(["-c", line, env!("CARGO_BIN_EXE_hubrun")]))
            .assert_exit_code(0)
            .stdout,
        "bottom",
    );
}

#[test]
fn errors_values_and_what_an_approver_sees_are_bounded() {
    let flow =
        |name: &str, body: &str| format!("flow '{name}' {{ description = 'd', run = function(_, job) {body} end }}\n");
    let flows = flow("value", "return ('x'):rep(2e4)") + &*flow("show", "job.approve('a', { show = ('x'):rep(2e4) })");
    let hub = TestHub::new(&[
        ("hub.lua", "hub 'desk' { limits = { result = '10KB' } }"),
        ("tools/fails.lua", &tool("fails", "", "error(('x'):rep(2e4))")),
        ("flows/all.lua", &flows),
    ]);
    assert!(hub.run("call fails").assert_exit_code(1).assert_stderr_contains("[cut").stderr.len() < 11_000);
    hub.run("flow value").assert_exit_code(1).assert_stderr_contains("the result is over 10 KB");
    hub.run("flow show").assert_exit_code(1).assert_stderr_contains("`show` is over 10 KB");
    assert!(!hub.json("runs").to_string().contains("xxxx"));
}
