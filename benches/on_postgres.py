"""Steps, calls and waiting runs on one PostgreSQL, which syncs every commit."""

import json
import statistics
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from calls import measure_http
from support import ADD, ROUNDS, compare, free_port, make_hub, run, running, timed, wait_for_port

sys.path.append(str(Path(__file__).parents[1] / "tests/partners"))
from postgres import Postgres

FLOWS = """flow "steps" { description = "Count.", params = { n = t.integer() }, run = function(args, job)
  for n = 1, args.n do job.step("step", function() return n end) end
  return args.n
end }
flow "asks" { description = "Ask.", run = function(_, job)
  job.approve("go", { by = "release" })
  return job.step("next", function(ctx) return ctx.now() * 1000 end)
end }
flow "waits" { description = "Wait.", run = function(_, job) job.sleep("nap", "30d") end }"""
# Each is how many runs go at once, and how many steps each has.
WORKLOADS = {"Steps a second, one run": (1, 1000), "Steps a second, 32 runs at once": (32, 100)}
DBOS_STEPS = """import json, sys, time
from dbos import DBOS
DBOS(config={"name": "bench", "log_level": "ERROR", "system_database_url": sys.argv[1]})
@DBOS.step()
def step(n): return n
@DBOS.workflow()
def steps(count):
    for n in range(count): step(n)
    return count
def seconds(runs, count):
    began = time.perf_counter()
    for handle in [DBOS.start_workflow(steps, count) for _ in range(runs)]: assert handle.get_result() == count
    return time.perf_counter() - began
DBOS.launch()
seconds(32, 5)
print(json.dumps({name: runs * count / seconds(runs, count) for name, (runs, count) in json.loads(sys.argv[2]).items()}))
DBOS.destroy()"""


@contextmanager
def hub_on_postgres(scratch: Path) -> Iterator[tuple[list[str], Postgres]]:
    server = Postgres(scratch, free_port())
    hub = make_hub(scratch / "hub", f"{ADD}\n{FLOWS}")
    (scratch / "hub/.env").write_text(f"HUBRUN_DATABASE_URL={server.url}\nHUBRUN_KEY=the key of the benchmark")
    try:
        yield hub, server
    finally:
        server.stop()


@contextmanager
def replica(hub: list[str]) -> Iterator[tuple[subprocess.Popen, int]]:
    port = free_port()
    with running([*hub, "serve", "--port", str(port)]) as process:
        wait_for_port(port)
        yield process, port


def start_flow(port: int, token: str, name: str, **args: object) -> dict:
    url = f"http://127.0.0.1:{port}/api/flows/{name}"
    request = urllib.request.Request(url, json.dumps(args).encode(), {"Authorization": f"Bearer {token}"})
    return json.load(urllib.request.urlopen(request))


def hubrun_steps(hub: list[str], token: str) -> dict[str, float]:
    with replica(hub) as (_, port), ThreadPoolExecutor(32) as pool:

        def run_flows(runs: int, count: int) -> None:
            results = pool.map(lambda _: start_flow(port, token, "steps", n=count), range(runs))
            assert all(result["value"] == count for result in results)

        run_flows(32, 5)
        return {name: w[0] * w[1] / timed(lambda w=w: run_flows(*w)) for name, w in WORKLOADS.items()}


def dbos_steps(server: Postgres) -> dict[str, float]:
    url = server.url.replace("postgres://", "postgresql://")
    return json.loads(run(sys.executable, "-c", DBOS_STEPS, url, json.dumps(WORKLOADS)).splitlines()[-1])


def postgres_steps(scratch: Path) -> None:
    with hub_on_postgres(scratch) as (hub, server):
        token = run(*hub, "token", "create", "bench").strip()
        compare({"hubrun": lambda: hubrun_steps(hub, token), "DBOS": lambda: dbos_steps(server)})


def postgres_calls(scratch: Path) -> None:
    def measurement(hub: list[str]) -> object:
        token = run(*hub, "token", "create", "bench").strip()
        return lambda: measure_http([*hub, "serve", "--port"], token, scratch, connections=128)

    with hub_on_postgres(scratch) as (hub, _):
        compare({"hubrun": measurement(hub), "on SQLite": measurement(make_hub(scratch / "sqlite", ADD))})


def postgres_decision(scratch: Path) -> None:
    """A command decides, so the replica can hear of it only through the database."""
    with hub_on_postgres(scratch) as (hub, server), replica(hub) as (_, port):
        token = run(*hub, "token", "create", "bench").strip()
        run(*hub, "grant", "ben", "release")
        for _ in range(10 * ROUNDS):
            run(*hub, "approve", start_flow(port, token, "asks")["approval"], "--as", "ben")
            time.sleep(0.25)
        query = "SELECT value::float - decided FROM runs JOIN approvals ON run = runs.id"
        delays = list(map(float, server.sql(query)))
    print(f"from a decision to the next step: median {statistics.median(delays):.0f} ms, worst {max(delays):.0f} ms")


def cpu_seconds(process_id: int) -> float:
    """Of the threads of a process and of its children."""
    threads = list(Path(f"/proc/{process_id}/task").iterdir())
    own = sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9
    children = [child for thread in threads for child in (thread / "children").read_text().split()]
    return own + sum(map(cpu_seconds, children))


def idle_load(hub: list[str], server: Postgres) -> str:
    server.sql("VACUUM ANALYZE")
    server.sql("CHECKPOINT")
    with replica(hub) as (process, _):
        time.sleep(12)
        processes = [process.pid, server.process.pid]
        before = list(map(cpu_seconds, processes))
        time.sleep(20)
        own, database = ((cpu_seconds(pid) - start) / 20 for pid, start in zip(processes, before, strict=True))
    return f"the replica uses {own:.2%} of a core, and the database {database:.2%}"


def postgres_idle(scratch: Path) -> None:
    with hub_on_postgres(scratch) as (hub, server):
        run(*hub, "runs")
        print(f"with no runs, {idle_load(hub, server)}")
        subprocess.run([*hub, "flow", "waits"], capture_output=True, check=False)
        columns = "flow, caller, args, scripts, call, depth, dry_run, status, admitted, wake, wait_reason, created"
        server.sql(f"INSERT INTO runs (id, {columns}) SELECT n, {columns} FROM runs, generate_series(2, 100000) AS n")
        assert server.sql("SELECT count(*) FROM runs WHERE status = 'waiting'") == ["100000"]
        print(f"with 100,000 waiting, {idle_load(hub, server)}")
