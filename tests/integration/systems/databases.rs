//! Who may use a declared database. These tests need no server; `tests/partners/test_databases.py` has one.

use super::*;

/// Nothing listens there, so a call that passes the gate fails to connect.
const URL: &str = "postgres://reader:the-long-password@127.0.0.1:1/shop";
const QUERY: &str = "ctx.sql.query('orders', 'select 1')";
const PASSED_THE_GATE: &str = "cannot connect";

fn hub_with(fields: &str, uses: &str, expression: &str) -> TestHub {
    let database = format!("database 'orders' {{ url = '${{ORDERS_URL}}', {fields} }}");
    TestHub::new(&[("connectors/a.lua", &database), ("tools/run.lua", &script(uses, expression))])
        .with_env("ORDERS_URL", URL)
}

#[test]
fn a_script_needs_the_database_in_uses_and_no_caller_can_call_it() {
    let hub = hub_with("", "write = { '.' }, tools = { '*', 'database:orders' }, inherit = true", QUERY);
    assert_fails(&hub.json("call run"), "denied", "the database \"orders\" is not in `uses.sql`");
    assert_eq!(hub.json("call database:orders")["outcome"], "denied");
    assert_eq!(hub.names(""), ["run"]);

    hub.write("tools/run.lua", &script("sql = { 'orders' }", "ctx.invoke 'database:orders'"));
    assert_eq!(hub.json("call run")["outcome"], "denied");
    hub.write("tools/run.lua", &script("sql = { 'ordres' }", QUERY));
    hub.run("check").assert_exit_code(1).assert_stderr_contains("did you mean `orders`?");
}

#[test]
fn a_database_has_a_scope_and_guards() {
    let hub = hub_with("restricted = 'sales'", "sql = { 'orders' }", QUERY);
    assert_fails(&hub.json("call run --as ana"), "denied", "orders");
    hub.ok("grant ana sales");
    assert_fails(&hub.json("call run --as ana"), "error", PASSED_THE_GATE);

    std::fs::create_dir_all(hub.path("agents/clerk")).unwrap();
    std::fs::rename(hub.path("connectors/a.lua"), hub.path("agents/clerk/a.lua")).unwrap();
    hub.write("agents/clerk/agent.lua", "agent 'clerk' { description = 'd', tools = { 'run' } }");
    assert_fails(&hub.json("call run --as ana"), "denied", "there is no database \"orders\"");
    assert_fails(&hub.json("call run --as ana --agent clerk"), "error", PASSED_THE_GATE);
}

#[test]
fn an_approval_can_depend_on_the_method_and_shows_the_statement() {
    let approval = "approval = { when = function(args) return args.method ~= 'query' end }";
    let hub = hub_with(approval, "sql = { 'orders' }", "ctx.sql[args.method]('orders', 'select $1', { 7 })");
    assert_fails(&hub.json("call run method=query"), "error", PASSED_THE_GATE);
    assert_eq!(hub.json("call run method=execute")["outcome"], "held");
    assert_eq!(hub.json("approvals")[0]["args"]["statements"], json!([{ "statement": "select $1", "values": [7] }]));
}

#[test]
fn a_dry_run_shows_a_change_and_does_not_connect() {
    let hub =
        hub_with("", "sql = { 'orders' }", "ctx.sql.transaction('orders', { { 'delete from a' }, 'delete from b' })");
    let output = hub.run("call run --dry-run").assert_exit_code(0);
    assert_contains(&format!("{output:?}"), "delete from a; delete from b");

    let guarded =
        hub_with("approval = true", "sql = { 'orders' }", "ctx.sql.execute('orders', 'delete from a').changes");
    assert_eq!(value(guarded.json("call run --dry-run")), 0);
}

