//! Prompts, resources and questions, in both eras.

use crate::support::*;

const OFFERED: &str = r#"
prompt "review" { description = "d", params = { store = t.enum { "north", "south" }, count = t.integer():optional(1) },
  run = function(args) return args.store .. " " .. args.count + 1 end }
resource "stock" { description = "d", uri = "shop://stock/{sku}", run = function(args) return { sku = args.sku } end }
tool "touch" { description = "d", run = function(_, ctx) ctx.resource_changed "shop://stock/A" end }
tool "ask" { description = "d", run = function(_, ctx)
  local tries, answer = ctx.store.add "tries", ctx.elicit("How many?", { count = t.integer():min(1) })
  return { tries = tries, count = answer and answer.count or "declined" }
end }"#;
const GUARDED: &str = r#"
prompt("books", #{ description: "d", run: || "the books" });
resource("ledger", #{ description: "d", uri: "shop://ledger", run: || "the ledger" });"#;

fn hub() -> TestHub {
    TestHub::new(&[("tools/offered.lua", OFFERED), ("restricted/finance.rhai", GUARDED)])
}

#[test]
fn prompts_and_resources_pass_the_gate_like_tools() {
    let hub = hub();
    for mut client in [McpClient::new(&hub, ""), McpClient::stateless(&hub)] {
        let mut ask = |method: &str, params: Value| client.request(method, params);
        let got = ask("prompts/get", json!({ "name": "review", "arguments": { "store": "north", "count": "4" } }));
        assert_eq!(got["result"]["messages"][0]["content"]["text"], "north 5");
        assert_contains(&ask("prompts/get", json!({ "name": "review" }))["error"]["message"], "store");
        let read = ask("resources/read", json!({ "uri": "shop://stock/A%2F1" }));
        assert_eq!(read["result"]["contents"][0]["text"], r#"{"sku":"A/1"}"#);
        let typed =
            json!({ "ref": { "type": "ref/prompt", "name": "review" }, "argument": { "name": "store", "value": "S" } });
        assert_eq!(ask("completion/complete", typed)["result"]["completion"]["values"], json!(["south"]));
        assert!(ask("tools/call", json!({ "name": "prompt__review" }))["error"].is_object());

        for (change, holds) in [("grant", true), ("revoke", false)] {
            hub.ok(&format!("{change} local finance"));
            assert_eq!(ask("prompts/list", json!({})).to_string().contains("books"), holds);
            assert_eq!(ask("resources/list", json!({})).to_string().contains("ledger"), holds);
            assert_eq!(ask("prompts/get", json!({ "name": "books" })).to_string().contains("the books"), holds);
            assert_eq!(
                ask("resources/read", json!({ "uri": "shop://ledger" })).to_string().contains("the ledger"),
                holds
            );
        }
    }
    assert_eq!(column(&hub.json("audit --tool prompt__books"), "outcome"), ["denied", "ok", "denied", "ok"]);
}

#[test]
fn a_subscriber_hears_of_a_change_made_in_another_process() {
    let hub = hub();
    let mut client = McpClient::new(&hub, "");
    assert!(client.request("resources/subscribe", json!({ "uri": "shop://ledger" }))["error"].is_object());
    client.request("resources/subscribe", json!({ "uri": "shop://stock/A" }));
    hub.ok("call touch");
    assert_eq!(client.notification("notifications/resources/updated")["params"]["uri"], "shop://stock/A");
}

#[test]
fn a_question_is_asked_at_a_terminal_and_nowhere_else_at_the_shell() {
    let hub = hub();
    assert_eq!(
        CommandOutput::at_terminal(hub.command("call ask"), "3\n")
            .assert_exit_code(0)
            .assert_stderr_contains("How many?")
            .json()["count"],
        3
    );
    hub.run("call ask").assert_exit_code(1).assert_stderr_contains("nobody to ask");
}

#[test]
fn a_2025_client_is_asked_by_a_request() {
    let hub = hub();
    let (mut client, mut hello) = (McpClient::start(&hub, ""), McpClient::hello());
    hello["capabilities"]["elicitation"] = json!({});
    client.request("initialize", hello);
    client.notify("notifications/initialized", json!({}));
    let accept = |count| json!({ "action": "accept", "content": { "count": count } });
    for (answer, told) in
        [(accept(2), r#""count":2"#), (json!({ "action": "decline" }), "declined"), (accept(0), "not fit")]
    {
        let call = client.send("tools/call", json!({ "name": "ask" }));
        let question = client.notification("elicitation/create");
        client.write(&json!({ "jsonrpc": "2.0", "id": question["id"], "result": answer }).to_string());
        assert_contains(&McpClient::text_of(&client.answer(call)), told);
    }
    assert_contains(&McpClient::new(&hub, "").text("ask"), "nobody to ask");
}

#[test]
fn a_2026_client_answers_by_asking_again_and_nothing_is_done_twice() {
    let hub = hub();
    let (mut client, mut meta) = (McpClient::start(&hub, ""), McpClient::stateless_meta());
    meta["io.modelcontextprotocol/clientCapabilities"]["elicitation"] = json!({});
    let mut params = json!({ "name": "ask", "_meta": meta });
    let asked = client.request("tools/call", params.clone())["result"].take();
    assert_eq!(asked["inputRequests"]["answer"]["params"]["message"], "How many?");
    params["inputResponses"] = json!({ "answer": { "action": "accept", "content": { "count": 7 } } });
    params["requestState"] = asked["requestState"].clone();
    assert_eq!(
        client.request("tools/call", params.clone())["result"]["structuredContent"],
        json!({ "count": 7, "tries": 1 })
    );
    assert_contains(&client.request("tools/call", params)["error"]["message"], "no call waits");
    assert_eq!(McpClient::stateless(&hub).call("ask", json!({}))["error"]["code"], -32021);
}
