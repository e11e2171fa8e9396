"""A new user's first steps, with a real editor's checker and real clients."""

import json
import subprocess
import urllib.request

import pytest
from conftest import HUBRUN, free_port

MISTAKES = """tool "wrong" { description = "d", run = function(_, ctx)
  ctx.tools.greet { name = "Ada" }
  ctx.http.get "https://a.example"
  ctx.tools.greet { name = 1 }
  ctx.http.gte "https://a.example"
end }"""


def run(*command, check=True):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=120, check=check).stdout


@pytest.fixture
def hub(tmp_path, monkeypatch):
    (tmp_path / "home/.codex").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    run(HUBRUN, "init", tmp_path / "my shop")
    monkeypatch.chdir(tmp_path / "my shop")
    return tmp_path / "my shop"


def test_a_new_hub_serves_and_runs_a_flow(hub, desk):
    port, token = free_port(), run(HUBRUN, "token", "create", "ana").strip()
    desk.start([HUBRUN, "serve", "--port", str(port)], port)
    headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}
    request = urllib.request.Request(f"http://127.0.0.1:{port}/api/flows/welcome", b"{}", headers)
    assert json.load(urllib.request.urlopen(request))["value"] == "Hello, world!"
    assert run(HUBRUN, "flow", "welcome", "name=Ada") == "Hello, Ada!\n"


def test_an_editor_knows_the_host_and_the_hubs_tools(hub, tmp_path):
    (hub / "tools/wrong.lua").write_text(MISTAKES)
    report = tmp_path / "report.json"
    places = [f"--logpath={tmp_path}", f"--metapath={tmp_path}/meta", f"--check_out_path={report}"]
    run("lua-language-server", f"--check={hub}", "--check_format=json", *places, check=False)
    found = {
        (file.rpartition("/")[2], problem["range"]["start"]["line"] + 1)
        for file, problems in json.loads(report.read_text()).items()
        for problem in problems
    }
    assert found == {("wrong.lua", 4), ("wrong.lua", 5)}


def test_claude_code_starts_the_hub_from_its_configuration(hub):
    server = json.loads(run(HUBRUN, "client", "claude-code"))["mcpServers"]["my-shop"]
    run("claude", "mcp", "add-json", "my-shop", json.dumps(server))
    assert "Connected" in run("claude", "mcp", "list")


def test_codex_reads_its_configuration(hub, tmp_path):
    (tmp_path / "home/.codex/config.toml").write_text(run(HUBRUN, "client", "codex"))
    [server] = json.loads(run("codex", "mcp", "list", "--json"))
    assert server["transport"]["args"] == ["--hub", str(hub), "mcp", "--as", "codex"]
