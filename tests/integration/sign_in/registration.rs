//! How a client finds the authorization server, and becomes known to it.

use super::hub;
use super::oauth_client::{OAuthClient, REDIRECT_URI, assert_error, register};
use crate::support::*;

#[test]
fn a_401_leads_to_the_metadata() {
    let hub = hub();
    let server = Server::start(&hub, "--url https://hub.example");
    let challenge =
        r#"Bearer resource_metadata="https://hub.example/.well-known/oauth-protected-resource/mcp", scope="mcp""#;
    for route in ["POST /mcp", "GET /mcp", "DELETE /mcp"] {
        let response = server.send(route, "", &[], "{}");
        assert_eq!((response.status, response.headers["www-authenticate"].to_str().unwrap()), (401, challenge));
    }
    let with_bad_token = server.post("/mcp", "hra_wrong", &json!({}));
    assert_eq!(with_bad_token.headers["www-authenticate"], format!(r#"{challenge}, error="invalid_token""#));

    for path in ["/.well-known/oauth-protected-resource", "/.well-known/oauth-protected-resource/mcp"] {
        let resource = server.get(path, "").json();
        assert_eq!(resource["resource"], "https://hub.example/mcp");
        assert_eq!(resource["authorization_servers"], json!(["https://hub.example"]));
    }
    let metadata = server.get("/.well-known/oauth-authorization-server", "").json();
    assert_eq!(metadata["issuer"], "https://hub.example");
    assert_eq!(metadata["token_endpoint"], "https://hub.example/oauth/token");
    assert_eq!(metadata["code_challenge_methods_supported"], json!(["S256"]));
    assert_eq!(metadata["authorization_response_iss_parameter_supported"], true);
    assert_eq!(metadata["client_id_metadata_document_supported"], true);
}

#[test]
fn oauth_is_not_served_over_plain_http_beyond_loopback_or_for_another_host() {
    let hub = hub();
    let server = Server::start(&hub, "--allow-host hub.example");
    for route in ["GET /.well-known/oauth-authorization-server", "POST /oauth/register", "POST /oauth/token"] {
        let response = server.send(route, "", &[("host", "hub.example")], "{}");
        assert_eq!(response.status, 404, "{route}");
        assert_contains(&response.body, "OAuth needs HTTPS");
        assert_eq!(server.send(route, "", &[("host", "evil.example")], "{}").status, 403, "{route}");
    }
    assert_eq!(server.send("POST /mcp", "", &[("host", "hub.example")], "{}").headers["www-authenticate"], "Bearer");
}

#[test]
fn a_redirect_uri_must_use_https_or_loopback() {
    let hub = hub();
    let server = Server::start(&hub, "");
    let refused = [
        "http://client.example/callback",
        "http://localhost.evil.example/",
        "http://localhost:80@evil.example/",
        "http://127.0.0.1.evil.example/",
        "https://client.example/callback#part",
        "https://claude.ai@evil.example/",
        "https://*.client.example/",
        "https://client.example/a b",
        "javascript:alert(1)",
        "editor://callback",
        "/callback",
    ];
    for uri in refused {
        assert_error(&register(&server, json!({ "redirect_uris": [uri] })), 400, "invalid_redirect_uri");
    }
    assert_error(&register(&server, json!({ "redirect_uris": [] })), 400, "invalid_redirect_uri");
    let with_own_scheme =
        register(&server, json!({ "redirect_uris": ["editor://callback", "http://localhost:8787/a"] }));
    assert_eq!(with_own_scheme.status, 201);
    assert_eq!(with_own_scheme.json()["redirect_uris"], json!(["http://localhost:8787/a"]));
}

#[test]
fn unusable_metadata_is_refused() {
    let hub = hub();
    let server = Server::start(&hub, "");
    let cases = [
        json!({ "grant_types": ["client_credentials"] }),
        json!({ "response_types": ["token"] }),
        json!({ "token_endpoint_auth_method": "private_key_jwt" }),
        json!({ "client_name": 1 }),
        json!({ "client_name": "x".repeat(20_000) }),
    ];
    for changes in cases {
        assert_error(&register(&server, changes), 400, "invalid_client_metadata");
    }
    assert_error(&server.send("POST /oauth/register", "", &[], "[1"), 400, "invalid_client_metadata");
}

#[test]
fn registration_is_rate_limited_for_each_client_of_a_proxy() {
    let hub = hub();
    let server = Server::start(&hub, "--url https://hub.example");
    let body = json!({ "redirect_uris": [REDIRECT_URI] }).to_string();
    let status =
        |addresses: &str| server.send("POST /oauth/register", "", &[("x-forwarded-for", addresses)], &body).status;
    // Only the last address is the proxy's word.
    assert!((0..70).any(|forged| status(&format!("198.51.100.{forged}, 203.0.113.1")) == 429));
    assert_eq!(status("203.0.113.2"), 201);
    assert!((0..70).any(|port| status(&format!("203.0.113.3:{port}")) == 429));
    assert_eq!(status("[2001:db8::1]:4711"), 201);
}

#[test]
fn a_registration_expires_unless_it_is_used() {
    let hub = hub();
    let server = Server::start(&hub, "");
    let ana = server.sign_in(&hub, "ana");
    let (used, unused) = (OAuthClient::new(&server), OAuthClient::new(&server));
    used.connect(&ana);
    hub.execute("UPDATE oauth_clients SET expires = expires - 90000000");
    assert_eq!(ana.get(&used.authorize_path(&[])).status, 200);
    assert_contains(&ana.get(&unused.authorize_path(&[])).body, "its registration has expired");
    let _restarted = Server::start(&hub, "");
    eventually("it is deleted", || hub.select("SELECT count(*) FROM oauth_clients") == "1");
}

#[test]
fn a_metadata_document_is_fetched_only_over_https_from_a_public_address() {
    let hub = hub();
    let server = Server::start(&hub, "");
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    let ana = server.sign_in(&hub, "ana");
    let cases = [
        (format!("https://127.0.0.1:{port}/client.json"), "loopback or private address"),
        (format!("https://localhost:{port}/client.json"), "loopback or private address"),
        (format!("http://127.0.0.1:{port}/client.json"), "must use https"),
        (format!("https://127.0.0.1:{port}"), "have a path"),
        (format!("https://127.0.0.1:{port}/a/../client.json"), "no dot segment"),
        (format!("https://claude.ai@127.0.0.1:{port}/client.json"), "user name"),
    ];
    for (id, reason) in cases {
        let path = OAuthClient { server: &server, id, registration: Value::Null }.authorize_path(&[]);
        assert_eq!(server.get(&path, "").status, 401);
        assert_contains(&ana.get(&path).body, reason);
    }

    hub.write("hub.lua", r#"hub "desk" { allow_private = true }"#);
    let offline = Server::start(&hub, "--no-client-documents");
    let metadata = offline.get("/.well-known/oauth-authorization-server", "").json();
    assert_eq!(metadata["client_id_metadata_document_supported"], false);
    let client = OAuthClient {
        server: &offline,
        id: format!("https://127.0.0.1:{port}/client.json"),
        registration: Value::Null,
    };
    assert_contains(&offline.sign_in(&hub, "ana").get(&client.authorize_path(&[])).body, "is not registered");
    assert!(listener.accept().is_err(), "the hub connected");
}

#[test]
fn client_prints_the_oauth_form_for_each_client() {
    let hub = hub();
    let url = "https://hub.example/mcp";
    let print = |client: &str| hub.json(&format!("client {client} --url https://hub.example"));
    assert_eq!(print("claude-code"), json!({ "mcpServers": { "desk": { "type": "http", "url": url } } }));
    assert_eq!(print("vscode"), json!({ "servers": { "desk": { "type": "http", "url": url } } }));
    assert_eq!(print("cursor"), json!({ "mcpServers": { "desk": { "url": url } } }));
    assert_eq!(hub.ok("client codex --url https://hub.example/mcp"), format!("[mcp_servers.desk]\nurl = \"{url}\""));
    hub.run("client chatgpt").assert_exit_code(2).assert_stderr_contains("HTTPS proxy");
    let _server = Server::start(&hub, "--url https://hub.example");
    for client in ["chatgpt", "claude-ai", "claude-desktop --url"] {
        assert_eq!(hub.ok(&format!("client {client}")), url);
    }
}
