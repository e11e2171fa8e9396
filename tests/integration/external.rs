//! External tools, and the sandbox that they run in.

use axum::response::IntoResponse;

use crate::support::*;

const RUN_SCRIPT: &str = r#"
import json, os, sys
os.execvp("sh", ["sh", "-c", json.load(sys.stdin)["script"]])
"#;

/// Its tool `sh` runs its argument as a shell script, to try what the sandbox allows.
fn shell_hub(uses: Value) -> TestHub {
    let manifest = json!({
        "name": "sh",
        "description": "d",
        "command": "python3 $TOOL_DIR/main.py",
        "timeoutSeconds": 20,
        "uses": uses,
    });
    TestHub::new(&[
        ("tools/my tool/tool.json", &manifest.to_string()),
        ("tools/my tool/main.py", RUN_SCRIPT),
        ("tools/my tool/ignored.lua", "not Lua"),
        ("tools/my tool/.env", "OWN=1"),
        (".env", "SHOWN=plain\nKEY=s3cret-key\nOTHER=1"),
        ("data/in.txt", "in"),
        ("../outside.txt", "out"),
    ])
}

fn shell_hub_with_variables_and_folders() -> TestHub {
    shell_hub(json!({ "env": ["SHOWN"], "secrets": ["KEY"], "read": ["data"], "write": ["workspace"] }))
}

fn run_script(hub: &TestHub, script: &str) -> Value {
    hub.call("sh", &json!({ "script": script }))
}

fn who_manifest(reply: &str) -> Value {
    json!({ "name": "who", "description": "d", "command": format!("echo {reply}") })
}

/// Its tool `echo` is a `run.sh` that copies stdin, with an override that picks out the `text` argument.
fn echo_hub() -> TestHub {
    let schema = json!({ "type": "object", "properties": { "text": { "type": "string" } }, "required": ["text"] });
    TestHub::new(&[
        ("tools/echo/tool.json", &json!({ "name": "echo", "description": "d", "inputSchema": schema }).to_string()),
        ("tools/echo/run.sh", "cat"),
        ("tools/wrap.lua", &override_tool("echo", "", "json.decode(base(args)).text")),
    ])
}

