//! The MCP server on both transports, and what guards HTTP.

use rustix::process::Signal;

use crate::support::*;

fn hub() -> TestHub {
    let tools = [
        tool(
            "object",
            "returns = { a = t.integer() }, annotations = { readOnlyHint = true },",
            "print 'noise' or { a = 1 }",
        ),
        tool("picture", "", "content.list { 'see', content.image 'iVBORw0KGgo=' }"),
        tool("steps", "", "ctx.progress(1, 2, 'half') or ctx.progress(2, 2) or 'done'"),
        tool("fails", "", "error 'no'"),
        tool(
            "spin",
            "timeout = 600,",
            "ctx.log 'spinning' or (function() while true do pcall(function() while true do end end) end end)()",
        ),
        tool("nap", "", "ctx.log 'napping' or ctx.sleep(1) or 'rested'"),
    ];
    TestHub::new(&[("tools/a.lua", &tools.concat())])
}

#[test]
fn clients_of_both_eras_get_results_errors_and_progress_on_stdio() {
    let hub = hub();
    for mut client in [McpClient::new(&hub, ""), McpClient::stateless(&hub)] {
        let listed = &without_built_ins(&client.request("tools/list", json!({}))["result"]["tools"])[2];
        assert_eq!(
            (&listed["outputSchema"]["required"], &listed["annotations"]),
            (&json!(["a"]), &json!({ "readOnlyHint": true }))
        );
        let result = &client.call("object", json!({}))["result"];
        assert_eq!(
            (&result["structuredContent"], &result["content"][0]["text"]),
            (&json!({ "a": 1 }), &json!("{\"a\":1}"))
        );
        client.process.wait_for_log("object: noise");
        let image = json!({ "type": "image", "data": "iVBORw0KGgo=", "mimeType": "image/png" });
        assert_eq!(client.call("picture", json!({}))["result"]["content"][1], image);
        assert_eq!(client.call("fails", json!({}))["result"]["isError"], true);
        assert_eq!(client.call("absent", json!({}))["error"]["code"], -32602);

        client.request("tools/call", json!({ "name": "steps", "_meta": { "progressToken": "p" } }));
        let notices: Vec<_> = client
            .unread
            .iter()
            .map(|notice| (notice["params"]["progress"].as_f64(), notice["params"]["message"].as_str()))
            .collect();
        assert_eq!(notices, [(Some(1.0), Some("half")), (Some(2.0), None)]);
    }
}

#[test]
fn runaways_hold_no_other_call_up_and_a_cancel_ends_them() {
    let hub = hub();
    let mut client = McpClient::new(&hub, "");
    let runaways = [(); 4].map(|()| client.send("tools/call", json!({ "name": "spin" })));
    eventually("all of them spin", || client.process.log().matches("spinning").count() == 4);
    assert_eq!(client.text("steps"), "done");
    runaways.iter().for_each(|id| client.notify("notifications/cancelled", json!({ "requestId": id })));
    eventually("they are recorded", || column(&hub.json("audit --tool spin"), "outcome") == ["cancelled"; 4]);
}

#[test]
fn a_call_under_way_is_answered_when_the_input_ends_or_a_signal_comes() {
    let hub = hub();
    for signal in [None, Some(Signal::TERM)] {
        let mut client = McpClient::new(&hub, "");
        let id = client.send("tools/call", json!({ "name": "nap" }));
        client.process.wait_for_log("napping");
        match signal {
            Some(signal) => client.process.signal(signal),
            None => drop(client.process.child.stdin.take()),
        }
        assert_eq!(McpClient::text_of(&client.answer(id)), "rested");
        assert_eq!(client.process.wait(), Some(0));
    }
    let (mut server, token) = (Server::start(&hub, ""), hub.ok("token create ana"));
    std::thread::scope(|scope| {
        let call = scope.spawn(|| server.mcp(&token, "tools/call", json!({ "name": "nap" })));
        server.process.wait_for_log("napping");
        server.process.signal(Signal::TERM);
        assert_eq!(McpClient::text_of(&call.join().unwrap().json()), "rested");
    });
    assert_eq!(server.process.wait(), Some(0));
}

#[test]
fn a_session_belongs_to_the_token_that_began_it() {
    let hub = hub();
    let (server, ana, ben) = (Server::start(&hub, ""), hub.ok("token create ana"), hub.ok("token create ben"));
    let hello = server.post(
        "/mcp",
        &ana,
        &json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": McpClient::hello() }),
    );
    let session = [("mcp-session-id", hello.headers["mcp-session-id"].to_str().unwrap())];
    server.send("POST /mcp", &ana, &session, r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#);
    let call = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"steps"}}"#;
    assert_eq!(McpClient::text_of(&server.send("POST /mcp", &ana, &session, call).json()), "done");
    assert_eq!(server.send("POST /mcp", &ben, &session, call).status, 404);
    assert_eq!(column(&hub.json("audit --tool steps"), "caller"), ["ana"]);

    std::thread::scope(|scope| {
        scope.spawn(|| server.send("POST /mcp", &ana, &session, &call.replace("steps", "spin")));
        server.process.wait_for_log("spinning");
        server.send(
            "POST /mcp",
            &ana,
            &session,
            r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}"#,
        );
    });
    assert_eq!(column(&hub.json("audit --tool spin"), "outcome"), ["cancelled"]);
}

