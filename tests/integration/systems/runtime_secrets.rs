//! `ctx.secret`.

use super::*;

const SECRET: &str = "pin-4711-0815";
/// The secret is put together, so that the stored script does not contain it.
const MAKE_SECRET: &str = "('pin-4711' .. '-0815')";

fn assert_nowhere(hub: &TestHub, outputs: &[CommandOutput]) {
    let audit = hub.run("audit --json");
    for output in outputs.iter().chain([&audit]) {
        assert!(!format!("{output:?}").contains(SECRET), "{output:?}");
    }
    for file in files_under(&hub.path(".hubrun")) {
        assert!(!String::from_utf8_lossy(&std::fs::read(&file).unwrap()).contains(SECRET), "{}", file.display());
    }
}

#[test]
fn a_marked_value_is_masked_in_its_call_and_in_a_later_one_that_reads_it_from_the_store() {
    let mark = format!("ctx.store.set('pin', ctx.secret{MAKE_SECRET}) or ctx.tools.echo {{ pin = {MAKE_SECRET} }}");
    let hub = TestHub::new(&[
        ("tools/run.lua", &script("tools = { 'echo' }", &mark)),
        ("tools/echo.lua", &tool("echo", "params = { pin = t.string() },", "ctx.log(args.pin) or args.pin")),
        ("tools/read.lua", &tool("read", "", "{ ctx.store.get 'pin', #ctx.store.get 'pin' }")),
    ]);
    let outputs = [hub.run("call run --json"), hub.run("call read --json")];
    assert_eq!(outputs[0].json()["value"], "[secret]");
    assert_eq!(outputs[1].json()["value"], json!(["[secret]", SECRET.len()]));
    assert_nowhere(&hub, &outputs);
}

#[test]
fn a_run_remembers_a_secret_that_its_step_did_not_return() {
    for ending in ["return 1", "error 'failed'"] {
        let flow = format!(
            "flow 'f' {{ description = 'd', run = function(_, job)
               pcall(job.step, 'mark', function(ctx) ctx.secret{MAKE_SECRET} {ending} end)
               job.approve 'go'
               return job.step('show', function() return {MAKE_SECRET} end)
             end }}"
        );
        let hub = TestHub::new(&[("flows/f.lua", &flow)]);
        let started = hub.run("flow f");
        let approved = hub.run(&format!("approve {}", text(&hub.json("approvals")[0]["id"])));
        assert_eq!(hub.json("runs")[0]["value"], "[secret]");
        assert_nowhere(&hub, &[started, approved]);
    }
}
