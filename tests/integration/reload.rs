//! Hot reload, however a file changes, and the rule that a mistake never widens access.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::*;

fn says(word: &str) -> String {
    tool("x", "", &format!("'{word}'"))
}

/// Waits until the server has seen all that was written before this.
fn catch_up(desk: &Desk, client: &mut Client) {
    let mark = fastrand::u64(..).to_string();
    desk.write("tools/mark.lua", &(tool("mark", "", &format!("'{mark}'")) + "agent 'marker' {}"));
    desk.write("agents/a/mark.lua", &tool("own_mark", "", &format!("'{mark}'")));
    eventually("the mark is live", || client.text("mark") == mark || client.text("own_mark") == mark);
}

#[test]
fn a_new_tool_is_announced_to_clients_of_both_eras() {
    let desk = Desk::new(&[]);
    let clients = [Client::new(&desk, ""), Client::modern(&desk)];
    desk.write("tools/new/folder/x.lua", &says("new"));
    for mut client in clients {
        client.notice("notifications/tools/list_changed");
        assert_eq!(client.names(), ["x"]);
    }
}

#[test]
fn every_way_of_saving_goes_live() {
    let desk = Desk::new(&[("tools/x.lua", &says("first"))]);
    let mut client = Client::new(&desk, "");
    desk.write("tools/x.lua", &says("in place"));
    client.until("x", "in place");

    desk.write("tools/.x.tmp", &says("renamed over"));
    fs::rename(desk.path("tools/.x.tmp"), desk.path("tools/x.lua")).unwrap();
    client.until("x", "renamed over");

    desk.write("../elsewhere/x.lua", &says("linked"));
    fs::remove_file(desk.path("tools/x.lua"))
        .and_then(|()| symlink("../../elsewhere/x.lua", desk.path("tools/x.lua")))
        .unwrap();
    client.until("x", "linked");
    desk.write("../elsewhere/x.lua", &says("through the link"));
    client.until("x", "through the link");

    fs::remove_dir_all(desk.path("tools")).unwrap();
    client.until("x", "there is no tool");
}

#[test]
fn a_folder_that_git_replaces_goes_live_and_stays_watched() {
    let desk = Desk::new(&[("tools/a/x.lua", &says("one"))]);
    let git = |line: &str| {
        Ran::of(desk.program("git").args(["-c", "user.name=T", "-c", "user.email=t@example.com"]).args(line.split(' ')))
            .exits(0)
    };
    _ = ["init -q", "add .", "commit -qm one", "tag one", "rm -qr tools"].map(git);
    desk.write("tools/b/x.lua", &says("two"));
    _ = ["add .", "commit -qm two"].map(git);
    let mut client = Client::new(&desk, "");
    git("checkout -q one");
    client.until("x", "one");
    desk.write("tools/a/x.lua", &says("three"));
    client.until("x", "three");
}

#[test]
fn modules_files_and_variables_reload_and_nothing_else_is_loaded_again() {
    let x = "local note = file 'note.md'\n".to_owned()
        + &*tool("x", "uses = { env = { 'A' } },", "require 'm' .. note .. ctx.env.A");
    let desk = Desk::new(&[
        ("tools/x.lua", &x),
        ("lib/m.lua", "return 'm1'"),
        ("tools/note.md", "n1"),
        (".env", "A=a1"),
        ("tools/y.lua", "print 'y loads'"),
    ]);
    let mut client = Client::new(&desk, "");
    desk.write("lib/m.lua", "return 'm2'");
    client.until("x", "m2n1a1");
    desk.write("tools/note.md", "n2");
    client.until("x", "m2n2a1");
    assert_eq!(client.process.log().matches("y loads").count(), 1);
    desk.write(".env", "A=a2");
    client.until("x", "m2n2a2");

    ["lib/m.lua", "tools/note.md", ".env"].iter().for_each(|path| desk.write(path, ""));
    catch_up(&desk, &mut client);
    assert_eq!(client.text("x"), "m2n2a2");
}

#[test]
fn a_broken_file_keeps_its_last_good_version_and_holds_no_other_edit_back() {
    let notify = tool(
        "tell",
        "params = { event = t.string(), text = t.string(), id = t.string() },",
        "ctx.log(args.event .. ' ' .. args.id)",
    );
    let desk = Desk::new(&[
        ("hub.lua", &("hub 'desk' { notify = 'tell' }".to_owned() + &*notify)),
        ("tools/x.lua", &says("good")),
    ]);
    let mut client = Client::new(&desk, "");
    desk.write("tools/x.lua", "tool 'x' {{");
    client.process.logs("error: tools/x.lua does not load");
    client.process.logs("tell: reload_failed tools/x.lua");
    catch_up(&desk, &mut client);
    assert_eq!(client.text("x"), "good");
    desk.write("tools/x.lua", &says("mended"));
    client.until("x", "mended");
}

