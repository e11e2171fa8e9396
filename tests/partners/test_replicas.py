"""Several replicas behave as one hub, whichever of them a request reaches."""

import asyncio
import contextlib
import re
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
from conftest import eventually, free_port
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult
from replicas import HOOK_SECRET, Proxy, Replica

SCRIPTS = """
tool "count" { description = "d", run = function(_, ctx) return ctx.store.add("count") end }
tool "pay" { description = "d", approval = { by = "finance" }, run = function(_, ctx) return ctx.store.add("paid") end }
tool "book" { description = "d", run = function(_, ctx)
  local calls = ctx.store.add("bookings")
  local day, hour = ctx.elicit("Day?", { text = t.string() }, "day"), ctx.elicit("Hour?", { text = t.string() }, "hour")
  ctx.log("booked")
  return calls .. day.text .. hour.text
end }
tool "hang" { description = "d", run = function(_, ctx) ctx.store.set("hangs", true) ctx.sleep(25) end }
tool "touch" { description = "d", run = function(_, ctx) ctx.resource_changed("desk://notice") end }
resource "notice" { description = "d", uri = "desk://notice", run = function() return "open" end }
flow "queue" { description = "d", concurrency = 2, webhook = { secret = "HOOK_SECRET" }, run = function(_, job)
  return job.step("work", function(ctx)
    local inside = ctx.store.add("inside")
    ctx.sleep(0.1)
    ctx.store.add("inside", -1)
    return inside
  end)
end }
flow "steps" { description = "d", uses = { read = { "." } }, webhook = { secret = "HOOK_SECRET" }, run = function(_, job)
  job.step("first", function(ctx) while not pcall(ctx.files.read, "go") do ctx.sleep(0.05) end end)
  return job.step("second", function(ctx) return "old " .. ctx.store.add("seconds") end)
end }"""


@pytest.fixture(autouse=True)
def scripts(hub, postgres):
    hub.write("tools/all.lua", SCRIPTS)
    hub.write("restricted/finance.lua", 'tool "books" { description = "d", run = function() return 1 end }')
    hub.write(".env", f'HOOK_SECRET="{HOOK_SECRET}"')


@pytest.fixture
def replicas(hub):
    return [Replica(hub) for _ in range(3)]


@pytest.fixture
def proxy(hub, replicas):
    return Proxy(hub).start(replicas)


def on_each(replicas, request, times=1):
    with ThreadPoolExecutor(12) as pool:
        return list(pool.map(request, replicas * times))


def test_store_increments_are_exact(hub, replicas):
    token = hub.create_token("ana")
    counts = on_each(replicas, lambda replica: replica.post("/api/tools/count", token).json()["value"], 50)
    assert sorted(counts) == list(range(1, 151))


def test_one_approval_is_asked_for_and_is_spent_once(hub, replicas):
    token = hub.create_token("ana")
    hub.json("grant", "ben", "finance")
    (approval,) = set(on_each(replicas, lambda replica: replica.post("/api/tools/pay", token).json()["approval"], 4))
    hub.json("approve", approval, "--as", "ben")
    statuses = on_each(replicas, lambda replica: replica.post("/api/tools/pay", token).status_code, 4)
    assert sorted(statuses) == [200] + [202] * 11


def test_a_delivery_starts_one_run_and_concurrency_holds(hub, replicas):
    for delivery in map(str, range(12)):
        answers = on_each(replicas, lambda replica, delivery=delivery: replica.deliver("queue", delivery).json())
        assert len({answer["id"] for answer in answers}) == 1
        assert sorted(answer["duplicate"] for answer in answers) == [False, True, True]
    eventually(lambda: [run["status"] for run in hub.json("runs")] == ["done"] * 12, "every run is done")
    assert {run["value"] for run in hub.json("runs")} <= {1, 2}


def test_a_revoked_grant_or_token_is_refused_everywhere_at_once(hub, replicas):
    token = hub.json("token", "create", "ana", "--surface", "mcp")

    def statuses():
        return set(on_each(replicas, lambda replica: replica.post("/api/tools/books", token["token"]).status_code))

    for replica in replicas:
        (replica.root / "hub.lua").write_text('hub "desk" { restricted_surfaces = { "mcp" } }')
    hub.json("grant", "ana", "finance")
    eventually(lambda: statuses() == {200}, "the replicas have reloaded")
    hub.json("revoke", "ana", "finance")
    assert statuses() <= {403, 404}
    hub.json("token", "revoke", token["id"])
    assert statuses() == {401}


def run_in_first_step(hub, postgres, lease):
    """Returns the replica that runs it. The other replica has newer scripts, and could finish the step."""
    hub.write("hub.lua", f'hub "desk" {{ limits = {{ lease = "{lease}" }} }}')
    owner = Replica(hub)
    owner.deliver("steps", "1")
    eventually(lambda: postgres.sql("SELECT status FROM steps") == ["running"], "the step has begun")
    hub.write("tools/all.lua", SCRIPTS.replace("old ", "new "))
    hub.write("go", "")
    Replica(hub)
    return owner


def assert_run_ends_once(hub, postgres):
    eventually(lambda: hub.json("runs")[0]["status"] == "done", "the run is done")
    assert hub.json("runs")[0]["value"] == "old 1"
    assert postgres.sql("SELECT value FROM kept_values") == ["1"]


def test_a_dead_replicas_run_is_finished_with_the_scripts_that_it_began_with(hub, postgres):
    run_in_first_step(hub, postgres, "2s").process.kill()
    assert_run_ends_once(hub, postgres)


