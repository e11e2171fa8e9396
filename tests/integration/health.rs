//! State that is deleted or cannot be written, a log that nobody reads, and clients that say nothing.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use rustix::process::{Pid, Resource, Rlimit};

use crate::support::*;

#[test]
fn deleted_state_stops_the_calls_and_shows() {
    let hub = TestHub::new(&[(
        "tools/a.lua",
        &tool("touch", "uses = { write = { 'out' } },", "ctx.files.write('out/a', '')"),
    )]);
    let (server, mut client) = (Server::start(&hub, ""), McpClient::new(&hub, ""));
    assert_eq!(server.get("/healthz", "").json(), json!({ "status": "ok" }));
    std::fs::rename(hub.path(".hubrun"), hub.path("gone")).unwrap();
    assert_eq!(server.get("/healthz", "").status, 503);
    client.process.wait_for_log("was deleted or replaced");
    assert_contains(&client.text("touch"), "was deleted or replaced");
    assert!(!hub.path("out").exists());
}

/// A limit on the size of files stands for a full disk.
#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_shows_and_the_caller_learns_of_the_run() {
    let flow = "flow 'f' { description = 'd', uses = { read = { '.' } }, run = function(_, job)
        job.step('s', function(ctx) ctx.log 'in the step' while #ctx.files.list 'go' == 0 do ctx.sleep '20ms' end end) end }";
    let hub = TestHub::new(&[("flows/f.lua", flow)]);
    std::fs::create_dir(hub.path("go")).unwrap();
    let line = "trap '' XFSZ; exec \"$0\" serve --port 0";
    let server = Server::of(Process::start(hub.program("sh").args(["-c", line, env!("CARGO_BIN_EXE_hubrun")])));
    let token = hub.ok("token create ana");
    let limit = |bytes| {
        let limit = Rlimit { current: bytes, maximum: None };
        rustix::process::prlimit(Some(Pid::from_child(&server.process.child)), Resource::Fsize, limit).unwrap()
    };
    let answer = std::thread::scope(|scope| {
        let call = scope.spawn(|| server.post("/api/flows/f", &token, &json!({})));
        server.process.wait_for_log("in the step");
        limit(Some(4096));
        hub.write("go/now", "");
        call.join().unwrap()
    });
    assert_contains(&answer.body, text(&hub.json("runs")[0]["id"]));
    assert_eq!(server.get("/healthz", "").status, 503);
    limit(None);
    assert_eq!(server.get("/healthz", "").status, 200);
}

#[test]
fn a_backup_has_the_audit_rows_that_the_database_cannot_take() {
    let hub = TestHub::new(&[]);
    let mut client = McpClient::new(&hub, "");
    let database = hub.database();
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    client.text("current_time");
    hub.ok("backup ../copy.db");
    let copy = rusqlite::Connection::open(hub.path("../copy.db")).unwrap();
    assert_eq!(copy.query_row("SELECT tool FROM audit", [], |row| row.get(0)), Ok("current_time".to_owned()));
}

#[test]
fn a_log_that_nobody_reads_stalls_nothing() {
    let hub = TestHub::new(&[(
        "tools/a.lua",
        &tool("talk", "", "(function() for _ = 1, 99 do ctx.log(('x'):rep(4000)) end end)()"),
    )]);
    let mut command = hub.command("mcp");
    let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut input, mut answers) =
        (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()).lines());
    let mut works = |name: &str| {
        let params = json!({ "name": name, "_meta": McpClient::stateless_meta() });
        writeln!(input, "{}", json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params })).unwrap();
        !answers.next().unwrap().unwrap().contains("rror\":{")
    };
    assert!(works("talk"));
    for name in ["first", "second"] {
        hub.write(&format!("tools/{name}.lua"), &tool(name, "", "1"));
        eventually("the save is live", || works(name));
    }
    drop(input);
    assert!(server.wait().unwrap().success());
}

#[test]
fn a_connection_that_says_nothing_is_closed() {
    let hub = TestHub::new(&[]);
    let server = Server::start(&hub, "");
    let starts = [
        "",
        "GET /healthz HTTP/1.1\r\nhost: loc",
        "POST /hooks/a HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n\r\n{",
    ];
    let streams = starts.map(|start| {
        let mut stream = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
        stream.set_read_timeout(Some(TEST_TIMEOUT * 2)).unwrap();
        stream.write_all(start.as_bytes()).map(|()| stream).unwrap()
    });
    streams.into_iter().for_each(|mut stream| _ = stream.read_to_end(&mut Vec::new()).unwrap());
}
