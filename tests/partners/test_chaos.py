"""Three replicas behind haproxy take calls, webhooks, schedules and approvals, while they and the database fail.

What happened is judged by a ledger outside the hub, to which every step reports. CHAOS_ROUNDS sets the length, and
CHAOS_SEED the order and the targets of the faults.
"""

import contextlib
import json
import math
import os
import random
import signal
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, pairwise

import httpx2
from conftest import eventually
from replicas import HOOK_SECRET, Proxy, Replica

LEASE_SECONDS = 2
STEPS = ["reserve", "charge", "pack", "ship"]
SCRIPTS = """
local uses = { http = { "LEDGER" }, tools = { "ping" } }
local function report(order, step, previous)
  return function(ctx)
    local entry = { run = ctx.key:match("^[^:]+"), order = order, step = step, previous = previous, began = ctx.now() }
    ctx.invoke("ping", { n = -1 })
    return ctx.http.post("LEDGER", { json = entry }).body
  end
end
tool "ping" { description = "d", params = { n = t.integer() }, run = function(args) return args.n end }
flow "order" { description = "d", params = { order = t.string(), ask = t.boolean() }, uses = uses,
  webhook = { secret = "HOOK_SECRET" }, run = function(args, job)
  local retried = { retries = 3, backoff = 0.1 }
  local receipt = job.step("reserve", report(args.order, "reserve"), retried)
  if args.ask then job.approve("go", { by = "release" }) end
  receipt = job.step("charge", report(args.order, "charge", receipt), { once = true })
  receipt = job.step("pack", report(args.order, "pack", receipt), retried)
  job.sleep("rest", 0.2)
  return job.step("ship", report(args.order, "ship", receipt), retried)
end }
flow "report" { description = "d", schedule = "0 0 29 2 *", uses = uses, run = function(_, job)
  job.step("report", report("scheduled", "report"), { retries = 3, backoff = 0.1 })
end }"""


class Ledger(ThreadingHTTPServer):
    """Records each execution of a step, and answers slowly with its number, so that faults hit steps in progress."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), LedgerHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/"
        self.numbers = count()
        self.entries = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_):
        """A replica that is killed drops its connections."""


class LedgerHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        entry = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        receipt = str(next(self.server.numbers))
        self.server.entries.append(entry | {"receipt": receipt, "arrived": time.time()})
        time.sleep(0.2)
        self.send_response(200)
        self.send_header("Content-Length", str(len(receipt)))
        self.end_headers()
        self.wfile.write(receipt.encode())

    def log_message(self, *_):
        pass


class Traffic:
    """Clients that go on through every fault, and note what the hub has acknowledged."""

    def __init__(self, hub, proxy):
        self.hub, self.proxy = hub, proxy
        self.token = hub.create_token("ana")
        self.stop = threading.Event()
        self.numbers = count()
        self.answered_calls = set()
        self.accepted_runs = {}

    def repeat(self, action, pause):
        while not self.stop.wait(pause):
            with contextlib.suppress(httpx2.TransportError):
                action(next(self.numbers))

    def call(self, n):
        if self.proxy.post("/api/tools/ping", self.token, n=n).status_code == 200:
            self.answered_calls.add(n)

    def start_run(self, n):
        response = self.proxy.post("/api/flows/order", self.token, order=str(n), ask=n % 3 == 0)
        if response.status_code in (200, 202):
            self.accepted_runs[str(n)] = response.json()["id"]

    def deliver(self, n):
        """Like a sender that repeats a delivery, also after it was accepted."""
        for _ in range(2):
            response = self.proxy.deliver("order", str(n), order=str(n), ask=n % 3 == 0)
            if response.status_code == 202:
                assert self.accepted_runs.setdefault(str(n), response.json()["id"]) == response.json()["id"]

    def approve(self, _):
        pending = self.hub.json("approvals")
        for approval in pending if isinstance(pending, list) else []:
            self.hub.run("approve", approval["id"], "--as", "ben")


def kill(replica, _):
    replica.process.kill()
    replica.process.wait()
    time.sleep(0.5)
    replica.start()


def terminate(replica, _):
    replica.process.terminate()
    replica.process.wait()
    replica.start()


def freeze(replica, _):
    replica.process.send_signal(signal.SIGSTOP)
    time.sleep(LEASE_SECONDS + 1.5)
    replica.process.send_signal(signal.SIGCONT)


def crash_database(_, postgres):
    postgres.stop()
    time.sleep(0.5)
    postgres.start()


def make_slot_due(postgres):
    return len(postgres.sql("UPDATE schedules SET last_slot = 0 WHERE last_slot > 0 RETURNING flow"))


def settle(hub, postgres, traffic, ledger):
    """Does a person's part until every run has ended. Returns how many outcomes they had to look up."""
    looked_up = []

    def is_settled():
        traffic.approve(None)
        for run in postgres.sql("SELECT id FROM runs WHERE status = 'failed'"):
            assert 'step "charge" was interrupted' in hub.json("runs", "show", run)["error"]
            was_charged = any(entry["run"] == run and entry["step"] == "charge" for entry in ledger.entries)
            hub.run("runs", "resume", run, "--skip" if was_charged else "--retry")
            looked_up.append(run)
        open_work = "SELECT id FROM runs WHERE status != 'done' UNION SELECT flow FROM schedules WHERE last_slot = 0"
        return not postgres.sql(open_work)

    eventually(is_settled, "every run is done")
    return len(looked_up)


