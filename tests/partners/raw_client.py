"""An MCP client on stdio that leaves every message as it is. An SDK would fill in and drop fields."""

import json
import subprocess
import threading
from concurrent.futures import Future
from itertools import count

STATELESS = "2026-07-28"
WITH_SESSION = "2025-11-25"
INFO = {"name": "raw", "version": "1"}
# What the hub itself declares to a server. Some servers choose their tools by it.
CAPABILITIES = {"elicitation": {"form": {}}}


class RawClient:
    def __init__(self, hub, command, version=WITH_SESSION, **options):
        self.process = hub.start(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options)
        self.version = version
        self.ids = count(1)
        self.pending = {}
        self.notifications = []
        threading.Thread(target=self.read, daemon=True).start()
        self.shake_hands()

    def shake_hands(self):
        if self.version == STATELESS:
            self.handshake = self.request("server/discover")
            return
        hello = {"protocolVersion": self.version, "capabilities": CAPABILITIES, "clientInfo": INFO}
        self.handshake = self.request("initialize", **hello)
        self.write({"method": "notifications/initialized"})

    def read(self):
        for line in self.process.stdout:
            message = json.loads(line)
            if "method" in message:
                self.notifications.append(message)
            else:
                self.pending.pop(message["id"]).set_result(message.get("result", {"error": message.get("error")}))

    def write(self, message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def send(self, method, **params):
        """Returns a future of the result, or of `{"error": ...}`."""
        if self.version == STATELESS:
            params["_meta"] = params.get("_meta", {}) | {
                "io.modelcontextprotocol/protocolVersion": STATELESS,
                "io.modelcontextprotocol/clientInfo": INFO,
                "io.modelcontextprotocol/clientCapabilities": CAPABILITIES,
            }
        future = Future()
        future.id = next(self.ids)
        self.pending[future.id] = future
        self.write({"id": future.id, "method": method, "params": params})
        return future

    def request(self, method, **params):
        return self.send(method, **params).result(120)

    def call(self, tool, /, **arguments):
        return self.request("tools/call", name=tool, arguments=arguments)

    def text(self, tool, /, **arguments):
        return self.call(tool, **arguments)["content"][0]["text"]

    def notified(self, method):
        return [message["params"] for message in self.notifications if message["method"] == method]
