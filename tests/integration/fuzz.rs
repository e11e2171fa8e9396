//! Seeded fuzzing of what hubrun parses or converts itself. `HUBRUN_FUZZ=N` runs N times as many seeds.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Range;

use fastrand::Rng;
use hubrun::{Caller, Hub};

use crate::support::*;

/// Text that is special to at least one parser.
const SPECIAL_TEXT: [&str; 40] = [
    "\u{feff}",
    "\r\n",
    "\n",
    "\0",
    "é",
    "😀",
    "\u{202e}",
    "İ",
    "\"",
    "'",
    "\\",
    "${",
    "}",
    "{",
    "[",
    "]",
    "(",
    ")",
    "%",
    "%b",
    "%f[",
    "*",
    "-",
    "---\n",
    ",",
    ";",
    ":",
    "=",
    " ",
    "\t",
    "0",
    "-1",
    "1e999",
    "9223372036854775808",
    "null",
    "true",
    "#",
    "/",
    "..",
    "^",
];

/// A valid input in each format that a host function reads.
const VALID_INPUTS: [&str; 12] = [
    "a,b\n1,\"2\"\n",
    "2030-01-31T09:00:00+01:00",
    "%Y-%m-%d %H:%M",
    "Europe/Berlin",
    "^(%w+)%s*=%s*(%b())%f[%s]",
    "(\\w+)-\\d{2}",
    "{{ a | upper }}{% for x in b %}{% endfor %}",
    "---\nname: a\n---\n# b",
    "<a href='/x'>b</a>",
    "https://a.example/b?c=d",
    "1.5h",
    "aGk=",
];

fn seeds(default_count: u64) -> Range<u64> {
    let factor = std::env::var("HUBRUN_FUZZ").map_or(1, |factor| factor.parse().unwrap());
    0..default_count * factor
}

/// Deletes, repeats or replaces up to three random spans of `text`.
fn mutate(random: &mut Rng, text: &str) -> String {
    let mut characters: Vec<_> = text.chars().collect();
    for _ in 0..random.usize(1..4) {
        let start = random.usize(..=characters.len());
        let length = random.choice([0, 0, 1, 3, 20]).unwrap();
        let end = (start + length).min(characters.len());
        let replacement = match random.u8(..4) {
            0 => Vec::new(),
            1 => characters[start..end].repeat(random.usize(2..5)),
            _ => random.choice(SPECIAL_TEXT).unwrap().chars().collect(),
        };
        characters.splice(start..end, replacement);
    }
    characters.into_iter().collect()
}

fn random_value(random: &mut Rng, max_depth: u8) -> Value {
    // The last two kinds are lists and objects.
    let kinds = if max_depth == 0 { 5 } else { 7 };
    match random.u8(..kinds) {
        0 => Value::Null,
        1 => random.bool().into(),
        2 => {
            let integers = [0, -1, i64::MIN, i64::MAX, random.i64(..)];
            integers[random.usize(..integers.len())].into()
        }
        3 => (f64::from(random.i32(..)) + 0.25).into(),
        4 => mutate(random, "").into(),
        5 => (0..random.u8(..4)).map(|_| random_value(random, max_depth - 1)).collect(),
        _ => (0..random.u8(..4)).map(|_| (mutate(random, "k"), random_value(random, max_depth - 1))).collect(),
    }
}

fn random_argument(random: &mut Rng) -> Value {
    let kind = random.u8(..5);
    let valid_input = random.choice(VALID_INPUTS).unwrap();
    match kind {
        0 => random_value(random, 2),
        1 => valid_input.into(),
        _ => mutate(random, valid_input).into(),
    }
}

/// The module and name of each function in the reference, except those of `ctx` and `job`.
fn global_host_functions(reference: &str) -> Vec<(&str, &str)> {
    let mut functions = Vec::new();
    for line in reference.lines() {
        if let Some(row) = line.strip_prefix("| `")
            && let Some((path, _)) = row.split_once('(')
            && let Some((module, name)) = path.split_once('.')
            && !["ctx", "job"].contains(&module)
        {
            functions.push((module, name));
        }
    }
    functions
}

