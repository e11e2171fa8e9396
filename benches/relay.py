"""The cost of relaying a call to another MCP server, compared with other gateways."""

import json
import sys
from pathlib import Path

from calls import PEERS, measure_http
from support import client, compare, make_hub, median_seconds, run

GATEWAY_VERSION = "2.19.0"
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


def relaying_hub(scratch: Path) -> tuple[list[str], list[str]]:
    """Returns the commands of the server, and of a hub that relays it."""
    script = scratch / "far.py"
    script.write_text(BARE_SERVER)
    fields = f'command = "{sys.executable}", args = {{ "{script}" }}, relay = true, prefix = false'
    return [sys.executable, str(script)], make_hub(scratch, f'mcp "far" {{ {fields} }}')


def measure_latency(command: list[str]) -> dict[str, float]:
    with client(command) as mcp:
        assert mcp.call("add", a=2, b=3) == "5"
        return {"stdio, median call, µs": median_seconds(lambda: mcp.call("add", a=2, b=3), 500) * 1e6}


def relay(scratch: Path) -> None:
    server, hub = relaying_hub(scratch)
    compare(
        {
            "direct": lambda: measure_latency(server),
            "hubrun": lambda: measure_latency([*hub, "mcp"]),
            "FastMCP's proxy": lambda: measure_latency([sys.executable, "-c", FASTMCP_PROXY, *server]),
        }
    )


def gateway(scratch: Path) -> None:
    program = PEERS / "bin/mcp-gateway"
    if not program.exists():
        run("cargo", "install", "--locked", "--root", str(PEERS), f"mcp-gateway@{GATEWAY_VERSION}")
    server, hub = relaying_hub(scratch)
    token = run(*hub, "token", "create", "bench").strip()
    # With its cache or its rate limit on, it would not relay every call.
    config = {
        "backends": {"far": {"command": " ".join(server)}},
        "auth": {"enabled": True, "bearer_token": token},
        "cache": {"enabled": False},
        "failsafe": {"rate_limit": {"enabled": False}},
    }
    (scratch / "gateway.yaml").write_text(json.dumps(config))
    peer = [str(program), "--config", str(scratch / "gateway.yaml"), "--log-level", "error", "--port"]
    compare(
        {
            "hubrun": lambda: measure_http([*hub, "serve", "--port"], token, scratch),
            "mcp-gateway": lambda: measure_http(peer, token, scratch, "/mcp/far"),
        }
    )
