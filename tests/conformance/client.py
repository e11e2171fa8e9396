"""Makes hubrun the client of the conformance suite's server. Usage: client.py URL

It does what a person would: declare the connector, run `hubrun connect` when told to, and call the tools.
"""

import json
import os
import subprocess
import sys
import tempfile
import urllib.request
from itertools import count
from pathlib import Path

CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
SAMPLES = {"string": "text", "number": 2, "integer": 2, "boolean": True, "array": [], "object": {}}
SIGN_INS = 3


def sign_in(hub):
    with subprocess.Popen([*hub, "connect", "far"], stderr=subprocess.PIPE, text=True) as connect:
        for line in connect.stderr:
            print(line, end="", file=sys.stderr)
            if line.startswith("http"):
                urllib.request.urlopen(line.strip()).close()
    return connect.returncode == 0


def call_tools(hub):
    """Gives all that hubrun said."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    server, ids, said = subprocess.Popen([*hub, "mcp"], **pipes), count(), []

    def send(**message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

    def request(method, **params):
        send(id=next(ids), method=method, params=params)
        for message in map(json.loads, server.stdout):
            if "method" not in message:
                return message.get("result", message)
            if message["method"] == "elicitation/create":
                schema = message["params"]["requestedSchema"]
                send(
                    id=message["id"], result={"action": "accept", "content": sample(schema, schema.get("required", []))}
                )
        raise EOFError

    about = {"name": "conformance", "version": "1"}
    request("initialize", protocolVersion="2025-11-25", capabilities={"elicitation": {}}, clientInfo=about)
    send(method="notifications/initialized")
    # A listing waits only a moment for a connector, but a call waits until it has started.
    said.append(json.dumps(request("tools/call", name="mcp__far__nothing")))
    tools = [tool for tool in request("tools/list")["tools"] if tool["name"].startswith("mcp__far__")]
    calls = [(f"mcp__far__{call['name']}", call["arguments"]) for call in CONTEXT.get("toolCalls", [])]
    for name, args in calls or [(tool["name"], sample(tool["inputSchema"])) for tool in tools]:
        said.append(json.dumps(request("tools/call", name=name, arguments=args)))
    return "\n".join([*said, server.communicate()[1]])


def sample(schema, only=None):
    fields = schema["properties"].items()
    return {name: SAMPLES.get(str(field.get("type")), "text") for name, field in fields if only is None or name in only}


with tempfile.TemporaryDirectory() as folder:
    oauth = {name: CONTEXT[name] for name in ("client_id", "client_secret") if name in CONTEXT}
    if os.environ["MCP_CONFORMANCE_SCENARIO"] == "auth/basic-cimd":
        oauth["client_id"] = "https://conformance-test.local/client-metadata.json"
    far = {"url": sys.argv[1], "type": "http", "relay": True, "oauth": oauth}
    Path(folder, "hub.lua").write_text('hub "client"')
    Path(folder, "connectors").mkdir()
    Path(folder, "connectors/.mcp.json").write_text(json.dumps({"mcpServers": {"far": far}}))
    os.environ["HUBRUN_KEY"] = "a key for this test alone"
    command = [os.environ["HUBRUN"], "--hub", folder]
    for _ in range(SIGN_INS):
        print(told := call_tools(command), file=sys.stderr)
        if "hubrun connect far" not in told or not sign_in(command):
            break
