//! Hot reload, however a file changes, and the rule that a mistake never widens access.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::*;

fn assert_stderr_contains(word: &str) -> String {
    tool("x", "", &format!("'{word}'"))
}

/// Waits until the server has seen all that was written before this.
fn catch_up(hub: &TestHub, client: &mut McpClient) {
    let mark = fastrand::u64(..).to_string();
    hub.write("tools/mark.lua", &(tool("mark", "", &format!("'{mark}'")) + "agent 'marker' {}"));
    hub.write("agents/a/mark.lua", &tool("own_mark", "", &format!("'{mark}'")));
    eventually("the mark is live", || client.text("mark") == mark || client.text("own_mark") == mark);
}

#[test]
fn a_new_tool_is_announced_to_clients_of_both_eras() {
    let hub = TestHub::new(&[]);
    let clients = [McpClient::new(&hub, ""), McpClient::stateless(&hub)];
    hub.write("tools/new/folder/x.lua", &assert_stderr_contains("new"));
    for mut client in clients {
        client.notification("notifications/tools/list_changed");
        assert_eq!(client.names(), ["x"]);
    }
}

#[test]
fn every_way_of_saving_goes_live() {
    let hub = TestHub::new(&[("tools/x.lua", &assert_stderr_contains("first"))]);
    let mut client = McpClient::new(&hub, "");
    hub.write("tools/x.lua", &assert_stderr_contains("in place"));
    client.until("x", "in place");

    hub.write("tools/.x.tmp", &assert_stderr_contains("renamed over"));
    fs::rename(hub.path("tools/.x.tmp"), hub.path("tools/x.lua")).unwrap();
    client.until("x", "renamed over");

    hub.write("../elsewhere/x.lua", &assert_stderr_contains("linked"));
    fs::remove_file(hub.path("tools/x.lua"))
        .and_then(|()| symlink("../../elsewhere/x.lua", hub.path("tools/x.lua")))
        .unwrap();
    client.until("x", "linked");
    hub.write("../elsewhere/x.lua", &assert_stderr_contains("through the link"));
    client.until("x", "through the link");

    fs::remove_dir_all(hub.path("tools")).unwrap();
    client.until("x", "there is no tool");
}

#[test]
fn a_folder_that_git_replaces_goes_live_and_stays_watched() {
    let hub = TestHub::new(&[("tools/a/x.lua", &assert_stderr_contains("one"))]);
    let git = |line: &str| {
        CommandOutput::of(
            hub.program("git").args(["-c", "user.name=T", "-c", "user.email=t@example.com"]).args(line.split(' ')),
        )
        .assert_exit_code(0)
    };
    _ = ["init -q", "add .", "commit -qm one", "tag one", "rm -qr tools"].map(git);
    hub.write("tools/b/x.lua", &assert_stderr_contains("two"));
    _ = ["add .", "commit -qm two"].map(git);
    let mut client = McpClient::new(&hub, "");
    git("checkout -q one");
    client.until("x", "one");
    hub.write("tools/a/x.lua", &assert_stderr_contains("three"));
    client.until("x", "three");
}

#[test]
fn modules_files_and_variables_reload_and_nothing_else_is_loaded_again() {
    let x = "local note = file 'note.md'\n".to_owned()
        + &*tool("x", "uses = { env = { 'A' } },", "require 'm' .. note .. ctx.env.A");
    let hub = TestHub::new(&[
        ("tools/x.lua", &x),
        ("lib/m.lua", "return 'm1'"),
        ("tools/note.md", "n1"),
        (".env", "A=a1"),
        ("tools/y.lua", "print 'y loads'"),
    ]);
    let mut client = McpClient::new(&hub, "");
    hub.write("lib/m.lua", "return 'm2'");
    client.until("x", "m2n1a1");
    hub.write("tools/note.md", "n2");
    client.until("x", "m2n2a1");
    assert_eq!(client.process.log().matches("y loads").count(), 1);
    hub.write(".env", "A=a2");
    client.until("x", "m2n2a2");

    ["lib/m.lua", "tools/note.md", ".env"].iter().for_each(|path| hub.write(path, ""));
    catch_up(&hub, &mut client);
    assert_eq!(client.text("x"), "m2n2a2");
}

