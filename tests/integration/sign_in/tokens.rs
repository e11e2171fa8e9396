//! Codes, access tokens and refresh tokens.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::oauth_client::{CHALLENGE, OAuthClient, Tokens, VERIFIER, assert_error};
use super::{call_books, form, hub, mcp_status};
use crate::support::*;

const END_GRACE_PERIOD: &str = "UPDATE oauth_grants SET exchanged = exchanged - 11000";

fn served_hub() -> (TestHub, Server) {
    let hub = hub();
    hub.ok("grant ana finance");
    let server = Server::start(&hub, "");
    (hub, server)
}

#[test]
fn a_client_calls_with_its_persons_permissions_and_is_named_in_the_audit_log() {
    let (hub, server) = served_hub();
    let client = OAuthClient::new(&server);
    let code = client.code(&server.sign_in(&hub, "ana"));
    let response = client.exchange(&code, &[]);
    assert_eq!(response.headers["cache-control"], "no-store");
    let ana = Tokens::of(&response);
    let ben = client.connect(&server.sign_in(&hub, "ben"));
    assert_eq!(call_books(&server, &ana.access).json()["result"]["content"][0]["text"], "ana");
    assert_contains(&call_books(&server, &ben.access).json()["error"]["message"], "there is no tool");

    let row = &hub.json("audit --tool books --caller ana")[0];
    let grant = &hub.json("audit --tool hubrun:oauth-grant --caller ana")[0]["args"];
    assert_eq!((text(&row["surface"]), text(&row["client"])), ("mcp", &*format!("Notes ({})", text(&grant["id"]))));
    assert_eq!(grant["client_id"], client.id);
    let stored = format!("{}{}", hub.stored_text(), server.process.log());
    for secret in [&code, &ana.access, &ana.refresh] {
        assert!(!stored.contains(&secret[4..]), "{secret}");
    }
}

#[test]
fn an_access_token_works_only_in_the_header_of_this_hubs_mcp() {
    let (hub, server) = served_hub();
    let (ana, client) = (server.sign_in(&hub, "ana"), OAuthClient::new(&server));
    let Tokens { access, refresh } = client.connect(&ana);
    for route in ["GET /api/tools", "GET /v1/models", "GET /metrics", "GET /sse", "GET /people"] {
        assert_eq!(server.send(route, &access, &[], "").status, 401, "{route}");
    }
    assert_eq!(server.post(&format!("/mcp?access_token={access}"), "", &json!({})).status, 401);
    let (_other_hub, other_server) = served_hub();
    assert_eq!(mcp_status(&other_server, &access), 401);
    for other_kind in [refresh.clone(), refresh.replace("hrr_", "hra_"), client.code(&ana)] {
        assert_eq!(mcp_status(&server, &other_kind), 401);
    }
    assert_error(&client.refresh(&access), 400, "invalid_grant");
}

#[test]
fn an_access_token_is_not_passed_on() {
    let (hub, server) = served_hub();
    let upstream = MockServer::start(|request, body| {
        assert!(!format!("{request:?}{body}").contains("hra_"), "the token was passed on");
        axum::response::IntoResponse::into_response("clean")
    });
    let uses = &format!("uses = {{ http = {{ '{}' }} }},", upstream.url);
    hub.write(
        "tools/a.lua",
        &tool("relay", uses, &format!("ctx.http.post('{}', {{ json = ctx.caller }}).body", upstream.url)),
    );
    let tokens = OAuthClient::new(&server).connect(&server.sign_in(&hub, "ana"));
    eventually("it answers", || {
        server.mcp(&tokens.access, "tools/call", json!({ "name": "relay" })).body.contains("clean")
    });
}

#[test]
fn a_code_needs_its_verifier_its_client_and_its_redirect_uri() {
    let (hub, server) = served_hub();
    let (client, other) = (OAuthClient::new(&server), OAuthClient::new(&server));
    let code = client.code(&server.sign_in(&hub, "ana"));
    let cases = [
        (("code_verifier", ""), "invalid_request"),
        (("code_verifier", CHALLENGE), "invalid_grant"),
        (("client_id", &other.id), "invalid_grant"),
        (("client_id", "https://client.example/client.json"), "invalid_grant"),
        (("redirect_uri", "https://client.example/other"), "invalid_grant"),
        (("resource", "https://other.example/mcp"), "invalid_target"),
        (("grant_type", "password"), "unsupported_grant_type"),
        (("code", "hrc_guess"), "invalid_grant"),
    ];
    for (change, error) in cases {
        assert_error(&client.exchange(&code, &[change]), 400, error);
    }
    assert_error(&client.exchange(&code, &[("client_id", "unknown")]), 401, "invalid_client");
    assert_error(&other.refresh(&Tokens::of(&client.exchange(&code, &[])).refresh), 400, "invalid_grant");
}

