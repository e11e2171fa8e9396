"""Hubs, processes and an MCP client for the measurements."""

import json
import os
import re
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

HUBRUN = os.environ["HUBRUN"]
ROUNDS = 5
# Claude Code declares this, and puts a progress token on every call.
CAPABILITIES = {"elicitation": {"form": {}}}
ADD = """tool "add" { description = "Add.", params = { a = t.number(), b = t.number() },
  run = function(args) return args.a + args.b end }"""


def make_hub(folder: Path, script: str, settings: str = "") -> list[str]:
    (folder / "tools").mkdir(parents=True)
    (folder / "hub.lua").write_text(f'hub "bench" {{ {settings} }}')
    (folder / "tools/main.lua").write_text(script)
    return [HUBRUN, "--hub", str(folder)]


@contextmanager
def running(command: list[str], cwd: Path | None = None) -> Iterator[subprocess.Popen]:
    process = subprocess.Popen(
        command, cwd=cwd, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


class Client:
    """A 2025 client on stdio."""

    def __init__(self, server: subprocess.Popen) -> None:
        self.server, self.ids = server, count(1)
        about = {"name": "bench", "version": "1"}
        self.request("initialize", {"protocolVersion": "2025-11-25", "capabilities": CAPABILITIES, "clientInfo": about})
        self.write(b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n')

    def write(self, lines: bytes) -> None:
        self.server.stdin.write(lines)
        self.server.stdin.flush()

    def send(self, method: str, params: dict, times: int = 1) -> None:
        if method == "tools/call":
            params = {**params, "_meta": {"progressToken": "ID"}}
        line = json.dumps({"id": "ID", "jsonrpc": "2.0", "method": method, "params": params}).encode() + b"\n"
        self.write(b"".join(line.replace(b'"ID"', b"%d" % next(self.ids)) for _ in range(times)))

    def answer(self) -> bytes:
        return next(line for line in self.server.stdout if b"notifications/" not in line[:60])

    def request(self, method: str, params: dict) -> dict:
        self.send(method, params)
        return json.loads(self.answer())

    def call(self, tool: str, **args: object) -> str:
        """The text of its result or error."""
        answer = self.request("tools/call", {"name": tool, "arguments": args})
        return answer["result"]["content"][0]["text"] if "result" in answer else answer["error"]["message"]

    def add_many(self, calls: int, in_flight: int = 32) -> None:
        """Sends more whenever half are answered, so that the server always has work."""
        half, add = max(1, in_flight // 2), {"name": "add", "arguments": {"a": 2, "b": 3}}
        self.send("tools/call", add, half)
        for left in reversed(range(calls // half)):
            if left:
                self.send("tools/call", add, half)
            assert all(b'"text":"5"' in self.answer() for _ in range(half))


@contextmanager
def client(command: list[str], cwd: Path | None = None) -> Iterator[Client]:
    with running(command, cwd) as server:
        yield Client(server)


def megabytes(process: subprocess.Popen, field: str = "VmHWM") -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def await_port(port: int) -> None:
    for _ in range(600):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    raise TimeoutError(f"nothing listens on port {port}")


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def run(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout
