//! Signing in through OpenID Connect.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use super::oauth_client::{OAuthClient, Tokens, assert_error};
use super::provider::{CLIENT_SECRET, Desk, settings, sign};
use super::{call_books, cookies, form, location, mcp_status, redirect_query};
use crate::support::*;

const ANA: &str = "ana@shop.example";
const EIGHT_DAYS: i64 = 8 * 86_400_000;

#[track_caller]
fn assert_refused(response: &HttpResponse, reason: &str) {
    assert!(response.status >= 400 && cookies(response).is_empty(), "{reason}: {response:?}");
    assert_contains(&response.body.to_lowercase(), reason);
}

fn has_books(desk: &Desk) -> bool {
    desk.hub.names(&format!("--as {ANA}")).contains(&"books".into())
}

#[test]
fn a_person_is_named_by_their_address_and_has_the_permissions_of_their_groups() {
    let desk = Desk::new();
    assert_eq!(redirect_query(&desk.get("/auth/login", ""))["scope"], "openid email groups");
    let ana = desk.sign_in(json!({}));
    assert_eq!(ana.get("/tools/books").status, 200);
    let person = json!({ "name": ANA, "permissions": [], "tokens": [], "groups": ["accounts"], "group_permissions": ["finance"] });
    assert_eq!(desk.hub.json("people"), json!([person]));
    assert_eq!(column(&desk.hub.json("audit --tool hubrun:login"), "caller"), [ANA]);
    assert_contains(&desk.hub.ok("doctor"), "has a provider that answers");
    assert!(!desk.hub.stored_text().contains(CLIENT_SECRET));
}

#[test]
fn groups_are_read_again_at_each_sign_in_and_leave_grants_alone() {
    let desk = Desk::new();
    desk.hub.ok(&format!("grant {ANA} admin"));
    let first = desk.sign_in(json!({}));
    desk.hub.run(&format!("revoke {ANA} finance")).assert_exit_code(1).assert_stderr_contains("from a group");
    desk.sign_in(json!({ "groups": null }));
    assert_eq!(first.get("/tools/books").status, 404);
    assert_eq!(desk.hub.json("people"), json!([{ "name": ANA, "permissions": ["admin"], "tokens": [] }]));
}

