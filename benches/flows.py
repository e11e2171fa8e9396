"""The speed of durable steps, and the memory of waiting runs."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from support import ROUNDS, client, make_hub, megabytes, run, running, timed

FLOWS = """flow "steps" { description = "Count.", params = { n = t.integer(), once = t.boolean() }, run = function(args, job)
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


def dbos_seconds(scratch: Path) -> float:
    result = subprocess.run([sys.executable, "-c", DBOS_STEPS], cwd=scratch, capture_output=True, text=True, check=True)
    return float(result.stdout.split()[-1])


def flow_seconds(hub: list[str], *args: str) -> float:
    return timed(lambda: run(*hub, "flow", "steps", *args))


def steps(scratch: Path) -> None:
    hub = make_hub(scratch / "hub", FLOWS)
    samples = {"dbos": [], "synced": [], "small": [], "large": []}
    for _ in range(ROUNDS):
        samples["dbos"].append(dbos_seconds(scratch))
        samples["synced"].append(flow_seconds(hub, "n=1000", "once=true"))
        samples["small"].append(flow_seconds(hub, "n=1000", "once=false"))
        samples["large"].append(flow_seconds(hub, "n=10000", "once=false"))

    dbos = statistics.median(samples["dbos"])
    synced = statistics.median(samples["synced"])
    small = statistics.median(samples["small"])
    large = statistics.median(samples["large"])
    print(f"1,000 synced steps: hubrun {1000 / synced:,.0f}/s, DBOS {1000 / dbos:,.0f}/s: {dbos / synced:.1f} times")
    print(f"  plain steps, which are not synced: {1000 / small:,.0f}/s")
    print(f"  10,000 steps take {large / small:.1f} times as long as 1,000")


def server_megabytes(hub: list[str]) -> float:
    with running([*hub, "serve", "--port", "0"]) as server:
        time.sleep(3)
        return megabytes(server)


def waiting(scratch: Path) -> None:
    hub = make_hub(scratch, FLOWS)
    without_runs = server_megabytes(hub)
    with client([*hub, "mcp"]) as mcp:
        for _ in range(10000):
            assert '"waiting"' in mcp.call("flow__waits")
    with_runs = server_megabytes(hub)
    print(f"a server's peak memory: {without_runs:.1f} MB with no runs, {with_runs:.1f} MB with 10,000 waiting")
