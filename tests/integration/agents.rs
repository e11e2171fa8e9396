//! Agents, on a model that does as the prompt says.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::http::StatusCode;
use axum::response::IntoResponse;

use crate::support::*;

fn hub(model: &MockModel, script: &str) -> TestHub {
    let tools = [
        tool("open", "", "'open to ' .. ctx.caller.name"),
        tool("vault", "restricted = 'finance',", "'gold'"),
        tool("other", "", "'other'"),
    ];
    model.behind(TestHub::new(&[("tools/all.lua", &tools.concat()), ("tools/more.lua", script)]))
}

fn said(hub: &TestHub, flags: &str, prompt: &str) -> String {
    text(&hub.ask(flags, prompt).assert_exit_code(0).json()["text"]).to_owned()
}

#[test]
fn a_model_gets_only_what_the_agent_and_the_asker_may_both_use() {
    let model = MockModel::start();
    let hub = hub(&model, "agent 'clerk' { instructions = 'Be brief.', tools = { 'open', 'vault' } }");
    let answer =
        hub.ask("--agent clerk --as ana", "open({}) & vault({}) & other({}) & made_up({}) & open({oops)").json();
    assert_eq!(model.tools(0), ["open"]);
    assert_eq!(model.requests()[0]["messages"][0]["content"], "Be brief.");
    assert_eq!(column(&answer["calls"], "outcome"), ["ok", "denied", "denied", "denied", "invalid"]);
    assert_eq!(answer["usage"], json!({ "input_tokens": 20, "output_tokens": 4 }));
    assert_contains(&answer["text"], "open to ana");
    assert_contains(&answer["text"], "not valid JSON");
    let (row, asked) = (&hub.json("audit --tool made_up")[0], &hub.json("audit --tool agent__clerk")[0]);
    assert_eq!((&row["agent"], &row["outcome"], &row["parent"]), (&json!("clerk"), &json!("denied"), &asked["id"]));
    assert_eq!(hub.json("audit --tool hubrun:usage")[0]["args"]["input_tokens"], 20);
    hub.ok("grant ana finance");
    assert_eq!(said(&hub, "--agent clerk --as ana", "vault({})"), "got: gold");
}

#[test]
fn the_default_agent_has_what_its_caller_has_less_bash() {
    for settings in ["", "agent = 'main'"] {
        let model = MockModel::start();
        let hub = hub(&model, "agent 'main' {}");
        hub.write("hub.lua", &format!("hub 'desk' {{ {settings} }}"));
        hub.ok("grant local shell");
        let answer = hub.ask("", "open({}) & bash({\"command\":\"true\"})").json();
        assert_eq!(column(&answer["calls"], "outcome"), ["ok", "denied"]);
        assert!(model.tools(0).contains(&"read_file".into()) && !model.tools(0).contains(&"bash".into()));
        hub.run("call agent__main prompt=hi").assert_exit_code(3);
    }
}

#[test]
fn calls_of_one_reply_run_side_by_side() {
    let meet = "(function() ctx.store.add 'n' while ctx.store.get 'n' < 2 do ctx.sleep '10ms' end return 'met' end)()";
    assert_eq!(said(&hub(&MockModel::start(), &tool("meet", "", meet)), "", "meet({}) & meet({})"), "got: met | met");
}

#[test]
fn a_model_sees_errors_as_text_no_secret_and_only_so_much() {
    let tools = [
        tool("fails", "", "error 'out of lamps'"),
        tool("leaks", "uses = { secrets = { 'PIN' } },", "ctx.secrets.PIN"),
        tool("huge", "", "('x'):rep(1000000)"),
        tool("held", "approval = true,", "1"),
    ];
    let model = MockModel::start();
    let hub = hub(&model, &tools.concat()).with_env("PIN", "s3cret-pin");
    let answer = hub.ask("", "fails({}) & leaks({}) & held({}) & huge({})").assert_exit_code(0).json();
    for part in ["out of lamps", "[secret]", "waits for approval", "[cut: 1000000 bytes in all]"] {
        assert_contains(&answer["text"], part);
    }
    assert_eq!(answer["calls"][2]["approval"], hub.json("approvals")[0]["id"]);
    assert!(!json!(model.requests()).to_string().contains("s3cret"));
}