#[test]
fn http_needs_a_good_token_and_its_own_host_and_origin() {
    let hub = hub();
    let (server, good) = (Server::start(&hub, "--allow-host hub.example"), hub.ok("token create ana"));
    let (expired, revoked) = (hub.ok("token create old --expires 1ms"), hub.json("token create gone"));
    assert_eq!(server.get("/api/tools", text(&revoked["token"])).status, 200);
    hub.ok(&format!("token revoke {}", text(&revoked["id"])));
    for route in [
        "POST /mcp",
        "GET /api/tools",
        "POST /api/tools/steps",
        "POST /api/flows/x",
        "GET /api/runs/x",
        "GET /api/openapi.json",
        "GET /metrics",
    ] {
        for token in ["", "hr_wrong", &expired, text(&revoked["token"])] {
            assert_eq!(server.send(route, token, &[], "{}").status, 401, "{route}");
        }
        for header in [("host", "other.example"), ("origin", "https://other.example"), ("origin", "null")] {
            assert_eq!(server.send(route, &good, &[header], "{}").status, 403, "{route} {header:?}");
        }
    }
    assert_eq!(
        server.send("GET /api/tools", &good, &[("host", "hub.example"), ("origin", "https://hub.example")], "").status,
        200
    );
    assert_eq!(server.get("/healthz", "").json(), json!({ "status": "ok" }));
    assert_eq!(server.send("POST /api/tools/steps", &good, &[], "[1").status, 400);
    server.post("/api/tools/steps", &good, &json!({}));
    assert_contains(&server.get("/metrics", &good).body, "hubrun_calls_total{outcome=\"ok\"} 1\n");
    for file in files_under(&hub.path(".hubrun")) {
        assert!(!String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).contains(&good));
    }
    for name in ["local", "workflow:nightly", "anonymous", "ana --surface cli"] {
        hub.run(&format!("token create {name}")).assert_exit_code(2);
    }
}

#[test]
fn anonymous_clients_get_mcp_only_and_on_loopback_only() {
    let hub = hub();
    let server = Server::start(&hub, "--anonymous");
    assert_eq!(McpClient::text_of(&server.mcp("", "tools/call", json!({ "name": "steps" })).json()), "done");
    assert_eq!(
        (server.get("/api/tools", "").status, server.mcp("hr_wrong", "tools/list", json!({})).status),
        (401, 401)
    );
    hub.run("serve --anonymous --host 0.0.0.0").assert_exit_code(2).assert_stderr_contains("loopback only");
    hub.run("grant anonymous finance").assert_exit_code(2);
}

