//! A script stays within its memory limit, including what host functions allocate for it and what it leaves behind.
#![cfg(target_os = "linux")]

use std::fs;

use fastrand::Rng;

use crate::support::*;

/// Lua expressions of under 1 MB, each of which some function could expand a hundredfold or more.
const EXPANDING_VALUES: [&str; 16] = [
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

/// Calls the host function at `path`. An argument from 1 to 16 stands for that item of `EXPANDING_VALUES`.
const CALL_HOST_FUNCTION: &str = r#"
local function names(count, separator)
  local all = {}
  for i = 1, count do all[i] = "c" .. i end
  return table.concat(all, separator)
end

local function rows(count)
  local all = {}
  for i = 1, count do all[i] = { ["c" .. i] = 1 } end
  return all
end

local builders = { BUILDERS }

tool "try" {
  description = "d",
  params = { path = t.string(), arguments = t.list() },
  timeout = 2,
  uses = { write = { "workspace" } },
  run = function(args, ctx)
    local target = args.path:find "^ctx" and { ctx = ctx } or _G
    for name in args.path:gmatch "[^.]+" do target = target[name] end
    local arguments = {}
    for i, argument in ipairs(args.arguments) do
      arguments[i] = builders[argument] and builders[argument]() or argument
    end
    target(table.unpack(arguments))
  end,
}"#;

fn peak_memory_mb(server: &Server) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/status", server.process.child.id())).unwrap();
    let field = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let kilobytes: usize = field.trim_end_matches("kB").trim().parse().unwrap();
    kilobytes / 1024
}

/// How far the server's resident memory rises during `work`.
fn memory_growth_mb(server: &Server, work: impl FnOnce()) -> usize {
    // This resets the peak to what is in use now.
    fs::write(format!("/proc/{}/clear_refs", server.process.child.id()), "5").unwrap();
    let before = peak_memory_mb(server);
    work();
    peak_memory_mb(server).saturating_sub(before)
}

#[derive(Debug)]
struct HostFunction<'a> {
    path: &'a str,
    required_params: Vec<&'a str>,
}

impl HostFunction<'_> {
    /// Arguments for `CALL_HOST_FUNCTION`: the expanding value numbered `first`, and then random ones.
    fn arguments(&self, first: usize, random: &mut Rng) -> Vec<Value> {
        let mut unused_first = Some(first);
        let mut arguments = Vec::new();
        for param in &self.required_params {
            arguments.push(match *param {
                "database: string" => json!("workspace/a.db"),
                "seconds: number" => json!(0),
                _ => json!(unused_first.take().unwrap_or_else(|| random.usize(1..=EXPANDING_VALUES.len()))),
            });
        }
        // The format is optional, but it is the argument that can expand.
        if self.path == "time.format" {
            arguments.push(json!(first));
        }
        arguments
    }
}

/// The functions in the reference that a tool can call.
fn host_functions(reference: &str) -> Vec<HostFunction<'_>> {
    let mut functions = Vec::new();
    for line in reference.lines() {
        if let Some(row) = line.strip_prefix("| `")
            && let Some((signature, _)) = row.split_once(')')
            && let Some((path, params)) = signature.split_once('(')
            && path.contains('.')
            && !path.starts_with("job.")
        {
            let required = params.split(", ").filter(|param| param.contains(": ") && !param.contains("?:"));
            functions.push(HostFunction { path, required_params: required.collect() });
        }
    }
    functions
}

