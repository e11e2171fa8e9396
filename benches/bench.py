#!/usr/bin/env python3
"""The measurements of docs/performance.md. Peers run on the same machine in the same run.

Usage: bench.py HUBRUN [relay] [steps] [waiting] [reload] [audit]
"""

import json
import os
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

os.environ.update(FASTMCP_CHECK_FOR_UPDATES="off", FASTMCP_TELEMETRY_MODE="off")

HUBRUN = str(Path(sys.argv[1]).resolve())
ROUNDS = 3
ADD = """tool "add" { description = "Add.", params = { a = t.number(), b = t.number() },
  run = function(args) return args.a + args.b end }"""
STEPS = """flow "steps" { description = "Count.", params = { n = t.integer() }, run = function(args, job)
  for n = 1, args.n do job.step("step", function() return n end) end
end }
flow "waits" { description = "Wait.", run = function(_, job) job.sleep("nap", "30d") end }"""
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
DBOS_STEPS = """import time
from dbos import DBOS
DBOS(config={"name": "bench", "log_level": "ERROR"})
@DBOS.step()
def step(n): return n
@DBOS.workflow()
def steps():
    for n in range(1000): step(n)
DBOS.launch()
began = time.perf_counter()
steps()
print(time.perf_counter() - began)
DBOS.destroy()"""


def make_hub(folder: Path, script: str) -> list[str]:
    (folder / "tools").mkdir(parents=True)
    (folder / "hub.lua").write_text('hub "bench"')
    (folder / "tools/main.lua").write_text(script)
    return [HUBRUN, "--hub", str(folder)]


@contextmanager
def running(command: list[str]) -> Iterator[subprocess.Popen]:
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


@contextmanager
def client(command: list[str]) -> Iterator[Callable[..., str]]:
    """Gives a function that calls a tool over stdio, and gives the text of its result or error."""
    with running(command) as server:
        ids = iter(range(1, 10**9))

        def send(**message: object) -> None:
            server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            server.stdin.flush()

        def request(method: str, params: dict) -> dict:
            send(id=next(ids), method=method, params=params)
            return next(answer for answer in map(json.loads, server.stdout) if "id" in answer)

        def call(tool: str, **args: object) -> str:
            answer = request("tools/call", {"name": tool, "arguments": args})
            return answer["result"]["content"][0]["text"] if "result" in answer else answer["error"]["message"]

        about = {"name": "bench", "version": "1"}
        request("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": about})
        send(method="notifications/initialized")
        yield call


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def run(*command: str) -> None:
    subprocess.run(command, check=True, capture_output=True)


def relay(scratch: Path) -> None:
    (scratch / "far.py").write_text(BARE_SERVER)
    far = [sys.executable, str(scratch / "far.py")]
    near = make_hub(scratch, f'mcp "far" {{ command = "{far[0]}", args = {{ "{far[1]}" }}, relay = true }}')
    ways = {"direct": (far, "add"), "hubrun": ([*near, "mcp"], "mcp__far__add")}
    ways["FastMCP's proxy"] = ([sys.executable, "-c", PROXY, *far], "add")

    def median_call(command: list[str], tool: str) -> float:
        with client(command) as call:
            assert call(tool, a=2, b=3) == "5"
            return statistics.median(timed(lambda: call(tool, a=2, b=3)) for _ in range(500))

    rounds = [{name: median_call(*way) for name, way in ways.items()} for _ in range(ROUNDS)]
    took = {name: statistics.median(one[name] for one in rounds) for name in ways}
    print("median call:", ", ".join(f"{name} {seconds * 1e6:,.0f} us" for name, seconds in took.items()))
    print(f"  hubrun to the proxy: {took['hubrun'] / list(took.values())[-1]:.3f}")


def steps(scratch: Path) -> None:
    hub, rounds = make_hub(scratch / "hub", STEPS), []
    for _ in range(ROUNDS):
        peer = subprocess.run(
            [sys.executable, "-c", DBOS_STEPS], cwd=scratch, capture_output=True, text=True, check=True
        )
        own = [timed(lambda n=n: run(*hub, "flow", "steps", f"n={n}")) for n in (1000, 10000)]
        rounds.append([float(peer.stdout.split()[-1]), *own])
    dbos, small, large = map(statistics.median, zip(*rounds))
    print(
        f"1,000 steps: hubrun {1000 / small:,.0f}/s with its start, DBOS {1000 / dbos:,.0f}/s without: {dbos / small:.1f} times"
    )
    print(f"  10,000 steps take {large / small:.1f} times as long as 1,000")


def waiting(scratch: Path) -> None:
    hub = make_hub(scratch, STEPS)

    def server_megabytes() -> float:
        with running([*hub, "serve", "--port", "0"]) as server:
            time.sleep(3)
            return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1]) / 1024

    idle = server_megabytes()
    with client([*hub, "mcp"]) as call:
        assert all('"waiting"' in call("flow__waits") for _ in range(10000))
    print(f"a server's peak memory: {idle:.1f} MB with no runs, {server_megabytes():.1f} MB with 10,000 waiting")


def reload(scratch: Path) -> None:
    for count in (100, 1000):
        folder = scratch / str(count)
        hub = make_hub(folder, ADD)
        for number in range(count - 1):
            (folder / f"tools/t{number}.lua").write_text(ADD.replace('"add"', f'"add{number}"'))
        with client([*hub, "mcp"]) as call:

            def save(mark: int, folder: Path = folder) -> float:
                time.sleep(0.1)
                (folder / "tools/main.lua").write_text(ADD.replace("args.a + args.b", str(mark)))
                return timed(lambda: next(_ for _ in range(10**6) if call("add", a=0, b=-1) == str(mark)))

            saves = [save(mark) * 1000 for mark in range(30)]
        print(f"save to live, {count:,} files: median {statistics.median(saves):.0f} ms, worst {max(saves):.0f} ms")


def audit(scratch: Path) -> None:
    hub = make_hub(scratch, ADD)

    def query() -> float:
        return statistics.median(
            timed(lambda: run(*hub, "audit", "--caller", "c7", "--outcome", "ok")) for _ in range(9)
        )

    empty = query()
    with sqlite3.connect(scratch / ".hubrun/hub.db") as db:
        db.execute("""WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000000)
            INSERT INTO audit (id, time, caller, surface, tool, args, outcome, duration_ms)
            SELECT printf('%020x', i), i, 'c' || (i % 5000), 'api', 't' || (i % 50), '{}', 'ok', 1 FROM n""")
    db.close()
    print(f"a filtered `hubrun audit`: {empty * 1000:.0f} ms on no rows, {query() * 1000:.0f} ms on a million")


for measure in (relay, steps, waiting, reload, audit):
    if measure.__name__ in sys.argv[2:] or not sys.argv[2:]:
        with tempfile.TemporaryDirectory() as temporary:
            measure(Path(temporary))
