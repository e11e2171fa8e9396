"""Real MCP servers as connectors."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
from conftest import eventually, free_port

HERE = Path(__file__).parent


@pytest.mark.parametrize(
    "mode, path, declared",
    [
        ("stdio", None, {}),
        ("sse", "/sse", {"type": "sse"}),
        ("sse", "/sse", {}),
        ("streamableHttp", "/mcp", {"type": "http"}),
        ("streamableHttp", "/mcp", {}),
    ],
)
def test_server_everything(desk, mode, path, declared):
    entry = {"command": "mcp-server-everything", "args": [mode]}
    if path:
        port = free_port()
        command = ["node", "--import", HERE / "loopback.mjs", shutil.which("mcp-server-everything"), mode]
        desk.start(command, port, env=os.environ | {"PORT": str(port)}, stdout=subprocess.DEVNULL)
        entry = {"url": f"http://127.0.0.1:{port}{path}", **declared}
    desk.connectors(all=entry)

    assert desk.call("mcp__all__echo", message="hé")["value"] == "Echo: hé"
    assert desk.call("mcp__all__get-sum", a=1)["outcome"] == "invalid"
    assert "temperature" in desk.call("mcp__all__get-structured-content", location="Chicago")["value"]
    assert "[image: image/png]" in desk.call("mcp__all__get-tiny-image")["value"]
    slow = [*desk.command, "call", "mcp__all__trigger-long-running-operation", "duration=1", "steps=2"]
    assert "1/2" in subprocess.run(slow, capture_output=True, text=True, check=True).stderr
    listed = next(row for row in desk.json("connectors") if row["name"] == "all")
    assert (listed["state"], listed["revision"]) == ("up", "2025-11-25")


def test_server_filesystem(desk):
    desk.connectors(files={"command": "mcp-server-filesystem", "args": ["${workspaceFolder}/data"]})
    read = desk.call("mcp__files__read_text_file", path=str(desk.root / "data/stock.csv"))
    assert "LMP-2041" in read["value"]["content"]
    assert desk.call("mcp__files__read_text_file", path=str(desk.root / "hub.lua"))["outcome"] == "error"


def test_mcp_server_git(desk):
    subprocess.run(["git", "init", "-q", desk.root], check=True)
    desk.connectors(git={"command": "mcp-server-git"})
    assert "hub.lua" in desk.call("mcp__git__git_status", repo_path=str(desk.root))["value"]


def test_fastmcp_behind_oauth(desk):
    port = free_port()
    desk.start([sys.executable, HERE / "oauth_server.py", str(port)], port)
    desk.connectors(guarded={"url": f"http://127.0.0.1:{port}/mcp", "type": "http", "relay": True})
    assert "hubrun connect guarded" in desk.call("mcp__guarded__refreshes")["error"]

    connecting = desk.start([*desk.command, "connect", "guarded"])
    eventually(lambda: "code_challenge_method=S256" in desk.log.read_text(), "the page to open is shown")
    httpx2.get(next(word for word in desk.log.read_text().split() if "code_challenge=" in word), follow_redirects=True)
    assert connecting.wait(60) == 0

    url, token = desk.serve()

    def call(_):
        headers = {"Authorization": f"Bearer {token}"}
        answer = httpx2.post(f"{url}/api/tools/mcp__guarded__refreshes", headers=headers, timeout=60).json()
        return answer["value"] or answer["error"]

    assert call(0) == "0"
    tokens = httpx2.post(f"http://127.0.0.1:{port}/expire").json()
    with ThreadPoolExecutor(5) as pool:
        assert list(pool.map(call, range(5))) == ["1"] * 5

    # Five processes at once share one refresh too.
    tokens += httpx2.post(f"http://127.0.0.1:{port}/expire").json()
    with ThreadPoolExecutor(5) as pool:
        assert list(pool.map(lambda _: desk.call("mcp__guarded__refreshes")["value"], range(5))) == ["2"] * 5

    kept = b"".join(file.read_bytes() for file in (desk.root / ".hubrun").rglob("*") if file.is_file())
    assert tokens and not any(token.encode() in kept + desk.log.read_bytes() for token in tokens)
