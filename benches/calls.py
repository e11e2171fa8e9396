"""The cost of a call, direct and relayed, compared with other MCP servers."""

import json
import os
import re
import statistics
import sys
import time
from pathlib import Path

from support import (
    ADD,
    CAPABILITIES,
    ROUNDS,
    client,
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
# A minimal MCP server, so that what is measured is the relay.
BARE_SERVER = """import json, sys
about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "bare", "version": "1"}}
results = {
    "initialize": lambda _: {"protocolVersion": "2025-11-25", **about},
    "tools/list": lambda _: {"tools": [{"name": "add", "inputSchema": {"type": "object"}}]},
    "tools/call": lambda params: {"content": [{"type": "text", "text": str(sum(params["arguments"].values()))}]},
}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = results.get(request["method"])
        answer = {"result": result(request.get("params"))} if result else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)"""
FASTMCP_PROXY = """import sys
from fastmcp.server import create_proxy
command, *args = sys.argv[1:]
create_proxy({"mcpServers": {"far": {"command": command, "args": args}}}).run(show_banner=False)"""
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


def measure_http(command: list[str], token: str, scratch: Path) -> dict[str, float]:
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
    wrk = ["wrk", "-t1", "-c32", "-d2s", f"-s{scratch}/load.lua", *header_flags, f"http://127.0.0.1:{port}/mcp"]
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
    samples = {name: [] for name in servers}
    for _ in range(ROUNDS):
        for name, (stdio_command, http_command) in servers.items():
            samples[name].append(measure_stdio(stdio_command) | measure_http(http_command, token, scratch))

    print("| |", " | ".join(servers), "|")
    for metric in samples["hubrun"][0]:
        cells = []
        for name in servers:
            median = statistics.median(sample[metric] for sample in samples[name])
            cells.append(f"{median:,.0f}")
        print("|", metric, "|", " | ".join(cells), "|")


def median_add_seconds(command: list[str], tool: str) -> float:
    with client(command) as mcp:
        assert mcp.call(tool, a=2, b=3) == "5"
        return median_seconds(lambda: mcp.call(tool, a=2, b=3), 500)


def relay(scratch: Path) -> None:
    script = scratch / "far.py"
    script.write_text(BARE_SERVER)
    server = [sys.executable, str(script)]
    hub = make_hub(scratch, f'mcp "far" {{ command = "{sys.executable}", args = {{ "{script}" }}, relay = true }}')
    routes = {
        "direct": (server, "add"),
        "hubrun": ([*hub, "mcp"], "mcp__far__add"),
        "FastMCP's proxy": ([sys.executable, "-c", FASTMCP_PROXY, *server], "add"),
    }
    samples = {name: [] for name in routes}
    for _ in range(ROUNDS):
        for name, (command, tool) in routes.items():
            samples[name].append(median_add_seconds(command, tool))

    medians = {name: statistics.median(samples[name]) for name in routes}
    ratio = medians["hubrun"] / medians["FastMCP's proxy"]
    print("median call:", ", ".join(f"{name} {seconds * 1e6:,.0f} us" for name, seconds in medians.items()))
    print(f"  hubrun to the proxy: {ratio:.3f}")
