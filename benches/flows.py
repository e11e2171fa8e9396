"""Durable steps, and runs that wait."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from support import ROUNDS, client, make_hub, megabytes, run, running, timed

STEPS = """flow "steps" { description = "Count.", params = { n = t.integer(), once = t.boolean() }, run = function(args, job)
  for n = 1, args.n do job.step("step", function() return n end, { once = args.once }) end
end }
flow "waits" { description = "Wait.", run = function(_, job) job.sleep("nap", "30d") end }"""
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


def steps(scratch: Path) -> None:
    hub, rounds = make_hub(scratch / "hub", STEPS), []
    for _ in range(ROUNDS):
        peer = subprocess.run(
            [sys.executable, "-c", DBOS_STEPS], cwd=scratch, capture_output=True, text=True, check=True
        )
        ways = [["n=1000", "once=true"], ["n=1000", "once=false"], ["n=10000", "once=false"]]
        own = [timed(lambda way=way: run(*hub, "flow", "steps", *way)) for way in ways]
        rounds.append([float(peer.stdout.split()[-1]), *own])
    dbos, synced, small, large = map(statistics.median, zip(*rounds))
    print(f"1,000 synced steps: hubrun {1000 / synced:,.0f}/s, DBOS {1000 / dbos:,.0f}/s: {dbos / synced:.1f} times")
    print(f"  plain steps, which are not synced: {1000 / small:,.0f}/s")
    print(f"  10,000 steps take {large / small:.1f} times as long as 1,000")


def waiting(scratch: Path) -> None:
    hub = make_hub(scratch, STEPS)

    def server_megabytes() -> float:
        with running([*hub, "serve", "--port", "0"]) as server:
            time.sleep(3)
            return megabytes(server)

    idle = server_megabytes()
    with client([*hub, "mcp"]) as mcp:
        assert all('"waiting"' in mcp.call("flow__waits") for _ in range(10000))
    print(f"a server's peak memory: {idle:.1f} MB with no runs, {server_megabytes():.1f} MB with 10,000 waiting")
