//! Sign-in links, sessions and CSRF tokens.

use super::{PAGES, message_in};
use crate::support::*;

/// It allows anonymous MCP clients, which must not open the console to them.
fn served_hub() -> (TestHub, Server) {
    let hub = TestHub::new(&[]);
    let server = Server::start(&hub, "--anonymous");
    (hub, server)
}

/// The path of a new sign-in link for `ana`.
fn create_link(hub: &TestHub, server: &Server, flags: &str) -> String {
    hub.ok(&format!("login ana {flags}")).replace(&server.url, "")
}

fn sign_in_outcomes(hub: &TestHub) -> Vec<String> {
    column(&hub.json("audit --tool hubrun:login"), "outcome")
}

#[test]
fn every_page_needs_a_session() {
    let (_hub, server) = served_hub();
    for page in PAGES {
        assert_eq!(server.get(page, "").status, 401, "{page}");
    }
    assert_snapshot!(message_in(&server.get("/", "").body), @r"
    Sign in
    Open your sign-in link in this browser. Whoever runs the hub makes one with:
    hubrun login NAME
    ");
}

/// Chat apps fetch a link to show a preview.
#[test]
fn opening_a_link_does_not_use_it_until_the_button_is_pressed() {
    let (hub, server) = served_hub();
    let link = create_link(&hub, &server, "");
    for _ in 0..2 {
        let preview = server.get(&link, "");
        assert_contains(&preview.body, "Sign in</button>");
        assert_eq!(preview.headers.get("set-cookie"), None);
    }
    let response = server.send(&format!("POST {link}"), "", &[("origin", &server.url)], "");
    assert_contains(response.headers["set-cookie"].to_str().unwrap(), "HttpOnly; SameSite=Lax");
    assert_eq!(sign_in_outcomes(&hub), ["ok"]);
}

#[test]
fn another_site_cannot_submit_a_link() {
    let (hub, server) = served_hub();
    let submit = format!("POST {}", create_link(&hub, &server, ""));
    let refused = server.send(&submit, "", &[("origin", "https://elsewhere.example")], "");
    assert_eq!(refused.status, 403);
    assert_eq!(refused.json()["error"], "requests from other sites' pages are refused");

    let accepted = server.send(&submit, "", &[("origin", &server.url)], "");
    assert!(accepted.headers.contains_key("set-cookie"), "{accepted:?}");
    assert_eq!(sign_in_outcomes(&hub), ["ok"]);
}

#[test]
fn a_link_works_only_once() {
    let (hub, server) = served_hub();
    let link = create_link(&hub, &server, "");
    let submit = || server.send(&format!("POST {link}"), "", &[("origin", &server.url)], "");
    submit();
    let message = message_in(&server.get(&link, "").body);
    assert_snapshot!(message, @r"
    Refused
    This link has been used
    An admin can make a new link on the People page
    ");
    assert_eq!(message_in(&submit().body), message);
    assert_eq!(sign_in_outcomes(&hub), ["denied", "ok"]);
}

#[test]
fn an_expired_link_does_not_work() {
    let (hub, server) = served_hub();
    let link = create_link(&hub, &server, "--expires 1ms");
    std::thread::sleep(std::time::Duration::from_millis(2));
    let message = message_in(&server.get(&link, "").body);
    assert_snapshot!(message, @r"
    Refused
    This link has expired
    An admin can make a new link on the People page
    ");
    let submitted = server.send(&format!("POST {link}"), "", &[("origin", &server.url)], "");
    assert_eq!(message_in(&submitted.body), message);
    assert_eq!(sign_in_outcomes(&hub), ["denied"]);
}

#[test]
fn pages_have_a_content_security_policy() {
    let (hub, server) = served_hub();
    let page = server.sign_in(&hub, "ana").get("/");
    assert_contains(page.headers["content-security-policy"].to_str().unwrap(), "default-src 'none'");
}

#[test]
fn a_form_needs_its_csrf_token() {
    let (hub, server) = served_hub();
    let ana = server.sign_in(&hub, "ana");
    let response = server.send("POST /tools/current_time", "", &[("cookie", &ana.cookie)], "csrf=guess");
    assert_eq!(response.status, 403);
    assert_snapshot!(message_in(&response.body), @r"
    Refused
    This form did not come from the console
    Reload the page
    ");
}

#[test]
fn the_api_does_not_accept_a_session_cookie() {
    let (hub, server) = served_hub();
    let ana = server.sign_in(&hub, "ana");
    let response = server.send("GET /api/tools", "", &[("cookie", &ana.cookie)], "");
    assert_eq!(response.status, 401);
    assert_snapshot!(text(&response.json()["error"]), @r"
    the request has no bearer token
      help: create one with `hubrun token create NAME`, and send it as `Authorization: Bearer TOKEN`
    ");
}

#[test]
fn login_revoke_ends_the_session() {
    let (hub, server) = served_hub();
    let ana = server.sign_in(&hub, "ana");
    assert_eq!(ana.get("/").status, 200);
    hub.ok("login ana --revoke");
    assert_eq!(ana.get("/").status, 401);
}
