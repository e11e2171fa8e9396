"""The memory that eight callers use when they share the hub's browser, and when each has a Playwright MCP server."""

import json
import os
import re
import shutil
import sys
import time
import urllib.request
from collections import defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path

from support import client, free_port, make_hub, run, running, wait_for_port

CALLERS = 8


def process_tree_megabytes(root_pid: int) -> float:
    """Sums proportional set sizes, so that a page that processes share counts once."""
    children = defaultdict(list)
    for line in run("ps", "-eo", "pid=,ppid=").splitlines():
        child, parent = map(int, line.split())
        children[parent].append(child)

    kilobytes = 0
    pending = [root_pid]
    while pending:
        pid = pending.pop()
        pending += children[pid]
        # The process may have exited since it was listed.
        with suppress(OSError):
            match = re.search(r"Pss:\s*(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())
            if match:
                kilobytes += int(match[1])
    return kilobytes / 1024


def navigate(port: int, token: str, page_url: str) -> bytes:
    headers = {
        "Authorization": f"Bearer {token}",
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
        "Mcp-Protocol-Version": "2026-07-28",
        "Mcp-Method": "tools/call",
        "Mcp-Name": "browser_navigate",
    }
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}
    params = {"name": "browser_navigate", "arguments": {"url": page_url}, "_meta": meta}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()
    request = urllib.request.Request(f"http://127.0.0.1:{port}/mcp", body, headers)
    with urllib.request.urlopen(request) as response:
        return response.read()


def megabytes_with_the_hub(scratch: Path, page_url: str) -> float:
    hub = make_hub(scratch, 'agent "surfer" { tools = { "browser" } }', "browser = true")
    port = free_port()
    with running([*hub, "serve", "--port", str(port)]) as server:
        wait_for_port(port)
        for number in range(CALLERS):
            token = run(*hub, "token", "create", f"caller{number}", "--agent", "surfer").strip()
            assert b"Lamps" in navigate(port, token, page_url)
        time.sleep(3)
        return process_tree_megabytes(server.pid)


def megabytes_with_a_server_each(scratch: Path, page_url: str) -> float:
    command = ["playwright-mcp", "--headless", "--isolated", "--executable-path", shutil.which("chromium")]
    if os.geteuid() == 0:
        command.append("--no-sandbox")
    with ExitStack() as stack:
        clients = [stack.enter_context(client(command, scratch)) for _ in range(CALLERS)]
        for mcp in clients:
            assert "Lamps" in mcp.call("browser_navigate", url=page_url)
        time.sleep(3)
        return sum(process_tree_megabytes(mcp.server.pid) for mcp in clients)


def browser(scratch: Path) -> None:
    (scratch / "index.html").write_text("<title>Lamps</title><table>" + "<tr><td>LMP-2041<td>14" * 200)
    port = free_port()
    page_url = f"http://127.0.0.1:{port}/"
    with running([sys.executable, "-m", "http.server", "--bind", "127.0.0.1", str(port)], scratch):
        wait_for_port(port)
        shared = megabytes_with_the_hub(scratch, page_url)
        separate = megabytes_with_a_server_each(scratch, page_url)
    ratio = shared / separate
    print(f"eight callers: {shared:,.0f} MB with the hub, {separate:,.0f} MB with a server each: {ratio:.2f}")
