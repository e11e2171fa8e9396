"""Real Chromium behind Playwright MCP, on local pages."""

import base64
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest
from conftest import eventually, free_port

CHROMIUM = shutil.which("chromium")
TOOLS = """
agent "surfer" { tools = { "browser", "go", "hold" } }
agent "all" { tools = { "*" } }
local uses = { browser = { "${SITE}" }, env = { "SITE" } }
tool "go" { description = "d", params = { path = t.string(), click = t.string():optional() }, uses = uses,
  run = function(args, ctx)
    ctx.browser.navigate(args.path:find ":" and args.path or ctx.env.SITE .. args.path)
    if args.click then ctx.browser.click(args.click) end
    return ctx.browser.text "h1"
  end }
tool "hold" { description = "d", uses = uses, run = function(_, ctx)
  ctx.browser.navigate(ctx.env.SITE)
  ctx.log "holding"
  while not ctx.store.get "go on" do ctx.sleep "50ms" end
end }
tool "release" { description = "d", run = function(_, ctx) ctx.store.set("go on", true) end }
"""


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append(self.headers["host"] + self.path)
        away = f"http://localhost:{self.server.server_port}/away"
        self.send_response(302 if self.path == "/redirect" else 200)
        self.send_header("content-type", "text/html")
        self.send_header("location", away)
        if self.path.startswith("/as/"):
            self.send_header("set-cookie", f"who={self.path[4:]}; path=/")
        self.end_headers()
        script = {"/hang": "while (true) {}", "/broken": "console.error('no lamps')"}.get(self.path, "")
        page = f"<h1>{self.headers['cookie']}</h1><a href='{away}'>away</a><script>{script}</script>"
        self.wfile.write(page.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def site(desk):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Site)
    server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    (desk.root / "tools/browsing.lua").write_text(TOOLS)
    (desk.root / ".env").write_text(f"SITE={server.url}\n")
    yield server
    server.shutdown()


def configure(desk, fields):
    (desk.root / "hub.lua").write_text(f'hub "desk" {{ browser = {{ {fields} }} }}')


@pytest.fixture(params=["direct", "cdp", "mcp", "connector"])
def mode(request, desk, tmp_path):
    port, quiet = free_port(), {"stdout": subprocess.DEVNULL}
    playwright = ["playwright-mcp", "--headless", "--isolated", "--no-sandbox", "--executable-path", CHROMIUM]
    if request.param == "cdp":
        flags = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={tmp_path}/profile"]
        desk.start([CHROMIUM, *flags, f"--remote-debugging-port={port}"], port, **quiet)
        configure(desk, f'cdp_url = "http://127.0.0.1:{port}"')
    elif request.param == "mcp":
        desk.start([*playwright, "--host", "127.0.0.1", "--port", str(port)], port, cwd=tmp_path, stdin=subprocess.PIPE)
        configure(desk, f'mcp_url = "http://localhost:{port}/mcp"')
    elif request.param == "connector":
        desk.connectors(playwright={"command": playwright[0], "args": playwright[1:]})