#[test]
fn a_script_sees_no_part_of_the_url() {
    let hub = hub_with(
        "",
        "sql = { 'orders' }, env = { 'ORDERS_URL' }",
        &format!("select(2, pcall(function() return {QUERY} end))"),
    );
    let error = hub.json("call run").to_string();
    assert!(error.contains(PASSED_THE_GATE) && !error.contains("reader") && !error.contains("127.0.0.1"), "{error}");
    hub.write("tools/run.lua", &script("secrets = { 'ORDERS_URL' }", "#ctx.secrets.ORDERS_URL"));
    assert_fails(&hub.json("call run"), "denied", "ORDERS_URL is the URL or the password of a `database`");

    let hub =
        hub.with_env("ORDERS_URL", &URL.replace(":1/", ":1,127.0.0.1:2/")).with_env("PASSWORD", "the-long-password");
    hub.write("tools/run.lua", &script("env = { 'PASSWORD' }", "args.text or ctx.env.PASSWORD"));
    assert_eq!(hub.json("call run")["outcome"], "denied");
    assert_eq!(hub.ok("call run text=the-long-password"), "[secret]");
}

#[test]
fn a_waiting_run_gets_the_database_as_it_is_declared_now() {
    let hub = hub_with("", "", "1");
    let flow = "flow 'f' { description = 'd', uses = { sql = { 'orders' } }, run = function(_, job)
        job.approve 'go'
        job.step('write', function(ctx) ctx.sql.execute('orders', 'delete from a') end)
    end }";
    hub.write("flows/f.lua", flow);
    hub.run("flow f");
    hub.write("connectors/a.lua", "database 'orders' { url = '${ORDERS_URL}', read_only = true }");
    let approved = hub.run(&format!("approve {}", text(&hub.json("approvals")[0]["id"])));
    approved.assert_stderr_contains("it is `read_only`, so it does not run `delete`");
}

#[test]
fn rhai_declares_and_uses_one_and_a_test_fakes_it() {
    let rhai = r#"database("orders", #{ url: "${ORDERS_URL}" });
        tool("run", #{ description: "d", uses: #{ sql: ["orders"] },
          run: |args, ctx| ctx.sql.transaction("orders", [["update a set b = $1", [1]], ["select b from a"]]) });"#;
    let test = "test('faked', function(desk)
        expect(desk.call('run').error).contains 'add desk.fake.sql(\"orders update\", reply)'
        local updates = desk.fake.sql('orders UPDATE a')
        desk.fake.sql('orders select * from a', { { b = 1 } })
        expect(desk.call('run').value).equals { {}, { { b = 1 } } }
        expect(updates.calls[1].values).equals { 1 }
    end)";
    let hub = TestHub::new(&[("tools/a.rhai", rhai), ("tests/a_test.lua", test)]);
    hub.ok("test");
    hub.run("check").assert_exit_code(0).assert_stderr_contains("the variable ORDERS_URL is not set");
    assert_contains(&hub.json("doctor"), "the variable ORDERS_URL is not set");
}

#[test]
fn an_older_script_may_have_globals_of_the_new_names() {
    let lua = "database = database or 'a.db' openapi = (openapi or 0) + 1 xml = xml or {} jwt = jwt or 'j'\n";
    let rhai =
        r#"fn database(name) { name + "!" } tool("other", #{ description: "d", run: |args, ctx| database("a") });"#;
    let hub = TestHub::new(&[
        ("tools/a.lua", &format!("{lua}{}", tool("database", "", "{ database, openapi, jwt }"))),
        ("tools/b.rhai", rhai),
    ]);
    assert_eq!(value(hub.json("call database")), json!(["a.db", 1, "j"]));
    assert_eq!(value(hub.json("call other")), "a!");
}

#[test]
fn a_transaction_on_sqlite_does_all_or_nothing() {
    let hub =
        TestHub::new(&[("tools/run.lua", &script("write = { 'data' }", "ctx.sql.transaction('data/a.db', args.all)"))]);
    let run = |statements: Value| hub.call("run", &json!({ "all": statements }));
    value(run(json!(["create table a (b unique)"])));
    assert_fails(&run(json!(["insert into a values (1)", "insert into a values (1)"])), "error", "UNIQUE");
    assert_fails(&run(json!(["insert into a values (2)", "commit"])), "error", "not authorized");
    assert_eq!(value(run(json!([["insert into a values (?)", [3]], "select b from a"]))), json!([[], [{ "b": 3 }]]));
}
