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
    let files = [("flows/triage/flow.json", "{}"), ("workflows/digest/main.py", ""), ("workflows/sync.py", "")];
    assert_snapshot!(warnings(&files), @"");
}

#[test]
fn folders_with_nearly_the_right_name() {
    let files = [("agent/a.md", ""), ("Skills/a.md", ""), ("local-tools/a.py", ""), ("schedules/a.md", "")];
    assert_snapshot!(warnings(&files), @"");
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
    ]), @"");
}

#[test]
fn a_python_file_with_no_tool_is_named_and_not_run() {
    assert_snapshot!(warnings(&[("tools_local/stock.py", "raise SystemExit  # add @function_tool")]), @"");
}

#[test]
fn a_skill_whose_front_matter_is_broken() {
    assert_snapshot!(warnings(&[("skills/refund/SKILL.md", "---\nname: refund\n  extra: [\n- x\n---\nRefund.")]), @"");
}

#[test]
fn the_fields_of_a_hubzoid_task_that_have_no_effect() {
    let task = "---\nschedule: '0 8 * * 1'\nwrite: [output]\npush: true\n---\nReport.";
    assert_snapshot!(warnings(&[("AGENTS.md", "Be brief."), ("schedule/report.md", task)]), @"");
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
