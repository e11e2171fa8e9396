//! Secrets are masked wherever text is shown or stored.

use super::{PASSWORD, SECRET, hub_with_secrets};
use crate::support::*;

/// Looks for the secret as it is, URL-encoded and in base64, and for the password.
#[track_caller]
fn assert_no_secret(place: &str, content: &str) {
    for form in [SECRET, "s3cr3t%2Fva%2Blue%269", "czNjcjN0L3ZhK2x1ZSY5", PASSWORD] {
        assert!(!content.contains(form), "{form} leaked in {place}");
    }
}

#[track_caller]
fn run_without_leaks(hub: &TestHub, command: &str) -> CommandOutput {
    let output = hub.run(command);
    assert_no_secret(&format!("the stdout of `{command}`"), &output.stdout);
    assert_no_secret(&format!("the stderr of `{command}`"), &output.stderr);
    output
}

#[test]
fn a_secret_is_masked_in_results_and_logs_but_not_in_nested_calls() {
    let output = hub_with_secrets().run("call leaky").assert_exit_code(0);
    assert_eq!(output.stdout, "{\"length\":15,\"[secret]\":\"[secret]\"}\n");
    // Log lines and progress can be printed in either order.
    let mut lines: Vec<_> = output.stderr.lines().map(str::trim).collect();
    lines.sort();
    assert_eq!(lines, ["1/2 [secret]", "leaky: [secret]", "leaky: [secret]"]);
}

