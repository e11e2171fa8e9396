//! Elicitation when the client cannot answer, or does not.

use crate::support::*;

const TOOLS: &str = r#"
tool "ask" { description = "d", timeout = 1, run = function(_, ctx) return ctx.elicit "Sure?" end }
tool "book" { description = "d", run = function(_, ctx)
  local was_asked = pcall(ctx.elicit, "When?")
  return was_asked or ctx.store.add "booked"
end }
"#;

fn hub() -> TestHub {
    TestHub::new(&[("tools/a.lua", TOOLS)])
}

fn client_with_capability(hub: &TestHub, elicitation: Value) -> McpClient {
    let mut client = McpClient::start(hub, "");
    let mut hello = McpClient::hello();
    hello["capabilities"]["elicitation"] = elicitation;
    client.request("initialize", hello);
    client.notify("notifications/initialized", json!({}));
    client
}

#[test]
fn a_client_that_supports_only_urls_is_not_sent_a_form() {
    let hub = hub();
    let mut client = client_with_capability(&hub, json!({ "url": {} }));
    assert_snapshot!(client.text("ask"), @r"
    there is nobody to ask: this needs a terminal, or an MCP client that supports elicitation
      --> tools/a.lua:2
    ");
    assert_eq!(client.unread, [] as [Value; 0]);
}

#[test]
fn a_question_is_cancelled_when_its_call_times_out() {
    let hub = hub();
    let mut client = client_with_capability(&hub, json!({}));
    assert_snapshot!(redact(&client.text("ask")), @r"
    timed out after 1s
      --> tools/a.lua:2
      help: if it needs longer, raise its `timeout`
    ");
    let question = client.notification("elicitation/create");
    assert_eq!(client.notification("notifications/cancelled")["params"]["requestId"], question["id"]);
}

#[test]
fn a_missing_capability_is_a_protocol_error_only_if_it_fails_the_call() {
    let hub = hub();
    let mut client = McpClient::stateless(&hub);
    assert_snapshot!(client.call("ask", json!({}))["error"], @r#"{"code":-32021,"message":"Missing required client capability","data":{"requiredCapabilities":{"elicitation":{"form":{}}}}}"#);
    assert_eq!(client.text("book"), "1");
}
