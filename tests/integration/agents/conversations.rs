//! Stored conversations.

use std::process::Stdio;

use rustix::process::Signal;

use super::{answer, hub, messages};
use crate::support::*;

const CLERK: &str = "agent 'clerk' { instructions = 'Be the clerk.', tools = { 'open' } }";

/// Each message of a request after its instructions, as `ROLE: TEXT`.
fn history(request: &Value) -> Vec<String> {
    messages(request)[1..]
        .iter()
        .map(|message| format!("{}: {}", text(&message["role"]), text(&message["content"])))
        .collect()
}

fn last_history(model: &MockModel) -> Vec<String> {
    history(model.requests().last().unwrap())
}

#[test]
fn a_later_command_has_the_calls_and_the_agent_of_an_earlier_one() {
    let model = MockModel::start();
    let hub = hub(&model, CLERK);
    answer(&hub, "--conversation c --agent clerk", "open({})");
    CommandOutput::at_terminal(hub.command("chat --conversation c"), "again\n/exit\n")
        .assert_stderr_contains("> open({})");
    let expected =
        ["user: open({})", "assistant: ", "tool: open to local", "assistant: got: open to local", "user: again"];
    assert_eq!(last_history(&model), expected);
    assert_eq!(messages(&model.requests()[2])[0]["content"], "Be the clerk.");
    assert_snapshot!(hub.ok("conversations show c"), @r"
    > open({})
    · open {}
      open to local
    got: open to local
    > again
    again
    ");
    let call = json!({ "tool": "open", "args": {}, "outcome": "ok", "result": "open to local" });
    assert_eq!(hub.json("conversations show c")["messages"][1]["calls"], json!([call]));
}

#[test]
fn a_new_conversation_in_chat_keeps_the_agent_and_the_stored_messages() {
    let model = MockModel::start();
    let hub = hub(&model, CLERK);
    answer(&hub, "--conversation c --agent clerk", "first");
    CommandOutput::at_terminal(hub.command("chat --conversation c"), "/new\nsecond\n/exit\n");
    assert_eq!(last_history(&model), ["user: second"]);
    assert_eq!(model.tools(1), ["open"]);
    assert_eq!(column(&hub.json("conversations show c")["messages"], "text"), ["first", "first"]);
}

#[test]
fn nobody_reads_continues_or_deletes_anothers_conversation() {
    let model = MockModel::start();
    let hub = hub(&model, CLERK);
    answer(&hub, "--conversation c --as ana", "about my salary");
    hub.ok("grant ben admin");
    assert_eq!(hub.json("conversations --as ben"), json!([]));
    for action in ["show", "delete"] {
        hub.run(&format!("conversations {action} c --as ben")).assert_exit_code(2);
    }
    let server = Server::start(&hub, "");
    let ben = server.sign_in(&hub, "ben");
    for page in [ben.get("/chat"), ben.get("/chat?conversation=c"), ben.post("/chat/delete", "conversation=c")] {
        assert!(!page.body.contains("salary"));
    }
    ben.post("/chat", "conversation=c&prompt=hi");
    assert_eq!(last_history(&model), ["user: hi"]);
    assert_eq!(column(&hub.json("conversations --as ana"), "title"), ["about my salary"]);
}

#[test]
fn the_console_and_the_command_line_share_a_conversation() {
    let model = MockModel::start();
    let hub = hub(&model, CLERK);
    answer(&hub, "--conversation c --as ana", "<b>first</b>");
    let server = Server::start(&hub, "");
    let ana = server.sign_in(&hub, "ana");
    assert_contains(&ana.get("/chat").body, "/chat?conversation=c");
    assert_contains(&ana.get("/chat?conversation=c").body, "<p class=\"said\">&lt;b&gt;first");
    ana.post("/chat", "conversation=c&prompt=second");
    assert_eq!(last_history(&model), ["user: <b>first</b>", "assistant: <b>first</b>", "user: second"]);
    assert_contains(&ana.post("/chat/delete", "conversation=c").body, "The conversation is deleted.");
    assert_eq!(hub.json("conversations --as ana"), json!([]));
}

#[test]
fn an_untrusted_surface_does_not_get_what_a_permission_showed_elsewhere() {
    let model = MockModel::start();
    let hub = hub(&model, CLERK);
    hub.write("hub.lua", "hub 'desk' { restricted_surfaces = { 'cli' } }");
    hub.ok("grant ana finance");
    let server = Server::start(&hub, "");
    let ana = server.sign_in(&hub, "ana");
    ana.post("/chat", "conversation=c&prompt=hi");
    assert_eq!(ana.get("/chat?conversation=c").status, 200);
    assert_eq!(answer(&hub, "--conversation c --as ana", "vault({})"), "got: gold");
    assert_eq!(ana.get("/chat?conversation=c").status, 403);
    assert_contains(&ana.post("/chat", "conversation=c&prompt=hi").body, "another surface");
    assert_eq!(ana.post("/chat/delete", "conversation=c").status, 403);
    assert_eq!(column(&hub.json("conversations --as ana"), "name"), ["c"]);
}

#[test]
fn secrets_are_not_stored_but_the_model_gets_its_own_words_back() {
    let model = MockModel::start();
    let params =
        "params = { password = t.string():secret(), pin = t.string():secret() }, uses = { secrets = { 'KEY' } },";
    let hub = hub(&model, &tool("sign_in", params, "ctx.secrets.KEY .. ' ' .. args.password"))
        .with_env("KEY", "the-hubs-key");
    answer(&hub, "--conversation c", r#"sign_in({"password":"correct-horse","pin":"007"})"#);
    answer(&hub, "--conversation c", "is it the-hubs-key?");
    let sent = model.requests().last().unwrap().to_string();
    assert!(sent.contains("correct-horse") && !sent.contains("the-hubs-key"), "{sent}");
    let call = &hub.json("conversations show c")["messages"][1]["calls"][0];
    assert_eq!(call["args"], json!({ "password": "[secret]", "pin": "[secret]" }));
    let stored = hub.stored_text();
    assert!(!stored.contains("correct-horse") && !stored.contains("the-hubs-key"));
}

#[test]
fn a_value_is_masked_in_earlier_turns_once_it_is_used_as_a_secret() {
    let hub = hub(&MockModel::start(), &tool("sign_in", "params = { password = t.string():secret() },", "1"));
    answer(&hub, "--conversation c", "my password is correct-horse");
    answer(&hub, "--conversation c", r#"sign_in({"password":"correct-horse"})"#);
    answer(&hub, "--conversation c", r#"open({"note":"correct\u002dhorse"})"#);
    assert!(!hub.ok("conversations show c --json").contains("correct-horse"));
}

#[test]
fn a_stopped_turn_keeps_what_finished_and_says_what_did_not() {
    for signal in [Signal::INT, Signal::KILL] {
        let model = MockModel::start();
        let hub = hub(&model, &tool("slow", "", "ctx.sleep(20)"));
        let mut asking =
            Process::start(hub.command("ask --conversation c").arg("open({}) & slow({})").stdout(Stdio::null()));
        eventually("one call has finished", || hub.run("conversations show c").stdout.contains("open to local"));
        asking.signal(signal);
        asking.wait();
        answer(&hub, "--conversation c", "well?");
        let history = last_history(&model);
        assert_eq!(history[2], "tool: open to local");
        assert_eq!(history[3], "tool: unknown: the call was interrupted, and may or may not have taken effect");
        assert!(history[4].starts_with("assistant: [No answer: "), "{history:?}");
        assert_eq!(history[5], "user: well?");
    }
}

#[test]
fn turns_from_several_processes_run_one_at_a_time() {
    let model = MockModel::start();
    let hub = hub(&model, &tool("slow", "", "ctx.sleep(0.1)"));
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| answer(&hub, "--conversation c", "slow({})"));
        }
    });
    let lengths: Vec<_> = model.requests().iter().map(|request| history(request).len()).collect();
    assert_eq!(lengths, [1, 3, 5, 7, 9, 11]);
}

