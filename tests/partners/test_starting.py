"""A new user's first steps, with a real editor's checker and real clients."""

import json
import subprocess
import urllib.request
from pathlib import Path

import pytest
from conftest import HUBRUN, free_port

# Lines 4 and 5 have errors.
TOOL_WITH_ERRORS = """tool "wrong" { description = "d", run = function(_, ctx)
  ctx.tools.greet { name = "Ada" }
  ctx.http.get "https://a.example"
  ctx.tools.greet { name = 1 }
  ctx.http.gte "https://a.example"
end }"""


def run(*command, check=True):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=120, check=check).stdout


@pytest.fixture
def new_hub(tmp_path, monkeypatch):
    """The folder that `hubrun init` creates, as the working directory."""
    (tmp_path / "home/.codex").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    folder = tmp_path / "my shop"
    run(HUBRUN, "init", folder)
    monkeypatch.chdir(folder)
    return folder


def test_a_new_hub_runs_its_flow_over_http(new_hub, hub):
    token = run(HUBRUN, "token", "create", "ana").strip()
    port = free_port()
    # This serves the new hub. `hub` only stops the process after the test.
    hub.start([HUBRUN, "serve", "--port", str(port)], port)
    headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}
    request = urllib.request.Request(f"http://127.0.0.1:{port}/api/flows/welcome", b"{}", headers)
    assert json.load(urllib.request.urlopen(request))["value"] == "Hello, world!"


def test_a_new_hub_runs_its_flow_from_the_shell(new_hub):
    assert run(HUBRUN, "flow", "welcome", "name=Ada") == "Hello, Ada!\n"


def test_the_lua_language_server_checks_calls_to_host_functions_and_tools(new_hub, tmp_path):
    (new_hub / "tools/wrong.lua").write_text(TOOL_WITH_ERRORS)
    report = tmp_path / "report.json"
    output_paths = [f"--logpath={tmp_path}", f"--metapath={tmp_path}/meta", f"--check_out_path={report}"]
    run("lua-language-server", f"--check={new_hub}", "--check_format=json", *output_paths, check=False)
    locations = set()
    for uri, problems in json.loads(report.read_text()).items():
        for problem in problems:
            locations.add((Path(uri).name, problem["range"]["start"]["line"] + 1))
    assert locations == {("wrong.lua", 4), ("wrong.lua", 5)}


def test_claude_code_starts_the_hub_from_its_configuration(new_hub):
    server = json.loads(run(HUBRUN, "client", "claude-code"))["mcpServers"]["my-shop"]
    run("claude", "mcp", "add-json", "my-shop", json.dumps(server))
    assert "Connected" in run("claude", "mcp", "list")


def test_codex_reads_its_configuration(new_hub, tmp_path):
    (tmp_path / "home/.codex/config.toml").write_text(run(HUBRUN, "client", "codex"))
    [server] = json.loads(run("codex", "mcp", "list", "--json"))
    assert server["transport"]["args"] == ["--hub", str(new_hub), "mcp", "--as", "codex"]
