"""How much longer each page of the console takes on a hub with a long history."""

import http.client
import json
import re
import sqlite3
import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from support import ADD, free_port, make_hub, run, running, timed, wait_for_port

SCRIPTS = f"""{ADD}
tool "refund" {{ description = "d", approval = {{ by = "finance" }}, run = function() end }}
flow "ship" {{ description = "d", schedule = "@yearly", params = {{ order = t.string():optional() }},
  run = function(args, job) return job.step("pack", function() return args.order end) end }}"""
SMALL = {"audit": 200, "runs": 20, "approvals": 5}
LARGE = {"audit": 1_000_000, "runs": 100_000, "approvals": 25_000}
# Each is spread evenly over the last 30 days. `clerk` has every tenth.
NUMBERS = """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < :count),
  records AS (SELECT i, :now - (:count - i) * 2592000000 / :count AS at,
    iif(i % 10 = 0, 'clerk', 'person' || (i % 97)) AS who FROM n)"""
AUDIT = {
    "seq": "NULL",
    "id": "printf('%014x%06x', at * 1000, i)",
    "time": "at",
    "caller": "who",
    "tool": "'tool' || (i % 50)",
    "args": "json_object('order', 'A-' || i)",
    "outcome": "iif(i % 23 = 0, 'error', 'ok')",
}
RECORD = {"id": "printf('%012x', i)", "caller": "json_set(caller, '$.name', who)", "created": "at"}
RUNS = RECORD | {
    "call": "printf('%020x', i)",
    "args": "json_object('order', 'A-' || i)",
    "flow": "iif(i % 5 = 0, 'ship', 'flow' || (i % 20))",
    "status": "iif(i % 19 = 0, 'failed', 'done')",
    "ended": "at + 5",
}
APPROVALS = RECORD | {"call": "NULL", "status": "'rejected'", "decided_by": "'boss'", "decided": "at", "expires": "at"}
PAGES = [
    "/",
    "/?range=month",
    "/tools",
    "/tools/add",
    "/chat",
    "/approvals",
    "/approvals?show=past",
    "/approvals?show=past&q=nothing",
    "/approvals/{approval}",
    "/runs",
    "/runs?flow=ship&status=failed",
    "/runs?q=A-10%22",
    "/runs?q=nothing",
    "/runs?until=20d",
    "/runs/{run}",
    "/schedules",
    "/audit",
    "/audit?caller=clerk&outcome=error",
    "/audit?tool=ool1&q=nothing",
    "/audit?since=21d&until=20d",
    "/audit/{call}",
    "/connectors",
    "/people",
    "/people/clerk",
]


def copy_first_row(db: sqlite3.Connection, table: str, changes: dict[str, str], count: int) -> None:
    columns = ", ".join(changes.get(name, f'"{name}"') for _, name, *_ in db.execute(f"PRAGMA table_info({table})"))
    insert = f"{NUMBERS} INSERT INTO {table} SELECT {columns} FROM records, (SELECT * FROM {table} LIMIT 1)"
    db.execute(insert, {"count": count, "now": int(time.time() * 1000)})


class Console:
    """A served hub with this many records, and a connection that stays open, as a browser's does."""

    def __init__(self, folder: Path, sizes: dict[str, int]) -> None:
        self.hub = make_hub(folder, SCRIPTS)
        self.port = free_port()
        self.ids = {"run": self.json("flow", "ship", "order=A", "--as", "clerk")["id"]}
        self.ids["approval"] = self.json("call", "refund", "--as", "clerk")["approval"]
        self.ids["call"] = self.json("audit", "--tool", "flow__ship")[0]["id"]
        run(*self.hub, "grant", "clerk", "finance")
        with closing(sqlite3.connect(folder / ".hubrun/hub.db")) as db, db:
            for table, changes in {"audit": AUDIT, "runs": RUNS, "approvals": APPROVALS}.items():
                copy_first_row(db, table, changes, sizes[table])

    def json(self, *args: str) -> dict:
        return json.loads(run(*self.hub, *args, "--json", check=False))

    @contextmanager
    def served(self) -> Iterator["Console"]:
        with running([*self.hub, "serve", "--port", str(self.port)]):
            wait_for_port(self.port)
            self.connection = http.client.HTTPConnection("127.0.0.1", self.port)
            yield self

    def sign_in(self, name: str) -> None:
        self.connection.request("POST", re.sub("http://[^/]*", "", self.json("login", name)["url"]))
        response = self.connection.getresponse()
        response.read()
        self.cookie = response.headers["set-cookie"].split(";")[0]

    def get(self, path: str) -> None:
        self.connection.request("GET", path.format(**self.ids), headers={"Cookie": self.cookie})
        response = self.connection.getresponse()
        assert response.read() and response.status == 200, (path, response.status)


def console(scratch: Path) -> None:
    with ExitStack() as stack:
        small = stack.enter_context(Console(scratch / "small", SMALL).served())
        large = stack.enter_context(Console(scratch / "large", LARGE).served())
        for name in ["local", "clerk"]:
            small.sign_in(name)
            large.sign_in(name)
            # A server sums each audit row once, as it arrives. These all arrived at once.
            for _ in range(100):
                large.get("/")
            for path in PAGES:
                samples = [
                    [timed(lambda hub=hub, path=path: hub.get(path)) for hub in (small, large)] for _ in range(41)
                ]
                few, many = (statistics.median(times) * 1000 for times in zip(*samples, strict=True))
                print(f"{name:6} {path:36} {few:6.2f} ms {many:6.2f} ms  ratio {many / few:.1f}")
