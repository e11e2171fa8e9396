//! Finding the hub, and reading its files as people save them.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use crate::support::*;

/// `hubrun` in `folder`, without `--hub`.
fn hubrun_in(hub: &TestHub, folder: &Path, line: &str) -> Command {
    let mut command = hub.program(env!("CARGO_BIN_EXE_hubrun"));
    command.args(line.split(' ')).current_dir(folder);
    command
}

/// Its tool `a` returns the variable `A`, which `.env` sets to "file".
fn hub_with_a_variable() -> TestHub {
    let source = tool("a", "uses = { env = { 'A' } },", "ctx.env.A");
    TestHub::new(&[(".env", "A=file"), ("tools/deep/a.lua", &source)])
}

#[test]
fn files_with_a_bom_crlf_and_accents_load_like_plain_ones() {
    let reads_all = tool("a", "uses = { env = { 'WHO' } },", "ctx.env.WHO .. require 'm' .. note");
    let files = [
        ("hub.lua", "hub \"café\"\n"),
        (".env", "# note\n\nWHO=Zoé\n"),
        ("lib/m.lua", "return [[a\nb]]\n"),
        ("tools/é/note.md", "one\ntwo\n"),
        ("tools/é/ü.LUA", &format!("local note = file 'note.md'\n{reads_all}")),
        ("tools/b.rhai", "tool(\"b\", #{ description: \"é\", run: || `a\nb` });\n"),
    ];
    for (bom, line_end) in [("", "\n"), ("\u{feff}", "\r\n")] {
        let hub = TestHub::new(&[]);
        for (path, text) in files {
            hub.write(path, &format!("{bom}{}", text.replace('\n', line_end)));
        }
        assert_eq!(hub.json("call a")["value"], "Zoéa\nbone\ntwo\n", "with {line_end:?}");
        assert_eq!(hub.json("call b")["value"], "a\nb", "with {line_end:?}");
    }
}

#[test]
fn hidden_files_backups_node_modules_and_link_cycles_are_skipped() {
    let skipped = [
        "tools/.a.lua",
        "tools/_a.lua",
        "tools/_old/a.lua",
        "tools/a.lua~",
        "tools/#a.lua#",
        "tools/a.lua.bak",
        "tools/node_modules/a.lua",
        "other/a.lua",
    ];
    let hub = TestHub::new(&skipped.map(|path| (path, "this is not Lua")));
    symlink("..", hub.path("tools/_old/up")).unwrap();
    symlink(".", hub.path("tools/again")).unwrap();
    assert_snapshot!(hub.run("check"), @r"
    exit code: 0
    --- stdout
    ok: 1 file, 0 warnings
    ");
}

#[test]
fn the_hub_is_found_in_a_parent_folder() {
    let hub = hub_with_a_variable();
    let mut command = hubrun_in(&hub, &hub.path("tools/deep"), "call a");
    assert_eq!(CommandOutput::of(&mut command).assert_exit_code(0).stdout, "file\n");
}

#[test]
fn the_hubrun_hub_variable_selects_the_hub() {
    let hub = hub_with_a_variable();
    let mut command = hubrun_in(&hub, hub.outside.path(), "call a");
    command.env("HUBRUN_HUB", &hub.root);
    assert_eq!(CommandOutput::of(&mut command).assert_exit_code(0).stdout, "file\n");
}

#[test]
fn the_process_environment_takes_precedence_over_the_env_file() {
    let hub = hub_with_a_variable().with_env("A", "own");
    assert_eq!(hub.run("call a").assert_exit_code(0).stdout, "own\n");
}

#[test]
fn a_command_outside_any_hub_says_that_there_is_none() {
    let hub = hub_with_a_variable();
    let mut command = hubrun_in(&hub, hub.outside.path(), "tools");
    assert_snapshot!(CommandOutput::of(&mut command), @r"
    exit code: 2
    --- stderr
    error: there is no hub.lua in this folder or any above it
      help: name a hub's folder with --hub, or make one with `hubrun init DIR`
    ");
}

#[test]
fn a_database_from_a_newer_version_is_refused_and_not_changed() {
    let _sqlite = sqlite_only();
    let hub = TestHub::new(&[]);
    hub.ok("people");
    hub.sqlite().pragma_update(None, "user_version", 99).unwrap();
    let before = fs::read(hub.path(".hubrun/hub.db")).unwrap();
    assert_snapshot!(hub.run("tools"), @r"
    exit code: 2
    --- stderr
    error: the hub's database has format 99, from a newer hubrun
      help: this one reads up to format 2; upgrade it
    ");
    assert_eq!(fs::read(hub.path(".hubrun/hub.db")).unwrap(), before);
}