#[test]
fn a_secret_argument_is_masked_in_logs_but_not_in_nested_calls() {
    assert_snapshot!(hub_with_secrets().run(&format!("call login password={PASSWORD}")), @r"
    exit code: 0
    --- stdout
    16
    --- stderr
    login: with [secret]
    ");
}

#[test]
fn an_invalid_secret_argument_is_not_repeated_in_the_error() {
    assert_snapshot!(hub_with_secrets().run(&format!("call login password={PASSWORD}-too-long")), @r#"
    exit code: 2
    --- stderr
    error: wrong arguments for "login": `password` takes a string, at most 20 characters
    "#);
}

/// This is one test because the reports and the files must be searched after every kind of use.
#[test]
fn no_output_and_no_stored_file_contains_a_secret() {
    let hub = hub_with_secrets();
    let server = Server::start(&hub, "");
    let token = hub.ok("token create ana");

    run_without_leaks(&hub, "call leaky").assert_exit_code(0);
    run_without_leaks(&hub, &format!("call login password={PASSWORD}")).assert_exit_code(0);
    run_without_leaks(&hub, &format!("call login password={PASSWORD}-too-long")).assert_exit_code(2);
    run_without_leaks(&hub, "call crashes --json").assert_exit_code(1);

    let run = run_without_leaks(&hub, &format!("flow carries password={PASSWORD} --json")).json();
    let show_run = format!("runs show {}", text(&run["id"]));
    eventually("the run is done", || {
        run_without_leaks(&hub, "approvals");
        hub.approve_all();
        hub.json(&show_run)["status"] == "done"
    });
    assert_eq!(hub.json(&show_run)["value"], json!([SECRET.len() + PASSWORD.len(), "[secret]"]));

    for report in ["audit", "audit --format csv", "audit --format jsonl", "runs --json", "explain leaky", "check"] {
        run_without_leaks(&hub, report).assert_exit_code(0);
    }
    for tool in ["leaky", "crashes"] {
        let api = server.post(&format!("/api/tools/{tool}"), &token, &json!({}));
        assert_no_secret(&format!("the API's response for {tool}"), &api.body);
        let mcp = server.mcp(&token, "tools/call", json!({ "name": tool }));
        assert_no_secret(&format!("the MCP response for {tool}"), &mcp.body);
    }
    assert_no_secret("the server's log", &server.process.log());
    assert_no_secret("the stored state", &hub.stored_text());
}

#[test]
fn a_secret_stays_masked_in_a_child_run() {
    let flows = r#"
        flow 'child' { description = 'd', params = { x = t.any() }, run = function(args, job)
          return job.step('s', function() return args.x end)
        end }
        flow 'parent' { description = 'd', params = { password = t.string():secret() }, uses = { flows = { 'child' } },
          run = function(args, job) return job.flow('child', { x = args.password }) end }"#;
    let hub = TestHub::new(&[("tools/flows.lua", flows)]);
    hub.ok(&format!("flow parent password={PASSWORD}"));
    let runs = run_without_leaks(&hub, "runs --json").assert_exit_code(0).json();
    assert_eq!(column(&runs, "flow"), ["child", "parent"]);
}

#[test]
fn a_stored_secret_stays_masked_after_it_is_rotated() {
    const NEW_SECRET: &str = "pa$sword-of-today";
    let hub = hub_with_secrets();
    hub.write("tools/recall.lua", &tool("recall", "", "ctx.store.get 'kept'"));
    hub.ok("call leaky");
    hub.write(".env", &format!("TOKEN={NEW_SECRET}"));
    assert_eq!(hub.ok("call recall"), r#"["[secret]"]"#);
    assert_eq!(hub.json("call leaky")["value"]["length"], NEW_SECRET.len());
}

#[test]
fn a_secret_argument_does_not_mask_another_argument_with_the_same_value() {
    let pay = tool("pay", "approval = true, params = { amount = t.number(), pin = t.string():secret() },", "1");
    let hub = TestHub::new(&[("tools/a.lua", &pay)]);
    // Otherwise a caller could hide the amount from the approver.
    hub.run("call pay amount=90000 pin=90000").assert_exit_code(4);
    let expected = json!({ "amount": 90000, "pin": "[secret]" });
    assert_eq!(hub.json("approvals")[0]["args"], expected);
    assert_eq!(hub.json("audit")[0]["args"], expected);
}

/// Calls a tool whose schema has secrets in many places. The audit log must mask them, and only them.
#[track_caller]
fn assert_masked_in_audit_log(calls: &[Value]) {
    let secret = json!({ "type": "string", "writeOnly": true });
    let schema = json!({
        "type": "object",
        "additionalProperties": false,
        "properties": {
            "user": { "type": "string" },
            "optional": { "anyOf": [secret, { "type": "null" }] },
            "login": { "$ref": "#/$defs/Login" },
            "headers": { "type": "object", "additionalProperties": secret },
            "pair": { "type": "array", "prefixItems": [{}, secret] },
        },
        "$defs": {
            "Login": { "type": "object", "properties": { "password": secret, "next": { "$ref": "#/$defs/Login" } } },
        },
    });
    let manifest = json!({ "name": "t", "description": "d", "command": "true", "inputSchema": schema });
    let hub = TestHub::new(&[("tools/t/tool.json", &manifest.to_string())]);
    for call in calls {
        let mut args = call.clone();
        args["user"] = "visible".into();
        hub.call("t", &args);
    }
    let audit = hub.ok("audit --json");
    assert!(!audit.contains(PASSWORD), "{audit}");
    assert_eq!(audit.matches("visible").count(), calls.len(), "{audit}");
}

#[test]
fn a_secret_argument_is_masked_wherever_the_schema_puts_it() {
    assert_masked_in_audit_log(&[
        json!({ "optional": PASSWORD }),
        json!({ "login": { "next": { "password": PASSWORD } } }),
        json!({ "headers": { "x": PASSWORD } }),
        json!({ "pair": ["a", PASSWORD] }),
    ]);
}

#[test]
fn a_secret_argument_is_masked_when_it_is_misspelled_or_has_the_wrong_shape() {
    assert_masked_in_audit_log(&[
        json!({ "optinal": PASSWORD }),
        json!({ "login": [{ "password": PASSWORD }] }),
        json!({ "login": format!("{{'password': '{PASSWORD}'}}") }),
    ]);
}

/// `put` takes a list of secrets, and fails with the last one as its message.
fn hub_with_a_list_of_secrets() -> TestHub {
    let put = tool("put", "params = { all = t.list(t.string()):secret() },", "error(args.all[#args.all])");
    TestHub::new(&[("tools/put.lua", &put)])
}

/// Sends `count` secrets that begin with `hunter` through the API, and returns the error.
fn put_secrets(hub: &TestHub, count: usize, digits: usize) -> String {
    let server = Server::start(hub, "");
    let token = hub.ok("token create ana");
    let secrets: Vec<_> = (0..count).map(|n| format!("hunter{n:0digits$}")).collect();
    let result = server.post("/api/tools/put", &token, &json!({ "all": secrets })).json();
    text(&result["error"]).to_owned()
}

#[test]
fn many_or_very_long_secret_arguments_are_masked_in_the_audit_log() {
    for (count, digits) in [(1000, 20), (1, 50_000)] {
        let hub = hub_with_a_list_of_secrets();
        put_secrets(&hub, count, digits);
        let rows = hub.json("audit --tool put");
        assert_eq!(column(&rows, "outcome"), ["error"]);
        assert_contains(text(&rows[0]["reason"]), "[secret]");
        assert!(!hub.ok("audit --json").contains("hunter"), "{count} secrets of {digits} digits");
    }
}

#[test]
fn more_than_a_thousand_secret_arguments_are_refused() {
    let hub = hub_with_a_list_of_secrets();
    assert_snapshot!(put_secrets(&hub, 1001, 20), @"the arguments contain more than 1000 secret values");
    assert!(!hub.ok("audit --json").contains("hunter"));
}

#[test]
fn a_connectors_variables_are_masked_unless_they_are_plain_settings() {
    let connector = r#"
        mcp "c" {
          command = "cat",
          env = { APP_ENV = "${APP_ENV}", AWS_REGION = "${WHERE}", A = "${DB_PASS}", B = "${B}" },
        }"#;
    let hub = TestHub::new(&[
        (".env", "APP_ENV=prod\nWHERE=eu-west-1\nDB_PASS=swordfish\nB=a8Xk2mQ9"),
        ("connectors/c.lua", connector),
        ("tools/x.lua", &tool("x", "", "'product eu-west-1 swordfish a8Xk2mQ9'")),
    ]);
    assert_eq!(hub.ok("call x"), "product eu-west-1 [secret] [secret]");
}

#[test]
fn a_store_key_cannot_contain_a_secret() {
    let count = tool("try", "params = { card = t.string():secret() },", "ctx.store.add('tries:' .. args.card)");
    let hub = TestHub::new(&[("tools/a.lua", &count)]);
    assert_snapshot!(hub.run("call try card=4111111111111111"), @r"
    exit code: 1
    --- stderr
    error: a store key cannot contain a secret
      --> tools/a.lua:1
      help: use hash.hmac_sha256 of it, with a key from `ctx.secrets`
    ");
}
