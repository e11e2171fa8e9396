//! Slips in Markdown files, none of which may widen access or let a check pass unnoticed.

use crate::support::*;

#[test]
fn a_slip_in_the_default_agents_file_never_gives_it_every_tool() {
    let with = |text: &str| TestHub::new(&[("AGENTS.md", text)]);
    for (head, tools) in
        [("tools:", 0), ("tools:\n# - Read", 0), ("allowed-tools: Read", 1), ("allowedTools: [Read]", 1)]
    {
        let listed = with(&format!("---\n{head}\ndescription: Clerk: brief\n---\nHi")).json("tools --agent default");
        assert_eq!(listed.as_array().unwrap().len(), tools, "{head}");
    }
    for text in ["# Clerk\n\n---\ntools: [Read]\n---\nHi", "--\nrestricted: finance\n---\nHi"] {
        with(text).run("tools").assert_exit_code(2).assert_stderr_contains("does not begin with `---`");
    }
    with("---\ndisallowedTools: [Read]\n---\nHi")
        .run("tools")
        .assert_exit_code(2)
        .assert_stderr_contains("cannot be excluded");
    with("# Notes\n\n---\n\nRemember: be brief.").ok("check");
}

#[test]
fn a_slip_in_a_task_or_an_eval_fails_check() {
    let slips = [
        ("schedule/a.md", "---\nschedule: '0 7 * * *'\nagent: [nope]\n---\nHi", "takes one value"),
        ("evals/a.md", "---\nforbid_tools: card; curent_time\n---\n## Prompt\nHi", "`current_time`"),
        ("evals/a.md", "---\nagent: nope\n---\n## Prompt\nHi", "no agent \"nope\""),
        ("evals/a.md", "---\ncontains: [1.50]\n---\n## Prompt\nHi", "in quotes"),
        ("evals/a.md", "# A\n---\ncontains: a\n---\n## Prompt\nHi", "does not begin with `---`"),
        ("evals/a.md", "## Prompt\nHi\n## Critera\nShort.", "`Criteria`"),
    ];
    for (path, text, told) in slips {
        TestHub::new(&[(path, text)]).run("check").assert_exit_code(1).assert_stderr_contains(told);
    }
}

#[test]
fn an_eval_is_read_as_its_author_meant_it() {
    let model = MockModel::start();
    let case = "---\ncontains: [1.5]\nnot_contains:\n  - Error: denied\n---\n## Prompt\n#42 costs 1.5. Error: denied\n ### Criteria\nShort.";
    let hub = model.behind(TestHub::new(&[("evals/a.md", case)]));
    assert_eq!(hub.json("eval")[0]["failures"][0], "the answer has \"Error: denied\"");
    assert_eq!(model.requests()[0]["messages"][1]["content"], "#42 costs 1.5. Error: denied");
    hub.run("eval a b").assert_exit_code(2).assert_stderr_contains("no eval \"b\"");
}