#[test]
fn a_code_works_once_and_its_reuse_ends_its_tokens() {
    let (hub, server) = served_hub();
    let client = OAuthClient::new(&server);
    let code = client.code(&server.sign_in(&hub, "ana"));
    let tokens = Tokens::of(&client.exchange(&code, &[]));
    assert_eq!(mcp_status(&server, &tokens.access), 200);
    assert_error(&client.exchange(&code, &[]), 400, "invalid_grant");
    assert_eq!(mcp_status(&server, &tokens.access), 401);
    assert_error(&client.refresh(&tokens.refresh), 400, "invalid_grant");
}

#[test]
fn each_kind_of_token_expires() {
    let (hub, server) = served_hub();
    let (ana, client) = (server.sign_in(&hub, "ana"), OAuthClient::new(&server));
    let pass = |minutes: i64| hub.execute(&format!("UPDATE oauth_tokens SET expires = expires - {}", minutes * 60_000));
    let (code, tokens) = (client.code(&ana), client.connect(&ana));
    pass(6);
    assert_error(&client.exchange(&code, &[]), 400, "invalid_grant");
    pass(55);
    assert_eq!(mcp_status(&server, &tokens.access), 401);
    let tokens = Tokens::of(&client.refresh(&tokens.refresh));
    pass(31 * 24 * 60);
    assert_error(&client.refresh(&tokens.refresh), 400, "invalid_grant");
}

#[test]
fn a_reused_refresh_token_ends_its_family() {
    let (hub, server) = served_hub();
    let (ana, client) = (server.sign_in(&hub, "ana"), OAuthClient::new(&server));
    let unrelated = client.connect(&ana);
    for is_successor_used in [true, false] {
        let first = client.connect(&ana);
        let mut latest = Tokens::of(&client.refresh(&first.refresh));
        assert_ne!(latest.refresh, first.refresh);
        if is_successor_used {
            latest = Tokens::of(&client.refresh(&latest.refresh));
        } else {
            hub.execute(END_GRACE_PERIOD);
        }
        assert_error(&client.refresh(&first.refresh), 400, "invalid_grant");
        assert_eq!(mcp_status(&server, &latest.access), 401);
        assert_error(&client.refresh(&latest.refresh), 400, "invalid_grant");
    }
    assert_eq!(mcp_status(&server, &unrelated.access), 200);
    assert_eq!(column(&hub.json("audit --tool hubrun:oauth-revoke"), "outcome"), ["denied"; 2]);
}

#[test]
fn refreshes_at_the_same_moment_all_succeed_and_any_of_them_goes_on() {
    let (hub, server) = served_hub();
    let client = OAuthClient::new(&server);
    let first = client.connect(&server.sign_in(&hub, "ana"));
    let results = std::thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(|| Tokens::of(&client.refresh(&first.refresh))))
            .map(|thread| thread.join().unwrap())
    });
    for tokens in &results {
        assert_eq!(mcp_status(&server, &tokens.access), 200);
    }
    hub.execute(END_GRACE_PERIOD);
    Tokens::of(&client.refresh(&results[2].refresh));
    // A thief who got a token in the grace period is found out at the next refresh.
    hub.execute(END_GRACE_PERIOD);
    assert_error(&client.refresh(&results[0].refresh), 400, "invalid_grant");
}

#[test]
fn an_mcp_session_survives_a_refresh_and_belongs_to_its_grant() {
    let (hub, server) = served_hub();
    let (ana, client) = (server.sign_in(&hub, "ana"), OAuthClient::new(&server));
    let tokens = client.connect(&ana);
    let hello = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": McpClient::hello() });
    let begun = server.post("/mcp", &tokens.access, &hello);
    let session = [("mcp-session-id", begun.headers["mcp-session-id"].to_str().unwrap())];
    let call = json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": { "name": "books" } }).to_string();
    let status = |token: &str| server.send("POST /mcp", token, &session, &call).status;
    assert_eq!(status(&Tokens::of(&client.refresh(&tokens.refresh)).access), 200);
    assert_eq!([status(""), status(&client.connect(&server.sign_in(&hub, "eve")).access)], [401, 404]);

    let mut stream = server.stream("/mcp", &tokens.access, &session);
    client.revoke(&tokens.refresh);
    assert_eq!(stream.next_data(), None);
}

