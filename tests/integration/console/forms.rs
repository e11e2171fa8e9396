//! A tool's form: what it makes of typed text, and that it is acted on once.

use super::{find_all, message_in};
use crate::support::*;

const TOOLS: &str = r#"
tool 'order' {
  description = 'Order stock.',
  params = {
    lines = t.list(t.object { sku = t.string(), price = t.number():optional() }),
    login = t.object { user = t.string(), password = t.string():secret() }:optional(),
    rush = t.boolean():optional(),
  },
  run = function(args) return json.encode(args.lines) end,
}
tool 'count' { description = 'd', run = function(_, ctx) ctx.sleep '200ms' return ctx.store.add 'n' end }"#;

fn serve() -> (TestHub, Server) {
    let hub = TestHub::new(&[("tools/a.lua", TOOLS)]);
    let server = Server::start(&hub, "");
    (hub, server)
}

#[test]
fn fields_become_nested_arguments_and_empty_rows_are_left_out() {
    let (hub, server) = serve();
    let fields =
        "arg.lines/0/sku=a&arg.lines/0/price=.5&arg.lines/2/sku=&arg.lines/10/sku=007&arg.login/user=&arg.rush=false";
    server.sign_in(&hub, "ana").post("/tools/order", fields);
    let row = &hub.json("audit --tool order")[0];
    assert_eq!(row["args"], json!({ "lines": [{ "sku": "a", "price": 0.5 }, { "sku": "007" }], "rush": false }));
    assert_eq!(row["outcome"], "ok");
}

#[test]
fn each_mistake_is_beside_its_field_and_what_was_typed_stays() {
    let (hub, server) = serve();
    let page = server
        .sign_in(&hub, "ana")
        .post("/tools/order", "arg.lines/4/price=cheap&arg.login/password=hunter2hunter2")
        .body;
    let marked = find_all(&page, r#"name="([^"]*)"[^>]*aria-invalid"#);
    assert_eq!(marked, ["arg.lines/4/sku", "arg.lines/4/price", "arg.login/user"]);
    assert_contains(&page, r#"value="cheap""#);
    assert!(!page.contains("hunter2"));
    assert!(!hub.stored_text().contains("hunter2"));
}

#[test]
fn a_secret_in_a_mistyped_object_is_not_recorded() {
    let (hub, server) = serve();
    let page = server.sign_in(&hub, "ana").post("/tools/order", r#"arg.login={"password": "hunter2hunter2""#).body;
    assert!(!page.contains("hunter2"));
    assert!(!hub.json("audit").to_string().contains("hunter2"));
    assert!(!hub.stored_text().contains("hunter2"));
}

#[test]
fn a_field_that_the_tool_no_longer_has_stops_the_call() {
    let (hub, server) = serve();
    let page = server.sign_in(&hub, "ana").post("/tools/count", "arg.step=2").body;
    assert_contains(&page, "The tool has changed, and no longer takes `step`");
    assert_eq!(hub.ok("call count"), "1");
}

#[test]
fn a_form_that_is_sent_again_is_acted_on_once() {
    let (hub, server) = serve();
    let ana = server.sign_in(&hub, "ana");
    std::thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| assert_contains(&ana.post("/tools/count", "once=a").body, "<pre>1</pre>"));
        }
    });
    assert_snapshot!(message_in(&ana.post("/tools/count", "once=a").body), @"That was already done, and was not repeated.");
    assert_contains(&ana.post("/tools/count", "once=b").body, "<pre>2</pre>");
}

#[test]
fn search_takes_words_in_any_order() {
    let (hub, server) = serve();
    let page = server.sign_in(&hub, "ana").get("/tools?q=Stock+tool").body;
    assert_eq!(find_all(&page, r#"<li id="tool-([^"]*)"#), ["order"]);
}

#[test]
fn arguments_that_fields_cannot_hold_are_sent_and_shown_as_json() {
    let (hub, server) = serve();
    hub.write(
        "flows/f.lua",
        "flow 'f' { description = 'd', params = { note = t.string():optional 'x' }, run = function() end }",
    );
    server.process.wait_for_log("reloaded flows/f.lua");
    let ana = server.sign_in(&hub, "ana");
    ana.post("/tools/flow__f", r#"args={"note":""}"#);
    let run = &hub.json("runs")[0];
    assert_eq!(run["args"], json!({ "note": "" }));
    let page = ana.get(&format!("/tools/flow__f?run={}", text(&run["id"]))).body;
    assert_eq!(find_all(&page, r#"name="args"[^>]*>([^<]*)"#), ["{\n  \"note\": \"\"\n}"]);
}
