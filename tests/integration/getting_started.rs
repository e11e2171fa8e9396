//! The first five minutes: `init`, `types`, `doctor`, `client`, help and completions.

use std::fs;

use axum::http::StatusCode;
use axum::response::IntoResponse;

use crate::support::*;

/// A folder that is not a hub yet. Its name needs quoting wherever `init` writes it into a script.
fn empty_folder() -> TestHub {
    let mut hub = TestHub::new(&[]);
    hub.root = hub.outside.path().join("Ana's \"hub\"");
    fs::create_dir(&hub.root).unwrap();
    hub
}

fn new_hub() -> TestHub {
    let hub = empty_folder();
    hub.ok("init");
    hub
}

/// The lines of a file of type stubs that contain `part`.
fn stub_lines(hub: &TestHub, file: &str, part: &str) -> String {
    let stubs = hub.read(&format!(".hubrun/types/{file}"));
    stubs.lines().filter(|line| line.contains(part)).collect::<Vec<_>>().join("\n")
}

/// The subcommands that the help of `command` lists, each as a whole command line.
fn subcommands(hub: &TestHub, command: &str) -> Vec<String> {
    let help = hub.ok(&format!("{command} --help"));
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
    names.map(|name| format!("{command} {name}").trim_start().to_owned()).collect()
}

fn top_level_commands(hub: &TestHub) -> Vec<String> {
    let commands = subcommands(hub, "");
    assert!(commands.len() > 25, "the help was not parsed: {commands:?}");
    commands
}

