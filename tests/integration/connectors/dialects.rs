//! The same server, as each client's own documentation writes it.

use crate::support::*;

/// Calls the tool `env` of `server.py`, which answers with its variable `KEY`, masked if that is a secret.
fn key_seen_by_server(path: &str, text: &str) -> String {
    let hub = super::hub(&[(path, text), (".env", "KEY=from-dotenv\nINPUT_API_KEY=from-input")]);
    let report = hub.call("mcp__s__env", &json!({}));
    assert_eq!(hub.json("check")["errors"], json!([]), "{path}");
    report["value"].as_str().unwrap_or_else(|| panic!("{report}")).split(' ').next().unwrap().to_owned()
}

fn server(env: Value) -> Value {
    json!({ "command": "python3", "args": ["${workspaceFolder}/server.py", "one"], "env": env })
}

#[test]
fn every_wrapper_and_file_name_declares_the_server() {
    let servers = json!({ "s": server(json!({ "KEY": "plain" })) });
    for (path, document) in [
        ("connectors/.mcp.json", servers.clone()),
        ("connectors/mcp.json", json!({ "servers": servers })),
        ("connectors/claude_desktop_config.json", json!({ "mcpServers": servers })),
        ("nebflow.json", json!({ "mcpServers": servers })),
    ] {
        assert_eq!(key_seen_by_server(path, &document.to_string()), "plain", "{path}");
    }
}

#[test]
fn a_vs_code_input_is_a_variable() {
    let document = json!({
        "inputs": [{ "type": "promptString", "id": "api-key", "password": true }],
        "servers": { "s": server(json!({ "KEY": "${input:api-key}" })) },
    });
    assert_eq!(key_seen_by_server("connectors/mcp.json", &document.to_string()), "[secret]");
}

#[test]
fn an_unset_input_names_its_variable() {
    let document = json!({ "servers": { "s": server(json!({ "KEY": "${input:db.password}" })) } });
    assert_snapshot!(TestHub::new(&[("connectors/mcp.json", &document.to_string())]).run("check"), @r#"
    exit code: 0
    --- stdout
    ok: 2 files, 1 warning
    --- stderr
    warning: "mcp__s" is disabled: the variable INPUT_DB_PASSWORD is not set
      --> connectors/mcp.json:1
      help: set INPUT_DB_PASSWORD in .env or in the environment
    "#);
}

#[test]
fn env_file_passes_the_hubs_variables() {
    let document = json!({ "s": { "command": "python3", "args": ["server.py", "one"], "envFile": ".env" } });
    assert_eq!(key_seen_by_server("connectors/mcp.json", &document.to_string()), "[secret]");
}

#[test]
fn codex_names_variables_in_env_vars() {
    let config = "[mcp_servers.s]\ncommand = 'python3'\nargs = ['server.py', 'one']\nenv_vars = ['KEY']\n";
    assert_eq!(key_seen_by_server("connectors/config.toml", config), "[secret]");
}

#[test]
fn codex_filters_tools_with_two_lists() {
    let config = "[mcp_servers.s]\ncommand = 'python3'\nargs = ['server.py', 'one']\n\
                  enabled_tools = ['say', 'order']\ndisabled_tools = ['order']\n";
    let mut names = super::hub(&[("connectors/config.toml", config)]).names("");
    names.retain(|name| name.starts_with("mcp__"));
    assert_eq!(names, ["mcp__s__say"]);
}

#[test]
fn check_names_the_settings_that_are_not_used() {
    let config = "model = 'o3'\n[mcp_servers.s]\ncommand = 'x'\nrequired = true\n";
    let milliseconds = r#"{"mcpServers": {"t": {"command": "x", "timeout": 60000}}}"#;
    let hub = TestHub::new(&[("connectors/config.toml", config), ("connectors/mcp.json", milliseconds)]);
    assert_snapshot!(hub.run("check"), @r#"
    exit code: 0
    --- stdout
    ok: 3 files, 3 warnings
    --- stderr
    warning: server "s" has no field `required`
      --> connectors/config.toml:4
      help: its fields are `disabled`, `restricted`, `approval`, `command`, `url`, `cwd`, `args`, `env`, `headers`, `transport`, `oauth`, `tools`, `disabled_tools`, `relay`, `prefix`, `timeout`, `enabled`, `prompts`, `resources`, `per_user`, `$schema`

    warning: `model` is not used, because the hub reads only this file's MCP servers
      --> connectors/config.toml:1

    warning: `timeout` of server "t": 60000 is read as seconds, but other clients mean milliseconds
      --> connectors/mcp.json:1
      help: for that, write "60s"
    "#);
}

#[test]
fn oauth_scopes_may_be_one_string() {
    let document = json!({ "s": { "url": "https://s.example", "oauth": { "scopes": "chat:read chat:write" } } });
    assert_eq!(TestHub::new(&[("connectors/mcp.json", &document.to_string())]).ok("check"), "ok: 2 files, 0 warnings");
}

#[test]
fn a_plugins_root_is_the_files_folder() {
    let document = json!({ "s": { "command": "python3", "args": ["${PLUGIN_ROOT}/../server.py", "one"] } });
    assert_eq!(key_seen_by_server("connectors/mcp.json", &document.to_string()), "None");
}