#[test]
fn access_never_widens_while_a_file_is_truncated_or_away_for_a_moment() {
    let narrow = wrapper("x", "", "'narrow'");
    let desk =
        Desk::new(&[("tools/x.lua", &(says("wide") + "agent 'a' { tools = { 'x' } }")), ("agents/a/x.lua", &narrow)]);
    let mut client = Client::new(&desk, "--agent a");
    desk.write("agents/a/x.lua", "");
    client.process.logs("has become empty");
    assert_eq!(client.text("x"), "narrow");
    desk.write("agents/a/x.lua", &narrow);
    client.process.logs("every file loads again");

    // The override moves to a file that does not load: its old home must stay until the new one does.
    desk.write("agents/a/moved.lua", "override 'x' {{");
    client.process.logs("agents/a/moved.lua does not load");
    fs::remove_file(desk.path("agents/a/x.lua")).unwrap();
    client.process.logs("takes an override or a guard away");
    catch_up(&desk, &mut client);
    assert_eq!(client.text("x"), "narrow");
    desk.write("agents/a/moved.lua", &wrapper("x", "", "'moved ' .. base()"));
    client.until("x", "moved wide");

    fs::remove_file(desk.path("agents/a/moved.lua")).unwrap();
    eventually("the deletion counts", || client.text("x") == "wide");
}

#[test]
fn a_call_under_way_finishes_on_the_old_version() {
    let waits = "tool 'slow' { description = 'd', uses = { tools = { 'x' }, read = { '.' } }, run = function(_, ctx)
      ctx.log 'waiting' while not pcall(ctx.files.read, 'go') do ctx.sleep '10ms' end return ctx.tools.x() end }";
    let desk = Desk::new(&[("tools/x.lua", &says("old")), ("tools/slow.lua", waits)]);
    let mut client = Client::new(&desk, "");
    let slow = client.send("tools/call", json!({ "name": "slow" }));
    client.process.logs("waiting");
    desk.write("tools/x.lua", &says("new"));
    client.until("x", "new");
    desk.write("go", "");
    assert_eq!(Client::text_of(&client.answer(slow)), "old");
}

#[test]
fn after_any_series_of_edits_that_loads_the_hub_equals_a_fresh_start() {
    let (desk, mut random) = (Desk::new(&[("lib/m.lua", "return 'm'")]), fastrand::Rng::with_seed(7));
    let mut client = Client::new(&desk, "--as ana");
    let paths = ["tools/a.lua", "tools/b.lua", "tools/deep/c.lua", "restricted/p.lua"];
    for round in 0..4 {
        for edit in 0..12 {
            let (path, name) = (random.choice(paths).unwrap(), random.choice(["x", "y", "z"]).unwrap());
            let value = format!("require 'm' .. '{round}.{edit}'");
            match random.u8(0..6) {
                0 => _ = fs::remove_file(desk.path(path)),
                1 => desk.write(path, "broken {{"),
                2 => desk.write(path, &wrapper(name, "", &format!("base() .. {value}"))),
                3 => desk.write("lib/m.lua", &format!("return 'm{edit}'")),
                _ => desk.write(path, &tool(name, "", &value)),
            }
            std::thread::sleep(std::time::Duration::from_millis(random.u64(0..40)));
        }
        paths
            .iter()
            .filter(|path| desk.read(path).starts_with("broken"))
            .for_each(|path| desk.write(path, "-- nothing"));
        let view = |client: &mut Client| (client.names(), ["x", "y", "z"].map(|name| client.text(name)));
        let fresh = view(&mut Client::new(&desk, "--as ana"));
        eventually("the two agree", || view(&mut client) == fresh);
    }
}

/// As Kubernetes updates a ConfigMap: each file is a link through `..data`, which is turned in one step.
#[test]
fn a_guard_that_every_version_has_always_holds() {
    const FILES: usize = 60;
    let desk = Desk::new(&[("tools/secret.lua", &tool("secret", "", "'open'"))]);
    let put = |version: u64| {
        let guarded = fastrand::Rng::with_seed(version).choice([0, FILES / 2, FILES - 1]).unwrap();
        for file in 0..FILES {
            let guard = if file == guarded { "override 'secret' { restricted = 'x' }" } else { "" };
            desk.write(
                &format!("tools/..{version}/{file:02}.lua"),
                &(tool(&format!("t{file}"), "", &version.to_string()) + guard),
            );
        }
        symlink(format!("..{version}"), desk.path("tools/..next")).unwrap();
        fs::rename(desk.path("tools/..next"), desk.path("tools/..data")).unwrap();
    };
    put(0);
    (0..FILES)
        .for_each(|file| symlink(format!("..data/{file:02}.lua"), desk.path(&format!("tools/{file:02}.lua"))).unwrap());
    let (mut client, mut random) = (Client::new(&desk, "--as ana"), fastrand::Rng::with_seed(7));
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
    let desk = Desk::new(&[("tools/x.lua", &says("old"))]);
    let mut client = Client::new(&desk, "");
    let began = std::time::Instant::now();
    fs::rename(desk.path("tools/x.lua"), desk.path("tools/x.lua~")).unwrap();
    eventually("it counts as deleted", || client.text("x") != "old");
    assert!(began.elapsed().as_millis() >= 300);
}

#[test]
fn a_link_to_the_hub_is_followed_when_it_is_turned() {
    let mut desk = Desk::new(&[
        ("tools/x.lua", &says("one")),
        ("../two/hub.lua", "hub 'desk'"),
        ("../two/tools/x.lua", &says("two")),
    ]);
    let [current, next] = ["current", "next"].map(|name| desk.outside.path().join(name));
    symlink("desk", &current).unwrap();
    desk.root = current.clone();
    let mut client = Client::new(&desk, "");
    assert_eq!(client.text("x"), "one");
    symlink("two", &next).and_then(|()| fs::rename(next, current)).unwrap();
    client.until("x", "two");
    desk.write("tools/x.lua", &says("edited"));
    client.until("x", "edited");
    assert_eq!(column(&desk.json("audit --limit 1"), "tool"), ["x"], "commands see the server's state");
}
