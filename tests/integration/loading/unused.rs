//! `check` names what looks meant for the hub and is not used.

use crate::support::*;

/// Each warning's message and hints, on one line.
fn warnings(files: &[(&str, &str)]) -> String {
    let report = TestHub::new(files).json("check");
    assert_eq!(report["errors"], json!([]));
    let line = |warning: &Value| format!("{} ({})\n", text(&warning["message"]), text(&warning["hints"][0]));
    report["warnings"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn flows_that_hubrun_does_not_run() {
    let settings = "hub 'desk' { python = { read = { 'workflows/digest/lib' } } }";
    let files = [
        ("hub.lua", settings),
        ("flows/triage/flow.json", "{}"),
        ("workflows/digest/main.py", ""),
        ("workflows/sync.py", ""),
    ];
    assert_snapshot!(warnings(&files), @r"
    workflows/digest is not used: hubrun does not run Python workflows (write it as a flow, in flows/digest.lua)
    workflows/sync.py is not used: hubrun does not run Python workflows (write it as a flow, in flows/sync.lua)
    flows/triage/flow.json is not used: hubrun does not run Nebflow's flows (write it as flow.lua, with a `job.step` for each node)
    ");
}

#[test]
fn folders_with_nearly_the_right_name() {
    let files = [("agent/a.md", ""), ("Skills/a.md", ""), ("local-tools/a.py", ""), ("schedules/a.md", "")];
    assert_snapshot!(warnings(&files), @r"
    Skills is not used: the hub reads skills/ (move its files to skills/)
    agent is not used: the hub reads agents/ (move its files to agents/)
    local-tools is not used: the hub reads tools_local/ (move its files to tools_local/)
    schedules is not used: the hub reads schedule/ (move its files to schedule/)
    ");
}

#[test]
fn files_in_the_wrong_place() {
    assert_snapshot!(warnings(&[
        ("stock.lua", ""),
        (".mcp.json", r#"{"mcpServers": {"git": {"command": "uvx"}}}"#),
        ("agents/agent.json", "{}"),
        ("agents/sales/buyer.md", "---\ndescription: Buys.\n---\nBuy."),
        ("connectors/servers.yaml", "git: {}"),
        ("skills/sales/refund/SKILL.md", "Refund."),
        ("tools/stock.py", "@function_tool\ndef stock(): ..."),
        ("tools/price.json", r#"{"inputSchema": {}}"#),
        ("tools_local/stock.lua", ""),
    ]), @r"
    stock.lua is not used: only the hub's own file is loaded from this folder (move it to tools/ or lib/)
    .mcp.json is not used: the hub reads MCP servers from connectors/ (to make its servers connectors, copy it to connectors/.mcp.json)
    agents/agent.json is not used: it is not in an agent's folder (move it to agents/<name>/)
    agents/sales/buyer.md is not used: an agent's file is agents/<name>.md or agents/<name>/AGENTS.md (move it to one of the two)
    connectors/servers.yaml is not used: MCP servers are read from .mcp.json, mcp.json or connectors/config.toml (give it one of those names)
    skills/sales/refund/SKILL.md is not used: a skill is skills/<name>/SKILL.md or skills/<name>.md (move or rename it)
    tools/price.json is not used: an external tool is tools/<name>.json with a `command`, or tools/<name>/tool.json (add the `command` that runs it, or move it)
    tools/stock.py is not used: Python tools are not read from this folder (move it directly into tools_local/, or import its tools in a file there)
    tools_local/stock.lua is not used: only Python files are read from this folder (move it to tools/)
    ");
}

#[test]
fn a_python_file_with_no_tool_is_named_and_not_run() {
    assert_snapshot!(warnings(&[("tools_local/stock.py", "raise SystemExit  # add @function_tool")]), @"tools_local/stock.py is not used: it has no `@function_tool`, and no tool imports it (put the Agents SDK's `@function_tool` above each function that is a tool)");
}

#[test]
fn a_skill_whose_front_matter_is_broken() {
    assert_snapshot!(warnings(&[("skills/refund/SKILL.md", "---\nname: refund\n  extra: [\n- x\n---\nRefund.")]), @"the skill has no name or description: the front matter is not YAML: mapping values are not allowed in this context at line 3 column 8 (put a value that has `*` or `:` in it in quotes)");
}

#[test]
fn the_fields_of_a_skill_that_have_no_effect() {
    let skill =
        "---\ndescription: Deploys.\nlicense: MIT\nallowed-tools: Read\ndisable-model-invocation: true\n---\nGo.";
    assert_snapshot!(warnings(&[("skills/deploy.md", skill)]), @r"
    the skill's `allowed-tools` is not used (a skill is only text here; set this on the agent that loads it)
    the skill's `disable-model-invocation` is not used (models can load every skill; for one that only people start, write a `prompt`)
    ");
}

#[test]
fn the_fields_of_a_hubzoid_task_that_have_no_effect() {
    let task = "---\nschedule: '0 8 * * 1'\nwrite: [output]\npush: true\n---\nReport.";
    assert_snapshot!(warnings(&[("AGENTS.md", "Be brief."), ("schedule/report.md", task)]), @r"
    the task's `write` is not used (for `write_file`, grant `write` to the task's `run_as`, and move the folders to the hub's `files.write`)
    the task's `push` is not used (write a flow that runs git in a step)
    ");
}

#[test]
fn the_hubs_own_data_and_programs_are_not_reported() {
    let files = [
        ("data/flow.json", "{}"),
        (".mcp.json", r#"{"mcpServers": {"desk": {"command": "hubrun"}}}"#),
        ("tools/a.lua", "local _ = file 'agent.json'"),
        ("tools/agent.json", "{}"),
        ("tools/report/tool.json", r#"{"description": "Reports."}"#),
        ("tools/report/flow.json", "{}"),
        ("tools_local/_draft.py", "@function_tool\ndef draft(): ..."),
        ("skills/refund/SKILL.md", "Refund."),
        ("skills/refund/examples/SKILL.md", "An example."),
    ];
    assert_eq!(warnings(&files), "");
}