#[test]
fn an_edit_of_the_settings_applies_to_those_who_are_signed_in() {
    let desk = Desk::new();
    let ana = desk.sign_in(json!({}));
    let tokens = OAuthClient::new(&desk.server).connect(&ana);
    desk.hub.write("hub.lua", &settings(r#"allow = { "*@shop.example" }"#));
    eventually("her group gives nothing", || ana.get("/tools/books").status == 404);
    desk.hub.write("hub.lua", &settings(r#"allow = { "ben@shop.example" }"#));
    eventually("she is signed out", || ana.get("/").status == 401);
    assert_eq!(mcp_status(&desk.server, &tokens.access), 401);
}

#[test]
fn each_kind_of_bad_id_token_is_refused() {
    let desk = Desk::new();
    let now = jiff::Timestamp::now().as_second();
    let cases = [
        (json!({ "iss": "https://other.example" }), "issuer"),
        (json!({ "aud": "another-client" }), "audience"),
        (json!({ "aud": ["hub", "another-client"] }), "audience"),
        (json!({ "azp": "another-client" }), "another client"),
        (json!({ "exp": now - 60 }), "expired"),
        (json!({ "iat": now - 3600 }), "not issued just now"),
        (json!({ "iat": now + 3600, "exp": now + 7200 }), "not issued just now"),
        (json!({ "nonce": "another" }), "nonce"),
        (json!({ "nonce": null }), "nonce"),
    ];
    for (changes, reason) in cases {
        assert_refused(&desk.attempt(changes), reason);
    }
    let unsigned = |claims: &Value| {
        let [header, payload] =
            [&json!({ "alg": "none" }), claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
        format!("{header}.{payload}.")
    };
    let with_guessed_secret = |claims: &Value| {
        let key = jsonwebtoken::EncodingKey::from_secret(&[b'x'; 32]).unwrap();
        jsonwebtoken::encode(&Default::default(), claims, &key).unwrap()
    };
    assert_refused(&desk.attempt_with(json!({}), |claims| sign(claims, 9)), "id token is refused");
    assert_refused(&desk.attempt_with(json!({}), unsigned), "id token is refused");
    assert_refused(&desk.attempt_with(json!({}), with_guessed_secret), "id token is refused");
    assert_eq!(desk.hub.json("people"), json!([]));
    assert_eq!(column(&desk.hub.json("audit --tool hubrun:login"), "outcome"), ["denied"; 12]);
}

#[test]
fn a_rotated_key_counts_at_once() {
    let desk = Desk::new();
    desk.sign_in(json!({}));
    desk.provider.state.lock().unwrap().key = 1;
    desk.sign_in(json!({}));
    assert_refused(&desk.attempt_with(json!({}), |claims| sign(claims, 0)), "id token is refused");
}

#[test]
fn only_a_verified_and_allowed_address_becomes_a_name() {
    let desk = Desk::new();
    let cases = [
        (json!({ "email_verified": false }), "has not verified"),
        (json!({ "email_verified": "false" }), "has not verified"),
        (json!({ "email_verified": false, "xms_edov": true }), "has not verified"),
        (json!({ "email_verified": null }), "no address that it says is verified"),
        (json!({ "email": null }), "no address that it says is verified"),
        (json!({ "email": "eve@myshop.example" }), "may not sign in"),
        (json!({ "email": "eve@evil.example@shop.example" }), "cannot be a name"),
        (json!({ "email": "ana\u{202e}@shop.example" }), "cannot be a name"),
        (json!({ "email": "local", "groups": ["partners"] }), "cannot be a name"),
        (json!({ "email": "anonymous", "groups": ["partners"] }), "cannot be a name"),
        (json!({ "email": "workflow:nightly@shop.example" }), "cannot be a name"),
        (json!({ "groups": { "accounts": true } }), "not a list of names"),
    ];
    for (changes, reason) in cases {
        assert_refused(&desk.attempt(changes), reason);
    }
    assert_eq!(desk.hub.json("people"), json!([]));
    desk.sign_in(json!({ "email": "pat@partner.example", "groups": ["partners"] }));
}

#[test]
fn claims_are_read_as_each_provider_sends_them() {
    let desk = Desk::new();
    // Microsoft Entra, and a provider that sends one group as text.
    desk.sign_in(json!({ "email_verified": null, "xms_edov": true, "groups": "accounts" }));
    assert!(has_books(&desk));
    assert_refused(&desk.attempt(json!({ "groups": null, "_claim_names": { "groups": "src1" } })), "more groups");

    // Okta's ID token is thin.
    desk.sign_in(json!({ "groups": [] }));
    let thin = json!({ "email_verified": null, "groups": null });
    let mut user_info = json!({ "sub": "subject-1", "email": ANA, "email_verified": true, "groups": ["accounts"] });
    desk.provider.state.lock().unwrap().user_info = user_info.clone();
    desk.sign_in(thin.clone());
    assert!(has_books(&desk));
    user_info["sub"] = "someone else".into();
    desk.provider.state.lock().unwrap().user_info = user_info;
    assert_refused(&desk.attempt(thin), "user info cannot be used");

    let keycloak =
        Desk::with(r#"allow = { "group:books" }, groups = { books = "finance" }, groups_claim = "realm_access.roles""#);
    keycloak.sign_in(json!({ "realm_access": { "roles": ["books"] } }));
    assert!(has_books(&keycloak));
}

#[test]
fn a_name_stays_with_its_subject_until_it_is_erased() {
    let desk = Desk::new();
    desk.hub.ok(&format!("grant {ANA} admin"));
    desk.sign_in(json!({}));
    desk.hub.ok(&format!("call capture_thought --as {ANA} content=private"));
    assert_contains(
        &desk.sign_in(json!({ "email": "ana.b@shop.example" })).get("/").body,
        &format!("<span>{ANA}</span>"),
    );

    assert_eq!(desk.hub.json("people")[0]["email"], "ana.b@shop.example");
    desk.hub.run("people remove ana.b@shop.example").assert_stderr_contains(&format!("is named {ANA}"));

    let successor = json!({ "sub": "subject-2", "groups": [] });
    assert_refused(&desk.attempt(successor.clone()), "earlier account");
    desk.hub.ok(&format!("people remove {ANA}"));
    assert_refused(&desk.attempt(successor.clone()), "earlier account");
    desk.hub.ok(&format!("people remove {ANA} --erase"));
    assert!(!desk.hub.ok("audit --json").contains("@shop.example"));
    desk.sign_in(successor);
    assert_eq!(desk.hub.json("people"), json!([{ "name": ANA, "permissions": [], "tokens": [] }]));
    assert_eq!(desk.hub.select("SELECT count(*) FROM thoughts"), "0");
}

#[test]
fn names_that_differ_in_case_stay_apart_with_a_warning() {
    let desk = Desk::new();
    desk.hub.ok("grant Ana@shop.example finance");
    assert_eq!(desk.sign_in(json!({ "groups": [] })).get("/tools/books").status, 404);
    let warning = "Ana@shop.example and ana@shop.example differ only in case";
    desk.server.process.wait_for_log(warning);
    desk.hub.run("people").assert_stderr_contains(warning);
}

#[test]
fn what_came_from_a_sign_in_ends_with_its_lifetime() {
    let desk = Desk::new();
    let ana = desk.sign_in(json!({}));
    let client = OAuthClient::new(&desk.server);
    let tokens = Tokens::of(&client.refresh(&client.connect(&ana).refresh));
    assert_contains(&call_books(&desk.server, &tokens.access).body, ANA);

    desk.hub.execute(&format!("UPDATE identities SET signed_in = signed_in - {EIGHT_DAYS}"));
    eventually("she is signed out", || ana.get("/").status == 401);
    assert_eq!(mcp_status(&desk.server, &tokens.access), 401);
    assert_error(&client.refresh(&tokens.refresh), 400, "invalid_grant");
    assert!(!has_books(&desk));
}

#[test]
fn a_refused_sign_in_ends_what_the_person_had() {
    let desk = Desk::new();
    let pat = desk.sign_in(json!({ "email": "pat@partner.example", "groups": ["partners"] }));
    assert_refused(&desk.attempt(json!({ "email": "pat@partner.example", "groups": [] })), "may not sign in");
    assert_eq!(pat.get("/").status, 401);
}

#[test]
fn while_the_provider_is_down_sessions_tokens_and_links_work() {
    let desk = Desk::new();
    let ana = desk.sign_in(json!({}));
    let client = OAuthClient::new(&desk.server);
    let tokens = client.connect(&ana);
    desk.provider.state.lock().unwrap().is_down = true;
    assert_refused(&desk.get("/auth/login", ""), "hubrun login name");
    assert_eq!(ana.get("/tools/books").status, 200);
    assert_contains(&call_books(&desk.server, &Tokens::of(&client.refresh(&tokens.refresh)).access).body, ANA);

    // What she allows after a link also ends with the lifetime.
    desk.hub.execute("UPDATE identities SET signed_in = 1");
    let tokens = client.connect(&desk.server.sign_in(&desk.hub, ANA));
    assert_eq!(mcp_status(&desk.server, &tokens.access), 200);
    desk.hub.execute(&format!("UPDATE oauth_grants SET created = created - {EIGHT_DAYS}"));
    eventually("the grant has ended", || mcp_status(&desk.server, &tokens.access) == 401);
}

#[test]
fn only_the_browser_that_began_a_sign_in_can_finish_it_and_only_once() {
    let desk = Desk::new();
    let (callback, own) = desk.visit_provider(&desk.get("/auth/login", ""), json!({}), |claims| sign(claims, 0));
    let of_other_sign_in = cookies(&desk.get("/auth/login", ""));
    assert_refused(&desk.get(&callback, ""), "did not begin");
    assert_refused(&desk.get(&callback, &of_other_sign_in), "did not begin");
    assert_refused(&desk.get(&format!("{callback}&iss=https://other.example"), &own), "another provider");
    assert_refused(&desk.get(&format!("{callback}&error=<b>no"), &own), "did not sign you in: &lt;b&gt;no");
    assert_eq!(desk.get(&callback, &format!("{of_other_sign_in}; {own}")).status, 303);
    assert_refused(&desk.get(&callback, &own), "did not accept the code");
}

#[test]
fn a_deep_link_survives_and_never_leaves_the_hub() {
    let desk = Desk::new();
    let destination = |begun: HttpResponse| {
        let (callback, cookies) = desk.visit_provider(&begun, json!({}), |claims| sign(claims, 0));
        location(&desk.get(&callback, &cookies)).to_owned()
    };
    let deep_link = "/audit?tool=books&since=2h";
    let signed_out = desk.get(deep_link, "");
    assert_eq!(destination(desk.get("/auth/login", &cookies(&signed_out))), deep_link);
    let button = signed_out.body.split("href=\"/auth/login").nth(1).unwrap().split('"').next().unwrap();
    assert_eq!(destination(desk.get(&format!("/auth/login{}", button.replace("&#x2f;", "/")), "")), deep_link);

    let link = desk.hub.ok("login ben").replace(&desk.server.url, "POST ");
    assert_eq!(location(&desk.server.send(&link, "", &[("cookie", &cookies(&signed_out))], "")), deep_link);

    for next in
        ["https://evil.example", "//evil.example", "/\\evil.example", "/\t/evil.example", "javascript:x", "/\r\nx: y"]
    {
        assert_eq!(destination(desk.get(&format!("/auth/login?{}", form(&[("next", next)])), "")), "/", "{next}");
    }
}

#[test]
fn signing_in_is_rate_limited() {
    let desk = Desk::new();
    let refusal = (0..250).map(|_| desk.get("/auth/callback", "")).find(|response| response.status == 429).unwrap();
    assert!(refusal.headers.contains_key("retry-after"));
}

#[test]
fn wrong_settings_are_errors_and_unset_variables_are_not() {
    let hub = TestHub::new(&[]);
    let cases = [
        ("", "has no `allow`"),
        ("allow = {}", "nobody could sign in"),
        (r#"alow = { "*@shop.example" }"#, "did you mean"),
        (r#"allow = { "*shop.example" }"#, "neither an address nor a group"),
        (r#"allow = { "*@shop.example" }, groups = { a = "x, y" }"#, "is not one word"),
        (r#"allow = { "*@shop.example" }, issuer = "http://id.example""#, "must be an https address"),
    ];
    for (fields, message) in cases {
        hub.write("hub.lua", &settings(fields));
        hub.run("tools").assert_exit_code(2).assert_stderr_contains(message);
    }
    hub.write("hub.lua", &settings(r#"allow = { "*@shop.example" }"#));
    hub.run("check").assert_exit_code(0).assert_stderr_contains("ISSUER is not set");
    assert_contains(&Server::start(&hub, "").get("/auth/login", "").body, "ISSUER is not set");
}

#[test]
fn the_name_of_a_removed_person_who_only_had_links_is_not_free() {
    let desk = Desk::new();
    desk.server.sign_in(&desk.hub, ANA);
    desk.hub.ok(&format!("people remove {ANA}"));
    assert_refused(&desk.attempt(json!({})), "earlier account");
}

#[test]
fn a_name_that_is_tied_afresh_revives_nothing() {
    let desk = Desk::new();
    let ana = desk.sign_in(json!({}));
    let tokens = OAuthClient::new(&desk.server).connect(&ana);
    desk.hub.execute("DELETE FROM identities");
    desk.sign_in(json!({ "sub": "subject-2" }));
    assert_eq!([ana.get("/").status, mcp_status(&desk.server, &tokens.access)], [401; 2]);
}

#[test]
fn a_process_without_the_providers_variables_knows_who_is_signed_in() {
    let mut desk = Desk::new();
    let client = OAuthClient::new(&desk.server);
    let tokens = client.connect(&desk.sign_in(json!({})));
    desk.hub.env.retain(|(name, _)| name != "ISSUER" && name != "SECRET");
    assert!(has_books(&desk));
    Tokens::of(&OAuthClient { server: &Server::start(&desk.hub, ""), ..client }.refresh(&tokens.refresh));
}

#[test]
fn groups_that_came_before_the_settings_used_them_count() {
    let desk = Desk::with(r#"allow = { "*@shop.example" }"#);
    desk.sign_in(json!({}));
    desk.hub.write("hub.lua", &settings(r#"allow = { "group:accounts" }, groups = { accounts = "finance" }"#));
    assert!(has_books(&desk));
}

#[test]
fn behind_https_the_callback_is_the_public_one_and_cookies_are_secure() {
    let desk = Desk::new();
    let begun = Server::start(&desk.hub, "--url https://hub.example").get("/auth/login", "");
    assert_eq!(redirect_query(&begun)["redirect_uri"], "https://hub.example/auth/callback");
    assert_contains(begun.headers["set-cookie"].to_str().unwrap(), "HttpOnly; SameSite=Lax; Secure");
}