def test_a_frozen_replica_writes_nothing_after_its_run_is_taken_over(hub, postgres):
    owner = run_in_first_step(hub, postgres, "2s")
    owner.process.send_signal(signal.SIGSTOP)
    assert_run_ends_once(hub, postgres)
    steps = postgres.sql("SELECT * FROM steps ORDER BY position")
    (owner.root / "go").touch()
    owner.process.send_signal(signal.SIGCONT)
    owner.process.terminate()
    owner.process.wait()
    assert_run_ends_once(hub, postgres)
    assert postgres.sql("SELECT * FROM steps ORDER BY position") == steps


def test_sigterm_hands_a_run_over_without_waiting_for_the_lease(hub, postgres):
    owner = run_in_first_step(hub, postgres, "1h")
    owner.process.terminate()
    (owner.root / "go").touch()
    assert_run_ends_once(hub, postgres)
    assert owner.process.wait() == 0


@contextlib.asynccontextmanager
async def mcp_client(hub, proxy, mode, **callbacks):
    headers = {"Authorization": f"Bearer {hub.create_token('ana')}"}
    async with httpx2.AsyncClient(headers=headers, timeout=60) as http:
        connection = streamable_http_client(f"{proxy.url}/mcp", http_client=http)
        async with Client(connection, mode=mode, cache=None, **callbacks) as client:
            yield client


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_python_client_answers_questions_through_the_proxy(hub, proxy, mode):
    async def answer(_context, params):
        return ElicitResult(action="accept", content={"text": params.message})

    async def scenario():
        async with mcp_client(hub, proxy, mode, elicitation_callback=answer) as client:
            for number in range(1, 5):
                assert "book" in [tool.name for tool in (await client.list_tools()).tools]
                assert (await client.call_tool("book", {})).content[0].text == f"{number}Day?Hour?"

    asyncio.run(scenario())


class Session:
    """A client of protocol version 2025-11-25 that chooses the replica for each message."""

    def __init__(self, hub, replica):
        self.headers = {"Authorization": f"Bearer {hub.create_token('ana')}", "MCP-Protocol-Version": "2025-11-25"}
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
        self.headers["Mcp-Session-Id"] = self.send(replica, "initialize", **hello).headers["Mcp-Session-Id"]
        self.send(replica, "notifications/initialized")

    def send(self, replica, method, **params):
        request_id = {} if method.startswith("notifications/") else {"id": 7}
        message = {"jsonrpc": "2.0", "method": method, "params": params, **request_id}
        return replica.http.post("/mcp", json=message, headers=self.headers)


def test_a_session_keeps_its_subscriptions_and_outlives_its_first_replica(hub, replicas):
    first, second, third = replicas
    session = Session(hub, first)
    with third.http.stream("GET", "/mcp", headers=session.headers | {"Accept": "text/event-stream"}) as events:
        assert '"result"' in session.send(second, "resources/subscribe", uri="desk://notice").text
        first.process.kill()
        session.send(second, "tools/call", name="touch")
        assert "resources/updated" in next(line for line in events.iter_lines() if line.startswith("data: {"))

    stranger = session.headers | {"Authorization": f"Bearer {hub.create_token('ben')}"}
    assert second.http.delete("/mcp", headers=stranger).status_code == 404
    assert session.send(third, "ping").status_code == 200
    assert second.http.delete("/mcp", headers=session.headers).is_success
    assert session.send(third, "ping").status_code == 404


def test_a_call_is_cancelled_through_another_replica(hub, postgres, replicas):
    session = Session(hub, replicas[0])
    with ThreadPoolExecutor() as pool:
        pool.submit(session.send, replicas[1], "tools/call", name="hang")
        eventually(lambda: postgres.sql("SELECT key FROM kept_values"), "the call has begun")
        session.send(replicas[2], "notifications/cancelled", requestId=7)
    assert [row["outcome"] for row in hub.json("audit", "--tool", "hang")] == ["cancelled"]


def test_an_account_is_connected_through_the_proxy_and_refreshed_once(hub):
    port = free_port()
    provider = f"http://127.0.0.1:{port}"
    hub.start([sys.executable, Path(__file__).with_name("oauth_server.py"), str(port)], port)
    hub.write("hub.lua", 'hub "desk" { connect = true, restricted_surfaces = { "web", "api" } }')
    hub.write("connectors/mail.lua", f'mcp "mail" {{ url = "{provider}/mcp", per_user = true, relay = true }}')
    proxy = Proxy(hub)
    replicas = [Replica(hub, "--url", proxy.url) for _ in range(3)]
    proxy.start(replicas)
    hub.json("grant", "ana", "connector_mail")

    with httpx2.Client(base_url=proxy.url, follow_redirects=True, timeout=60) as browser:
        link = hub.json("login", "ana")["url"]
        assert link.startswith(proxy.url)
        browser.post(link)
        form = re.search(r"<form(?:(?!</form>).)*>Connect<", browser.get("/connectors").text, re.DOTALL)[0]
        fields = dict(re.findall(r'name="(\w+)" value="([^"]*)"', form))
        page = browser.post("/connectors", data=fields)
        if onward := re.search(r'/connect/\w+(?=")', page.text.replace("&#x2f;", "/")):
            page = browser.get(onward[0])
        assert "Your account is connected to mail" in page.text

    token = hub.create_token("ana")

    def refreshes(replica):
        return replica.post("/api/tools/mcp__mail__refreshes", token).json()["value"]

    eventually(lambda: on_each(replicas, refreshes) == ["0"] * 3, "every replica has the connection")
    httpx2.post(f"{provider}/expire")
    assert on_each(replicas, refreshes, 2) == ["1"] * 6