fn fetch_script(server: &MockServer) -> String {
    format!(r#"python3 -c 'import urllib.request as r; print(r.urlopen("{}").read().decode())'"#, server.url)
}

#[test]
fn an_external_tool_loads_in_every_scope() {
    let hub = TestHub::new(&[
        ("tools/global-tools.json", &json!([who_manifest("global")]).to_string()),
        ("agents/a/tools/global-tools.json", &json!({ "tools": [who_manifest("agent")] }).to_string()),
        ("teams/t/tools/who/tool.json", &who_manifest("team").to_string()),
        ("flows/f/tools/who/tool.json", &who_manifest("flow").to_string()),
        ("tools/owners.lua", "agent 'a' { tools = { 'who' } } team 't' {}"),
    ]);
    assert_eq!(hub.ok("call who"), "global");
    assert_eq!(hub.ok("call who --agent a"), "agent");
    assert_eq!(hub.ok("call who --team t"), "team");
    assert_eq!(hub.ok("call who --flow f"), "flow");
}

#[test]
fn arguments_arrive_as_json_on_stdin_without_shell_expansion() {
    assert_eq!(echo_hub().ok("call echo text=$(id);'é"), "$(id);'é");
}

#[test]
fn arguments_are_validated_against_the_input_schema() {
    assert_snapshot!(echo_hub().run("call echo"), @r#"
    exit code: 2
    --- stderr
    error: wrong arguments for "echo": `text` is missing: it takes a string
    "#);
}

#[test]
fn a_script_with_crlf_line_ends_gets_an_explanation() {
    let hub = echo_hub();
    hub.write("tools/echo/run.sh", "#!/bin/sh\r\ncat\r\n");
    assert_snapshot!(hub.run("call echo text=x"), @r"
    exit code: 1
    --- stderr
    error: the program failed with status 1: run.sh has CRLF line ends, which sh cannot run: save it with LF
      --> tools/wrap.lua:1
    ");
}

#[test]
fn an_invalid_entry_in_a_list_of_tools_disables_only_itself() {
    let tools = json!([who_manifest("global"), { "name": "bad", "description": "d", "timeoutSeconds": "soon" }]);
    let hub = TestHub::new(&[("tools/global-tools.json", &tools.to_string())]);
    assert_eq!(hub.ok("call who"), "global");
    assert_snapshot!(hub.run("call bad"), @r#"
    exit code: 3
    --- stderr
    warning: `timeoutSeconds` of tool "bad": `soon` is not a duration such as "500ms", "30s", "2d" or a number of seconds
      --> tools/global-tools.json:1
    error: "bad" is disabled: `timeoutSeconds` of tool "bad": `soon` is not a duration such as "500ms", "30s", "2d" or a number of seconds
      --> tools/global-tools.json:1
    "#);
}

#[test]
fn an_external_tool_in_a_restricted_folder_needs_the_permission() {
    let manifest = json!({ "name": "pay", "description": "d", "command": "cat tool.json" });
    let hub = TestHub::new(&[("restricted/p/pay/tool.json", &manifest.to_string())]);
    assert_snapshot!(hub.run("call pay"), @r#"
    exit code: 3
    --- stderr
    error: "pay" is restricted: local does not have `p`
      help: to allow it, run `hubrun grant local p`
    "#);
    hub.ok("grant local p");
    assert_eq!(hub.run("call pay").assert_exit_code(0).json(), manifest);
}

#[test]
fn the_sandbox_allows_the_variables_and_folders_in_uses() {
    let hub = shell_hub_with_variables_and_folders();
    let script = r"
        echo $SHOWN $KEY $OTHER $(cat $HUBRUN_HUB/data/in.txt) > $TMPDIR/a
        cp $TMPDIR/a $HUBRUN_HUB/workspace/a
        cat $TMPDIR/a";
    assert_eq!(run_script(&hub, script)["value"], "plain [secret] in");
    assert_eq!(hub.read("workspace/a"), "plain s3cret-key in\n");
}

#[test]
fn the_sandbox_denies_what_is_not_in_uses() {
    let _sqlite = sqlite_only();
    let hub = shell_hub_with_variables_and_folders();
    for script in [
        "cat $HUBRUN_HUB/.env",
        "cat .env",
        "cat $HUBRUN_HUB/.hubrun/hub.db",
        "cat $HUBRUN_HUB/../outside.txt",
        "cat /proc/$PPID/environ",
        "touch main.lua",
        "echo > $HUBRUN_HUB/data/in.txt",
        "ln -s ../.env $HUBRUN_HUB/workspace/l; cat $HUBRUN_HUB/workspace/l",
        "python3 -c 'import socket; socket.socket(type=socket.SOCK_DGRAM)'",
    ] {
        let result = run_script(&hub, script);
        assert_eq!(result["outcome"], "error", "{script}: {result}");
        assert!(text(&result["error"]).to_lowercase().contains("permission denied"), "{script}: {result}");
    }
}

#[test]
fn the_sandbox_denies_the_network_by_default() {
    let server = MockServer::start(|_, _| "reached".into_response());
    let result = run_script(&shell_hub(json!({})), &fetch_script(&server));
    assert_eq!(result["outcome"], "error");
    assert_contains(&result["error"], "Permission denied");
    assert!(server.seen().is_empty());
}

#[test]
fn the_sandbox_allows_the_network_if_it_is_in_uses() {
    let server = MockServer::start(|_, _| "reached".into_response());
    assert_eq!(run_script(&shell_hub(json!({ "network": true })), &fetch_script(&server))["value"], "reached");
}

#[test]
fn uses_cannot_include_a_folder_with_secrets_or_write_to_scripts() {
    let mut errors = Vec::new();
    for uses in
        [json!({ "read": ["."] }), json!({ "read": ["/"] }), json!({ "write": ["lib"] }), json!({ "read": ["tools"] })]
    {
        let hub = shell_hub(uses.clone());
        let result = run_script(&hub, "true");
        assert_eq!(result["outcome"], "denied", "{uses}");
        hub.run("check").assert_exit_code(1).assert_stderr_contains("no program may");
        errors.push(format!("{uses}: {}", text(&result["error"])));
    }
    assert_snapshot!(redact(&errors.join("\n")), @r#"
    {"read":["."]}: no program may read `.`, because it includes .env
      help: list a separate folder, such as workspace, that contains none of the hub's scripts or secrets
    {"read":["/"]}: no program may read `/`, because it includes .env
      help: list a separate folder, such as workspace, that contains none of the hub's scripts or secrets
    {"write":["lib"]}: no program may write `lib`, because it includes lib
      help: list a separate folder, such as workspace, that contains none of the hub's scripts or secrets
    {"read":["tools"]}: no program may read `tools`, because it includes tools/my tool/.env
      help: list a separate folder, such as workspace, that contains none of the hub's scripts or secrets
    "#);
}

#[test]
fn the_hub_can_turn_the_sandbox_off() {
    let hub = shell_hub(json!({}));
    hub.write("hub.lua", "hub 'desk' { sandbox = false }");
    assert_eq!(run_script(&hub, "cat $HUBRUN_HUB/../outside.txt")["value"], "out");
}

#[test]
fn large_output_is_drained_and_truncated() {
    let hub = shell_hub(json!({}));
    hub.write("hub.lua", "hub 'desk' { limits = { result = '10KB' } }");
    // Filling stderr first would block the program if only stdout were read.
    let result = run_script(&hub, "yes | head -c 1000000 >&2; yes | head -c 1000000");
    let output = text(&result["value"]);
    assert!(output.len() < 10240, "{} bytes", output.len());
    assert_snapshot!(output.trim_start_matches(['y', '\n']), @"[cut: 989860 more bytes]");
}

#[test]
fn a_failing_program_reports_its_status_and_stderr() {
    let result = run_script(&shell_hub(json!({})), "echo no such order >&2; exit 3");
    assert_snapshot!(text(&result["error"]), @"the program failed with status 3: no such order");
}

#[test]
fn a_timeout_ends_even_a_child_in_its_own_session() {
    let hub = shell_hub(json!({ "write": ["workspace"] }));
    let manifest = hub.read("tools/my tool/tool.json").replace(r#""timeoutSeconds":20"#, r#""timeoutSeconds":3"#);
    hub.write("tools/my tool/tool.json", &manifest);
    let result = run_script(&hub, "setsid sleep 600 & echo $! > $HUBRUN_HUB/workspace/id; wait");
    assert_eq!(result["outcome"], "timeout");
    let child = hub.read("workspace/id");
    assert!(!child.is_empty(), "the program did not start its child");
    eventually("the program's child has ended", || !is_running(&child));
}

#[test]
fn an_interpreter_in_a_virtual_environment_works() {
    let hub = shell_hub(json!({}));
    CommandOutput::of(hub.program("python3").args(["-m", "venv", "--without-pip", "../venv"])).assert_exit_code(0);
    let venv = hub.path("../venv").canonicalize().unwrap().display().to_string();
    let hub = hub.with_env("PATH", &format!("{venv}/bin:{}", std::env::var("PATH").unwrap()));
    assert_eq!(run_script(&hub, "python3 -c 'import sys, json; print(sys.prefix)'")["value"], venv);
}

#[test]
fn the_ops_desk_example_runs_its_python_tool() {
    let hub = TestHub::example("ops-desk");
    assert_eq!(hub.ok("call delivery_date ordered=2027-01-01 working_days=2"), "2027-01-05");
}

#[test]
fn the_ops_desk_example_names_the_variable_that_its_connector_needs() {
    let hub = TestHub::example("ops-desk");
    assert_snapshot!(text(&hub.json("connectors")[0]["error"]), @r"
    the variable TICKETS_URL is not set
      --> connectors/tickets.lua:2
      help: set TICKETS_URL in .env or in the environment
    ");
}

#[test]
fn a_tool_runs_under_the_hubs_own_venv() {
    let hub = shell_hub(json!({}));
    CommandOutput::of(hub.program("python3").args(["-m", "venv", "--without-pip", ".venv"])).assert_exit_code(0);
    let report = run_script(&hub, "python3 -c 'import sys; print(sys.prefix)'");
    assert_eq!(report["value"], hub.path(".venv").to_str().unwrap(), "{report}");
}

#[test]
fn a_denial_by_the_sandbox_names_the_uses_to_add() {
    let hub = shell_hub(json!({}));
    let hint_for = |script: &str| text(&run_script(&hub, script)["error"]).lines().last().unwrap().trim().to_owned();
    assert_snapshot!(hint_for("cat $HUBRUN_HUB/data/in.txt"), @r#"help: the sandbox may have stopped it: add "data" to `uses.read`"#);
    assert_snapshot!(hint_for("echo 1 > $HUBRUN_HUB/data/out.txt"), @r#"help: the sandbox may have stopped it: add "data" to `uses.write`"#);
    assert_snapshot!(hint_for("cat $HUBRUN_HUB/.env"), @"help: the sandbox may have stopped it: no program may read the hub's secrets, so take them from environment variables");
    assert_snapshot!(hint_for("python3 -c 'import socket; socket.socket()'"), @"help: the sandbox may have stopped it: to allow the network, set `uses.network` to true");
}
