//! Secrets pass whole between scripts, and appear nowhere else.

use crate::support::*;

const SECRET: &str = "s3cr3t/va+lue&9";
const PASSWORD: &str = "correct-horse-77";
/// The secret as it is, URL-encoded and in base64, and the password.
const FORMS: [&str; 4] = [SECRET, "s3cr3t%2Fva%2Blue%269", "czNjcjN0L3ZhK2x1ZSY5", PASSWORD];

const SCRIPTS: &str = r#"
local uses = { secrets = { "TOKEN" }, tools = { "length", "guarded" }, exec = { "sh" } }
tool "length" { description = "d", params = { text = t.string() }, run = function(args) return #args.text end }
tool "guarded" { description = "d", params = { text = t.string() }, approval = { by = "p" }, run = function(args) return #args.text end }
tool "login" { description = "d", params = { password = t.string():secret():max(20) }, uses = uses, run = function(args, ctx)
  ctx.log("with " .. args.password)
  return ctx.tools.length { text = args.password }
end }
tool "leaky" { description = "d", uses = uses, run = function(_, ctx)
  local token = ctx.secrets.TOKEN
  print(token) ctx.log(url.encode(token)) ctx.progress(1, 2, token) ctx.store.set("kept", { token })
  return { [token] = base64.encode(token), whole = ctx.tools.length { text = ctx.store.get("kept")[1] } }
end }
tool "crashes" { description = "d", uses = uses, run = function(_, ctx) ctx.exec { "sh", "-c", "echo $0 >&2; false", ctx.secrets.TOKEN } end }
flow "carries" { description = "d", params = { password = t.string():secret() }, uses = uses, run = function(args, job)
  local token = job.step("fetch", function(ctx) return ctx.secrets.TOKEN end)
  job.approve("go", { by = "p", show = { token, args.password } })
  return { job.step("use " .. token, function(ctx) return ctx.tools.guarded { text = token .. args.password } end), token }
end }"#;

fn hub() -> TestHub {
    let hub = TestHub::new(&[(".env", &format!("TOKEN='{SECRET}'")), ("tools/a.lua", SCRIPTS)]);
    hub.ok("grant ben p");
    hub
}

#[test]
fn after_a_run_that_uses_secrets_no_output_and_no_stored_file_has_one() {
    let hub = hub();
    let (server, token) = (Server::start(&hub, ""), hub.ok("token create ana"));
    let mut said = String::new();
    let mut run = |line: &str| {
        let ran = hub.run(line);
        said.extend([ran.stdout.as_str(), &ran.stderr]);
        ran.stdout
    };
    assert_eq!(run("call leaky"), "{\"[secret]\":\"[secret]\",\"whole\":15}\n");
    assert_eq!(run(&format!("call login password={PASSWORD}")), "16\n");
    run(&format!("call login password={PASSWORD}-too-long"));
    run("call crashes --json");
    let id =
        text(&serde_json::from_str::<Value>(&run(&format!("flow carries password={PASSWORD} --json"))).unwrap()["id"])
            .to_owned();
    eventually("the run is done", || {
        run("approvals");
        hub.approve_all();
        hub.json(&format!("runs show {id}"))["status"] == "done"
    });
    assert_eq!(hub.json(&format!("runs show {id}"))["value"], json!([31, "[secret]"]));
    for line in ["audit", "audit --format csv", "audit --format jsonl", "runs --json", "explain leaky", "check"] {
        run(line);
    }
    for tool in ["leaky", "crashes"] {
        said += &server.post(&format!("/api/tools/{tool}"), &token, &json!({})).body;
        said += &server.mcp(&token, "tools/call", json!({ "name": tool })).body;
    }
    said += &server.process.log();
    for file in files_under(&hub.path(".hubrun")) {
        said += &String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default());
    }
    for form in FORMS {
        assert!(!said.contains(form), "{form} leaked");
    }
}

#[test]
fn a_wrong_key_names_the_cause_and_destroys_nothing() {
    let hub = hub().with_env("HUBRUN_KEY", "the right key, long enough");
    let run = hub.json(&format!("flow carries password={PASSWORD}"));
    let (id, approval) = (text(&run["id"]), text(&run["approval"]));
    let approve = CommandOutput::of(
        hub.command(&format!("approve {approval} --as ben")).env("HUBRUN_KEY", "another key, long enough"),
    );
    approve.assert_exit_code(1).assert_stderr_contains("the key is not the one");
    CommandOutput::of(hub.command(&format!("runs resume {id}")).env_remove("HUBRUN_KEY"))
        .assert_exit_code(1)
        .assert_stderr_contains("is missing");
    hub.run(&format!("runs resume {id}")).assert_exit_code(4);
    hub.approve_all();
    assert_eq!(hub.json(&format!("runs show {id}"))["value"][0], 31);
}

#[test]
fn the_key_file_is_made_on_first_use_outside_the_hub_and_for_its_owner_only() {
    use std::os::unix::fs::PermissionsExt;
    let hub = hub();
    let keys =
        || files_under(hub.outside.path()).into_iter().filter(|file| file.ends_with("hubrun/key")).collect::<Vec<_>>();
    assert!(keys().is_empty());
    hub.ok("call leaky");
    assert!(!keys()[0].starts_with(&hub.root));
    assert_eq!(keys()[0].metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_stored_secret_stays_masked_in_a_child_run_and_after_it_is_rotated() {
    let hub = hub();
    let more = "flow 'child' { description = 'd', params = { x = t.any() }, run = function(args, job) return job.step('s', function() return args.x end) end }
      flow 'parent' { description = 'd', params = { password = t.string():secret() }, uses = { flows = { 'child' } },
        run = function(args, job) return job.flow('child', { x = args.password }) end }";
    hub.write("tools/b.lua", &format!("{more} {}", tool("recall", "", "ctx.store.get 'kept'")));
    hub.ok(&format!("flow parent password={PASSWORD}"));
    assert!(!hub.ok("runs --json").contains(PASSWORD));
    hub.ok("call leaky");
    hub.write(".env", "TOKEN=pa$sword-of-today");
    assert_eq!(hub.ok("call recall"), "[\"[secret]\"]");
    assert_eq!(hub.json("call leaky")["value"]["whole"], 17);
}

#[test]
fn a_secret_argument_cannot_hide_its_siblings_from_the_approver() {
    let hub = TestHub::new(&[(
        "tools/a.lua",
        &tool("pay", "approval = true, params = { amount = t.number(), pin = t.string():secret() },", "1"),
    )]);
    hub.run("call pay amount=90000 pin=90000").assert_exit_code(4);
    let expected = json!({ "amount": 90000, "pin": "[secret]" });
    assert_eq!((&hub.json("approvals")[0]["args"], &hub.json("audit")[0]["args"]), (&expected, &expected));
}

#[test]
fn a_secret_field_is_found_wherever_the_schema_or_a_slip_puts_it() {
    let secret = json!({ "type": "string", "writeOnly": true });
    let schema = json!({
        "type": "object", "additionalProperties": false,
        "properties": {
            "user": { "type": "string" },
            "optional": { "anyOf": [secret, { "type": "null" }] },
            "login": { "$ref": "#/$defs/Login" },
            "headers": { "type": "object", "additionalProperties": secret },
            "pair": { "type": "array", "prefixItems": [{}, secret] },
        },
        "$defs": { "Login": { "type": "object", "properties": { "password": secret, "next": { "$ref": "#/$defs/Login" } } } },
    });
    let program = json!({ "name": "t", "description": "d", "command": "true", "inputSchema": schema });
    let hub = TestHub::new(&[("tools/t/tool.json", &program.to_string())]);
    let calls = [
        json!({ "optional": PASSWORD }),
        json!({ "login": { "next": { "password": PASSWORD } } }),
        json!({ "headers": { "x": PASSWORD } }),
        json!({ "pair": ["a", PASSWORD] }),
        json!({ "optinal": PASSWORD }),
        json!({ "login": [{ "password": PASSWORD }] }),
        json!({ "login": format!("{{'password': '{PASSWORD}'}}") }),
    ];
    for mut args in calls.clone() {
        args["user"] = "visible".into();
        hub.call("t", &args);
    }
    let audit = hub.ok("audit --json");
    assert!(!audit.contains(PASSWORD) && audit.matches("visible").count() == calls.len(), "{audit}");
}

#[test]
fn many_or_long_secret_arguments_are_masked_or_refused() {
    let echo = tool("put", "params = { all = t.list(t.string()):secret() },", "error(args.all[#args.all])");
    let hub = TestHub::new(&[("tools/put.lua", &echo)]);
    let (server, token) = (Server::start(&hub, ""), hub.ok("token create ana"));
    let put = |count: usize, length: usize| {
        let all: Vec<_> = (0..count).map(|n| format!("hunter{n:0length$}")).collect();
        server.post("/api/tools/put", &token, &json!({ "all": all })).body
    };
    _ = [put(1000, 20), put(1, 50_000)];
    assert_contains(&put(1001, 20), "over 1000 secret values");
    assert!(!hub.ok("audit --json").contains("hunter"));
}

#[test]
fn a_connectors_plain_setting_is_no_secret() {
    let connector = r#"mcp "c" { command = "cat", env = { APP_ENV = "${APP_ENV}", AWS_REGION = "${WHERE}", A = "${DB_PASS}", B = "${B}" } }"#;
    let hub = TestHub::new(&[
        (".env", "APP_ENV=prod\nWHERE=eu-west-1\nDB_PASS=swordfish\nB=a8Xk2mQ9"),
        ("connectors/c.lua", connector),
        ("tools/x.lua", &tool("x", "", "'product eu-west-1 swordfish a8Xk2mQ9'")),
    ]);
    assert_eq!(hub.ok("call x"), "product eu-west-1 [secret] [secret]");
}

#[test]
fn a_secret_is_no_key_of_the_store() {
    let count = tool("try", "params = { card = t.string():secret() },", "ctx.store.add('tries:' .. args.card)");
    TestHub::new(&[("tools/a.lua", &count)])
        .run("call try card=4111111111111111")
        .assert_exit_code(1)
        .assert_stderr_contains("cannot hold a secret");
}

#[test]
fn another_key_writes_nothing() {
    let set = tool(
        "set",
        "params = { k = t.string(), v = t.string():secret():optional() },",
        "ctx.store.set(args.k, args.v)",
    );
    let get = tool("get", "", "#ctx.store.get 'a'");
    let hub = TestHub::new(&[("tools/a.lua", &(set + &*get))]);
    hub.ok("call set k=a v=first-secret");
    let elsewhere = hub.outside.path().join("elsewhere");
    for (name, value) in [("HUBRUN_KEY", "another key, long enough"), ("XDG_CONFIG_HOME", elsewhere.to_str().unwrap())]
    {
        for line in ["call set k=a v=second", "call set k=b v=second", "call set k=a"] {
            CommandOutput::of(hub.command(line).env(name, value))
                .assert_exit_code(1)
                .assert_stderr_contains("nothing was changed");
        }
    }
    assert_eq!(hub.ok("call get"), "12");
    assert!(!elsewhere.exists());

    // The way on after a key is lost.
    hub.database().execute("INSERT OR REPLACE INTO key_check VALUES (1, NULL)", []).unwrap();
    hub.with_env("HUBRUN_KEY", "another key, long enough").ok("call set k=a v=second");
}

#[test]
fn a_fingerprint_of_a_secret_cannot_be_made_without_the_key() {
    let pay = tool("pay", "params = { pin = t.string():secret() }, approval = { by = 'p' },", "'paid'");
    let fingerprint = |key: &str| {
        let hub = TestHub::new(&[("tools/a.lua", &pay)]).with_env("HUBRUN_KEY", key);
        hub.ok("grant ben p");
        hub.run("call pay pin=1234").assert_exit_code(4);
        hub.approve_all();
        hub.run("call pay pin=9999").assert_exit_code(4);
        assert_eq!(hub.ok("call pay pin=1234"), "paid");
        hub.database().query_row("SELECT fingerprint FROM approvals", [], |row| row.get::<_, String>(0)).unwrap()
    };
    let [one, same, other] = ["the first key of all", "the first key of all", "a second key, too"].map(fingerprint);
    assert!(one == same && one != other);
}
