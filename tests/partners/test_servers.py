"""Real MCP servers as connectors."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
from conftest import free_port

HERE = Path(__file__).parent


@pytest.mark.parametrize(
    ("transport", "url_path", "extra_fields"),
    [
        ("stdio", None, {}),
        ("sse", "/sse", {"type": "sse"}),
        ("sse", "/sse", {}),
        ("streamableHttp", "/mcp", {"type": "http"}),
        ("streamableHttp", "/mcp", {}),
    ],
)
def test_server_everything_works_on_every_transport(hub, transport, url_path, extra_fields):
    if transport == "stdio":
        hub.write_connectors(all={"command": "mcp-server-everything", "args": [transport]})
    else:
        port = free_port()
        command = ["node", "--import", HERE / "loopback.mjs", shutil.which("mcp-server-everything"), transport]
        hub.start(command, port, env=os.environ | {"PORT": str(port)}, stdout=subprocess.DEVNULL)
        hub.write_connectors(all={"url": f"http://127.0.0.1:{port}{url_path}", **extra_fields})

    assert hub.call("mcp__all__echo", message="hé")["value"] == "Echo: hé"
    assert "temperature" in hub.call("mcp__all__get-structured-content", location="Chicago")["value"]
    assert "[image: image/png]" in hub.call("mcp__all__get-tiny-image")["value"]

    missing_argument = hub.call("mcp__all__get-sum", a=1)
    assert missing_argument["outcome"] == "invalid"
    assert "`b`" in missing_argument["error"]

    slow_call = [*hub.command, "call", "mcp__all__trigger-long-running-operation", "duration=1", "steps=2"]
    progress = subprocess.run(slow_call, capture_output=True, text=True, check=True).stderr
    assert "1/2" in progress

    [connector] = [row for row in hub.json("connectors") if row["name"] == "all"]
    assert connector["state"] == "up"
    assert connector["revision"] == "2025-11-25"


def test_server_filesystem_reads_only_the_folder_in_its_arguments(hub):
    hub.write_connectors(files={"command": "mcp-server-filesystem", "args": ["${workspaceFolder}/data"]})
    inside = hub.call("mcp__files__read_text_file", path=str(hub.root / "data/stock.csv"))
    assert "LMP-2041" in inside["value"]["content"]
    outside = hub.call("mcp__files__read_text_file", path=str(hub.root / "hub.lua"))
    assert outside["outcome"] == "error"
    assert "outside allowed directories" in outside["error"]


def test_mcp_server_git_reports_a_repositorys_status(hub):
    subprocess.run(["git", "init", "-q", hub.root], check=True)
    hub.write_connectors(git={"command": "mcp-server-git"})
    assert "hub.lua" in hub.call("mcp__git__git_status", repo_path=str(hub.root))["value"]


def sign_in(hub, connector):
    """Runs `hubrun connect`, and opens the link that it shows."""
    process = hub.start([*hub.command, "connect", connector])
    hub.wait_for_log("code_challenge_method=S256")
    link = next(word for word in hub.log.read_text().split() if "code_challenge=" in word)
    httpx2.get(link, follow_redirects=True)
    assert process.wait(60) == 0


def call_five_times_in_parallel(function):
    with ThreadPoolExecutor(5) as pool:
        futures = [pool.submit(function) for _ in range(5)]
    return [future.result() for future in futures]


def test_after_an_oauth_sign_in_parallel_calls_share_one_token_refresh(hub):
    port = free_port()
    provider_url = f"http://127.0.0.1:{port}"
    hub.start([sys.executable, HERE / "oauth_server.py", str(port)], port)
    hub.write_connectors(guarded={"url": f"{provider_url}/mcp", "type": "http", "relay": True})
    assert "hubrun connect guarded" in hub.call("mcp__guarded__refreshes")["error"]

    sign_in(hub, "guarded")
    hub.serve()
    headers = {"Authorization": f"Bearer {hub.create_token('ana')}"}

    def refresh_count_from_the_server():
        result = httpx2.post(f"{hub.url}/api/tools/mcp__guarded__refreshes", headers=headers, timeout=60).json()
        return result["value"] or result["error"]

    def refresh_count_from_a_new_process():
        return hub.call("mcp__guarded__refreshes")["value"]

    assert refresh_count_from_the_server() == "0"
    tokens = httpx2.post(f"{provider_url}/expire").json()
    assert call_five_times_in_parallel(refresh_count_from_the_server) == ["1"] * 5
    tokens += httpx2.post(f"{provider_url}/expire").json()
    assert call_five_times_in_parallel(refresh_count_from_a_new_process) == ["2"] * 5

    hub.assert_not_stored_or_logged(tokens)