#[test]
fn the_loop_stops_at_max_turns() {
    let model = MockModel::with(|_| "open({})".into());
    hub(&model, "agent 'a' { tools = { 'open' }, max_turns = 3 }")
        .ask("--agent a", "go")
        .assert_exit_code(1)
        .assert_stderr_contains("after 3 turns");
    assert_eq!(model.requests().len(), 3);
}

#[test]
fn a_rate_limit_is_waited_out_and_a_wrong_key_is_named_but_not_shown() {
    let count = Arc::new(AtomicUsize::new(0));
    let mock = MockServer::start(move |request, _| match count.fetch_add(1, Ordering::Relaxed) {
        0 | 1 => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "0")]).into_response(),
        2 => MockModel::stream("fine").into_response(),
        _ => (StatusCode::UNAUTHORIZED, format!("bad {:?}", request.headers["authorization"])).into_response(),
    });
    let hub = TestHub::new(&[]).with_env("OPENAI_BASE_URL", &mock.url).with_env("OPENAI_API_KEY", "sk-made-up-key");
    assert_eq!(said(&hub, "--model openai/m", "hi"), "fine");
    hub.ask("--model openai/m", "hi")
        .assert_exit_code(1)
        .assert_stderr_contains("401")
        .assert_stderr_contains("Bearer [secret]");
}

#[test]
fn with_no_model_or_key_the_message_says_what_to_set() {
    let hub = TestHub::new(&[]);
    hub.ask("", "hi").assert_exit_code(2).assert_stderr_contains("HUBRUN_MODEL");
    hub.ask("--model anthropic/m", "hi").assert_exit_code(2).assert_stderr_contains("ANTHROPIC_API_KEY");
    hub.ask("--model openai/m", "hi").assert_exit_code(2).assert_stderr_contains("OPENAI_API_KEY");
    hub.write("hub.lua", "hub 'desk' { model = 'gpt' }");
    hub.run("check").assert_exit_code(1).assert_stderr_contains("openai/NAME");
    hub.ok("call current_time");
}

#[test]
fn a_delegate_works_under_its_own_list_and_a_team_through_its_lead() {
    let model = MockModel::start();
    let hub = hub(
        &model,
        "agent 'lead' { tools = { 'mail' }, flows = { 'go' } } agent 'clerk' { tools = { 'open' } } agent 'far' { tools = { '*' } }
         team 'ops' { lead = 'lead', members = { 'clerk' }, instructions = 'Work together.' }
         flow 'go' { description = 'd', params = { n = t.integer() }, run = function(args) return args.n + 1 end }",
    );
    let mail = |to: &str| format!("mail({})", json!({ "to": to, "message": "open({})", "args": { "n": 1 } }));
    assert_eq!(said(&hub, "--team ops --as ana", &mail("clerk")), "got: got: open to ana");
    assert_eq!(
        (model.tools(0), model.tools(1)),
        (vec!["agent__clerk".into(), "flow__go".into(), "mail".into()], vec!["agent__lead".into(), "open".into()])
    );
    assert_contains(&model.requests()[0]["messages"][0]["content"], "Work together.");
    assert_eq!(said(&hub, "--team ops", &mail("go")), "got: 2");
    assert_contains(&said(&hub, "--team ops", &mail("far")), "denied");
    assert_contains(&said(&hub, "--agent lead", &mail("clerk")), "denied");
    hub.run("call mail to=clerk message=hi").assert_exit_code(3);
}

