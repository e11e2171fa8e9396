//! Authorization requests, and the consent page.

use super::oauth_client::{CHALLENGE, OAuthClient, REDIRECT_URI, hidden_field, press};
use super::{cookies, form, hub, location, redirect_query};
use crate::support::*;

const LOOPBACK_URI: &str = "http://127.0.0.1:4000/callback";

#[test]
fn the_page_names_the_client_its_address_and_what_it_can_do() {
    let hub = hub();
    hub.ok("grant ana finance");
    let server = Server::start(&hub, "");
    let client = OAuthClient::with(&server, json!({ "client_name": "<b>Notes\n\u{202e}" }));
    let page = server.sign_in(&hub, "ana").get(&client.authorize_path(&[]));
    for part in [
        "&lt;b&gt;Notes \\u{202e}",
        "nobody has verified it",
        "<b>client.example</b>",
        "<b>ana</b>",
        "finance",
        "books",
    ] {
        assert_contains(&page.body, part);
    }
    assert_contains(page.headers["content-security-policy"].to_str().unwrap(), "frame-ancestors 'none'");
    assert_eq!(page.headers["x-frame-options"], "DENY");
    assert!(!page.headers.contains_key("access-control-allow-origin"));
}

#[test]
fn each_answer_has_the_state_and_the_issuer_and_consent_is_never_remembered() {
    let hub = hub();
    let server = Server::start(&hub, "");
    let (ana, client) = (server.sign_in(&hub, "ana"), OAuthClient::new(&server));
    for (decision, field) in [("allow", "code"), ("deny", "error"), ("", "error")] {
        let answer = press(&ana, &ana.get(&client.authorize_path(&[])), decision);
        assert!(location(&answer).starts_with(&format!("{REDIRECT_URI}?{field}=")), "{answer:?}");
        let query = redirect_query(&answer);
        assert_eq!((query.len(), &*query["state"], &query["iss"]), (3, "a b&c", &server.url));
    }
}

#[test]
fn a_link_signs_in_and_returns_to_the_request() {
    let hub = hub();
    let server = Server::start(&hub, "");
    let path = OAuthClient::new(&server).authorize_path(&[]);
    let signed_out = server.get(&path, "");
    assert_eq!(signed_out.status, 401);
    let link = hub.ok("login ana").replace(&server.url, "POST ");
    let signed_in = server.send(&link, "", &[("cookie", &cookies(&signed_out))], "");
    assert_eq!(signed_in.headers["refresh"], format!("0; url={path}"));
}

#[test]
fn consent_cannot_be_forged_or_repeated() {
    let hub = hub();
    let server = Server::start(&hub, "");
    let path = OAuthClient::new(&server).authorize_path(&[]);
    let (ana, eve) = (server.sign_in(&hub, "ana"), server.sign_in(&hub, "eve"));
    let (page, eves_page) = (ana.get(&path), eve.get(&path));
    let post = |csrf: &HttpResponse, request: &HttpResponse, origin: &str| {
        let fields = [
            ("csrf", hidden_field(csrf, "csrf")),
            ("request", hidden_field(request, "request")),
            ("decision", "allow"),
        ];
        server.send("POST /oauth/authorize", "", &[("cookie", &ana.cookie), ("origin", origin)], &form(&fields)).status
    };
    assert_eq!(post(&eves_page, &page, &server.url), 403);
    assert_eq!(post(&page, &eves_page, &server.url), 400);
    assert_eq!(post(&page, &page, "https://evil.example"), 403);
    assert_eq!(ana.get(&format!("{path}&decision=allow&prompt=none")).status, 200);
    assert_eq!(hub.select("SELECT count(*) FROM oauth_grants"), "0");
    assert_eq!([post(&page, &page, &server.url), post(&page, &page, &server.url)], [303, 400]);
}

#[test]
fn no_client_calls_as_the_owner() {
    let hub = hub();
    let server = Server::start(&hub, "");
    let page = server.sign_in(&hub, "local").get(&OAuthClient::new(&server).authorize_path(&[]));
    assert_eq!(page.status, 403);
    assert_contains(&page.body, "hubrun login NAME");
}

#[test]
fn a_redirect_uri_must_match_exactly_except_for_a_loopback_port() {
    let hub = hub();
    let server = Server::start(&hub, "");
    let ana = server.sign_in(&hub, "ana");
    let client = OAuthClient::with(&server, json!({ "redirect_uris": [REDIRECT_URI, LOOPBACK_URI] }));
    let refused = [
        "",
        "https://evil.example/callback",
        "https://client.example/callback/",
        "https://client.example/callback/../other",
        "https://client.example/callback?more=1",
        "https://client.example:8443/callback",
        "https://CLIENT.example/callback",
        "http://client.example/callback",
        "http://127.0.0.1:4000/other",
        "http://localhost:4000/callback",
        "http://127.0.0.1:4000@evil.example/callback",
        "http://127.0.0.1.evil.example/callback",
    ];
    for uri in refused {
        let page = ana.get(&client.authorize_path(&[("redirect_uri", uri)]));
        assert_eq!((page.status, page.headers.get("location")), (400, None), "{uri}");
        assert!(!page.body.contains("evil.example"), "{uri}");
    }
    assert_eq!(ana.get(&client.authorize_path(&[("client_id", "unknown")])).status, 400);

    let other_port = "http://127.0.0.1:5000/callback";
    let page = ana.get(&client.authorize_path(&[("redirect_uri", other_port)]));
    assert_contains(&page.body, "any program can claim any name");
    assert!(location(&press(&ana, &page, "allow")).starts_with(other_port));
}

#[test]
fn a_wrong_request_gets_an_error_and_only_loopback_is_redirected_to_unasked() {
    let hub = hub();
    let server = Server::start(&hub, "");
    let ana = server.sign_in(&hub, "ana");
    let client = OAuthClient::with(&server, json!({ "redirect_uris": [REDIRECT_URI, LOOPBACK_URI] }));
    let (api, with_fragment) = (format!("{}/api", server.url), format!("{}/mcp#part", server.url));
    let cases: [(&[_], _); 10] = [
        (&[("code_challenge", "")], "invalid_request"),
        (&[("code_challenge", "short")], "invalid_request"),
        (&[("code_challenge", CHALLENGE), ("code_challenge", CHALLENGE)], "invalid_request"),
        (&[("code_challenge_method", "plain")], "invalid_request"),
        (&[("code_challenge_method", "")], "invalid_request"),
        (&[("response_type", "token")], "unsupported_response_type"),
        (&[("resource", "https://other.example/mcp")], "invalid_target"),
        (&[("resource", &api)], "invalid_target"),
        (&[("resource", &with_fragment)], "invalid_target"),
        (&[("resource", &server.url), ("resource", "https://other.example")], "invalid_target"),
    ];
    for (changes, error) in cases {
        let query =
            redirect_query(&ana.get(&client.authorize_path(&[changes, &[("redirect_uri", LOOPBACK_URI)]].concat())));
        assert_eq!((&*query["error"], &query["iss"], query.get("code")), (error, &server.url, None), "{changes:?}");
        let page = ana.get(&client.authorize_path(changes));
        assert_eq!((page.status, page.headers.get("location")), (400, None), "{changes:?}");
        assert_contains(&page.body, "Leave for client.example");
    }
    for resource in ["", &server.url, &format!("{}/mcp", server.url.to_uppercase())] {
        assert_eq!(ana.get(&client.authorize_path(&[("resource", resource)])).status, 200, "{resource}");
    }
}
