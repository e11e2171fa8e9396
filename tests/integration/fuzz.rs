//! Seeded mutations of all that hubrun parses or converts itself. `HUBRUN_FUZZ=N` makes the runs N times as long.

use fastrand::Rng;
use hubrun::{Caller, Hub};

use crate::support::*;

const PIECES: [&str; 40] = [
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

fn rounds(usual: u64) -> std::ops::Range<u64> {
    0..usual * std::env::var("HUBRUN_FUZZ").map_or(1, |times| times.parse().unwrap())
}

fn mutate(random: &mut Rng, text: &str) -> String {
    let mut letters: Vec<_> = text.chars().collect();
    for _ in 0..random.usize(1..4) {
        let start = random.usize(..=letters.len());
        let end = (start + random.choice([0, 0, 1, 3, 20]).unwrap()).min(letters.len());
        let new = match random.u8(..4) {
            0 => Vec::new(),
            1 => letters[start..end].repeat(random.usize(2..5)),
            _ => random.choice(PIECES).unwrap().chars().collect(),
        };
        letters.splice(start..end, new);
    }
    letters.into_iter().collect()
}

fn random_value(random: &mut Rng, depth: u8) -> Value {
    match random.u8(..if depth == 0 { 5 } else { 7 }) {
        0 => Value::Null,
        1 => random.bool().into(),
        2 => [0, -1, i64::MIN, i64::MAX, random.i64(..)][random.usize(..5)].into(),
        3 => (f64::from(random.i32(..)) + 0.25).into(),
        4 => mutate(random, "").into(),
        5 => (0..random.u8(..4)).map(|_| random_value(random, depth - 1)).collect(),
        _ => (0..random.u8(..4)).map(|_| (mutate(random, "k"), random_value(random, depth - 1))).collect(),
    }
}

/// A panic on a script's thread is caught, and shows in these words.
#[track_caller]
fn did_not_panic(told: &str, case: &str) {
    assert!(!told.contains("ended without an answer") && !told.contains("panicked"), "{case}: {told}");
}

#[tokio::test(flavor = "multi_thread")]
async fn any_value_passes_through_both_languages_unchanged() {
    let rhai = r#"tool("rhai", #{ description: "d", params: #{ x: t::any() }, run: |args| json::decode(json::encode(args.x)) });"#;
    let lua = tool("lua", "params = { x = t.any() },", "json.decode(json.encode(args.x))");
    let hub = TestHub::new(&[("tools/a.lua", &lua), ("tools/a.rhai", rhai)]);
    let (hub, caller) = (Hub::open(&hub.root).await.unwrap(), Caller::new("ana", "api"));
    for seed in rounds(300) {
        let x = json!([random_value(&mut Rng::with_seed(seed), 4)]);
        for name in ["lua", "rhai"] {
            assert_eq!(hub.call(&caller, name, json!({ "x": x })).await.unwrap(), x, "seed {seed} in {name}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_argument_makes_a_host_function_panic() {
    const SAMPLES: [&str; 12] = [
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
    let reference = std::fs::read_to_string(project().join("docs/reference.md")).unwrap();
    let listed = reference.lines().filter_map(|line| line.strip_prefix("| `")?.split_once('(')?.0.split_once('.'));
    let mut functions: Vec<_> = listed.filter(|(module, _)| !["ctx", "job"].contains(module)).collect();
    functions.extend(["find", "match", "gmatch", "gsub", "rep"].map(|name| ("string", name)));
    assert!(functions.len() > 30);
    let call = "select(2, pcall(_G[args.module][args.name], table.unpack(args.given))) and nil";
    let params = "params = { module = t.string(), name = t.string(), given = t.list() }, timeout = 1,";
    let hub = TestHub::new(&[("tools/try.lua", &tool("try", params, call))]);
    let (hub, caller) = (Hub::open(&hub.root).await.unwrap(), Caller::new("ana", "api"));
    for seed in rounds(4000) {
        let random = &mut Rng::with_seed(seed);
        let (module, name) = *random.choice(&functions).unwrap();
        let argument = |random: &mut Rng| match (random.u8(..5), random.choice(SAMPLES).unwrap()) {
            (0, _) => random_value(random, 2),
            (1, sample) => sample.into(),
            (_, sample) => mutate(random, sample).into(),
        };
        let args = json!({ "module": module, "name": name, "given": (0..random.u8(1..4)).map(|_| argument(random)).collect::<Value>() });
        let told = hub.call(&caller, "try", args.clone()).await.err().map(|error| error.to_string());
        did_not_panic(&told.unwrap_or_default(), &format!("seed {seed}: {args}"));
    }
}

#[test]
fn no_damaged_file_makes_check_panic() {
    let hub = TestHub::example("ops-desk");
    let others = [
        (
            "connectors/.mcp.json",
            r#"{ "mcpServers": { "a": { "command": "true", "env": { "A": "${A:-b}" }, "timeout": "2s" } } }"#,
        ),
        (
            "agents/json/agent.json",
            r#"{ "name": "json", "allowed_tools": ["Read", "mcp__a__*"], "model": "openai/x" }"#,
        ),
        ("schedule/task.md", "---\nschedule: '*/5 1-3 * * MON'\ntimezone: UTC\ntimeout: 5m\n---\nDo it."),
        ("AGENTS.md", "---\nname: main\ntools: [a, b]\n---\nBe brief."),
        ("tools/uri.lua", "resource 'r' { description = 'd', uri = 'a://b/{c}/{+d}', run = function() end }"),
        (".env", "A=b\nexport C='d e'\nF=\"${A}\\n\""),
    ];
    others.iter().for_each(|(path, text)| hub.write(path, text));
    let (files, mut exits) = (files_under(&hub.root), std::collections::BTreeSet::new());
    for seed in rounds(30) {
        let (random, whole) =
            (&mut Rng::with_seed(seed), files.iter().map(|file| std::fs::read_to_string(file).unwrap()));
        let whole: Vec<_> = files.iter().zip(whole).collect();
        whole.iter().for_each(|(file, text)| std::fs::write(file, mutate(random, text)).unwrap());
        let ran = hub.run("check");
        did_not_panic(&ran.stderr, &format!("seed {seed}"));
        exits.insert(ran.code);
        whole.iter().for_each(|(file, text)| std::fs::write(file, text).unwrap());
    }
    assert!(exits.contains(&Some(1)) && exits.iter().all(|code| matches!(code, Some(0 | 1))), "{exits:?}");
}

#[test]
fn no_damaged_message_stops_the_server() {
    let hub = TestHub::new(&[("tools/echo.lua", &tool("echo", "params = { x = t.any():optional() },", "'here'"))]);
    let (mut client, server, token) = (McpClient::new(&hub, ""), Server::start(&hub, ""), hub.ok("token create ana"));
    let params = json!({ "name": "echo", "arguments": { "x": [1, "a"] }, "_meta": McpClient::stateless_meta() });
    let message = json!({ "jsonrpc": "2.0", "id": "fuzz", "method": "tools/call", "params": params }).to_string();
    let headers = [("mcp-protocol-version", "2026-07-28"), ("mcp-method", "tools/call"), ("mcp-name", "echo")];
    for seed in rounds(300) {
        let damaged = mutate(&mut Rng::with_seed(seed), &message);
        client.write(&damaged);
        assert!(server.send("POST /mcp", &token, &headers, &damaged).status < 500, "seed {seed}: {damaged}");
    }
    assert_eq!(client.text("echo"), "here");
    did_not_panic(&(client.process.log() + &*server.process.log()), "the logs");
}
