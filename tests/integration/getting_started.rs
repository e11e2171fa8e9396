//! The first five minutes: `init`, `types`, `doctor`, `client`, help and completions.

use std::process::Stdio;

use axum::http::StatusCode;
use axum::response::IntoResponse;

use crate::support::*;

#[test]
fn init_makes_a_hub_that_works_and_replaces_nothing() {
    let mut hub = TestHub::new(&[]);
    hub.run("init").assert_exit_code(2).assert_stderr_contains("exists already");
    hub.root = hub.outside.path().join("Ana's \"hub\"");
    hub.write(".gitignore", "target\r\n.env");
    hub.write(".luarc.json", "\u{feff}{ \"workspace\": { \"library\": [\"mine\"] } }");
    hub.ok("init");
    assert_eq!(hub.ok("call greet name=Ada"), "Hello, Ada!");
    assert_eq!(hub.ok("flow welcome name=Ada"), hub.read("workspace/welcome.txt"));
    assert_contains(&hub.ok("check"), "0 warnings");
    _ = ["test", "doctor", "types"].map(|line| hub.ok(line));
    assert_eq!(hub.read(".gitignore"), "target\r\n.env\n.hubrun/\nworkspace/\n");
    let settings: Value = serde_json::from_str(&hub.read(".luarc.json")).unwrap();
    assert_eq!(settings["workspace"]["library"], json!(["mine", ".hubrun/types"]));
}

#[test]
fn types_know_the_host_and_the_hubs_own_tools() {
    let hub = TestHub::example("ops-desk");
    hub.ok("types");
    let stubs = |name: &str| hub.read(&format!(".hubrun/types/{name}"));
    assert_contains(&stubs("tools.lua"), "---@field stock_level fun(args: ToolArgs.stock_level): any # Current stock");
    assert_contains(&stubs("tools.lua"), r#"---@field location? "north"|"south"|"east"|"west"|"all" # Which store"#);
    assert_contains(&stubs("hubrun.d.rhai"), "fn get(this: CtxHttp, url: String, options: Map) -> Map;");
    assert_contains(&stubs("tools.d.rhai"), "`stock_level` takes");
}

#[test]
fn doctor_says_how_to_mend_each_thing() {
    let provider = MockServer::start(|_, _| StatusCode::UNAUTHORIZED.into_response());
    let hub = TestHub::new(&[
        ("hub.lua", "hub 'desk' { model = 'openai/a', browser = { executable = '/no/chromium' } }"),
        ("agents/a.lua", "agent 'a' { model = 'anthropic/a' }"),
        ("connectors/a.lua", "mcp 'gone' { command = 'no-such-program' } mcp 'off' { url = '${OFF_URL}' }"),
        ("tools/keep.lua", &tool("keep", "uses = { secrets = { 'KEY' } },", "ctx.store.set('a', ctx.secrets.KEY)")),
        (".env", "KEY=sk-very-secret"),
    ]);
    let hub = hub.with_env("OPENAI_BASE_URL", &provider.url);
    hub.ok("call keep");
    let findings = hub.with_env("HUBRUN_KEY", "another key altogether").run("doctor --json").assert_exit_code(1).json();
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
        assert_contains(finding, part);
    }
}

#[test]
fn a_clients_configuration_starts_the_hub_under_a_name_of_its_own() {
    let hub = TestHub::new(&[("tools/who.lua", &tool("who", "", "ctx.caller.name"))]);
    let keys = [
        ("claude-code", "mcpServers"),
        ("claude-desktop", "mcpServers"),
        ("cursor", "mcpServers"),
        ("vscode", "servers"),
    ];
    for (name, key) in keys {
        let server = hub.run(&format!("client {name}")).json()[key]["desk"].take();
        let mut command = hub.program(text(&server["command"]));
        command.args(server["args"].as_array().unwrap().iter().map(text)).current_dir("/");
        assert_eq!(McpClient::handshake(McpClient::of(command)).text("who"), name);
    }
    assert_contains(&hub.ok("client codex --as ana"), "[mcp_servers.desk]\ncommand = \"/");
    hub.run("client cursor --as local").assert_exit_code(2);
}

#[test]
fn every_command_has_an_example_and_is_completed() {
    let hub = TestHub::new(&[]);
    let under = |command: &str| {
        let help = hub.ok(&format!("{command} --help"));
        assert!(command.is_empty() || help.contains("Example: "), "{command} has no example");
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
        let names = listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
        names.map(|name| format!("{command} {name}")).collect::<Vec<_>>()
    };
    let (commands, manual) = (under(""), std::fs::read_to_string(project().join("docs/commands.md")).unwrap());
    assert!(commands.len() > 25);
    let scripts = ["bash", "zsh", "fish"].map(|shell| hub.ok(&format!("completions {shell}")));
    for command in commands {
        under(&command).iter().for_each(|inner| _ = under(inner));
        scripts.iter().for_each(|script| assert_contains(script, command.trim()));
        assert_contains(&manual, &format!("`{}", command.trim()));
    }
}

#[test]
fn a_closed_pipe_is_a_quiet_end() {
    let hub = TestHub::example("starter");
    for line in ["tools", "completions bash", "test", "doctor", "--help", "audit --json", "call greet name=a"] {
        let (_, closed) = std::io::pipe().map(|(reader, writer)| (drop(reader), writer)).unwrap();
        assert_eq!(
            CommandOutput::of(hub.command(line).stdout(Stdio::from(closed))).assert_exit_code(0).stderr,
            "",
            "{line}"
        );
    }
}

#[test]
fn each_template_is_a_whole_copy_of_its_example_and_passes_its_own_tests() {
    for name in ["starter", "release", "ops-desk"] {
        let example = TestHub::example(name);
        let copy = example.path(&format!("../{name}"));
        example.ok(&format!("init --template {name} ../{name}"));
        for file in files_under(&example.root) {
            let path = file.strip_prefix(&example.root).unwrap();
            assert_eq!(std::fs::read(copy.join(path)).ok(), std::fs::read(&file).ok(), "{name}/{}", path.display());
        }
        CommandOutput::of(example.program(env!("CARGO_BIN_EXE_hubrun")).arg("test").current_dir(&copy))
            .assert_exit_code(0);
    }
}