#[test]
fn a_name_is_text_on_one_line() {
    let hub = hub(&MockModel::start(), CLERK);
    for name in [" ", "a\nb", &"x".repeat(201)] {
        CommandOutput::of(hub.command("ask hi --conversation").arg(name)).assert_exit_code(2);
    }
    answer(&hub, "--conversation ../Größe'%", "hi");
    assert_eq!(column(&hub.json("conversations"), "name"), ["../Größe'%"]);
}

#[test]
fn a_backup_has_the_conversations() {
    let model = MockModel::start();
    let hub = hub(&model, CLERK);
    answer(&hub, "--conversation c", "first");
    hub.ok("backup ../saved.db");
    hub.ok("conversations delete c");
    hub.ok("restore ../saved.db");
    answer(&hub, "--conversation c", "second");
    assert_eq!(last_history(&model), ["user: first", "assistant: first", "user: second"]);
}

#[test]
fn a_deleted_conversation_is_gone_from_the_file() {
    let _sqlite = sqlite_only();
    let hub = hub(&MockModel::start(), &tool("diary", "", "('a private matter '):rep(1000)"));
    answer(&hub, "--conversation c", "diary({})");
    hub.ok("conversations delete c");
    assert!(!String::from_utf8_lossy(&std::fs::read(hub.path(".hubrun/hub.db")).unwrap()).contains("private matter"));
}