#[test]
fn init_refuses_to_replace_a_hub() {
    assert_snapshot!(TestHub::new(&[]).run("init"), @r"
    exit code: 2
    --- stderr
    error: [tmp]/desk/hub.lua exists already, so nothing was written
      help: name a new folder, as in `hubrun init my-hub`
    ");
}

#[test]
fn a_new_hub_has_a_tool_that_works() {
    assert_eq!(new_hub().ok("call greet name=Ada"), "Hello, Ada!");
}

#[test]
fn a_new_hub_has_a_flow_that_works() {
    let hub = new_hub();
    let printed = hub.ok("flow welcome name=Ada");
    assert_contains(&printed, "Hello, Ada!");
    assert_eq!(hub.read("workspace/welcome.txt"), printed);
}

#[test]
fn a_new_hub_passes_check_its_tests_and_doctor() {
    let hub = new_hub();
    assert_snapshot!(hub.run("check"), @r"
    exit code: 0
    --- stdout
    ok: 3 files, 0 warnings
    ");
    hub.ok("test");
    hub.ok("doctor");
}

#[test]
fn init_adds_only_the_missing_lines_to_gitignore() {
    let hub = empty_folder();
    hub.write(".gitignore", "target\r\n.env");
    hub.ok("init");
    hub.ok("types");
    assert_eq!(hub.read(".gitignore"), "target\r\n.env\n.hubrun/\nworkspace/\n");
}

#[test]
fn init_and_types_add_the_stubs_to_existing_editor_settings_once() {
    let hub = empty_folder();
    hub.write(".luarc.json", "\u{feff}{ \"workspace\": { \"library\": [\"mine\"] } }");
    hub.ok("init");
    hub.ok("types");
    let settings: Value = serde_json::from_str(&hub.read(".luarc.json")).unwrap();
    assert_eq!(settings["workspace"]["library"], json!(["mine", ".hubrun/types"]));
}

#[test]
fn each_template_is_a_whole_copy_of_its_example_and_passes_its_own_tests() {
    for name in ["starter", "release", "ops-desk"] {
        let hub = TestHub::example(name);
        hub.ok(&format!("init --template {name} ../{name}"));
        let copy = hub.path(&format!("../{name}"));
        for file in files_under(&hub.root) {
            let path = file.strip_prefix(&hub.root).unwrap();
            assert_eq!(fs::read(copy.join(path)).ok(), fs::read(&file).ok(), "{name}/{}", path.display());
        }
        let mut test = hub.program(env!("CARGO_BIN_EXE_hubrun"));
        CommandOutput::of(test.arg("test").current_dir(&copy)).assert_exit_code(0);
    }
}

#[test]
fn lua_stubs_describe_the_hubs_tools() {
    let hub = TestHub::example("ops-desk");
    hub.ok("types");
    assert_snapshot!(stub_lines(&hub, "tools.lua", "@field stock_level "), @"---@field stock_level fun(args: ToolArgs.stock_level): any # Current stock of one item, per store.");
    let location = r#"---@field location? "north"|"south"|"east"|"west"|"all" # Which store"#;
    assert_contains(&hub.read(".hubrun/types/tools.lua"), location);
}

#[test]
fn rhai_stubs_describe_host_functions_and_the_hubs_tools() {
    let hub = TestHub::example("ops-desk");
    hub.ok("types");
    assert_snapshot!(stub_lines(&hub, "hubrun.d.rhai", "fn get(this: CtxHttp"), @r"
    fn get(this: CtxHttp, url: String) -> Map;
    fn get(this: CtxHttp, url: String, options: Map) -> Map;
    ");
    assert_snapshot!(stub_lines(&hub, "tools.d.rhai", "`stock_level` takes"), @r#"/// - `stock_level` takes `{ location?: "north"|"south"|"east"|"west"|"all", sku: string }`. Current stock of one item, per store."#);
}

#[test]
fn doctor_reports_every_problem_with_how_to_fix_it() {
    let _sqlite = sqlite_only();
    let provider = MockServer::start(|_, _| StatusCode::UNAUTHORIZED.into_response());
    let hub = TestHub::new(&[
        ("hub.lua", "hub 'desk' { model = 'openai/a', browser = { executable = '/no/chromium' } }"),
        ("agents/a.lua", "agent 'a' { model = 'anthropic/a' }"),
        ("connectors/a.lua", "mcp 'gone' { command = 'no-such-program' } mcp 'off' { url = '${OFF_URL}' }"),
        ("tools/keep.lua", &tool("keep", "uses = { secrets = { 'KEY' } },", "ctx.store.set('a', ctx.secrets.KEY)")),
        (".env", "KEY=sk-very-secret"),
    ])
    .with_env("OPENAI_BASE_URL", &provider.url);
    // This stores an encrypted value, which the other key cannot decrypt.
    hub.ok("call keep");
    let hub = hub.with_env("HUBRUN_KEY", "another key altogether");

    let findings = hub.run("doctor --json").assert_exit_code(1).json();
    let lines: Vec<_> = findings.as_array().unwrap().iter().map(Value::to_string).collect();
    assert_snapshot!(redact(&lines.join("\n")), @r#"
    {"check":"files","status":"ok","message":"every file loads","place":null,"hints":[]}
    {"check":"variables","status":"warning","message":"\"mcp__off\" is disabled: the variable OFF_URL is not set","place":"connectors/a.lua:1","hints":["set OFF_URL in .env or in the environment"]}
    {"check":"connectors","status":"failed","message":"\"gone\": cannot start `no-such-program` in [tmp]/desk/: No such file or directory (os error 2)","place":null,"hints":["check its command or URL in connectors/a.lua"]}
    {"check":"sandbox","status":"ok","message":"the sandbox works","place":null,"hints":[]}
    {"check":"browser","status":"failed","message":"the browser: the browser needs Chromium or Chrome, which is not installed","place":null,"hints":["install it, as with `apt install chromium`, or set the hub's `browser.executable`"]}
    {"check":"model","status":"failed","message":"anthropic/a: ANTHROPIC_API_KEY is not set","place":null,"hints":["set it in .env"]}
    {"check":"model","status":"failed","message":"openai/a: its provider rejects the API key","place":null,"hints":["check its API key in .env"]}
    {"check":"database","status":"failed","message":".hubrun/hub.db: the key is not the one that this hub's secrets were stored with","place":null,"hints":["set HUBRUN_KEY to that key, or put it back in [tmp]/.config/hubrun/key; nothing was changed"]}
    "#);
}

#[test]
fn a_clients_configuration_starts_the_hub_with_the_client_as_principal() {
    let hub = TestHub::new(&[("tools/who.lua", &tool("who", "", "ctx.caller.name"))]);
    let clients = [
        ("claude-code", "mcpServers"),
        ("claude-desktop", "mcpServers"),
        ("cursor", "mcpServers"),
        ("vscode", "servers"),
    ];
    for (name, key) in clients {
        let configuration = hub.run(&format!("client {name}")).json();
        let server = &configuration[key]["desk"];
        let mut command = hub.program(text(&server["command"]));
        command.args(server["args"].as_array().unwrap().iter().map(text)).current_dir("/");
        let mut client = McpClient::handshake(McpClient::of(command));
        assert_eq!(client.text("who"), name);
    }
}

#[test]
fn the_configuration_for_codex_is_toml_with_an_absolute_command() {
    let configuration = TestHub::new(&[]).ok("client codex --as ana");
    let binary = fs::canonicalize(env!("CARGO_BIN_EXE_hubrun")).unwrap();
    assert_snapshot!(redact(&configuration.replace(binary.to_str().unwrap(), "[hubrun]")), @r#"
    [mcp_servers.desk]
    command = "[hubrun]"
    args = ["--hub","[tmp]/desk","mcp","--as","ana"]
    "#);
}

#[test]
fn a_client_cannot_be_configured_to_act_as_local() {
    assert_snapshot!(TestHub::new(&[]).run("client cursor --as local"), @r"
    exit code: 2
    --- stderr
    error: a client named `local` would have all of your permissions
      help: choose another name with --as
    ");
}

#[test]
fn the_help_of_every_command_has_an_example() {
    let hub = TestHub::new(&[]);
    for parent in top_level_commands(&hub) {
        let mut commands = subcommands(&hub, &parent);
        commands.push(parent);
        for command in commands {
            assert!(hub.ok(&format!("{command} --help")).contains("Example: "), "`{command}` has no example");
        }
    }
}

#[test]
fn every_command_is_in_each_shells_completions() {
    let hub = TestHub::new(&[]);
    let commands = top_level_commands(&hub);
    for shell in ["bash", "zsh", "fish"] {
        let script = hub.ok(&format!("completions {shell}"));
        for command in &commands {
            assert!(script.contains(command), "{shell} does not complete `{command}`");
        }
    }
}

#[test]
fn every_command_is_in_the_manual() {
    let manual = fs::read_to_string(project().join("docs/commands.md")).unwrap();
    for command in top_level_commands(&TestHub::new(&[])) {
        assert!(manual.contains(&format!("`{command}")), "docs/commands.md does not mention `{command}`");
    }
}

#[test]
fn a_command_ends_quietly_when_its_stdout_is_closed() {
    let hub = TestHub::example("starter");
    for line in ["tools", "completions bash", "test", "doctor", "--help", "audit --json", "call greet name=a"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = CommandOutput::of(hub.command(line).stdout(writer));
        assert_eq!(output.to_string(), "exit code: 0\n", "{line}");
    }
}
