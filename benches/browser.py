"""The memory of eight callers who browse."""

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

from support import await_port, client, free_port, make_hub, run, running

CALLERS = 8


def family_megabytes(root: int) -> float:
    """Proportional set sizes, so that pages which processes share count once."""
    children, family, kilobytes = defaultdict(list), [root], 0
    for line in run("ps", "-eo", "pid=,ppid=").splitlines():
        child, parent = map(int, line.split())
        children[parent].append(child)
    for member in family:
        family += children[member]
        with suppress(OSError, TypeError):
            kilobytes += int(re.search(r"Pss:\s*(\d+)", Path(f"/proc/{member}/smaps_rollup").read_text())[1])
    return kilobytes / 1024


def shared(scratch: Path, page: str) -> float:
    hub, port = make_hub(scratch, 'agent "surfer" { tools = { "browser" } }', "browser = true"), free_port()
    with running([*hub, "serve", "--port", str(port)]) as server:
        await_port(port)
        for number in range(CALLERS):
            token = run(*hub, "token", "create", f"caller{number}", "--agent", "surfer").strip()
            meta = {
                "io.modelcontextprotocol/protocolVersion": "2026-07-28",
                "io.modelcontextprotocol/clientCapabilities": {},
            }
            params = {"name": "browser_navigate", "arguments": {"url": page}, "_meta": meta}
            body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()
            headers = {
                "Authorization": f"Bearer {token}",
                "Content-Type": "application/json",
                "Accept": "application/json, text/event-stream",
            }
            headers |= {
                "Mcp-Protocol-Version": "2026-07-28",
                "Mcp-Method": "tools/call",
                "Mcp-Name": "browser_navigate",
            }
            with urllib.request.urlopen(
                urllib.request.Request(f"http://127.0.0.1:{port}/mcp", body, headers)
            ) as answer:
                assert b"Lamps" in answer.read()
        time.sleep(3)
        return family_megabytes(server.pid)


def separate(scratch: Path, page: str) -> float:
    command = ["playwright-mcp", "--headless", "--isolated", "--executable-path", shutil.which("chromium")]
    with ExitStack() as stack:
        servers = [
            stack.enter_context(client(command + ["--no-sandbox"] * (os.geteuid() == 0), scratch))
            for _ in range(CALLERS)
        ]
        assert all("Lamps" in mcp.call("browser_navigate", url=page) for mcp in servers)
        time.sleep(3)
        return sum(family_megabytes(mcp.server.pid) for mcp in servers)


def browser(scratch: Path) -> None:
    (scratch / "index.html").write_text("<title>Lamps</title><table>" + "<tr><td>LMP-2041<td>14" * 200)
    port = free_port()
    with running([sys.executable, "-m", "http.server", "--bind", "127.0.0.1", str(port)], scratch):
        await_port(port)
        one, eight = (way(scratch, f"http://127.0.0.1:{port}/") for way in (shared, separate))
    print(f"eight callers: {one:,.0f} MB with the hub, {eight:,.0f} MB with a server each: {one / eight:.2f}")