#[test]
fn every_malformed_line_gets_an_answer_and_the_connection_goes_on() {
    let hub = hub();
    hub.write("hub.lua", "hub 'desk' { limits = { request = '1KB' } }");
    let call = |params: &str| format!(r#"{{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{params}}}"#);
    let mut client = McpClient::new(&hub, "");
    for (line, id, code) in [
        ("this is junk".into(), json!(null), -32700),
        (r#"{"jsonrpc":"2.0","id":7,"method":"ping""#.into(), json!(null), -32700),
        (format!("[{}]", call("{}")), json!(null), -32600),
        ("5".into(), json!(null), -32600),
        (r#"{"jsonrpc":"2.0","id":7}"#.into(), json!(7), -32600),
        (r#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#.into(), json!(null), -32600),
        (r#"{"jsonrpc":"2.0","id":7,"method":5}"#.into(), json!(7), -32600),
        (r#"{"id":7,"method":"ping"}"#.into(), json!(7), -32600),
        (r#"{"jsonrpc":"2.0","id":7,"method":"tools/list","params":[]}"#.into(), json!(7), -32600),
        (r#"{"jsonrpc":"2.0","id":7,"method":"no/such"}"#.into(), json!(7), -32601),
        (call("null"), json!(7), -32602),
        (call(r#"{"name":5}"#), json!(7), -32602),
        (call(r#"{"name":"steps","arguments":[]}"#), json!(7), -32602),
        (call(&format!(r#"{{"name":"{}"}}"#, "x".repeat(5000))), json!(null), -32600),
    ] {
        client.write(&line);
        let answer = client.receive(|_| true);
        assert_eq!((&answer["id"], &answer["error"]["code"]), (&id, &json!(code)), "{line}");
    }
    client.write(&format!("\n\u{feff}{}\r", call(r#"{"name":"steps","arguments":null,"_meta":null}"#)));
    assert_eq!(McpClient::text_of(&client.answer(7)), "done");
}

/// A session of 2025-11-25 over HTTP, as its header.
fn begin_session(server: &Server, token: &str) -> String {
    let hello = json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": McpClient::hello() });
    let id = server.post("/mcp", token, &hello).headers["mcp-session-id"].to_str().unwrap().to_owned();
    let initialized = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
    server.send("POST /mcp", token, &[("mcp-session-id", &id)], initialized);
    id
}

#[test]
fn a_response_has_a_form_that_the_client_accepts() {
    let hub = hub();
    let (server, token) = (Server::start(&hub, ""), hub.ok("token create ana"));
    let session = begin_session(&server, &token);
    let params = json!({ "name": "steps", "_meta": { "progressToken": 1 } });
    for (accept, expected) in [
        ("*/*", "application/json"),
        ("application/json", "application/json"),
        ("text/event-stream;q=0, application/*", "application/json"),
        ("text/event-stream", "text/event-stream"),
    ] {
        for method in ["tools/list", "tools/call"] {
            let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string();
            let answer =
                server.send("POST /mcp/", &token, &[("mcp-session-id", &session), ("accept", accept)], &request);
            assert_eq!(answer.headers["content-type"], expected, "{method} with {accept}");
            assert!(answer.json()["result"].is_object(), "{answer:?}");
        }
    }
    assert_eq!(server.send("POST /mcp", &token, &[("accept", "text/html")], "{}").status, 406);
}

#[test]
fn a_slow_call_sends_bytes_before_its_result() {
    let hub = TestHub::new(&[("tools/a.lua", &tool("slow", "", "ctx.sleep(5.5) or 'rested'"))]);
    let (server, token) = (Server::start(&hub, ""), hub.ok("token create ana"));
    let headers = [("mcp-protocol-version", "2026-07-28"), ("mcp-method", "tools/call"), ("mcp-name", "slow")];
    for (progress_token, first_bytes) in [(Value::Null, "\n"), (json!(1), ":\n\n")] {
        let mut params = json!({ "name": "slow", "_meta": McpClient::stateless_meta() });
        params["_meta"]["progressToken"] = progress_token;
        let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
        let answer = server.send("POST /mcp", &token, &headers, &call.to_string());
        assert!(answer.body.starts_with(first_bytes), "{answer:?}");
        assert_eq!(McpClient::text_of(&answer.json()), "rested");
    }
}

#[test]
fn headers_that_disagree_with_a_call_refuse_it() {
    let hub = hub();
    let (server, token) = (Server::start(&hub, ""), hub.ok("token create ana"));
    let params = json!({ "name": "steps", "_meta": McpClient::stateless_meta() });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params }).to_string();
    let send = |version, method, names: &[&'static str]| {
        let mut headers = vec![("mcp-protocol-version", version), ("mcp-method", method)];
        headers.extend(names.iter().map(|name| ("mcp-name", *name)));
        server.send("POST /mcp", &token, &headers, &call).status
    };
    assert_eq!(send("2026-07-28", "tools/call", &["=?base64?c3RlcHM=?="]), 200);
    assert_eq!(send("2025-11-25", "tools/call", &["steps"]), 400);
    assert_eq!(send("2026-07-28", "tools/list", &["steps"]), 400);
    for names in [&[][..], &["nap"], &["steps", "nap"]] {
        assert_eq!(send("2026-07-28", "tools/call", names), 400);
    }
    assert_eq!(hub.json("audit --tool steps").as_array().unwrap().len(), 1);
}

#[test]
fn a_session_that_was_deleted_takes_no_call() {
    let hub = hub();
    let (server, token) = (Server::start(&hub, ""), hub.ok("token create ana"));
    let session = begin_session(&server, &token);
    server.send("DELETE /mcp", &token, &[("mcp-session-id", &session)], "");
    let call = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"steps"}}"#;
    assert_eq!(server.send("POST /mcp", &token, &[("mcp-session-id", &session)], call).status, 404);
}

fn asking_desk() -> TestHub {
    let tools = [
        tool("ask", "timeout = 1,", "ctx.elicit 'Sure?'"),
        tool("book", "", "(pcall(ctx.elicit, 'When?')) or ctx.store.add 'booked'"),
    ];
    TestHub::new(&[("tools/a.lua", &tools.concat())])
}

fn client_with(hub: &TestHub, elicitation: Value) -> McpClient {
    let mut client = McpClient::start(hub, "");
    let mut hello = McpClient::hello();
    hello["capabilities"]["elicitation"] = elicitation;
    client.request("initialize", hello);
    client.notify("notifications/initialized", json!({}));
    client
}

#[test]
fn a_client_that_takes_only_urls_is_sent_no_form() {
    let mut client = client_with(&asking_desk(), json!({ "url": {} }));
    assert_contains(&client.text("ask"), "there is nobody to ask");
    assert_eq!(client.unread, [] as [Value; 0]);
}

#[test]
fn a_question_that_times_out_is_cancelled() {
    let hub = asking_desk();
    let mut client = client_with(&hub, json!({}));
    assert_contains(&client.text("ask"), "timed out");
    let asked = client.notification("elicitation/create");
    assert_eq!(client.notification("notifications/cancelled")["params"]["requestId"], asked["id"]);
}

#[test]
fn a_missing_capability_is_an_error_only_if_the_call_fails_for_it() {
    let hub = asking_desk();
    let mut client = McpClient::stateless(&hub);
    assert_eq!(client.call("ask", json!({}))["error"]["code"], -32021);
    assert_eq!(client.text("book"), "1");
}
