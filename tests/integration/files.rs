//! Writes to users' files lose nothing, and reading one file does not depend on the others.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[test]
fn parallel_edits_of_one_file_from_two_processes_are_all_kept() {
    const EDITS: usize = 24;
    let markers: String = (0..EDITS).map(|n| format!("<{n}>\n")).collect();
    let original = format!("{markers}{}", "text\n".repeat(10_000));
    let hub = TestHub::new(&[("workspace/a.txt", &original)]);
    hub.ok("grant local write");
    let mut clients = [McpClient::new(&hub, ""), McpClient::new(&hub, "")];

    let mut ids = Vec::new();
    for n in 0..EDITS {
        let args = json!({ "path": "workspace/a.txt", "old": format!("<{n}>"), "new": format!("[{n}]") });
        ids.push(clients[n % 2].send("tools/call", json!({ "name": "edit_file", "arguments": args })));
    }
    for (n, id) in ids.into_iter().enumerate() {
        assert_eq!(hub.read("workspace/a.txt").len(), original.len(), "a reader saw a partly written file");
        assert_eq!(McpClient::text_of(&clients[n % 2].answer(id)), "Edited workspace/a.txt.");
    }
    assert_eq!(hub.read("workspace/a.txt"), original.replace('<', "[").replace('>', "]"));
    assert_eq!(files_under(&hub.path("workspace")), [hub.path("workspace/a.txt")]);
}

/// `write n=N` replaces `workspace/run.sh` with N bytes.
fn hub_with_a_write_tool() -> TestHub {
    let fields = "params = { n = t.integer() }, uses = { write = { 'workspace' } },";
    let write = tool("write", fields, "ctx.files.write('workspace/run.sh', ('x'):rep(args.n))");
    TestHub::new(&[("tools/write.lua", &write), ("workspace/run.sh", "old")])
}

#[test]
fn a_write_keeps_the_files_mode() {
    let hub = hub_with_a_write_tool();
    let path = hub.path("workspace/run.sh");
    fs::set_permissions(&path, PermissionsExt::from_mode(0o750)).unwrap();
    hub.ok("call write n=3");
    assert_eq!(hub.read("workspace/run.sh"), "xxx");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o750);
    assert_eq!(files_under(&hub.path("workspace")), [path]);
}

#[test]
fn a_failed_write_keeps_the_old_content_and_leaves_no_temporary_file() {
    let hub = hub_with_a_write_tool();
    // A limit on the size of files simulates a full disk.
    let script = r#"trap '' XFSZ; ulimit -f 4000; exec "$0" call write n=9000000"#;
    let output = CommandOutput::of(hub.program("sh").args(["-c", script, env!("CARGO_BIN_EXE_hubrun")]));
    assert_snapshot!(output, @r"
    exit code: 1
    --- stderr
    error: cannot write workspace/run.sh: File too large (os error 27)
      --> tools/write.lua:1
    ");
    assert_eq!(hub.read("workspace/run.sh"), "old");
    assert_eq!(files_under(&hub.path("workspace")), [hub.path("workspace/run.sh")]);
}

/// `knowledge/a.md` is too large to read, so a call that reads it by mistake fails.
fn hub_with_an_unreadable_page() -> TestHub {
    let hub = TestHub::new(&[("workspace/a.txt", "x"), ("knowledge/z.md", "last")]);
    fs::File::create(hub.path("knowledge/a.md")).unwrap().set_len(17 << 20).unwrap();
    hub
}

#[test]
fn read_knowledge_reads_only_the_named_page() {
    assert_eq!(hub_with_an_unreadable_page().ok("call read_knowledge name=knowledge/z.md"), "last");
}

#[test]
fn grep_files_searches_only_the_given_file_glob_or_folder() {
    let hub = hub_with_an_unreadable_page();
    for path in ["workspace/a.txt", "Workspace/*.txt", "./workspace"] {
        assert_eq!(hub.ok(&format!("call grep_files pattern=x path={path}")), "workspace/a.txt:1:x", "{path}");
    }
}

#[test]
fn a_glob_cannot_leave_its_folder_with_dot_dot() {
    let hub = TestHub::new(&[("workspace/a.txt", "x")]);
    assert_eq!(hub.ok("call list_files glob=workspace/../hub.lua"), "No file matches.");
}

#[test]
fn a_long_line_is_truncated_by_bytes_at_a_character_boundary() {
    let hub = TestHub::new(&[("workspace/a.txt", &"字".repeat(60_000))]);
    // Each character is three bytes, and the limit is 50,000.
    assert_eq!(hub.ok("call read_file path=workspace/a.txt"), "字".repeat(16_666) + "… [the line is cut]");
}
