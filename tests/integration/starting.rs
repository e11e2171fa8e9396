//! The first five minutes: `init`, `types`, `doctor`, `client`, help and completions.

use std::process::Stdio;

use axum::http::StatusCode;
use axum::response::IntoResponse;

use crate::support::*;

#[test]
fn init_makes_a_hub_that_works_and_replaces_nothing() {
    let mut desk = Desk::new(&[]);
    desk.run("init").exits(2).says("exists already");
    desk.root = desk.outside.path().join("Ana's \"hub\"");
    desk.write(".gitignore", "target\r\n.env");
    desk.write(".luarc.json", "\u{feff}{ \"workspace\": { \"library\": [\"mine\"] } }");
    desk.ok("init");
    assert_eq!(desk.ok("call greet name=Ada"), "Hello, Ada!");
    assert_eq!(desk.ok("flow welcome name=Ada"), desk.read("workspace/welcome.txt"));
    has(&desk.ok("check"), "0 warnings");
    _ = ["test", "doctor", "types"].map(|line| desk.ok(line));
    assert_eq!(desk.read(".gitignore"), "target\r\n.env\n.hubrun/\nworkspace/\n");
    let settings: Value = serde_json::from_str(&desk.read(".luarc.json")).unwrap();
    assert_eq!(settings["workspace"]["library"], json!(["mine", ".hubrun/types"]));
}

#[test]
fn types_know_the_host_and_the_hubs_own_tools() {
    let desk = Desk::example("ops-desk");
    desk.ok("types");
    let stubs = |name: &str| desk.read(&format!(".hubrun/types/{name}"));
    has(&stubs("tools.lua"), "---@field stock_level fun(args: ToolArgs.stock_level): any # Current stock");
    has(&stubs("tools.lua"), r#"---@field location? "north"|"south"|"east"|"west"|"all" # Which store"#);
    has(&stubs("hubrun.d.rhai"), "fn get(this: CtxHttp, url: String, options: Map) -> Map;");
    has(&stubs("tools.d.rhai"), "`stock_level` takes");
}

#[test]
fn doctor_says_how_to_mend_each_thing() {
    let provider = Mock::start(|_, _| StatusCode::UNAUTHORIZED.into_response());
    let desk = Desk::new(&[
        ("hub.lua", "hub 'desk' { model = 'openai/a', browser = { executable = '/no/chromium' } }"),
        ("agents/a.lua", "agent 'a' { model = 'anthropic/a' }"),
        ("connectors/a.lua", "mcp 'gone' { command = 'no-such-program' } mcp 'off' { url = '${OFF_URL}' }"),
        ("tools/keep.lua", &tool("keep", "uses = { secrets = { 'KEY' } },", "ctx.store.set('a', ctx.secrets.KEY)")),
        (".env", "KEY=sk-very-secret"),
    ]);
    let desk = desk.with_env("OPENAI_BASE_URL", &provider.url);
    desk.ok("call keep");
    let findings = desk.with_env("HUBRUN_KEY", "another key altogether").run("doctor --json").exits(1).json();
    let expected = [
        ("files", "ok", "loads"),
        ("variables", "warning", "set OFF_URL in .env"),
        ("connectors", "failed", "connectors/a.lua"),
        ("sandbox", "ok", "works"),
        ("browser", "failed", "browser"),
        ("model", "failed", "ANTHROPIC_API_KEY"),
        ("model", "failed", "refuses the key"),
        ("database", "failed", "set HUBRUN_KEY"),
    ];
    assert_eq!(column(&findings, "check"), expected.map(|(check, ..)| check));
    for (finding, (_, status, part)) in findings.as_array().unwrap().iter().zip(expected) {
        assert_eq!(finding["status"], status, "{finding}");
        has(finding, part);
    }
}

#[test]
fn a_clients_configuration_starts_the_hub_under_a_name_of_its_own() {
    let desk = Desk::new(&[("tools/who.lua", &tool("who", "", "ctx.caller.name"))]);
    let keys = [
        ("claude-code", "mcpServers"),
        ("claude-desktop", "mcpServers"),
        ("cursor", "mcpServers"),
        ("vscode", "servers"),
    ];
    for (name, key) in keys {
        let server = desk.run(&format!("client {name}")).json()[key]["desk"].take();
        let mut command = desk.program(text(&server["command"]));
        command.args(server["args"].as_array().unwrap().iter().map(text)).current_dir("/");
        assert_eq!(Client::greet(Client::of(command)).text("who"), name);
    }
    has(&desk.ok("client codex --as ana"), "[mcp_servers.desk]\ncommand = \"/");
    desk.run("client cursor --as local").exits(2);
}

#[test]
fn every_command_has_an_example_and_is_completed() {
    let desk = Desk::new(&[]);
    let under = |command: &str| {
        let help = desk.ok(&format!("{command} --help"));
        assert!(command.is_empty() || help.contains("Example: "), "{command} has no example");
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
        let names = listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
        names.map(|name| format!("{command} {name}")).collect::<Vec<_>>()
    };
    let (commands, manual) = (under(""), std::fs::read_to_string(project().join("docs/commands.md")).unwrap());
    assert!(commands.len() > 25);
    let scripts = ["bash", "zsh", "fish"].map(|shell| desk.ok(&format!("completions {shell}")));
    for command in commands {
        under(&command).iter().for_each(|inner| _ = under(inner));
        scripts.iter().for_each(|script| has(script, command.trim()));
        has(&manual, &format!("`{}", command.trim()));
    }
}

#[test]
fn a_closed_pipe_is_a_quiet_end() {
    let desk = Desk::example("starter");
    for line in ["tools", "completions bash", "test", "doctor", "--help", "audit --json", "call greet name=a"] {
        let (_, closed) = std::io::pipe().map(|(reader, writer)| (drop(reader), writer)).unwrap();
        assert_eq!(Ran::of(desk.command(line).stdout(Stdio::from(closed))).exits(0).stderr, "", "{line}");
    }
}

#[test]
fn each_template_is_a_whole_copy_of_its_example_and_passes_its_own_tests() {
    for name in ["starter", "release", "ops-desk"] {
        let example = Desk::example(name);
        let copy = example.path(&format!("../{name}"));
        example.ok(&format!("init --template {name} ../{name}"));
        for file in files_under(&example.root) {
            let path = file.strip_prefix(&example.root).unwrap();
            assert_eq!(std::fs::read(copy.join(path)).ok(), std::fs::read(&file).ok(), "{name}/{}", path.display());
        }
        Ran::of(example.program(env!("CARGO_BIN_EXE_hubrun")).arg("test").current_dir(&copy)).exits(0);
    }
}
