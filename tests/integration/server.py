"""A 2025 MCP server on stdio that misbehaves to order. The real servers are in tests/partners/."""

import json
import os
import sys

PLAIN = {"type": "object"}
CHOICE = {"anyOf": [{"properties": {"id": {"type": "integer"}}}, {"properties": {"name": {"type": "string"}}}]}
NAMES = ["say", "a.b", "a_b", "x" * 55, "env", "picture", "fails", "order", "hangs", "grows"]
TOOLS = [{"name": name, "inputSchema": PLAIN} for name in NAMES]
TOOLS += [
    {"name": "choice", "inputSchema": CHOICE},
    {"name": "broken", "inputSchema": {"type": "object", "required": 1}},
]


def send(**message: object) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def note(word: str) -> None:
    with open("trace", "a") as trace:
        print(word, file=trace)


def call(params: dict) -> dict | None:
    name, text = params["name"], f"{sys.argv[1]}:{params['name']}"
    if name == "order":
        note("order")
        os._exit(1)
    if name == "hangs":
        send(method="notifications/progress", params={"progressToken": params["_meta"]["progressToken"], "progress": 1})
        return None
    if name == "picture":
        return {"content": [{"type": "image", "data": "AA==", "mimeType": "image/png"}], "structuredContent": {"n": 1}}
    if name == "grows":
        TOOLS.append({"name": "new", "inputSchema": PLAIN})
        send(method="notifications/tools/list_changed")
    if name == "env":
        text = f"{os.environ.get('KEY')} {os.environ.get('OTHER')} {os.getpid()}"
    return {"content": [{"type": "text", "text": text}], "isError": name == "fails"}


note(f"start-{sys.argv[1]}")
print("Welcome! This banner is not protocol.", flush=True)
print(f"starting with {os.environ.get('KEY')}", file=sys.stderr, flush=True)
for line in sys.stdin:
    request = json.loads(line)
    match request["method"]:
        case "initialize":
            about = {"capabilities": {"tools": {"listChanged": True}}, "serverInfo": {"name": "test", "version": "1"}}
            send(id=request["id"], result={"protocolVersion": "2025-06-18", **about})
        case "tools/list":
            send(id=request["id"], result={"tools": TOOLS})
        case "tools/call":
            if result := call(request["params"]):
                send(id=request["id"], result=result)
        case "notifications/cancelled":
            note("cancelled")
        case _ if "id" in request:
            send(id=request["id"], error={"code": -32601, "message": "no such method"})
