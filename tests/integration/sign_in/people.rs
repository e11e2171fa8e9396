//! `hubrun people remove`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use super::oauth_client::{OAuthClient, assert_error, hidden_field};
use super::{hub, mcp_status};
use crate::support::*;

const SCRIPTS: &str = r#"
tool "pay" { description = "d", approval = { by = "finance" }, run = function() return "paid" end }
flow "order" { description = "d", run = function(_, job) return job.approve("check", { by = "finance" }) end }
flow "book" { description = "d", run = function(_, job)
  job.step("reserve", function() return 1 end, { undo = function() end })
  job.sleep("pause", "1h")
end }
flow "nightly" { description = "d", schedule = "0 3 * * *", run_as = "ana", run = function() end }
"#;

fn desk() -> TestHub {
    let hub = hub();
    hub.write("tools/all.lua", SCRIPTS);
    for name in ["ana", "banana", "ben"] {
        hub.ok(&format!("grant {name} finance"));
    }
    hub
}

#[test]
fn removing_a_person_ends_all_that_they_have_and_nothing_of_others() {
    let hub = desk();
    hub.write("hub.lua", r#"hub "desk" { allow_private = true }"#);
    let server = Server::start(&hub, "");
    let upstream = MockServer::start(|_, _| Default::default());
    let client = OAuthClient::new(&server);
    let [ana, ben] = ["ana", "ben"].map(|name| {
        let session = server.sign_in(&hub, name);
        session.post("/connectors", &format!("action=add&name=own&for=me&url={}", upstream.url));
        hub.run(&format!("call pay --as {name}")).assert_exit_code(4);
        hub.run(&format!("flow order --as {name}")).assert_exit_code(4);
        (client.connect(&session), hub.ok(&format!("token create {name}")), session)
    });
    let (tokens, bearer, session) = ana;
    let code = client.code(&session);
    let link = hub.ok("login ana").replace(&server.url, "POST ");
    let mut stream = server.stream("/sse", &bearer, &[]);
    stream.next_data().unwrap();

    let output =
        hub.run("people remove ana").assert_exit_code(0).assert_stderr_contains("\"nightly\" still runs as ana");
    assert_contains(
        &output.stdout,
        "permissions 1, sessions 1, tokens 1, clients 2, connections 1, pending requests 2",
    );
    assert_contains(&output.stdout, "of order is cancelled");

    assert_eq!([mcp_status(&server, &tokens.access), mcp_status(&server, &bearer), session.get("/").status], [401; 3]);
    assert_error(&client.refresh(&tokens.refresh), 400, "invalid_grant");
    assert_error(&client.exchange(&code, &[]), 400, "invalid_grant");
    assert_eq!(server.send(&link, "", &[], "").status, 403);
    assert_eq!(stream.next_data(), None);
    assert_eq!(column(&hub.json("people"), "name"), ["banana", "ben"]);
    assert_eq!(column(&hub.json("approvals"), "caller"), ["ben", "ben"]);
    assert_eq!(column(&hub.json("runs"), "status"), ["waiting", "cancelled"]);
    assert_eq!(hub.select("SELECT owner FROM servers"), "ben");

    let (tokens, bearer, session) = ben;
    assert_eq!([mcp_status(&server, &tokens.access), mcp_status(&server, &bearer), session.get("/").status], [200; 3]);
}

#[test]
fn an_approval_that_a_removed_person_has_not_used_is_void() {
    let hub = desk();
    hub.run("call pay --as ana");
    hub.approve_all();
    hub.ok("people remove ana");
    hub.run("call pay --as ana").assert_exit_code(4);
}

#[test]
fn erasing_deletes_memories_and_conversations_and_renames_records() {
    let model = MockModel::start();
    let hub = model.behind(desk());
    for name in ["ana", "banana"] {
        hub.ok(&format!("call capture_thought --as {name} content=likes-{}", name.len()));
        hub.ask(&format!("--as {name} --conversation talk"), &format!("asks-{}", name.len())).assert_exit_code(0);
        hub.run(&format!("call bash --as {name} command=true"));
        hub.run(&format!("flow order --as {name}"));
    }
    hub.ok("token create ana");
    hub.ok("login ana");
    let other = &hub.json("approvals")[1];
    hub.ok(&format!("approve {} --as ana", text(&other["id"])));
    hub.run(&format!("runs resume {}", text(&other["run"])));
    let rows_before = hub.json("audit --caller ana").as_array().unwrap().len();

    let erased = &hub.json("people remove ana --erase")["erased"];
    assert_eq!((&erased["memories"], &erased["conversations"]), (&json!(1), &json!(1)));
    let pseudonym = text(&erased["pseudonym"]);
    assert_eq!(hub.json(&format!("audit --caller {pseudonym}")).as_array().unwrap().len(), rows_before);
    let name = regex::Regex::new(r"\bana\b").unwrap();
    for command in ["audit --limit 500", "runs", "usage --by caller", "token list", "people"] {
        let mut output = hub.json(command);
        // What a flow returns is its script's own data.
        output.as_array_mut().into_iter().flatten().for_each(|row| row["value"] = Value::Null);
        assert!(!name.is_match(&output.to_string()), "{command}: {output}");
    }
    assert_eq!(hub.json(&format!("runs show {}", text(&other["run"])))["steps"][0]["value"]["by"], pseudonym);
    let stored = hub.stored_text();
    assert_eq!(["likes-3", "asks-3", "asks-6"].map(|text| stored.contains(text)), [false, false, true]);
    assert_contains(&hub.ok("call search_thoughts --as banana query=likes"), "likes-6");
    assert_eq!(hub.json("conversations --as banana").as_array().unwrap().len(), 1);
    hub.run("people remove ana").assert_exit_code(2).assert_stderr_contains("knows nobody named ana");
}

#[test]
fn erasing_waits_for_a_run_that_has_steps_to_undo() {
    let hub = desk();
    hub.run("flow book --as ana").assert_exit_code(4);
    hub.run("people remove ana --erase").assert_exit_code(1).assert_stderr_contains("removed but not erased");
    let _server = Server::start(&hub, "");
    eventually("it is cancelled", || column(&hub.json("runs"), "status") == ["cancelled"]);
    hub.ok("people remove ana --erase");
}

#[test]
fn only_a_known_person_in_their_own_spelling_is_removed() {
    let hub = desk();
    hub.ok("grant workflow:nightly finance");
    hub.run("people remove bem").assert_exit_code(2).assert_stderr_contains("did you mean");
    for name in ["local", "workflow:nightly"] {
        hub.run(&format!("people remove {name}")).assert_exit_code(2).assert_stderr_contains("is not a person");
    }
    hub.run("grant Ben finance").assert_stderr_contains("Ben and ben differ only in case");
    hub.run("people remove Ben").assert_exit_code(0).assert_stderr_contains("ben is a separate person");
}

#[test]
fn a_request_whose_body_ends_after_the_removal_is_refused() {
    let hub = desk();
    let server = Server::start(&hub, "");
    let session = server.sign_in(&hub, "ana");
    let bearer = format!("authorization: Bearer {}", hub.ok("token create ana"));
    let oauth = format!("authorization: Bearer {}", OAuthClient::new(&server).connect(&session).access);
    let cookie = format!("cookie: {}\r\ncontent-type: application/x-www-form-urlencoded", session.cookie);
    let form = format!("csrf={}&", hidden_field(&session.get("/chat"), "csrf"));
    let requests = [
        ("/mcp", &oauth, "{}"),
        ("/messages?session_id=1", &bearer, "{}"),
        ("/api/tools/pay", &bearer, "{}"),
        ("/api/flows/order", &bearer, "{}"),
        ("/v1/chat/completions", &bearer, "{}"),
        ("/tools/pay", &cookie, &form),
    ];
    let host = server.url.trim_start_matches("http://");
    let sockets = requests.map(|(path, header, body)| {
        let mut socket = TcpStream::connect(host).unwrap();
        let head = format!("POST {path} HTTP/1.1\r\nhost: {host}\r\n{header}\r\ncontent-length: {}", body.len() + 1);
        write!(socket, "{head}\r\n\r\n{body}").unwrap();
        (path, socket)
    });
    hub.ok("people remove ana");
    for (path, mut socket) in sockets {
        socket.write_all(b" ").unwrap();
        let status_line = BufReader::new(socket).lines().next().unwrap().unwrap();
        assert_eq!(status_line, "HTTP/1.1 401 Unauthorized", "{path}");
    }
}
