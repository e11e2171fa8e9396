"""A 2025 MCP server on stdio that sends what `replies.json` has for each method, and records what it is sent."""

import json
import sys
from pathlib import Path

replies = json.loads(Path("replies.json").read_text())
for line in sys.stdin:
    request = json.loads(line)
    with open("requests", "a") as requests:
        requests.write(line)
    if "id" not in request:
        continue
    reply = dict(replies.get(request["method"], {"error": {"code": -32601, "message": "no such method"}}))
    for notification in reply.pop("notifications", []):
        print(json.dumps({"jsonrpc": "2.0", **notification}))
    if "raw" in reply:
        print(reply["raw"].replace("ID", str(request["id"])), flush=True)
    else:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