#[track_caller]
fn assert_no_panic(output: &str, case: &str) {
    // A panic on a script's thread is caught, and reported as "ended without an answer".
    for sign in ["panicked", "ended without an answer"] {
        assert!(!output.contains(sign), "{case}: {output}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn any_json_value_passes_through_lua_and_rhai_unchanged() {
    let lua = tool("lua", "params = { x = t.any() },", "json.decode(json.encode(args.x))");
    let rhai = r#"
        tool("rhai", #{
            description: "d",
            params: #{ x: t::any() },
            run: |args| json::decode(json::encode(args.x)),
        });"#;
    let hub = TestHub::new(&[("tools/a.lua", &lua), ("tools/a.rhai", rhai)]);
    let embedded = Hub::open(&hub.root).await.unwrap();
    let caller = Caller::new("ana", "api");

    for seed in seeds(300) {
        let value = json!([random_value(&mut Rng::with_seed(seed), 4)]);
        for language in ["lua", "rhai"] {
            let returned = embedded.call(&caller, language, json!({ "x": value })).await.unwrap();
            assert_eq!(returned, value, "seed {seed} in {language}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_argument_makes_a_host_function_panic() {
    let reference = fs::read_to_string(project().join("docs/reference.md")).unwrap();
    let mut functions = global_host_functions(&reference);
    functions.extend(["find", "match", "gmatch", "gsub", "rep"].map(|name| ("string", name)));
    assert!(functions.len() > 30, "too few functions were found in the reference: {functions:?}");

    let script = r#"
        tool "try" {
          description = "d",
          params = { module = t.string(), name = t.string(), arguments = t.list() },
          timeout = 1,
          run = function(args)
            return select(2, pcall(_G[args.module][args.name], table.unpack(args.arguments))) and nil
          end,
        }"#;
    let hub = TestHub::new(&[("tools/try.lua", script)]);
    let embedded = Hub::open(&hub.root).await.unwrap();
    let caller = Caller::new("ana", "api");

    for seed in seeds(4000) {
        let mut random = Rng::with_seed(seed);
        let (module, name) = *random.choice(&functions).unwrap();
        let arguments: Value = (0..random.u8(1..4)).map(|_| random_argument(&mut random)).collect();
        let args = json!({ "module": module, "name": name, "arguments": arguments });
        if let Err(error) = embedded.call(&caller, "try", args.clone()).await {
            assert_no_panic(&error.to_string(), &format!("seed {seed}: {args}"));
        }
    }
}

/// The example hub, with a file in each format that it lacks.
fn hub_with_every_file_format() -> TestHub {
    let hub = TestHub::example("ops-desk");
    hub.write(
        "connectors/.mcp.json",
        r#"{ "mcpServers": { "a": { "command": "true", "env": { "A": "${A:-b}" }, "timeout": "2s" } } }"#,
    );
    hub.write(
        "agents/json/agent.json",
        r#"{ "name": "json", "allowed_tools": ["Read", "mcp__a__*"], "model": "openai/x" }"#,
    );
    hub.write("schedule/task.md", "---\nschedule: '*/5 1-3 * * MON'\ntimezone: UTC\ntimeout: 5m\n---\nDo it.");
    hub.write("AGENTS.md", "---\nname: main\ntools: [a, b]\n---\nBe brief.");
    hub.write("tools/uri.lua", "resource 'r' { description = 'd', uri = 'a://b/{c}/{+d}', run = function() end }");
    hub.write(".env", "A=b\nexport C='d e'\nF=\"${A}\\n\"");
    hub
}

#[test]
fn no_damaged_file_makes_check_panic() {
    let hub = hub_with_every_file_format();
    let mut originals = Vec::new();
    for path in files_under(&hub.root) {
        let content = fs::read_to_string(&path).unwrap();
        originals.push((path, content));
    }

    let mut exit_codes = BTreeSet::new();
    for seed in seeds(30) {
        let mut random = Rng::with_seed(seed);
        for (path, content) in &originals {
            fs::write(path, mutate(&mut random, content)).unwrap();
        }
        let output = hub.run("check");
        assert_no_panic(&output.stderr, &format!("seed {seed}"));
        assert!(matches!(output.code, Some(0 | 1)), "seed {seed}: {output}");
        exit_codes.insert(output.code);
    }
    assert!(exit_codes.contains(&Some(1)), "no mutation made `check` report an error");
}

#[test]
fn no_damaged_mcp_message_stops_the_server() {
    let hub = TestHub::new(&[("tools/echo.lua", &tool("echo", "params = { x = t.any():optional() },", "'here'"))]);
    let mut client = McpClient::new(&hub, "");
    let server = Server::start(&hub, "");
    let token = hub.ok("token create ana");
    let params = json!({ "name": "echo", "arguments": { "x": [1, "a"] }, "_meta": McpClient::stateless_meta() });
    let message = json!({ "jsonrpc": "2.0", "id": "fuzz", "method": "tools/call", "params": params }).to_string();
    let headers = [("mcp-protocol-version", "2026-07-28"), ("mcp-method", "tools/call"), ("mcp-name", "echo")];

    for seed in seeds(300) {
        let damaged = mutate(&mut Rng::with_seed(seed), &message);
        client.write(&damaged);
        let response = server.send("POST /mcp", &token, &headers, &damaged);
        assert!(response.status < 500, "seed {seed}: {damaged} got {response:?}");
    }

    assert_eq!(client.text("echo"), "here");
    assert_no_panic(&client.process.log(), "the stdio server's log");
    assert_no_panic(&server.process.log(), "the HTTP server's log");
}
