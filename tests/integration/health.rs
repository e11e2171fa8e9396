//! State that is deleted or cannot be written, a log that nobody reads, and clients that send nothing.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use crate::support::*;

#[test]
fn healthz_fails_when_the_state_folder_is_gone() {
    let _sqlite = sqlite_only();
    let hub = TestHub::new(&[]);
    let server = Server::start(&hub, "");
    assert_eq!(server.get("/healthz", "").json(), json!({ "status": "ok" }));

    std::fs::rename(hub.path(".hubrun"), hub.path("gone")).unwrap();
    let response = server.get("/healthz", "");
    assert_eq!(response.status, 503);
    assert_snapshot!(redact(&response.body), @r#"{"status":"unavailable","error":".hubrun/hub.db was deleted or replaced while hubrun ran"}"#);
}

#[test]
fn calls_are_refused_when_the_state_folder_is_gone() {
    let _sqlite = sqlite_only();
    let touch = tool("touch", "uses = { write = { 'out' } },", "ctx.files.write('out/a', '')");
    let hub = TestHub::new(&[("tools/a.lua", &touch)]);
    let mut client = McpClient::new(&hub, "");

    std::fs::rename(hub.path(".hubrun"), hub.path("gone")).unwrap();
    client.process.wait_for_log("was deleted or replaced");
    assert_snapshot!(redact(&client.text("touch")), @r"
    .hubrun/hub.db was deleted or replaced while hubrun ran
      help: restart hubrun; `hubrun restore FILE` brings back a backup
    ");
    assert!(!hub.path("out").exists());
}

/// A limit on the size of files simulates a full disk.
#[cfg(target_os = "linux")]
mod full_disk {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    use crate::support::*;

    /// Its step runs until a file appears in `go/`.
    const FLOW: &str = r#"
        flow 'f' { description = 'd', uses = { read = { '.' } }, run = function(_, job)
          job.step('s', function(ctx)
            ctx.log 'in the step'
            while #ctx.files.list 'go' == 0 do ctx.sleep '20ms' end
          end)
        end }"#;

    /// It ignores SIGXFSZ, so a write past the limit fails and does not kill it.
    fn start_server(hub: &TestHub) -> Server {
        let script = r#"trap '' XFSZ; exec "$0" serve --port 0"#;
        Server::of(Process::start(hub.program("sh").args(["-c", script, env!("CARGO_BIN_EXE_hubrun")])))
    }

    fn limit_file_size(server: &Server, bytes: Option<u64>) {
        let limit = Rlimit { current: bytes, maximum: None };
        prlimit(Some(Pid::from_child(&server.process.child)), Resource::Fsize, limit).unwrap();
    }

    /// Starts a run through the API, fills the disk during its step, and returns the response's body.
    fn fill_disk_during_a_run(hub: &TestHub, server: &Server) -> String {
        std::fs::create_dir(hub.path("go")).unwrap();
        let token = hub.ok("token create ana");
        std::thread::scope(|scope| {
            let request = scope.spawn(|| server.post("/api/flows/f", &token, &json!({})));
            server.process.wait_for_log("in the step");
            limit_file_size(server, Some(4096));
            hub.write("go/now", "");
            request.join().unwrap().body
        })
    }

    #[test]
    fn the_caller_gets_the_id_of_the_interrupted_run() {
        let _sqlite = sqlite_only();
        let hub = TestHub::new(&[("flows/f.lua", FLOW)]);
        let server = start_server(&hub);
        let body = fill_disk_during_a_run(&hub, &server);
        assert_contains(&body, text(&hub.json("runs")[0]["id"]));
    }

    #[test]
    fn healthz_fails_until_there_is_space_again() {
        let _sqlite = sqlite_only();
        let hub = TestHub::new(&[("flows/f.lua", FLOW)]);
        let server = start_server(&hub);
        fill_disk_during_a_run(&hub, &server);
        let response = server.get("/healthz", "");
        assert_eq!(response.status, 503);
        assert_eq!(response.json()["status"], "unavailable");

        limit_file_size(&server, None);
        assert_eq!(server.get("/healthz", "").status, 200);
    }
}

#[test]
fn a_backup_includes_audit_rows_that_are_waiting_for_a_locked_database() {
    let _sqlite = sqlite_only();
    let hub = TestHub::new(&[]);
    let mut client = McpClient::new(&hub, "");
    let database = hub.sqlite();
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    client.text("current_time");

    hub.ok("backup ../copy.db");
    let backup = rusqlite::Connection::open(hub.path("../copy.db")).unwrap();
    let audited_tool: String = backup.query_row("SELECT tool FROM audit", [], |row| row.get(0)).unwrap();
    assert_eq!(audited_tool, "current_time");
}

#[test]
fn calls_and_reloads_continue_when_nobody_reads_stderr() {
    // It logs more than a pipe can buffer.
    let noisy = tool("noisy", "", "(function() for _ = 1, 99 do ctx.log(('x'):rep(4000)) end end)()");
    let hub = TestHub::new(&[("tools/a.lua", &noisy)]);
    let mut command = hub.command("mcp");
    let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdin = server.stdin.take().unwrap();
    let mut responses = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut call_succeeds = |name: &str| {
        let params = json!({ "name": name, "_meta": McpClient::stateless_meta() });
        writeln!(stdin, "{}", json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params })).unwrap();
        let response: Value = serde_json::from_str(&responses.next().unwrap().unwrap()).unwrap();
        response["result"]["isError"] == false
    };

    assert!(call_succeeds("noisy"));
    for name in ["first", "second"] {
        hub.write(&format!("tools/{name}.lua"), &tool(name, "", "1"));
        eventually("the new tool is loaded", || call_succeeds(name));
    }
    drop(stdin);
    assert_eq!(server.wait().unwrap().code(), Some(0));
}

#[test]
fn the_server_closes_a_connection_whose_request_never_completes() {
    let hub = TestHub::new(&[]);
    let server = Server::start(&hub, "");
    let partial_requests = [
        "",
        "GET /healthz HTTP/1.1\r\nhost: loc",
        "POST /hooks/a HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n\r\n{",
    ];
    // All are opened first, so that their timeouts run in parallel.
    let mut connections = Vec::new();
    for request in partial_requests {
        let mut stream = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
        stream.set_read_timeout(Some(TEST_TIMEOUT * 2)).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        connections.push((request, stream));
    }
    for (request, mut stream) in connections {
        if let Err(error) = stream.read_to_end(&mut Vec::new()) {
            panic!("the server did not close the connection after {request:?}: {error}");
        }
    }
}
