//! Writes to users' files lose nothing, and a look at one file does not visit the others.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[test]
fn edits_of_one_file_take_turns_across_processes() {
    const EDITS: usize = 24;
    let marks: String = (0..EDITS).map(|n| format!("<{n}>\n")).collect();
    let hub = TestHub::new(&[("workspace/a.txt", &(marks.clone() + &*"text\n".repeat(10_000)))]);
    hub.ok("grant local write");
    let mut clients = [McpClient::new(&hub, ""), McpClient::new(&hub, "")];
    let edit = |n| json!({ "name": "edit_file", "arguments": { "path": "workspace/a.txt", "old": format!("<{n}>"), "new": format!("[{n}]") } });
    let ids: Vec<_> = (0..EDITS).map(|n| clients[n % 2].send("tools/call", edit(n))).collect();
    for (n, id) in ids.into_iter().enumerate() {
        assert_eq!(hub.read("workspace/a.txt").len(), marks.len() + 50_000);
        assert_contains(&McpClient::text_of(&clients[n % 2].answer(id)), "Edited");
    }
    assert!(hub.read("workspace/a.txt").starts_with(&marks.replace('<', "[").replace('>', "]")));
    assert_eq!(files_under(&hub.path("workspace")).len(), 1);
}

#[test]
fn a_write_keeps_the_mode_and_one_that_fails_keeps_the_file() {
    let write = tool(
        "write",
        "params = { n = t.integer() }, uses = { write = { 'workspace' } },",
        "ctx.files.write('workspace/run.sh', ('x'):rep(args.n))",
    );
    let hub = TestHub::new(&[("tools/write.lua", &write), ("workspace/run.sh", "old")]);
    let path = hub.path("workspace/run.sh");
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o750)).unwrap();
    hub.ok("call write n=3");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o750);

    // A limit on the size of files stands for a full disk.
    let line = "trap '' XFSZ; ulimit -f 4000; exec \"$0\" call write n=9000000";
    CommandOutput::of(hub.program("sh").args(["-c", line, env!("CARGO_BIN_EXE_hubrun")]))
        .assert_exit_code(1)
        .assert_stderr_contains("cannot write");
    assert_eq!(hub.read("workspace/run.sh"), "xxx");
    assert_eq!(files_under(&hub.path("workspace")), [path]);
}

#[test]
fn one_file_is_found_without_a_look_at_the_others() {
    let hub = TestHub::new(&[("workspace/a.txt", "x"), ("knowledge/z.md", "last"), ("knowledge/a.md", "")]);
    // Reading this page fails.
    std::fs::File::create(hub.path("knowledge/a.md")).unwrap().set_len(17 << 20).unwrap();
    assert_eq!(hub.ok("call read_knowledge name=knowledge/z.md"), "last");
    for path in ["workspace/a.txt", "Workspace/*.txt", "./workspace"] {
        assert_eq!(hub.ok(&format!("call grep_files pattern=x path={path}")), "workspace/a.txt:1:x");
    }
    assert_eq!(hub.ok("call list_files glob=workspace/../hub.lua"), "No file matches.");
}

#[test]
fn a_long_line_is_cut_by_its_bytes() {
    let hub = TestHub::new(&[("workspace/a.txt", &"字".repeat(60_000))]);
    assert_eq!(hub.ok("call read_file path=workspace/a.txt"), "字".repeat(16_666) + "… [the line is cut]");
}