#[test]
fn a_loop_among_agents_ends() {
    let model = MockModel::with(|request| match request["messages"].as_array().unwrap().last().unwrap() {
        last if last["role"] == "tool" => text(&last["content"]).into(),
        _ => r#"agent__echo({"prompt":"again"})"#.into(),
    });
    assert_contains(
        &said(&hub(&model, "agent 'echo' { agents = { 'echo' } }"), "--agent echo", "go"),
        "handed on over 4 times",
    );
}

#[test]
fn a_script_gets_a_typed_answer_in_both_languages() {
    let model = MockModel::with(|request| match request["messages"].as_array().unwrap().len() {
        2 => "{\"n\": \"many\"}".into(),
        _ => "Here:\n```json\n{\"n\": 14}\n```".into(),
    });
    let ask = "ctx.ask('clerk', 'How many?', { returns = { n = t.integer() } }).n";
    let hub = hub(
        &model,
        &[
            "agent 'clerk' {}",
            &tool("lua", "uses = { agents = { 'clerk' } },", ask),
            &tool("unlisted", "uses = { tools = { '*' } },", ask),
        ]
        .concat(),
    );
    hub.write("tools/r.rhai", r#"tool("rhai", #{ description: "d", uses: #{ agents: ["clerk"] }, run: |a, ctx| ctx.ask("clerk", "?", #{ returns: #{ n: t::integer() } }).n });"#);
    assert_eq!([hub.ok("call lua"), hub.ok("call rhai")], ["14", "14"]);
    hub.run("call unlisted").assert_exit_code(3).assert_stderr_contains("uses = { agents = { \"clerk\" } }");
}

#[test]
fn chat_remembers_what_was_said() {
    let model = MockModel::with(|request| format!("message {}", request["messages"].as_array().unwrap().len()));
    let ran = CommandOutput::at_terminal(hub(&model, "").command("chat"), "one\ntwo\n/new\nthree\n/exit\n")
        .assert_exit_code(0);
    assert_eq!(ran.stdout, "message 2\nmessage 4\nmessage 2\n");
}

#[test]
fn a_token_talks_only_to_agents_within_its_reach() {
    let hub = hub(
        &MockModel::start(),
        "agent 'a' { tools = { 'vault' } } agent 'b' {} agent 'boss' { restricted = 'finance' } team 't' { lead = 'b' }",
    );
    let server = Server::start(&hub, "");
    for (flags, expected) in [("", "default a b t"), ("--agent a", "a"), ("--team t", "b t")] {
        let token = hub.ok(&format!("token create ana {flags}"));
        assert_eq!(column(&server.get("/v1/models", &token).json()["data"], "id").join(" "), expected);
        for name in ["default", "a", "b", "boss", "t", "nobody"] {
            let body = json!({ "model": name, "messages": [{ "role": "user", "content": "vault({})" }] });
            let answer = server.post("/v1/chat/completions", &token, &body);
            assert_eq!(
                answer.status,
                if expected.split(' ').any(|own| own == name) { 200 } else { 404 },
                "{flags} {name}"
            );
            assert!(!answer.body.contains("gold"));
        }
    }
    assert_eq!(server.get("/v1/models", "").status, 401);
}

#[test]
fn a_markdown_task_is_a_scheduled_flow_that_waits_for_approvals() {
    let hub = hub(
        &MockModel::start(),
        &format!(
            "agent 'night' {{ tools = {{ 'held' }} }} {}",
            tool("held", "approval = { by = 'finance' },", "ctx.caller.name")
        ),
    );
    hub.write("schedule/count.md", "\u{feff}---\r\nSchedule: \"0 7 * * *\"\r\nagent: night\r\n---\r\n\r\nheld({})\r\n");
    assert_eq!(hub.json("schedules")[0]["run_as"], "workflow:md:count");
    let run = hub.run("schedules run count --json").assert_exit_code(4).json();
    hub.write("schedule/count.md", "---\nschedule: 0 7 * * *\nenabled: no\n---\nsomething else ]] \" require");
    hub.ok("grant ben finance");
    hub.approve_all();
    assert_eq!(hub.json(&format!("runs show {}", text(&run["id"])))["value"], "got: workflow:md:count");
    assert_eq!(hub.json("schedules"), json!([]));
    hub.write("schedule/count.md", "---\nagent: night\nschedule: 99 7 * * *\n---\nhi");
    hub.run("check").assert_exit_code(1).assert_stderr_contains("schedule/count.md:3");
}

#[test]
fn evals_pass_fail_and_are_judged() {
    let model = MockModel::with(|request| match request["messages"].as_array().unwrap().last().unwrap() {
        last if request["tools"].is_null() => {
            json!({ "pass": text(&last["content"]).contains("Is polite"), "reason": "rude" }).to_string()
        }
        last if last["role"] == "tool" => text(&last["content"]).into(),
        _ => "open({})".into(),
    });
    let hub = hub(&model, "");
    hub.run("eval").assert_exit_code(2);
    hub.write("evals/good.md", "---\nexpect_tools: [open]\ncontains: OPEN TO ana\nrun_as: ana\ntags: a, b\n---\n## Prompt\nhi\n## Criteria\nIs polite");
    hub.write(
        "evals/bad.md",
        "---\nexpect_tools: other\nforbid_tools: [op*]\nnot_contains: [local]\n---\n# prompt\nhi\n# Criteria\nIs short",
    );
    assert_contains(&hub.ok("eval --tag b"), "1 of 1 passed");
    let failures =
        json!(["other was not called", "open was called", "the answer has \"local\"", "the model judge says: rude"]);
    assert_eq!(hub.run("eval --json").assert_exit_code(1).json()[0]["failures"], failures);
    hub.write("evals/bad.md", "---\nforbid_tool: x\n---\n## Prompt\nhi");
    hub.run("check")
        .assert_exit_code(1)
        .assert_stderr_contains("evals/bad.md:2")
        .assert_stderr_contains("did you mean `forbid_tools`");
}

#[test]
fn a_secret_that_is_streamed_in_pieces_is_masked() {
    let provider = MockServer::start(|_, _| {
        let chunk = |text| format!("data: {}\n\n", json!({ "choices": [{ "delta": { "content": text } }] }));
        let events = ["it is sk-", "very-", "secret, not sk", "-v"].map(chunk).concat() + "data: [DONE]\n\n";
        axum::response::IntoResponse::into_response(([("content-type", "text/event-stream")], events))
    });
    let hub = TestHub::new(&[
        (".env", "KEY=sk-very-secret"),
        ("tools/a.lua", &tool("a", "uses = { secrets = { 'KEY' } },", "1")),
    ]);
    let hub = hub.with_env("OPENAI_BASE_URL", &provider.url).with_env("HUBRUN_MODEL", "openai/mock");
    let (server, token) = (Server::start(&hub, ""), hub.ok("token create ana"));
    let asked = json!({ "model": "default", "stream": true, "messages": [{ "role": "user", "content": "hi" }] });
    let body = server.post("/v1/chat/completions", &token, &asked).body;
    let chunks = body.lines().filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok());
    let said: String =
        chunks.filter_map(|chunk| chunk["choices"][0]["delta"]["content"].as_str().map(String::from)).collect();
    assert_eq!(said, "it is [secret], not sk-v");
}

#[test]
fn a_token_that_is_fixed_to_an_agent_does_not_reach_its_team() {
    let owners = "agent 'desk' {} agent 'hr' {} team 'ops' { lead = 'desk', members = { 'hr' } }";
    let hub = MockModel::start().behind(TestHub::new(&[("tools/owners.lua", owners)]));
    let (server, token) = (Server::start(&hub, ""), hub.ok("token create ana --agent desk"));
    assert_eq!(column(&server.get("/v1/models", &token).json()["data"], "id"), ["desk"]);
    let asked = json!({ "model": "ops", "messages": [{ "role": "user", "content": "hi" }] });
    assert_eq!(server.post("/v1/chat/completions", &token, &asked).status, 404);
}
