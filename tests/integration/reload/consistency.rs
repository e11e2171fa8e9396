//! A call sees one whole version of the hub, however edits and calls interleave.

use std::fs;
use std::os::unix::fs::symlink;
use std::thread;
use std::time::Duration;

use super::{wait_for_result, x_returning};
use crate::support::*;

const EDITED_FILES: [&str; 4] = ["tools/a.lua", "tools/b.lua", "tools/deep/c.lua", "restricted/p.lua"];
const EDITED_TOOLS: [&str; 3] = ["x", "y", "z"];
const CONFIG_MAP_FILES: usize = 60;

fn make_random_edit(hub: &TestHub, random: &mut fastrand::Rng, round: u32, edit: u32) {
    let path = random.choice(EDITED_FILES).unwrap();
    let name = random.choice(EDITED_TOOLS).unwrap();
    let value = format!("require 'm' .. '{round}.{edit}'");
    match random.u8(0..6) {
        // The file may not exist.
        0 => _ = fs::remove_file(hub.path(path)),
        1 => hub.write(path, "broken {{"),
        2 => hub.write(path, &override_tool(name, "", &format!("base() .. {value}"))),
        3 => hub.write("lib/m.lua", &format!("return 'm{edit}'")),
        _ => hub.write(path, &tool(name, "", &value)),
    }
}

fn tools_and_results(client: &mut McpClient) -> (Vec<String>, [String; 3]) {
    (client.names(), EDITED_TOOLS.map(|name| client.text(name)))
}

/// Updates `tools/` as Kubernetes updates a ConfigMap: each file is a link through `..data`, which is replaced
/// atomically. Each file's tool returns `version`, and one of the files restricts the tool `secret`.
fn publish_config_map(hub: &TestHub, version: u64) {
    let candidates = [0, CONFIG_MAP_FILES / 2, CONFIG_MAP_FILES - 1];
    let file_with_guard = fastrand::Rng::with_seed(version).choice(candidates).unwrap();
    for file in 0..CONFIG_MAP_FILES {
        let mut source = tool(&format!("t{file}"), "", &version.to_string());
        if file == file_with_guard {
            source += "override 'secret' { restricted = 'x' }";
        }
        hub.write(&format!("tools/..{version}/{file:02}.lua"), &source);
    }
    symlink(format!("..{version}"), hub.path("tools/..next")).unwrap();
    fs::rename(hub.path("tools/..next"), hub.path("tools/..data")).unwrap();
}

fn loaded_version(client: &mut McpClient, file: usize) -> u64 {
    client.text(&format!("t{file}")).parse().unwrap()
}

#[test]
fn a_running_call_finishes_on_the_version_that_it_started_with() {
    let slow = r#"tool "slow" { description = "d", uses = { tools = { "x" }, read = { "." } }, run = function(_, ctx)
      ctx.log "waiting"
      while not pcall(ctx.files.read, "go") do ctx.sleep "10ms" end
      return ctx.tools.x()
    end }"#;
    let hub = TestHub::new(&[("tools/x.lua", &x_returning("old")), ("tools/slow.lua", slow)]);
    let mut client = McpClient::new(&hub, "");
    let slow_call = client.send("tools/call", json!({ "name": "slow" }));
    client.process.wait_for_log("waiting");

    hub.write("tools/x.lua", &x_returning("new"));
    wait_for_result(&mut client, "x", "new");
    hub.write("go", "");
    assert_eq!(McpClient::text_of(&client.answer(slow_call)), "old");
}

#[test]
fn after_random_edits_a_reloaded_hub_equals_a_freshly_started_one() {
    let hub = TestHub::new(&[("lib/m.lua", "return 'm'")]);
    let mut client = McpClient::new(&hub, "--as ana");
    let mut random = fastrand::Rng::with_seed(7);
    for round in 0..4 {
        for edit in 0..12 {
            make_random_edit(&hub, &mut random, round, edit);
            thread::sleep(Duration::from_millis(random.u64(0..40)));
        }
        // A new server does not start while a file is broken.
        for path in EDITED_FILES {
            if hub.read(path).starts_with("broken") {
                hub.write(path, "-- nothing");
            }
        }
        let fresh = tools_and_results(&mut McpClient::new(&hub, "--as ana"));
        eventually("the two servers agree", || tools_and_results(&mut client) == fresh);
    }
}

#[test]
fn files_that_are_replaced_together_are_never_loaded_as_a_mix_of_versions() {
    let hub = TestHub::new(&[("tools/secret.lua", &tool("secret", "", "'open'"))]);
    publish_config_map(&hub, 0);
    for file in 0..CONFIG_MAP_FILES {
        symlink(format!("..data/{file:02}.lua"), hub.path(&format!("tools/{file:02}.lua"))).unwrap();
    }
    let mut client = McpClient::new(&hub, "--as ana");
    thread::scope(|scope| {
        let publisher = scope.spawn(|| {
            let mut random = fastrand::Rng::with_seed(7);
            for version in 1..=60 {
                publish_config_map(&hub, version);
                thread::sleep(Duration::from_millis(random.u64(..90)));
            }
        });
        while !publisher.is_finished() {
            // The guard moves between files, so a mix of two versions could lack it.
            assert_ne!(client.text("secret"), "open");
            let first = loaded_version(&mut client, 0);
            let last = loaded_version(&mut client, CONFIG_MAP_FILES - 1);
            assert!(first <= last, "the first file is at version {first}, and the last at {last}");
        }
    });
    wait_for_result(&mut client, "t0", "60");
}