#[test]
fn a_broken_file_keeps_its_last_good_version_and_holds_no_other_edit_back() {
    let notify = tool(
        "tell",
        "params = { event = t.string(), text = t.string(), id = t.string() },",
        "ctx.log(args.event .. ' ' .. args.id)",
    );
    let hub = TestHub::new(&[
        ("hub.lua", &("hub 'desk' { notify = 'tell' }".to_owned() + &*notify)),
        ("tools/x.lua", &assert_stderr_contains("good")),
    ]);
    let mut client = McpClient::new(&hub, "");
    hub.write("tools/x.lua", "tool 'x' {{");
    client.process.wait_for_log("error: tools/x.lua does not load");
    client.process.wait_for_log("tell: reload_failed tools/x.lua");
    catch_up(&hub, &mut client);
    assert_eq!(client.text("x"), "good");
    hub.write("tools/x.lua", &assert_stderr_contains("mended"));
    client.until("x", "mended");
}

#[test]
fn access_never_widens_while_a_file_is_truncated_or_away_for_a_moment() {
    let narrow = override_tool("x", "", "'narrow'");
    let hub = TestHub::new(&[
        ("tools/x.lua", &(assert_stderr_contains("wide") + "agent 'a' { tools = { 'x' } }")),
        ("agents/a/x.lua", &narrow),
    ]);
    let mut client = McpClient::new(&hub, "--agent a");
    hub.write("agents/a/x.lua", "");
    client.process.wait_for_log("has become empty");
    assert_eq!(client.text("x"), "narrow");
    hub.write("agents/a/x.lua", &narrow);
    client.process.wait_for_log("every file loads again");

    // The override moves to a file that does not load: its old home must stay until the new one does.
    hub.write("agents/a/moved.lua", "override 'x' {{");
    client.process.wait_for_log("agents/a/moved.lua does not load");
    fs::remove_file(hub.path("agents/a/x.lua")).unwrap();
    client.process.wait_for_log("takes an override or a guard away");
    catch_up(&hub, &mut client);
    assert_eq!(client.text("x"), "narrow");
    hub.write("agents/a/moved.lua", &override_tool("x", "", "'moved ' .. base()"));
    client.until("x", "moved wide");

    fs::remove_file(hub.path("agents/a/moved.lua")).unwrap();
    eventually("the deletion counts", || client.text("x") == "wide");
}

#[test]
fn a_call_under_way_finishes_on_the_old_version() {
    let waits = "tool 'slow' { description = 'd', uses = { tools = { 'x' }, read = { '.' } }, run = function(_, ctx)
      ctx.log 'waiting' while not pcall(ctx.files.read, 'go') do ctx.sleep '10ms' end return ctx.tools.x() end }";
    let hub = TestHub::new(&[("tools/x.lua", &assert_stderr_contains("old")), ("tools/slow.lua", waits)]);
    let mut client = McpClient::new(&hub, "");
    let slow = client.send("tools/call", json!({ "name": "slow" }));
    client.process.wait_for_log("waiting");
    hub.write("tools/x.lua", &assert_stderr_contains("new"));
    client.until("x", "new");
    hub.write("go", "");
    assert_eq!(McpClient::text_of(&client.answer(slow)), "old");
}