#[test]
fn no_host_function_allocates_many_times_the_limit() {
    let reference = fs::read_to_string(project().join("docs/reference.md")).unwrap();
    let functions = host_functions(&reference);
    assert!(functions.len() > 70, "too few functions were found in the reference: {functions:?}");

    let builders = EXPANDING_VALUES.map(|value| format!("function() return {value} end")).join(",\n");
    let hub = TestHub::new(&[
        ("hub.lua", "hub 'desk' { limits = { memory = '8MB' } }"),
        ("tools/try.lua", &CALL_HOST_FUNCTION.replace("BUILDERS", &builders)),
        ("workspace/a.db", ""),
    ]);
    let server = Server::start(&hub, "");
    let token = hub.ok("token create ana");
    // The first call allocates what all later calls share, so it is not measured.
    let warm_up = server.post("/api/tools/try", &token, &json!({ "path": "text.trim", "arguments": [2] }));
    assert_eq!(warm_up.json()["outcome"], "ok", "{warm_up:?}");

    for (seed, function) in (0..).zip(functions) {
        let mut random = Rng::with_seed(seed);
        let call_count = if function.required_params.is_empty() { 1 } else { EXPANDING_VALUES.len() };
        for first in 1..=call_count {
            let args = json!({ "path": function.path, "arguments": function.arguments(first, &mut random) });
            let growth = memory_growth_mb(&server, || {
                server.post("/api/tools/try", &token, &args);
            });
            assert!(growth < 64, "{args} took {growth} MB under a limit of 8 MB");
        }
    }
}

#[test]
fn rhai_closures_that_refer_to_themselves_are_freed() {
    let script = r#"
        tool("cycle", #{ description: "d", run: || {
            let text = "";
            text.pad(4000000, "x");
            let map = #{ text: text };
            map.closure = || map;
            1
        } });"#;
    let hub = TestHub::new(&[("tools/cycle.rhai", script)]);
    let server = Server::start(&hub, "");
    let token = hub.ok("token create ana");
    let call = || assert_eq!(server.post("/api/tools/cycle", &token, &json!({})).status, 200);
    call();

    let growth = memory_growth_mb(&server, || {
        for _ in 0..25 {
            call();
        }
    });
    assert!(growth < 50, "25 calls that each allocate 4 MB took {growth} MB");
}

#[test]
fn deeply_nested_calls_fit_in_2_gb_of_address_space() {
    let recursive_tool = tool(
        "down",
        "params = { n = t.integer() }, uses = { tools = { 'down' } },",
        "args.n == 0 and 'bottom' or ctx.tools.down { n = args.n - 1 }",
    );
    let hub = TestHub::new(&[("tools/down.lua", &recursive_tool)]);
    let script = r#"ulimit -v 2000000; exec "$0" call down n=15"#;
    let output = CommandOutput::of(hub.program("sh").args(["-c", script, env!("CARGO_BIN_EXE_hubrun")]));
    assert_eq!(output.assert_exit_code(0).stdout, "bottom\n");
}

fn hub_with_10_kb_result_limit(path: &str, script: &str) -> TestHub {
    TestHub::new(&[("hub.lua", "hub 'desk' { limits = { result = '10KB' } }"), (path, script)])
}

#[track_caller]
fn assert_large_value_is_not_stored(hub: &TestHub) {
    let runs = hub.json("runs").to_string();
    assert!(!runs.contains("xxxx"), "{runs}");
}

#[test]
fn an_error_over_the_result_limit_is_truncated() {
    let hub = hub_with_10_kb_result_limit("tools/fails.lua", &tool("fails", "", "error(('x'):rep(2e4))"));
    let output = hub.run("call fails").assert_exit_code(1).assert_stderr_contains("[cut");
    assert!(output.stderr.len() < 11_000, "the error has {} bytes", output.stderr.len());
}

#[test]
fn a_flow_result_over_the_result_limit_fails_the_run() {
    let flow = "flow 'large' { description = 'd', run = function() return ('x'):rep(2e4) end }";
    let hub = hub_with_10_kb_result_limit("flows/large.lua", flow);
    hub.run("flow large").assert_exit_code(1).assert_stderr_contains("the result is over 10 KB");
    assert_large_value_is_not_stored(&hub);
}

#[test]
fn approval_details_over_the_result_limit_fail_the_run() {
    let flow =
        "flow 'large' { description = 'd', run = function(_, job) job.approve('a', { show = ('x'):rep(2e4) }) end }";
    let hub = hub_with_10_kb_result_limit("flows/large.lua", flow);
    hub.run("flow large").assert_exit_code(1).assert_stderr_contains("`show` is over 10 KB");
    assert_large_value_is_not_stored(&hub);
}
