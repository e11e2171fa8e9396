//! Python tools on a machine that lacks what they need. `tests/partners/` runs them on the real SDK.

use crate::support::*;

const TOOL: &str = "\"\"\"Stock.\"\"\"\nfrom agents import function_tool\n";

fn hub_with_empty_venv() -> TestHub {
    let hub = TestHub::new(&[("tools_local/stock.py", TOOL), ("agents/buyer/agent.lua", "agent 'buyer' {}")]);
    CommandOutput::of(hub.program("python3").args(["-m", "venv", "--without-pip", ".venv"])).assert_exit_code(0);
    hub
}

#[test]
fn a_hub_without_python_tools_needs_no_python() {
    let hub =
        TestHub::new(&[("tools/a.lua", &tool("a", "", "1")), ("tools_local/_helper.py", "")]).with_env("PATH", "");
    assert_eq!(hub.ok("check"), "ok: 2 files, 0 warnings");
}

#[test]
fn a_missing_interpreter_is_reported_with_the_commands_that_install_it() {
    assert_snapshot!(TestHub::new(&[("tools_local/stock.py", TOOL)]).with_env("PATH", "").run("check"), @r"
    exit code: 1
    --- stdout
    1 error, 0 warnings
    --- stderr
    error: Python tools need `python3`, which is not on PATH
      --> tools_local/stock.py
      help: install it, for example with `sudo apt install python3-venv` or `brew install python`
      help: then run `python3 -m venv .venv && .venv/bin/pip install openai-agents` in the hub's folder
    ");
}

#[test]
fn a_wrong_interpreter_setting_is_reported() {
    let settings = "hub 'desk' { python = { interpreter = 'env/bin/python' } }";
    assert_snapshot!(TestHub::new(&[("tools_local/stock.py", TOOL), ("hub.lua", settings)]).run("check"), @r"
    exit code: 1
    --- stdout
    1 error, 0 warnings
    --- stderr
    error: the Python interpreter `env/bin/python` does not exist
      --> tools_local/stock.py
      help: correct `python.interpreter`, or remove it and run `python3 -m venv .venv && .venv/bin/pip install openai-agents` in the hub's folder
    ");
}

#[test]
fn a_missing_sdk_is_reported_although_the_hub_has_a_folder_of_its_name() {
    assert_snapshot!(hub_with_empty_venv().run("check"), @r"
    exit code: 1
    --- stdout
    1 error, 0 warnings
    --- stderr
    error: ModuleNotFoundError: No module named 'agents'
      --> tools_local/stock.py:2
      help: in the hub's folder, run `uv pip install --python .venv/bin/python openai-agents`
    ");
}

#[test]
fn the_other_tools_work_while_a_python_file_does_not_load() {
    let hub = hub_with_empty_venv();
    hub.write("tools/a.lua", &tool("a", "", "1"));
    assert_eq!(hub.ok("call a"), "1");
}

#[test]
fn python_may_not_be_given_the_hubs_scripts_to_write() {
    let hub = hub_with_empty_venv();
    hub.write("hub.lua", "hub 'desk' { python = { write = { 'tools_local' } } }");
    assert_snapshot!(hub.run("check"), @r"
    exit code: 1
    --- stdout
    1 error, 0 warnings
    --- stderr
    error: `python`: no program may write `tools_local`, because it includes tools_local
      --> tools_local/stock.py
      help: list a separate folder, such as workspace, that contains none of the hub's scripts or secrets
    ");
}

#[test]
fn a_misspelled_python_setting_is_an_error() {
    assert_snapshot!(TestHub::new(&[("hub.lua", "hub 'desk' { python = { netwrok = false } }")]).run("check"), @r#"
    exit code: 1
    --- stdout
    1 error, 0 warnings
    --- stderr
    error: `python` of hub "desk": unknown field `netwrok`, expected one of `interpreter`, `network`, `read`, `write`
      --> hub.lua:1
      help: did you mean `network`?
    "#);
}
