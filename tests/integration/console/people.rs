//! Bringing people on and taking them off.

use super::{find_all, message_in};
use crate::support::*;

fn serve() -> (TestHub, Server) {
    let hub = TestHub::new(&[("tools/a.lua", &tool("who", "", "ctx.caller.name"))]);
    hub.ok("grant boss admin");
    hub.ok("grant ana finance");
    let server = Server::start(&hub, "");
    (hub, server)
}

#[test]
fn what_was_probably_not_meant_is_refused() {
    let (hub, server) = serve();
    let boss = server.sign_in(&hub, "boss");
    let forms = [
        "action=add&name=Ana",
        "action=grant&name=ANA&permission=finance",
        "action=add&name=Local",
        "action=create-token&name=ana&expires=90",
        "action=create-token&name=ana&surface=mcp and api, or a label of your own",
        "action=revoke&name=boss&permission=admin",
        "action=remove&name=boss",
    ];
    assert_snapshot!(forms.map(|form| message_in(&boss.post("/people", form).body)).join("\n"), @r"
    The hub already has ana, and Ana would be another person
    The hub already has ana, and ANA would be another person
    `Local` is a reserved name
    Give a duration with a unit, such as 90d
    A label is one word, such as slack-channel; most tokens need none
    You are the only admin
    Grant `admin` to someone else first
    You cannot remove yourself
    Another admin can
    ");
    assert_eq!(hub.json("token list"), json!([]));
}

#[test]
fn an_admin_can_give_up_admin_once_there_is_another() {
    let (hub, server) = serve();
    let boss = server.sign_in(&hub, "boss");
    boss.post("/people", "action=grant&name=ana&permission=admin");
    assert_snapshot!(message_in(&boss.post("/people", "action=revoke&name=boss&permission=admin").body), @"boss does not have admin.");
}

#[test]
fn a_replaced_token_stops_working_and_the_new_one_is_shown_once() {
    let (hub, server) = serve();
    let old = hub.json("token create ana");
    let boss = server.sign_in(&hub, "boss");
    let page = boss.post("/people", &format!("action=replace-token&id={}", text(&old["id"]))).body;
    let new = &find_all(&page, r#"<input readonly value="([^"]*)"#)[0];
    let status = |token: &str| server.post("/api/tools/who", token, &json!({})).status;
    assert_eq!([status(text(&old["token"])), status(new)], [401, 200]);
    assert!(!boss.get("/people/ana").body.contains(new));
    assert!(!hub.stored_text().contains(new));
}

#[test]
fn a_person_can_revoke_only_their_own_token() {
    let (hub, server) = serve();
    let revoke = format!("action=revoke-token&id={}", text(&hub.json("token create ana")["id"]));
    let as_person = |name| message_in(&server.sign_in(&hub, name).post("/people", &revoke).body);
    assert_eq!(["eve", "ana"].map(as_person), ["There is no such token", "The token is revoked."]);
}

#[test]
fn a_persons_page_says_who_granted_each_permission() {
    let (hub, server) = serve();
    server.sign_in(&hub, "boss").post("/people", "action=grant&name=ana&permission=stock");
    let page = server.sign_in(&hub, "ana").get("/people").body;
    assert_eq!(find_all(&page, r"Granted by (\w+)"), ["local", "boss"]);
}