def entries_by_order(ledger):
    by_order = defaultdict(list)
    for entry in ledger.entries:
        by_order[entry["order"]].append(entry)
    return by_order


def assert_nothing_is_repeated(ledger):
    for order, entries in entries_by_order(ledger).items():
        assert order == "scheduled" or len({entry["run"] for entry in entries}) == 1, f"{order} has several runs"
        executions = {step: [entry for entry in entries if entry["step"] == step] for step in STEPS}
        assert len(executions["charge"]) <= 1, f"the `once` step of order {order} ran twice"
        for step, following in pairwise(STEPS):
            finished = min((entry["arrived"] for entry in executions[following]), default=math.inf)
            assert all(entry["began"] < finished for entry in executions[step]), f"{step} of {order} ran again"
            results = {entry.get("previous") for entry in executions[following]}
            assert len(results) <= 1, f"{step} of {order} finished twice"


def test_nothing_is_lost_or_repeated(hub, postgres):
    seed, rounds = int(os.environ.get("CHAOS_SEED", "1")), int(os.environ.get("CHAOS_ROUNDS", "2"))
    choices = random.Random(seed)
    ledger = Ledger()
    hub.write("hub.lua", f'hub "desk" {{ limits = {{ lease = {LEASE_SECONDS}, recoveries = 50 }} }}')
    hub.write("tools/all.lua", SCRIPTS.replace("LEDGER", ledger.url))
    hub.write(".env", f'HOOK_SECRET="{HOOK_SECRET}"')
    hub.json("grant", "ben", "release")
    replicas = [Replica(hub) for _ in range(3)]
    traffic = Traffic(hub, Proxy(hub).start(replicas))

    clients = [(traffic.call, 0.02)] * 3 + [(traffic.start_run, 0.1), (traffic.deliver, 0.4)] * 3
    due_slots = 0
    with ThreadPoolExecutor(20) as pool:
        running = [pool.submit(traffic.repeat, *client) for client in [*clients, (traffic.approve, 0.5)]]
        try:
            for _ in range(rounds):
                for fault in choices.sample([kill, terminate, freeze, freeze, crash_database], 5):
                    time.sleep(choices.uniform(0.5, 1.5))
                    due_slots += make_slot_due(postgres)
                    time.sleep(choices.uniform(0, 0.3))
                    fault(choices.choice(replicas), postgres)
        finally:
            traffic.stop.set()
    for client in running:
        client.result()
    assert_nothing_is_repeated(ledger)
    looked_up = settle(hub, postgres, traffic, ledger)
    ledger.shutdown()
    assert_nothing_is_repeated(ledger)

    by_order = entries_by_order(ledger)
    scheduled_runs = {entry["run"] for entry in by_order.pop("scheduled")}
    for order, entries in by_order.items():
        assert {entry["step"] for entry in entries} == set(STEPS), f"order {order} lacks a step"
    for order, run in traffic.accepted_runs.items():
        assert [entry["run"] for entry in by_order[order]][:1] == [run], f"the accepted run of {order} is lost"
    skipped_slots = postgres.sql("SELECT id FROM audit WHERE reason LIKE 'the run scheduled for%is skipped%'")
    assert len(scheduled_runs) + len(skipped_slots) == due_slots

    audited_calls = postgres.sql("SELECT args::json ->> 'n' FROM audit WHERE tool = 'ping' AND outcome = 'ok'")
    assert traffic.answered_calls <= set(map(int, audited_calls))
    audited_runs = postgres.sql("SELECT args::json ->> 'order' FROM audit WHERE tool = 'flow__order'")
    assert set(traffic.accepted_runs) <= set(audited_runs)

    repeated = len(ledger.entries) - len({(entry["run"], entry["step"]) for entry in ledger.entries})
    assert traffic.answered_calls and traffic.accepted_runs and repeated, "the faults hit nothing"
    print(
        f"chaos with seed {seed}: {rounds * 5} faults, {len(traffic.answered_calls)} answered calls, "
        f"{len(traffic.accepted_runs)} accepted runs, {due_slots} slots, {repeated} interrupted steps run again, "
        f"{looked_up} unknown outcomes"
    )