def client(desk, url, name, agent="surfer"):
    """Calls tools over MCP with a token of its own, and gives each result's blocks."""
    token = desk.json("token", "create", name, *(["--agent", agent] if agent else []))["token"]
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}

    def call(tool, **args):
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}
        headers |= {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": tool}
        params = {"name": tool, "arguments": args, "_meta": meta}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        answer = httpx2.post(f"{url}/mcp", headers=headers, json=body, timeout=120).json()
        return json.dumps(answer.get("error") or answer["result"]["content"])

    return call


def descendants(process):
    children = [int(id) for id in subprocess.getoutput(f"ps -o pid= --ppid {process}").split()]
    return children + [id for child in children for id in descendants(child)]


def is_running(process):
    return subprocess.getoutput(f"ps -o stat= -p {process}")[:1] not in ("", "Z")


@pytest.mark.usefixtures("mode")
def test_log_in_fill_a_form_read_a_table_and_take_a_screenshot(desk, site):
    port = free_port()
    desk.start([sys.executable, desk.root / "portal/portal.py", str(port)], port)
    with (desk.root / ".env").open("a") as file:
        file.write(f"PORTAL_URL=http://127.0.0.1:{port}\nPORTAL_USER=desk\nPORTAL_PASSWORD=lamps-and-rugs\n")
    order = {"due": "2027-01-12", "order": "S-1041", "quantity": 24, "sku": "LMP-2041"}
    assert desk.call("supplier_orders", sku="lmp") == {
        "outcome": "ok",
        "value": [order],
        "error": None,
        "approval": None,
    }
    assert len(desk.call("supplier_orders")["value"]) == 2
    assert desk.log.read_text().count('"POST /') == 1, "the profile keeps the login"
    assert "lamps-and-rugs" not in json.dumps(desk.json("audit", "--limit", "500"))
    assert desk.call("go", path="/")["value"] == "None", "only definitions that name the profile have it"
    image, errors = desk.call("screenshot", url=f"{site.url}/broken")["value"]
    assert base64.b64decode(image["data"]).startswith(b"\x89PNG") and "no lamps" in errors["text"]


@pytest.mark.usefixtures("mode")
def test_two_callers_at_once_see_only_their_own_and_nothing_is_left(desk, site):
    url, _ = desk.serve()

    def browse(name):
        call = client(desk, url, name)
        call("browser_navigate", url=f"{site.url}/as/{name}")
        call("browser_tabs", action="new", url=f"{site.url}/of/{name}")
        return call

    with ThreadPoolExecutor() as pool:
        for call, own, other in zip(pool.map(browse, ["ana", "ben"]), ["ana", "ben"], ["ben", "ana"]):
            seen = call("browser_snapshot") + call("browser_tabs", action="list")
            assert f"who={own}" in seen and f"/as/{own}" in seen and other not in seen
    server = desk.processes[-1]
    started = descendants(server.pid)
    server.terminate()
    assert server.wait(60) == 0
    eventually(lambda: not any(map(is_running, started)), "no process of the browser is left")


def test_where_it_may_go_and_who_gets_it(desk, site):
    away = site.url.replace("127.0.0.1", "localhost")
    assert desk.call("go", path=away)["outcome"] == "denied"
    assert desk.call("go", path="/", click="a")["value"] == "None"
    assert not any(request.endswith("/away") for request in site.seen)
    assert desk.call("go", path="/redirect")["outcome"] == "denied"
    assert desk.call("browser_navigate", url=f"file://{desk.root}/hub.lua")["outcome"] == "denied"
    assert desk.call("browser_snapshot", filename="x")["outcome"] == "invalid"
    assert desk.call("browser_run_code_unsafe", code="1")["outcome"] == "denied"
    url, _ = desk.serve()
    assert all("no tool" in client(desk, url, "ana", agent)("browser_snapshot") for agent in (None, "all"))


def test_past_the_queue_it_is_busy_and_a_hanging_page_costs_one_call(desk, site):
    configure(desk, 'concurrent = 1, queued = 0, timeout = "15s"')
    url, _ = desk.serve()
    ana, ben = client(desk, url, "ana"), client(desk, url, "ben")
    with ThreadPoolExecutor() as pool:
        pool.submit(ana, "hold")
        eventually(lambda: "holding" in desk.log.read_text(), "the first caller has the browser")
        assert "busy" in ben("go", path="/")
        desk.call("release")
    ana("go", path="/as/ana")
    assert "time" in ben("go", path="/hang").lower()
    assert "None" in ben("go", path="/") and "who=ana" in ana("go", path="/")


def test_it_comes_back_after_a_crash_and_stops_when_idle(desk, site):
    configure(desk, 'idle = "5s"')
    url, _ = desk.serve()
    ana, server = client(desk, url, "ana"), desk.processes[-1].pid
    assert not descendants(server)
    ana("go", path="/as/ana")
    os.kill(descendants(server)[0], signal.SIGKILL)
    eventually(lambda: "crashed" in desk.log.read_text(), "the crash is noticed")
    assert "crashed" in ana("go", path="/")
    assert "None" in ana("go", path="/")
    eventually(lambda: not descendants(server), "the idle browser stops")


def test_past_the_memory_ceiling_it_restarts_and_says_so(desk, site):
    configure(desk, 'memory = "150MB"')
    url, _ = desk.serve()
    ana = client(desk, url, "ana")
    eventually(lambda: "used over 150 MB" in ana("go", path="/"), "the caller is told")
