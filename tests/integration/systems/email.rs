//! `ctx.email.send`. The partner tests cover TLS, and how a mail program reads the message.

use super::*;

fn mail_hub() -> (TestHub, MockSmtp) {
    let server = MockSmtp::start();
    let hub = TestHub::new(&[("tools/run.lua", &script("email = { '*@Shop.example' }", "ctx.email.send(args)"))]);
    (hub.with_env("SMTP_URL", &server.url).with_env("SMTP_FROM", "Desk <desk@shop.example>"), server)
}

fn send_to(hub: &TestHub, to: &str) -> Value {
    hub.call("run", &json!({ "to": to, "subject": "Hello", "text": "Hello" }))
}

#[test]
fn a_users_text_adds_no_header_recipient_or_message() {
    let (hub, server) = mail_hub();
    let message = json!({
        "to": "\"Lee, Ana\" <ana@SHOP.example>",
        "bcc": ["ben@shop.example"],
        "subject": "Hi\r\nBcc: eve@other.example",
        "text": "a\r\n.\r\nRCPT TO:<eve@other.example>\n.\nb",
        "attachments": [{ "filename": "a\r\nBcc: eve@other.example", "content": "x" }],
    });
    value(hub.call("run", &message));
    let [transcript] = &server.transcripts()[..] else { panic!("expected one message") };
    let (envelope, message) = transcript.split_once("DATA\n").unwrap();
    assert!(envelope.ends_with("RCPT TO:<ana@SHOP.example>\nRCPT TO:<ben@shop.example>\n"), "{envelope}");
    assert!(!message.contains("\nBcc") && !message.contains("ben@"), "{message}");
    assert_contains(message, "Subject: Hi Bcc: eve@other.example\n");
    assert_contains(message, "\nb\n");
}

#[test]
fn rhai_sends_one() {
    let (hub, server) = mail_hub();
    let rhai = r#"tool("greet", #{ description: "d", uses: #{ email: ["ana@shop.example"] },
        run: |args, ctx| ctx.email.send(#{ to: "ana@shop.example", subject: "From Rhai", text: "Hello" }) });"#;
    hub.write("tools/greet.rhai", rhai);
    value(hub.json("call greet"));
    assert_contains(&server.transcripts()[0], "Subject: From Rhai\n");
}

#[test]
fn every_recipient_must_be_one_address_in_uses() {
    let (hub, server) = mail_hub();
    for to in ["eve@other.example", "eve@shop.example.other.example", "\"ana@shop.example\" <eve@other.example>"] {
        assert_fails(&send_to(&hub, to), "denied", "is not in `uses.email`");
    }
    for to in [
        "eve@other.example, ana@shop.example",
        "eve@other.example\r\nTo: ana@shop.example",
        "\"eve@other.example\"@shop.example",
        "eve%other.example@shop.example",
        "other.example!eve@shop.example",
        "<@other.example:ana@shop.example>",
    ] {
        assert_fails(&send_to(&hub, to), "error", "is not one email address");
    }
    let copied = json!({ "to": "ana@shop.example", "bcc": "eve@other.example", "subject": "a", "text": "a" });
    assert_fails(&hub.call("run", &copied), "denied", "eve@other.example is not in `uses.email`");
    assert!(server.transcripts().is_empty());
}

#[test]
fn a_refusal_is_an_error_and_a_lost_answer_is_unknown() {
    let (hub, _server) = mail_hub();
    assert_fails(&send_to(&hub, "unknown@shop.example"), "error", "no such user");
    assert_fails(&send_to(&hub, "flaky@shop.example"), "unknown", "the message may have been sent");
}

#[test]
fn a_server_without_starttls_gets_no_password_when_tls_is_required() {
    let (hub, server) = mail_hub();
    let url = server.url.replace("://", "://ana:the-mail-password@") + "?tls=required";
    assert_fails(&send_to(&hub.with_env("SMTP_URL", &url), "ana@shop.example"), "error", "STARTTLS is not supported");
    assert!(server.transcripts().is_empty());
}

#[test]
fn a_retried_step_sends_the_same_message_id() {
    let (hub, server) = mail_hub();
    let flow = "flow 'f' { description = 'd', uses = { email = { '*' } }, run = function(_, job)
        job.step('mail', function(ctx)
          ctx.email.send { to = 'flaky@shop.example', subject = 'a', text = 'a' }
        end, { retries = 1, backoff = 0.01 })
    end }";
    hub.write("flows/f.lua", flow);
    hub.run("flow f");
    let id = |transcript: &String| transcript.lines().find(|line| line.starts_with("Message-ID")).unwrap().to_owned();
    let ids: Vec<_> = server.transcripts().iter().map(id).collect();
    assert!(ids.len() == 2 && ids[0] == ids[1], "{ids:?}");
}
