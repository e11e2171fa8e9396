"""The cost of a call, in Lua and in Python, compared with other MCP servers."""

import json
import os
import re
import sys
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from support import (
    ADD,
    CAPABILITIES,
    client,
    compare,
    free_port,
    make_hub,
    median_seconds,
    megabytes,
    run,
    running,
    timed,
    wait_for_port,
)

PEERS = Path(os.environ["PEERS"])
WARM_UP_SECONDS = 2
META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": CAPABILITIES,
    "progressToken": 1,
}
PYTHON_ADD = '''from agents import function_tool
@function_tool
def add(a: int, b: int) -> str:
    """Add."""
    return str(a + b)'''
# Makes wrk fail on a wrong response.
WRK_CHECK = """function response(_, _, body) if not body:find '"text":"5"' then os.exit(1) end end"""


def measure_stdio(command: list[str]) -> dict[str, float]:
    start = time.perf_counter()
    with client(command) as mcp:
        mcp.request("tools/list", {})
        startup_seconds = time.perf_counter() - start

        # Node needs this long to compile its hot paths. The throughput is then measured over as many calls.
        call_count = 0
        warm_up_end = time.perf_counter() + WARM_UP_SECONDS
        while time.perf_counter() < warm_up_end:
            mcp.add_many(128)
            call_count += 128

        call_seconds = median_seconds(lambda: mcp.call("add", a=2, b=3), 1000)
        calls_per_second = call_count / timed(lambda: mcp.add_many(call_count))
        return {
            "Start to first listing, ms": startup_seconds * 1e3,
            "stdio, median call, µs": call_seconds * 1e6,
            "stdio, calls a second": calls_per_second,
            "Peak memory on stdio, MB": megabytes(mcp.server),
        }


def measure_http(
    command: list[str], token: str, scratch: Path, path: str = "/mcp", connections: int = 32
) -> dict[str, float]:
    params = {"name": "add", "arguments": {"a": 2, "b": 3}, "_meta": META}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    (scratch / "load.lua").write_text(f"wrk.method, wrk.body = 'POST', [[{body}]]\n{WRK_CHECK}")
    headers = [
        "Content-Type: application/json",
        "Accept: application/json, text/event-stream",
        "Mcp-Name: add",
        "Mcp-Protocol-Version: 2026-07-28",
        "Mcp-Method: tools/call",
        f"Authorization: Bearer {token}",
    ]
    header_flags = [f"-H{header}" for header in headers]
    port = free_port()
    wrk = [
        "wrk",
        "-t1",
        f"-c{connections}",
        "-d2s",
        f"-s{scratch}/load.lua",
        *header_flags,
        f"http://127.0.0.1:{port}{path}",
    ]
    with running([*command, str(port)]):
        wait_for_port(port)
        # The first run is a warm-up.
        run(*wrk)
        report = run(*wrk)
    return {"HTTP, calls a second": float(re.search(r"Requests/sec:\s*(\S+)", report)[1])}


def calls(scratch: Path) -> None:
    hub = make_hub(scratch / "hub", ADD)
    token = run(*hub, "token", "create", "bench").strip()
    typescript = ["node", str(PEERS / "add.mjs")]
    fastmcp = [sys.executable, str(PEERS / "add.py")]
    # Each server's command for stdio, and its command for HTTP without the port.
    servers = {
        "hubrun": ([*hub, "mcp"], [*hub, "serve", "--port"]),
        "TypeScript SDK": (typescript, typescript),
        "FastMCP": (fastmcp, fastmcp),
    }
    measurements = {
        name: lambda stdio=stdio, http=http: measure_stdio(stdio) | measure_http(http, token, scratch)
        for name, (stdio, http) in servers.items()
    }
    compare(measurements)


class DiscardingCollector(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


def traces(scratch: Path) -> None:
    hub = make_hub(scratch, ADD)
    collector = HTTPServer(("127.0.0.1", 0), DiscardingCollector)
    threading.Thread(target=collector.serve_forever, daemon=True).start()

    def measurement(port: int | None) -> Callable[[], dict[str, float]]:
        variables = [f"OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:{port}"] if port else []
        return lambda: measure_stdio(["env", *variables, *hub, "mcp"])

    ports = {"hubrun": None, "collector up": collector.server_port, "collector down": free_port()}
    compare({name: measurement(port) for name, port in ports.items()})


def python(scratch: Path) -> None:
    hub = make_hub(scratch, "", f'python = {{ interpreter = "{sys.executable}" }}')
    (scratch / "tools_local").mkdir()
    (scratch / "tools_local/add.py").write_text(PYTHON_ADD)
    fastmcp = [sys.executable, str(PEERS / "add.py")]

    def measure_speed(command: list[str]) -> dict[str, float]:
        # The hub's own memory says nothing of its Python processes.
        return {metric: value for metric, value in measure_stdio(command).items() if "memory" not in metric}

    compare({"hubrun": lambda: measure_speed([*hub, "mcp"]), "FastMCP": lambda: measure_speed(fastmcp)})
