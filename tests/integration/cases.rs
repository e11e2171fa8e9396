//! The script-level cases in `tests/cases/`. A line is `LUA ~ RHAI => EXPECTED`: two bodies of a tool's `run`
//! with one expected result. One body serves both languages, and `-` leaves a language out. The result is
//! JSON, or `outcome: part of the error`. A line `with JSON` sets `args.x` for the lines below it.

use crate::support::*;

const LUA: &str = r#"tool "NAME" { description = "d", params = { x = t.any():optional() }, USES
  timeout = TIMEOUT, run = function(args, ctx) BODY end }"#;
const RHAI: &str = r#"tool("NAME", #{ description: "d", params: #{ x: t::any().optional() }, USES
  timeout: TIMEOUT, run: |args, ctx| { BODY } });"#;
const LUA_USES: &str =
    r#"uses = { tools = { "echo", "fails" }, env = { "SET", "UNSET" }, exec = { "sh" }, write = { "workspace" } },"#;
const RHAI_USES: &str =
    r#"uses: #{ tools: ["echo", "fails"], env: ["SET", "UNSET"], exec: ["sh"], write: ["workspace"] },"#;

fn run(topic: &str) {
    let file = std::fs::read_to_string(project().join(format!("tests/cases/{topic}.txt"))).unwrap();
    let mut failures = Vec::new();
    for (side, extension, template, uses) in [(0, "lua", LUA, LUA_USES), (1, "rhai", RHAI, RHAI_USES)] {
        let hub = TestHub::new(&[
            ("hub.lua", r#"hub "cases" { limits = { memory = "16MB" } }"#),
            (".env", "SET=yes\nOTHER=no"),
            ("tools/echo.lua", &tool("echo", "params = { x = t.any():optional() },", "args")),
            ("tools/fails.lua", &tool("fails", "", "error 'out of stock'")),
            ("lib/deep/count.lua", "local n = 0\nreturn { next = function() n = n + 1 return n end }"),
            ("lib/deep/count.rhai", "fn next() { 1 }"),
        ]);
        let (mut cases, mut given) = (Vec::new(), json!({}));
        for (number, line) in (1..).zip(file.lines()).filter(|(_, line)| !line.is_empty() && !line.starts_with("# ")) {
            if let Some(value) = line.strip_prefix("with ") {
                given = json!({ "x": serde_json::from_str::<Value>(value).unwrap() });
                continue;
            }
            let (bodies, expected) = line.rsplit_once(" => ").unwrap();
            let body = bodies.split(" ~ ").cycle().nth(side).unwrap();
            if body != "-" {
                let (name, timeout) =
                    (format!("line_{number}"), if expected.starts_with("timeout") { "0.2" } else { "30" });
                let script = template
                    .replace("NAME", &name)
                    .replace("USES", uses)
                    .replace("TIMEOUT", timeout)
                    .replace("BODY", body);
                hub.write(&format!("tools/{name}.{extension}"), &script);
                cases.push((name, given.clone(), expected));
            }
        }
        let (server, token) = (Server::start(&hub, ""), hub.ok("token create ana"));
        for (name, args, expected) in cases {
            let answer = server.post(&format!("/api/tools/{name}"), &token, &args).json();
            let right = match (serde_json::from_str::<Value>(expected), expected.split_once(": ")) {
                (Ok(value), _) => answer["outcome"] == "ok" && format!("{}", answer["value"]) == format!("{value}"),
                (_, Some((outcome, part))) => answer["outcome"] == outcome && text(&answer["error"]).contains(part),
                _ => panic!("{name} expects nothing"),
            };
            failures
                .extend((!right).then(|| format!("{topic} {name} in {extension}: expected {expected}, got {answer}")));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn values() {
    run("values");
}

#[test]
fn errors() {
    run("errors");
}

#[test]
fn modules() {
    run("modules");
}

#[test]
fn context() {
    run("context");
}

#[test]
fn sandbox() {
    run("sandbox");
}
