"""Hubs, processes and an MCP client for the measurements."""

import json
import os
import re
import socket
import statistics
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
    """Writes a hub with one script. Returns the command that runs hubrun on it."""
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
    """An MCP client on stdio, with protocol version 2025-11-25."""

    def __init__(self, server: subprocess.Popen) -> None:
        self.server = server
        self.ids = count(1)
        info = {"name": "bench", "version": "1"}
        self.request("initialize", {"protocolVersion": "2025-11-25", "capabilities": CAPABILITIES, "clientInfo": info})
        self.write(b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n')

    def write(self, lines: bytes) -> None:
        self.server.stdin.write(lines)
        self.server.stdin.flush()

    def send(self, method: str, params: dict, times: int = 1) -> None:
        """Encodes the request once, and fills in an id for each copy, so that the client takes little CPU time."""
        if method == "tools/call":
            params = {**params, "_meta": {"progressToken": "ID"}}
        line = json.dumps({"id": "ID", "jsonrpc": "2.0", "method": method, "params": params}).encode() + b"\n"
        self.write(b"".join(line.replace(b'"ID"', b"%d" % next(self.ids)) for _ in range(times)))

    def read_response(self) -> bytes:
        """Skips notifications."""
        return next(line for line in self.server.stdout if b"notifications/" not in line[:60])

    def request(self, method: str, params: dict) -> dict:
        self.send(method, params)
        return json.loads(self.read_response())

    def call(self, tool: str, **args: object) -> str:
        """Returns the text of the result or of the error."""
        response = self.request("tools/call", {"name": tool, "arguments": args})
        if "result" in response:
            return response["result"]["content"][0]["text"]
        return response["error"]["message"]

    def add_many(self, calls: int, in_flight: int = 32) -> None:
        """Calls `add`. Sends more calls whenever half are answered, so that the server always has work."""
        batch_size = max(1, in_flight // 2)
        params = {"name": "add", "arguments": {"a": 2, "b": 3}}
        self.send("tools/call", params, batch_size)
        for batches_left in reversed(range(calls // batch_size)):
            if batches_left:
                self.send("tools/call", params, batch_size)
            assert all(b'"text":"5"' in self.read_response() for _ in range(batch_size))


@contextmanager
def client(command: list[str], cwd: Path | None = None) -> Iterator[Client]:
    with running(command, cwd) as server:
        yield Client(server)


def megabytes(process: subprocess.Popen, field: str = "VmHWM") -> float:
    """The process's peak resident memory, or with `VmRSS` its current resident memory."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    kilobytes = int(re.search(rf"{field}:\s*(\d+)", status)[1])
    return kilobytes / 1024


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for_port(port: int) -> None:
    for _ in range(600):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.05)
    raise TimeoutError(f"nothing listens on port {port}")


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def median_seconds(work: Callable[[], object], times: int) -> float:
    return statistics.median(timed(work) for _ in range(times))


def run(*command: str, check: bool = True) -> str:
    return subprocess.run(command, check=check, capture_output=True, text=True).stdout


def compare(measurements: dict[str, Callable[[], dict[str, float]]]) -> None:
    """Takes each measurement in turn, for several rounds, and prints a table of the medians."""
    samples = {name: [] for name in measurements}
    for _ in range(ROUNDS):
        for name, measure in measurements.items():
            samples[name].append(measure())
    print("| |", " | ".join(samples), "|")
    for metric in samples["hubrun"][0]:
        medians = [statistics.median(sample[metric] for sample in rounds) for rounds in samples.values()]
        print("|", metric, "|", " | ".join(f"{median:,.0f}" for median in medians), "|")
