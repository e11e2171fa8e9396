//! Loading a hub: mistakes, files as people save them, types, and the command line's own rules.

use crate::support::*;

#[test]
fn check_lists_every_mistake_with_its_line_and_a_hint() {
    let hub = TestHub::new(&[
        (
            "tools/a.lua",
            "tool \"stock_level\" {\n  description = \"d\",\n  parms = {},\n  timeout = \"soon\",\n  run = function() end,\n}",
        ),
        ("tools/b.lua", "tool \"b\" {\n  description = \"d\"\n  run = 1 }"),
        ("tools/c.lua", "tool \"c\" { description = \"d\",\n run = function()\n return jsno.encode(1) end }"),
        ("tools/d.rhai", "tool(\"d\", #{ description: \"d\",\n run: |args| to_uper(args.x) });"),
        ("tools/e.rhai", "tool(\"e\", #{\n  description: \"d\",\n  restriced: \"x\",\n  run: || 1 });"),
        ("tools/f.lua", "\ntoool \"f\" {}"),
        ("tools/g.lua", &tool("g", "params = { n = t.integer():optional 'x' },", "1")),
        ("tools/h.lua", "while true do end"),
        ("agents/x.lua", "agent \"x\" { tools = { \"C\" } }"),
        (
            "flows/n.lua",
            "flow \"n\" { description = \"d\",\n schedule = \"61 * * * *\",\n timezone = \"Europe/Berln\",\n run = function() end }",
        ),
    ]);
    let checked = hub.run("check").assert_exit_code(1);
    for expected in [
        "error: tool \"stock_level\" has no field `parms`\n  --> tools/a.lua:3\n  help: did you mean `params`?",
        "a number of seconds\n  --> tools/a.lua:4",
        "--> tools/b.lua:3\n  help: look for a missing comma",
        "--> tools/c.lua:3\n  help: did you mean `json`?",
        "--> tools/d.rhai:2\n  help: did you mean `to_upper`?",
        "--> tools/e.rhai:3\n  help: did you mean `restricted`?",
        "--> tools/f.lua:2\n  help: did you mean `tool`?",
        "`n`: the default \"x\" is not an integer",
        "loading took over 2s\n  --> tools/h.lua:1",
        "--> agents/x.lua:1\n  help: did you mean `c`?",
        "--> flows/n.lua:2\n  help: it has five fields",
        "--> flows/n.lua:3\n  help: did you mean `Europe/Berlin`?",
    ] {
        assert_contains(&checked.stderr, expected);
    }
    assert!(!hub.path(".hubrun").exists());
}

#[test]
fn a_hub_that_does_not_load_stops_the_start_but_not_what_needs_only_the_database() {
    let hub = TestHub::new(&[("tools/a.lua", "tool {")]);
    for command in ["tools", "call a", "mcp", "serve --port 0", "grant ana finance"] {
        hub.run(command).assert_exit_code(2).assert_stderr_contains("tools/a.lua:1");
    }
    for command in ["revoke ana finance", "token create ana", "token list", "audit", "approvals", "runs"] {
        hub.run(command).assert_exit_code(0);
    }
}

#[test]
fn a_name_that_points_at_nothing_fails_check_and_only_warns_elsewhere() {
    let hub = TestHub::new(&[("tools/a.lua", &(tool("stock", "", "1") + &*override_tool("stok", "", "2")))]);
    hub.run("check").assert_exit_code(1).assert_stderr_contains("did you mean `stock`?");
    hub.run("call stock").assert_exit_code(0).assert_stderr_contains("warning: override \"stok\" has no tool to wrap");
}

#[test]
fn files_with_a_bom_crlf_and_accents_load_as_clean_ones_do() {
    let files = [
        ("hub.lua", "hub \"café\"\n".to_owned()),
        (".env", "# note\n\nWHO=Zoé\n".into()),
        ("lib/m.lua", "return [[a\nb]]\n".into()),
        ("tools/é/note.md", "one\ntwo\n".into()),
        (
            "tools/é/ü.LUA",
            "local note = file 'note.md'\n".to_owned()
                + &*tool("a", "uses = { env = { 'WHO' } },", "ctx.env.WHO .. require 'm' .. note"),
        ),
        ("tools/b.rhai", "tool(\"b\", #{ description: \"é\", run: || `a\nb` });\n".into()),
    ];
    for (start, line_end) in [("", "\n"), ("\u{feff}", "\r\n")] {
        let hub = TestHub::new(&[]);
        files.iter().for_each(|(path, text)| hub.write(path, &format!("{start}{}", text.replace('\n', line_end))));
        assert_eq!(hub.json("call a")["value"], "Zoéa\nbone\ntwo\n");
        assert_eq!(hub.json("call b")["value"], "a\nb");
    }
    let hub = TestHub::new(&[(".env", "A=1\nhunter2 oops\n"), ("tools/a.lua", "")]);
    std::fs::write(hub.path("tools/a.lua"), b"\xff\xfet\0").unwrap();
    let checked = hub
        .run("check")
        .assert_exit_code(1)
        .assert_stderr_contains("save it as UTF-8")
        .assert_stderr_contains("--> .env:2");
    assert!(!checked.stderr.contains("hunter2"));
}

#[test]
fn hidden_files_backups_and_node_modules_are_skipped() {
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
    std::os::unix::fs::symlink("..", hub.path("tools/_old/up")).unwrap();
    std::os::unix::fs::symlink(".", hub.path("tools/again")).unwrap();
    hub.run("check").assert_exit_code(0);
}

const TYPED: &str = r#"tool "typed" { description = "d",
  params = {
    sku = t.string("The item code"):pattern "^[A-Z0-9]+$",
    count = t.integer():min(1):max(9):optional(1),
    store = t.enum({ "north", "south" }):optional "north",
    urgent = t.boolean():optional(),
    tags = t.list(t.string()):optional(),
    anything = t.list():optional(),
    box = t.object({ kg = t.number() }):optional(),
  },
  run = function(args) return args end }"#;

#[test]
fn arguments_are_typed_by_the_schema() {
    let hub = TestHub::new(&[("tools/a.lua", TYPED), ("tools/b.lua", &tool("bare", "", "1"))]);
    let expected =
        json!({ "box": { "kg": 1.5 }, "count": 3, "sku": "007", "store": "north", "tags": ["a", "b"], "urgent": true });
    assert_eq!(hub.json(r#"call typed sku=007 count=3 urgent=Yes tags=a,b box={"kg":1.5}"#)["value"], expected);
    let slips = json!({ "sku": "007", "count": 3.0, "store": null, "urgent": true, "tags": "[\"a\",\"b\"]", "box": "{\"kg\":1.5}" });
    assert_eq!(hub.call("typed", &slips)["value"], expected);

    let tools = without_built_ins(&hub.json("tools"));
    assert_eq!(tools[0]["inputSchema"]["properties"], json!({}));
    assert_eq!(tools[1]["inputSchema"]["properties"]["anything"]["items"], json!({}));
    assert_eq!((&tools[1]["scope"], &tools[1]["source"]), (&json!("global"), &json!("tools/a.lua")));
}

#[test]
fn wrong_arguments_name_the_field_and_what_it_takes() {
    let hub = TestHub::new(&[("tools/a.lua", TYPED)]);
    for (given, expected) in [
        ("", "`sku` is missing: it takes a string, matching ^[A-Z0-9]+$ (The item code)"),
        ("sku=A count=12", "`count` takes an integer, at least 1, at most 9, not 12"),
        ("sku=A store=west", "`store` takes one of north, south, not \"west\""),
        ("sku=A box={\"kg\":\"x\"}", "`box.kg` takes a number"),
        ("sku=A cuont=1", "did you mean `count`?"),
        ("A", "write it as NAME=VALUE"),
        ("--args [1]", "--args is not a JSON object"),
    ] {
        hub.run(&format!("call typed {given}")).assert_exit_code(2).assert_stderr_contains(expected);
    }
    hub.run("call tpyed").assert_exit_code(3).assert_stderr_contains("did you mean `typed`?");
    let asked = CommandOutput::at_terminal(hub.command("call typed"), "A1\n")
        .assert_exit_code(0)
        .assert_stderr_contains("sku (The item code):");
    assert_contains(&asked.stdout, "\"sku\":\"A1\"");
}

#[test]
fn a_result_must_match_returns() {
    let returns = "returns = { n = t.integer() },";
    let hub = TestHub::new(&[(
        "tools/a.lua",
        &(tool("right", returns, "{ n = 1 }") + &*tool("wrong", returns, "{ n = 'x' }")),
    )]);
    assert_eq!(hub.ok("call right"), r#"{"n":1}"#);
    hub.run("call wrong").assert_exit_code(1).assert_stderr_contains("does not match `returns`: `n` takes an integer");
}

#[test]
fn the_hub_is_found_upward_and_the_process_environment_wins() {
    let hub =
        TestHub::new(&[(".env", "A=file"), ("tools/deep/a.lua", &tool("a", "uses = { env = { 'A' } },", "ctx.env.A"))]);
    let bare = || hub.program(env!("CARGO_BIN_EXE_hubrun"));
    assert_eq!(CommandOutput::of(bare().args(["call", "a"]).current_dir(hub.path("tools/deep"))).stdout, "file\n");
    let outside = hub.outside.path();
    assert_eq!(
        CommandOutput::of(bare().args(["call", "a"]).current_dir(outside).env("HUBRUN_HUB", &hub.root).env("A", "own"))
            .stdout,
        "own\n"
    );
    CommandOutput::of(bare().arg("tools").current_dir(outside))
        .assert_exit_code(2)
        .assert_stderr_contains("there is no hub.lua");
}

#[test]
fn a_database_from_a_newer_version_is_refused_untouched() {
    let hub = TestHub::new(&[]);
    hub.ok("people");
    hub.database().pragma_update(None, "user_version", 99).unwrap();
    let before = std::fs::read(hub.path(".hubrun/hub.db")).unwrap();
    hub.run("tools").assert_exit_code(2).assert_stderr_contains("from a newer hubrun");
    assert_eq!(std::fs::read(hub.path(".hubrun/hub.db")).unwrap(), before);
}