#[test]
fn after_any_series_of_edits_that_loads_the_hub_equals_a_fresh_start() {
    let (hub, mut random) = (TestHub::new(&[("lib/m.lua", "return 'm'")]), fastrand::Rng::with_seed(7));
    let mut client = McpClient::new(&hub, "--as ana");
    let paths = ["tools/a.lua", "tools/b.lua", "tools/deep/c.lua", "restricted/p.lua"];
    for round in 0..4 {
        for edit in 0..12 {
            let (path, name) = (random.choice(paths).unwrap(), random.choice(["x", "y", "z"]).unwrap());
            let value = format!("require 'm' .. '{round}.{edit}'");
            match random.u8(0..6) {
                0 => _ = fs::remove_file(hub.path(path)),
                1 => hub.write(path, "broken {{"),
                2 => hub.write(path, &override_tool(name, "", &format!("base() .. {value}"))),
                3 => hub.write("lib/m.lua", &format!("return 'm{edit}'")),
                _ => hub.write(path, &tool(name, "", &value)),
            }
            std::thread::sleep(std::time::Duration::from_millis(random.u64(0..40)));
        }
        paths.iter().filter(|path| hub.read(path).starts_with("broken")).for_each(|path| hub.write(path, "-- nothing"));
        let view = |client: &mut McpClient| (client.names(), ["x", "y", "z"].map(|name| client.text(name)));
        let fresh = view(&mut McpClient::new(&hub, "--as ana"));
        eventually("the two agree", || view(&mut client) == fresh);
    }
}

/// As Kubernetes updates a ConfigMap: each file is a link through `..data`, which is turned in one step.
#[test]
fn a_guard_that_every_version_has_always_holds() {
    const FILES: usize = 60;
    let hub = TestHub::new(&[("tools/secret.lua", &tool("secret", "", "'open'"))]);
    let put = |version: u64| {
        let guarded = fastrand::Rng::with_seed(version).choice([0, FILES / 2, FILES - 1]).unwrap();
        for file in 0..FILES {
            let guard = if file == guarded { "override 'secret' { restricted = 'x' }" } else { "" };
            hub.write(
                &format!("tools/..{version}/{file:02}.lua"),
                &(tool(&format!("t{file}"), "", &version.to_string()) + guard),
            );
        }
        symlink(format!("..{version}"), hub.path("tools/..next")).unwrap();
        fs::rename(hub.path("tools/..next"), hub.path("tools/..data")).unwrap();
    };
    put(0);
    (0..FILES)
        .for_each(|file| symlink(format!("..data/{file:02}.lua"), hub.path(&format!("tools/{file:02}.lua"))).unwrap());
    let (mut client, mut random) = (McpClient::new(&hub, "--as ana"), fastrand::Rng::with_seed(7));
    std::thread::scope(|scope| {
        let turning = scope.spawn(|| {
            for version in 1..=60 {
                put(version);
                std::thread::sleep(std::time::Duration::from_millis(random.u64(..90)));
            }
        });
        while !turning.is_finished() {
            assert_ne!(client.text("secret"), "open");
            let [first, last] = [0, FILES - 1].map(|file| client.text(&format!("t{file}")).parse::<u64>().unwrap());
            assert!(first <= last, "the first file is at version {first}, and the last at {last}");
        }
    });
    client.until("t0", "60");
}

#[test]
fn a_tool_stays_while_its_editor_has_renamed_it_away() {
    let hub = TestHub::new(&[("tools/x.lua", &assert_stderr_contains("old"))]);
    let mut client = McpClient::new(&hub, "");
    let began = std::time::Instant::now();
    fs::rename(hub.path("tools/x.lua"), hub.path("tools/x.lua~")).unwrap();
    eventually("it counts as deleted", || client.text("x") != "old");
    assert!(began.elapsed().as_millis() >= 300);
}

#[test]
fn a_link_to_the_hub_is_followed_when_it_is_turned() {
    let mut hub = TestHub::new(&[
        ("tools/x.lua", &assert_stderr_contains("one")),
        ("../two/hub.lua", "hub 'desk'"),
        ("../two/tools/x.lua", &assert_stderr_contains("two")),
    ]);
    let [current, next] = ["current", "next"].map(|name| hub.outside.path().join(name));
    symlink("desk", &current).unwrap();
    hub.root = current.clone();
    let mut client = McpClient::new(&hub, "");
    assert_eq!(client.text("x"), "one");
    symlink("two", &next).and_then(|()| fs::rename(next, current)).unwrap();
    client.until("x", "two");
    hub.write("tools/x.lua", &assert_stderr_contains("edited"));
    client.until("x", "edited");
    assert_eq!(column(&hub.json("audit --limit 1"), "tool"), ["x"], "commands see the server's state");
}