#[test]
fn a_confidential_client_must_show_its_secret() {
    let (hub, server) = served_hub();
    let ana = server.sign_in(&hub, "ana");
    let client = OAuthClient::with(&server, json!({ "token_endpoint_auth_method": null }));
    let secret = text(&client.registration["client_secret"]);
    let code = client.code(&ana);
    assert_error(&client.exchange(&code, &[]), 401, "invalid_client");
    assert_error(&client.exchange(&code, &[("client_secret", "guess")]), 401, "invalid_client");
    let tokens = Tokens::of(&client.exchange(&code, &[("client_secret", secret)]));
    assert_error(&client.refresh(&tokens.refresh), 401, "invalid_client");

    let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{}:{secret}", client.id)));
    let body = form(&[("grant_type", "authorization_code"), ("code", &client.code(&ana)), ("code_verifier", VERIFIER)]);
    Tokens::of(&server.send("POST /oauth/token", "", &[("authorization", &basic)], &body));
    assert!(!hub.stored_text().contains(secret));
}

#[test]
fn a_client_revokes_only_its_own_tokens() {
    let (hub, server) = served_hub();
    let client = OAuthClient::new(&server);
    let tokens = client.connect(&server.sign_in(&hub, "ana"));
    assert_error(&OAuthClient::new(&server).revoke(&tokens.access), 400, "invalid_grant");
    assert_eq!(mcp_status(&server, &tokens.access), 200);
    assert_eq!([client.revoke(&tokens.access).status, client.revoke(&tokens.access).status], [200, 200]);
    assert_eq!(mcp_status(&server, &tokens.access), 401);
    assert_error(&client.refresh(&tokens.refresh), 400, "invalid_grant");
}

#[test]
fn a_person_sees_and_revokes_only_their_own_clients() {
    let (hub, server) = served_hub();
    let (ana, eve) = (server.sign_in(&hub, "ana"), server.sign_in(&hub, "eve"));
    let tokens = OAuthClient::new(&server).connect(&ana);
    let revoke = format!("action=revoke-client&id={}", hub.select("SELECT id FROM oauth_grants"));
    assert_contains(&ana.get("/people").body, "Notes");
    let refused = eve.post("/people", &revoke).body;
    assert!(refused.contains("no such connected client") && !refused.contains("Notes"), "{refused}");
    assert_eq!(mcp_status(&server, &tokens.access), 200);
    assert_contains(&ana.post("/people", &revoke).body, "access is revoked");
    assert_eq!(mcp_status(&server, &tokens.access), 401);
}

#[test]
fn a_restore_revives_no_grant_and_keeps_registrations() {
    let (hub, server) = served_hub();
    let early = OAuthClient::new(&server);
    let tokens = early.connect(&server.sign_in(&hub, "ana"));
    hub.ok("backup ../copy.db");
    early.revoke(&tokens.refresh);
    let late = OAuthClient::new(&server);
    hub.ok("restore ../copy.db");
    assert_eq!(mcp_status(&server, &tokens.access), 401);
    late.connect(&server.sign_in(&hub, "ana"));
}

#[test]
fn one_client_cannot_answer_anothers_question() {
    let (hub, server) = served_hub();
    hub.write("tools/a.lua", &tool("ask", "", "ctx.elicit 'Sure?'"));
    let client = OAuthClient::new(&server);
    let [ana, eve] = ["ana", "eve"].map(|name| client.connect(&server.sign_in(&hub, name)).access);
    let call = |token: &str, state: &Value| {
        let mut params = json!({ "name": "ask", "requestState": state, "_meta": McpClient::stateless_meta() });
        params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({ "elicitation": {} });
        let headers = [("mcp-protocol-version", "2026-07-28"), ("mcp-method", "tools/call"), ("mcp-name", "ask")];
        let message = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
        server.send("POST /mcp", token, &headers, &message.to_string()).json()
    };
    eventually("the tool has loaded", || call(&ana, &Value::Null)["error"].is_null());
    let state = &call(&ana, &Value::Null)["result"]["requestState"];
    assert_contains(&call(&eve, state)["error"]["message"], "no call is waiting");
    assert_eq!(call(&ana, state)["error"], Value::Null);
}

#[test]
fn consent_pages_and_token_requests_are_rate_limited() {
    let (hub, server) = served_hub();
    let ana = server.sign_in(&hub, "ana");
    assert!((0..250).any(|_| ana.get("/oauth/authorize").status == 429));
    assert!((0..1250).any(|_| server.send("POST /oauth/token", "", &[], "").status == 429));
}
