"""What a call costs, beside other servers."""

import json
import os
import re
import statistics
import sys
import time
from pathlib import Path

from support import ADD, CAPABILITIES, ROUNDS, await_port, client, free_port, make_hub, megabytes, run, running, timed

PEERS = Path(os.environ["PEERS"])
WARM_UP_SECONDS = 2
META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": CAPABILITIES,
    "progressToken": 1,
}
# As little as an MCP server can be, so that what is measured is the relay.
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
PROXY = """import sys
from fastmcp.server import create_proxy
command, *args = sys.argv[1:]
create_proxy({"mcpServers": {"far": {"command": command, "args": args}}}).run(show_banner=False)"""


def on_stdio(command: list[str]) -> dict[str, float]:
    began = time.perf_counter()
    with client(command) as mcp:
        mcp.request("tools/list", {})
        start = time.perf_counter() - began
        # Node needs this long to compile its hot paths.
        warmed, warm_at = 0, time.perf_counter() + WARM_UP_SECONDS
        while time.perf_counter() < warm_at:
            mcp.add_many(128)
            warmed += 128
        median = statistics.median(timed(lambda: mcp.call("add", a=2, b=3)) for _ in range(1000))
        return {
            "Start to first listing, ms": start * 1e3,
            "stdio, median call, µs": median * 1e6,
            "stdio, calls a second": warmed / timed(lambda: mcp.add_many(warmed)),
            "Peak memory on stdio, MB": megabytes(mcp.server),
        }


def over_http(command: list[str], token: str, scratch: Path) -> dict[str, float]:
    params, port = {"name": "add", "arguments": {"a": 2, "b": 3}, "_meta": META}, free_port()
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    check = """function response(_, _, body) if not body:find '"text":"5"' then os.exit(1) end end"""
    (scratch / "load.lua").write_text(f"wrk.method, wrk.body = 'POST', [[{body}]]\n{check}")
    headers = ["Content-Type: application/json", "Accept: application/json, text/event-stream", "Mcp-Name: add"]
    headers += ["Mcp-Protocol-Version: 2026-07-28", "Mcp-Method: tools/call", f"Authorization: Bearer {token}"]
    load = ["wrk", "-t1", "-c32", "-d2s", f"-s{scratch}/load.lua", *(f"-H{header}" for header in headers)]
    with running([*command, str(port)]):
        await_port(port)
        _warming, report = (run(*load, f"http://127.0.0.1:{port}/mcp") for _ in range(2))
    return {"HTTP, calls a second": float(re.search(r"Requests/sec:\s*(\S+)", report)[1])}


def calls(scratch: Path) -> None:
    hub = make_hub(scratch / "hub", ADD)
    token = run(*hub, "token", "create", "bench").strip()
    servers = {
        "hubrun": ([*hub, "mcp"], [*hub, "serve", "--port"]),
        "TypeScript SDK": (["node", str(PEERS / "add.mjs")],) * 2,
        "FastMCP": ([sys.executable, str(PEERS / "add.py")],) * 2,
    }
    rounds = [
        [on_stdio(one) | over_http(other, token, scratch) for one, other in servers.values()] for _ in range(ROUNDS)
    ]
    print("| |", " | ".join(servers), "|")
    for figure in rounds[0][0]:
        medians = (statistics.median(one[figure] for one in own) for own in zip(*rounds))
        print("|", figure, "|", " | ".join(f"{median:,.0f}" for median in medians), "|")


def relay(scratch: Path) -> None:
    (scratch / "far.py").write_text(BARE_SERVER)
    far = [sys.executable, str(scratch / "far.py")]
    near = make_hub(scratch, f'mcp "far" {{ command = "{far[0]}", args = {{ "{far[1]}" }}, relay = true }}')
    ways = {"direct": (far, "add"), "hubrun": ([*near, "mcp"], "mcp__far__add")}
    ways["FastMCP's proxy"] = ([sys.executable, "-c", PROXY, *far], "add")

    def median_call(command: list[str], tool: str) -> float:
        with client(command) as mcp:
            assert mcp.call(tool, a=2, b=3) == "5"
            return statistics.median(timed(lambda: mcp.call(tool, a=2, b=3)) for _ in range(500))

    rounds = [{name: median_call(*way) for name, way in ways.items()} for _ in range(ROUNDS)]
    took = {name: statistics.median(one[name] for one in rounds) for name in ways}
    print("median call:", ", ".join(f"{name} {seconds * 1e6:,.0f} us" for name, seconds in took.items()))
    print(f"  hubrun to the proxy: {took['hubrun'] / list(took.values())[-1]:.3f}")
