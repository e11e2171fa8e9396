//! Prompts, resources and elicitation, in both protocol versions.

use crate::support::*;

const OPEN: &str = r#"
prompt "review" { description = "d", params = { store = t.enum { "north", "south" }, count = t.integer():optional(1) },
  run = function(args) return args.store .. " " .. args.count + 1 end }
resource "stock" { description = "d", uri = "shop://stock/{sku}", run = function(args) return { sku = args.sku } end }
tool "touch" { description = "d", run = function(_, ctx) ctx.resource_changed "shop://stock/A" end }
tool "ask" { description = "d", run = function(_, ctx)
  local tries = ctx.store.add "tries"
  local answer = ctx.elicit("How many?", { count = t.integer():min(1) })
  return { tries = tries, count = answer and answer.count or "declined" }
end }"#;
const RESTRICTED: &str = r#"
prompt("books", #{ description: "d", run: || "the books" });
resource("ledger", #{ description: "d", uri: "shop://ledger", run: || "the ledger" });"#;

fn hub() -> TestHub {
    TestHub::new(&[("tools/offered.lua", OPEN), ("restricted/finance.rhai", RESTRICTED)])
}

fn clients_of_both_protocol_versions(hub: &TestHub) -> [McpClient; 2] {
    [McpClient::new(hub, ""), McpClient::stateless(hub)]
}

/// The error of a request, which must be the same in both protocol versions.
#[track_caller]
fn error_in_both_protocol_versions(method: &str, params: &Value) -> Value {
    let hub = hub();
    let [old, new] = clients_of_both_protocol_versions(&hub)
        .map(|mut client| client.request(method, params.clone())["error"].take());
    assert_eq!(old, new);
    new
}

#[test]
fn a_prompt_converts_its_string_arguments_to_their_types() {
    let hub = hub();
    let params = json!({ "name": "review", "arguments": { "store": "north", "count": "4" } });
    for mut client in clients_of_both_protocol_versions(&hub) {
        let response = client.request("prompts/get", params.clone());
        assert_eq!(response["result"]["messages"][0]["content"]["text"], "north 5");
    }
}

#[test]
fn a_prompt_names_its_missing_argument() {
    assert_snapshot!(error_in_both_protocol_versions("prompts/get", &json!({ "name": "review" })), @r#"{"code":-32602,"message":"wrong arguments for \"prompt__review\": `store` is missing: it takes one of north, south"}"#);
}

#[test]
fn a_prompt_cannot_be_called_as_a_tool() {
    assert_snapshot!(error_in_both_protocol_versions("tools/call", &json!({ "name": "prompt__review" })), @r#"{"code":-32602,"message":"there is no prompt \"review\""}"#);
}

#[test]
fn an_enum_argument_is_completed_whatever_its_case() {
    let hub = hub();
    let params =
        json!({ "ref": { "type": "ref/prompt", "name": "review" }, "argument": { "name": "store", "value": "S" } });
    for mut client in clients_of_both_protocol_versions(&hub) {
        let response = client.request("completion/complete", params.clone());
        assert_eq!(response["result"]["completion"]["values"], json!(["south"]));
    }
}

#[test]
fn a_resource_gets_decoded_arguments_from_its_uri() {
    let hub = hub();
    for mut client in clients_of_both_protocol_versions(&hub) {
        let response = client.request("resources/read", json!({ "uri": "shop://stock/A%2F1" }));
        assert_eq!(response["result"]["contents"][0]["text"], r#"{"sku":"A/1"}"#);
    }
}

#[test]
fn a_restricted_prompt_is_available_only_while_the_caller_has_the_permission() {
    let hub = hub();
    let [old, new] = clients_of_both_protocol_versions(&hub).map(|mut client| {
        hub.ok("grant local finance");
        assert_eq!(
            column(&client.request("prompts/list", json!({}))["result"]["prompts"], "name"),
            ["books", "review"]
        );
        let response = client.request("prompts/get", json!({ "name": "books" }));
        assert_eq!(response["result"]["messages"][0]["content"]["text"], "the books");

        hub.ok("revoke local finance");
        assert_eq!(column(&client.request("prompts/list", json!({}))["result"]["prompts"], "name"), ["review"]);
        let mut response = client.request("prompts/get", json!({ "name": "books" }));
        assert_eq!(response["result"], Value::Null);
        response["error"].take()
    });
    assert_eq!(old, new);
    assert_snapshot!(new, @r#"{"code":-32602,"message":"there is no prompt \"books\""}"#);
    assert_eq!(column(&hub.json("audit --tool prompt__books"), "outcome"), ["denied", "ok", "denied", "ok"]);
}

#[test]
fn a_restricted_resource_is_available_only_while_the_caller_has_the_permission() {
    let hub = hub();
    let errors = clients_of_both_protocol_versions(&hub).map(|mut client| {
        hub.ok("grant local finance");
        assert_eq!(column(&client.request("resources/list", json!({}))["result"]["resources"], "name"), ["ledger"]);
        let response = client.request("resources/read", json!({ "uri": "shop://ledger" }));
        assert_eq!(response["result"]["contents"][0]["text"], "the ledger");

        hub.ok("revoke local finance");
        assert_eq!(client.request("resources/list", json!({}))["result"]["resources"], json!([]));
        let response = client.request("resources/read", json!({ "uri": "shop://ledger" }));
        assert_eq!(response["result"], Value::Null);
        response["error"].to_string()
    });
    assert_snapshot!(errors.join("\n"), @r#"
    {"code":-32002,"message":"there is no resource shop://ledger","data":{"uri":"shop://ledger"}}
    {"code":-32602,"message":"there is no resource shop://ledger","data":{"uri":"shop://ledger"}}
    "#);
}

#[test]
fn subscribing_to_a_restricted_resource_needs_its_permission() {
    let hub = hub();
    let mut client = McpClient::new(&hub, "");
    assert_snapshot!(client.request("resources/subscribe", json!({ "uri": "shop://ledger" }))["error"], @r#"{"code":-32002,"message":"there is no resource shop://ledger","data":{"uri":"shop://ledger"}}"#);
}

#[test]
fn a_subscriber_is_notified_of_a_change_made_in_another_process() {
    let hub = hub();
    let mut client = McpClient::new(&hub, "");
    client.request("resources/subscribe", json!({ "uri": "shop://stock/A" }));
    hub.ok("call touch");
    assert_eq!(client.notification("notifications/resources/updated")["params"]["uri"], "shop://stock/A");
}

#[test]
fn a_question_is_asked_at_a_terminal() {
    let hub = hub();
    let output = CommandOutput::at_terminal(hub.command("call ask"), "3\n");
    let result = output.assert_exit_code(0).assert_stderr_contains("How many?").json();
    assert_eq!(result, json!({ "count": 3, "tries": 1 }));
}

#[test]
fn a_question_fails_at_the_shell_without_a_terminal() {
    assert_snapshot!(hub().run("call ask"), @r"
    exit code: 1
    --- stderr
    error: there is nobody to ask: this needs a terminal, or an MCP client that supports elicitation
      --> tools/offered.lua:8
    ");
}

#[test]
fn a_2025_client_gets_a_question_as_a_request_and_the_tool_gets_its_answer() {
    let hub = hub();
    let mut client = McpClient::start(&hub, "");
    let mut hello = McpClient::hello();
    hello["capabilities"]["elicitation"] = json!({});
    client.request("initialize", hello);
    client.notify("notifications/initialized", json!({}));

    let mut results = Vec::new();
    for (case, answer) in [
        ("accepted", json!({ "action": "accept", "content": { "count": 2 } })),
        ("declined", json!({ "action": "decline" })),
        ("out of range", json!({ "action": "accept", "content": { "count": 0 } })),
    ] {
        let call = client.send("tools/call", json!({ "name": "ask" }));
        let question = client.notification("elicitation/create");
        client.write(&json!({ "jsonrpc": "2.0", "id": question["id"], "result": answer }).to_string());
        results.push(format!("{case}: {}", McpClient::text_of(&client.answer(call))));
    }
    assert_snapshot!(results.join("\n"), @r#"
    accepted: {"count":2,"tries":1}
    declined: {"count":"declined","tries":2}
    out of range: the answer does not match the requested fields: `count` takes an integer, at least 1, not 0
      --> tools/offered.lua:8
    "#);
}

#[test]
fn a_question_fails_if_a_2025_client_lacks_the_capability() {
    let hub = hub();
    assert_snapshot!(McpClient::new(&hub, "").text("ask"), @r"
    there is nobody to ask: this needs a terminal, or an MCP client that supports elicitation
      --> tools/offered.lua:8
    ");
}

#[test]
fn a_2026_client_answers_by_repeating_the_call_and_the_tool_runs_only_once() {
    let hub = hub();
    let mut client = McpClient::start(&hub, "");
    let mut params = json!({ "name": "ask", "_meta": McpClient::stateless_meta() });
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"]["elicitation"] = json!({});
    let question = client.request("tools/call", params.clone())["result"].take();
    assert_eq!(question["inputRequests"]["answer"]["params"]["message"], "How many?");

    params["inputResponses"] = json!({ "answer": { "action": "accept", "content": { "count": 7 } } });
    params["requestState"] = question["requestState"].clone();
    let response = client.request("tools/call", params.clone());
    assert_eq!(response["result"]["structuredContent"], json!({ "count": 7, "tries": 1 }));

    assert_snapshot!(client.request("tools/call", params)["error"], @r#"{"code":-32602,"message":"no call is waiting for that requestState: it may have timed out"}"#);
}

#[test]
fn a_question_is_a_protocol_error_if_a_2026_client_lacks_the_capability() {
    let hub = hub();
    assert_eq!(McpClient::stateless(&hub).call("ask", json!({}))["error"]["code"], -32021);
}
