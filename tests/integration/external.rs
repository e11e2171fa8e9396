//! External tools, and the sandbox that they run in.

use axum::response::IntoResponse;

use crate::support::*;

/// A tool that runs its argument as a shell script, to try what the sandbox allows.
fn shell(uses: Value) -> TestHub {
    let declared = json!({ "name": "sh", "description": "d", "command": "python3 $TOOL_DIR/main.py", "timeoutSeconds": 20, "uses": uses });
    TestHub::new(&[
        ("tools/my tool/tool.json", &declared.to_string()),
        (
            "tools/my tool/main.py",
            "import json, os, sys\nos.execvp('sh', ['sh', '-c', json.load(sys.stdin)['script']])",
        ),
        ("tools/my tool/ignored.lua", "not Lua"),
        ("tools/my tool/.env", "OWN=1"),
        (".env", "SHOWN=plain\nKEY=s3cret-key\nOTHER=1"),
        ("data/in.txt", "in"),
        ("../outside.txt", "out"),
    ])
}

fn run(hub: &TestHub, script: &str) -> Value {
    hub.call("sh", &json!({ "script": script }))
}

#[test]
fn programs_load_at_every_scope_and_get_json_on_stdin() {
    let entry = |word: &str| json!({ "name": "who", "description": "d", "command": format!("echo {word}") });
    let schema = json!({ "type": "object", "properties": { "text": { "type": "string" } }, "required": ["text"] });
    let hub = TestHub::new(&[
        ("tools/echo/tool.json", &json!({ "name": "echo", "description": "d", "inputSchema": schema }).to_string()),
        ("tools/echo/run.sh", "cat"),
        (
            "tools/global-tools.json",
            &json!([entry("global"), { "name": "bad", "description": "d", "timeoutSeconds": "soon" }]).to_string(),
        ),
        ("agents/a/tools/global-tools.json", &json!({ "tools": [entry("agent")] }).to_string()),
        ("teams/t/tools/who/tool.json", &entry("team").to_string()),
        ("flows/f/tools/who/tool.json", &entry("flow").to_string()),
        (
            "tools/owners.lua",
            &format!(
                "agent 'a' {{ tools = {{ 'who' }} }} team 't' {{}} {}",
                override_tool("echo", "", "json.decode(base(args)).text")
            ),
        ),
        (
            "restricted/p/pay/tool.json",
            &json!({ "name": "pay", "description": "d", "command": "cat tool.json" }).to_string(),
        ),
    ]);
    assert_eq!(
        ["", "--agent a", "--team t", "--flow f"].map(|flags| hub.ok(&format!("call who {flags}"))),
        ["global", "agent", "team", "flow"]
    );
    assert_eq!(hub.ok("call echo text=$(id);'é"), "$(id);'é");
    hub.run("call echo").assert_exit_code(2);
    hub.write("tools/echo/run.sh", "#!/bin/sh\r\ncat\r\n");
    hub.run("call echo text=x").assert_exit_code(1).assert_stderr_contains("has CRLF line ends");
    hub.run("call bad").assert_exit_code(3).assert_stderr_contains("tools/global-tools.json:1");
    hub.run("call pay").assert_exit_code(3);
    hub.ok("grant local p");
    assert_contains(&hub.ok("call pay"), "\"pay\"");
}

#[test]
fn the_sandbox_gives_only_what_uses_grants() {
    let hub = shell(json!({ "env": ["SHOWN"], "secrets": ["KEY"], "read": ["data"], "write": ["workspace"] }));
    let allowed = "echo $SHOWN $KEY $OTHER $(cat $HUBRUN_HUB/data/in.txt) > $TMPDIR/a; cp $TMPDIR/a $HUBRUN_HUB/workspace/a; cat $TMPDIR/a";
    assert_eq!(run(&hub, allowed)["value"], "plain [secret] in");
    assert_eq!(hub.read("workspace/a"), "plain s3cret-key in\n");
    for refused in [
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
        assert_contains(&run(&hub, refused)["error"], "ermission denied");
    }
}

#[test]
fn the_network_must_be_granted_and_a_folder_with_secrets_cannot_be() {
    let mock = MockServer::start(|_, _| "reached".into_response());
    let fetch = format!("python3 -c 'import urllib.request as r; print(r.urlopen(\"{}\").read().decode())'", mock.url);
    assert_eq!(run(&shell(json!({})), &fetch)["outcome"], "error");
    assert_eq!(run(&shell(json!({ "network": true })), &fetch)["value"], "reached");
    for uses in
        [json!({ "read": ["."] }), json!({ "read": ["/"] }), json!({ "write": ["lib"] }), json!({ "read": ["tools"] })]
    {
        let hub = shell(uses);
        assert_eq!(run(&hub, "true")["outcome"], "denied");
        hub.run("check").assert_exit_code(1).assert_stderr_contains("no program may");
    }
    let hub = shell(json!({}));
    hub.write("hub.lua", "hub 'desk' { sandbox = false }");
    assert_eq!(run(&hub, "cat $HUBRUN_HUB/../outside.txt")["value"], "out");
}

#[test]
fn output_is_drained_and_cut_and_a_timeout_ends_the_whole_tree() {
    let hub = shell(json!({ "write": ["workspace"] }));
    hub.write("hub.lua", "hub 'desk' { limits = { result = '10KB' } }");
    let flood = run(&hub, "yes | head -c 1000000 >&2; yes | head -c 1000000");
    assert!(text(&flood["value"]).len() < 10240 && text(&flood["value"]).ends_with("more bytes]"), "{flood}");
    assert_contains(&run(&hub, "echo no such order >&2; exit 3")["error"], "status 3: no such order");

    hub.write("tools/my tool/tool.json", &hub.read("tools/my tool/tool.json").replace("20", "3"));
    assert_eq!(run(&hub, "setsid sleep 600 & echo $! > $HUBRUN_HUB/workspace/id; wait")["outcome"], "timeout");
    assert!(!hub.read("workspace/id").is_empty());
    eventually("the helper is gone", || !is_running(&hub.read("workspace/id")));
}

#[test]
fn an_interpreter_in_a_virtual_environment_works() {
    let hub = shell(json!({}));
    CommandOutput::of(hub.program("python3").args(["-m", "venv", "--without-pip", "../venv"])).assert_exit_code(0);
    let path =
        format!("{}/venv/bin:{}", hub.outside.path().canonicalize().unwrap().display(), std::env::var("PATH").unwrap());
    assert_contains(
        &run(&hub.with_env("PATH", &path), "python3 -c 'import sys, json; print(sys.prefix)'")["value"],
        "/venv",
    );
}

#[test]
fn the_ops_desk_has_a_python_tool_and_a_connector_that_waits_for_its_variable() {
    let hub = TestHub::example("ops-desk");
    assert_eq!(hub.ok("call delivery_date ordered=2027-01-01 working_days=2"), "2027-01-05");
    assert_contains(&hub.json("connectors")[0]["error"], "TICKETS_URL is not set");
}
