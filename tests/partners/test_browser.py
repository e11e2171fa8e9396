"""The browser tools, with real Chromium behind Playwright MCP, on local pages."""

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
  while not ctx.store.get "released" do ctx.sleep "50ms" end
end }
tool "release" { description = "d", run = function(_, ctx) ctx.store.set("released", true) end }
"""


PAGE_SCRIPTS = {"/hang": "while (true) {}", "/broken": "console.error('no lamps')"}
# The heading of a page that was requested without a cookie.
NO_COOKIE = "no cookie"


class SiteHandler(BaseHTTPRequestHandler):
    """Each page shows the request's cookie as its heading, and links to another origin. `/as/NAME` sets the cookie."""

    def do_GET(self):
        self.server.requests.append(self.headers["host"] + self.path)
        other_origin = f"http://localhost:{self.server.server_port}/away"
        self.send_response(302 if self.path == "/redirect" else 200)
        self.send_header("content-type", "text/html")
        self.send_header("location", other_origin)
        if self.path.startswith("/as/"):
            self.send_header("set-cookie", f"who={self.path.removeprefix('/as/')}; path=/")
        self.end_headers()
        heading = self.headers.get("cookie", NO_COOKIE)
        script = PAGE_SCRIPTS.get(self.path, "")
        self.wfile.write(f"<h1>{heading}</h1><a href='{other_origin}'>away</a><script>{script}</script>".encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def site(hub):
    server = ThreadingHTTPServer(("127.0.0.1", 0), SiteHandler)
    server.requests = []
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    hub.write("tools/browsing.lua", TOOLS)
    hub.write(".env", f"SITE={server.url}\n")
    yield server
    server.shutdown()


def configure_browser(hub, fields):
    hub.write("hub.lua", f'hub "desk" {{ browser = {{ {fields} }} }}')


@pytest.fixture(params=["direct", "cdp", "mcp", "connector"])
def every_browser_mode(request, hub, tmp_path):
    port = free_port()
    playwright = ["playwright-mcp", "--headless", "--isolated", "--no-sandbox", "--executable-path", CHROMIUM]
    if request.param == "cdp":
        flags = ["--headless", "--no-sandbox", "--disable-background-networking", f"--user-data-dir={tmp_path}/profile"]
        hub.start([CHROMIUM, *flags, f"--remote-debugging-port={port}"], port, stdout=subprocess.DEVNULL)
        configure_browser(hub, f'cdp_url = "http://127.0.0.1:{port}"')
    elif request.param == "mcp":
        hub.start([*playwright, "--host", "127.0.0.1", "--port", str(port)], port, cwd=tmp_path, stdin=subprocess.PIPE)
        configure_browser(hub, f'mcp_url = "http://localhost:{port}/mcp"')
    elif request.param == "connector":
        hub.write_connectors(playwright={"command": playwright[0], "args": playwright[1:]})


class McpCaller:
    """Calls the hub's tools over HTTP, with a token of its own."""

    def __init__(self, hub, name, agent="surfer"):
        agent_flags = ["--agent", agent] if agent else []
        self.token = hub.create_token(name, *agent_flags)
        self.url = f"{hub.url}/mcp"

    def call(self, tool, **args):
        """Returns the result's content or the error, as JSON text."""
        headers = {
            "Authorization": f"Bearer {self.token}",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": "2026-07-28",
            "Mcp-Method": "tools/call",
            "Mcp-Name": tool,
        }
        meta = {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
        }
        params = {"name": tool, "arguments": args, "_meta": meta}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        response = httpx2.post(self.url, headers=headers, json=body, timeout=120).json()
        return json.dumps(response.get("error") or response["result"]["content"])


def descendants(pid):
    """The children come first."""
    children = [int(child) for child in subprocess.getoutput(f"ps -o pid= --ppid {pid}").split()]
    found = list(children)
    for child in children:
        found += descendants(child)
    return found


def is_running(pid):
    state = subprocess.getoutput(f"ps -o stat= -p {pid}")
    return state != "" and not state.startswith("Z")


def assert_refused(result, outcome, reason):
    assert result["outcome"] == outcome, result
    assert reason in result["error"]


@pytest.mark.usefixtures("every_browser_mode")
def test_a_script_logs_in_once_and_only_its_profile_keeps_the_login(hub, site):
    port = free_port()
    hub.start([sys.executable, hub.root / "portal/portal.py", str(port)], port)
    with (hub.root / ".env").open("a") as file:
        file.write(f"PORTAL_URL=http://127.0.0.1:{port}\nPORTAL_USER=desk\nPORTAL_PASSWORD=lamps-and-rugs\n")

    order = {"due": "2027-01-12", "order": "S-1041", "quantity": 24, "sku": "LMP-2041"}
    result = hub.call("supplier_orders", sku="lmp")
    assert result == {"outcome": "ok", "value": [order], "error": None, "approval": None}
    assert len(hub.call("supplier_orders")["value"]) == 2
    assert hub.log.read_text().count('"POST /') == 1, "the second call must reuse the login"
    assert "lamps-and-rugs" not in json.dumps(hub.json("audit", "--limit", "500"))
    assert hub.call("go", path="/")["value"] == NO_COOKIE, "a tool that does not name the profile must not get it"


@pytest.mark.usefixtures("every_browser_mode")
def test_a_screenshot_comes_with_the_pages_console_errors(hub, site):
    image, errors = hub.call("screenshot", url=f"{site.url}/broken")["value"]
    assert base64.b64decode(image["data"]).startswith(b"\x89PNG")
    assert "no lamps" in errors["text"]


@pytest.mark.usefixtures("every_browser_mode")
def test_parallel_callers_are_isolated_and_their_browser_stops_with_the_server(hub, site):
    hub.serve()

    def open_two_tabs(name):
        caller = McpCaller(hub, name)
        caller.call("browser_navigate", url=f"{site.url}/as/{name}")
        caller.call("browser_tabs", action="new", url=f"{site.url}/of/{name}")
        return caller

    with ThreadPoolExecutor() as pool:
        ana, ben = pool.map(open_two_tabs, ["ana", "ben"])
    for caller, own_name, other_name in [(ana, "ana", "ben"), (ben, "ben", "ana")]:
        visible = caller.call("browser_snapshot") + caller.call("browser_tabs", action="list")
        assert f"who={own_name}" in visible
        assert f"/as/{own_name}" in visible
        assert other_name not in visible

    browser_pids = descendants(hub.server.pid)
    hub.server.terminate()
    assert hub.server.wait(60) == 0
    eventually(lambda: not any(is_running(pid) for pid in browser_pids), "every browser process has stopped")


def test_a_script_cannot_open_or_click_through_to_an_origin_outside_its_uses(hub, site):
    other_origin = site.url.replace("127.0.0.1", "localhost")
    assert_refused(hub.call("go", path=other_origin), "denied", other_origin)
    assert hub.call("go", path="/", click="a")["value"] == NO_COOKIE
    assert [request for request in site.requests if request.endswith("/away")] == []


def test_a_redirect_to_an_origin_outside_uses_is_denied(hub, site):
    other_origin = site.url.replace("127.0.0.1", "localhost")
    assert_refused(hub.call("go", path="/redirect"), "denied", other_origin)


def test_the_browser_cannot_open_a_local_file(hub, site):
    assert_refused(
        hub.call("browser_navigate", url=f"file://{hub.root}/hub.lua"),
        "denied",
        "opens only addresses that begin with http",
    )


def test_the_browser_cannot_write_a_file(hub, site):
    assert_refused(hub.call("browser_snapshot", filename="x"), "invalid", "`filename` is not declared")


def test_the_browser_cannot_run_playwright_code(hub, site):
    assert_refused(hub.call("browser_run_code_unsafe", code="1"), "denied", "no tool")


@pytest.mark.parametrize("agent", [None, "all"])
def test_the_browser_is_offered_only_to_an_agent_that_lists_it_by_name(hub, site, agent):
    hub.serve()
    assert "no tool" in McpCaller(hub, "ana", agent).call("browser_snapshot")


def test_a_full_queue_refuses_a_call_and_a_hanging_page_fails_only_its_own_call(hub, site):
    configure_browser(hub, 'concurrent = 1, queued = 0, timeout = "15s"')
    hub.serve()
    ana = McpCaller(hub, "ana")
    ben = McpCaller(hub, "ben")
    with ThreadPoolExecutor() as pool:
        pool.submit(ana.call, "hold")
        hub.wait_for_log("holding")
        assert "the browser is busy" in ben.call("go", path="/")
        hub.call("release")

    # There is only one slot, so these calls also show that every call gives it back.
    ana.call("go", path="/as/ana")
    assert "timed out after 15" in ben.call("go", path="/hang")
    assert NO_COOKIE in ben.call("go", path="/")
    assert "who=ana" in ana.call("go", path="/")


def test_the_browser_starts_on_demand_restarts_after_a_crash_and_stops_when_idle(hub, site):
    configure_browser(hub, 'idle = "5s"')
    hub.serve()
    ana = McpCaller(hub, "ana")
    assert descendants(hub.server.pid) == []
    ana.call("go", path="/as/ana")

    os.kill(descendants(hub.server.pid)[0], signal.SIGKILL)
    hub.wait_for_log("the browser crashed")
    assert "the browser crashed" in ana.call("go", path="/")
    assert NO_COOKIE in ana.call("go", path="/")

    eventually(lambda: not descendants(hub.server.pid), "the idle browser stops")


def test_the_caller_is_told_when_the_browser_exceeds_its_memory_limit(hub, site):
    configure_browser(hub, 'memory = "150MB"')
    hub.serve()
    ana = McpCaller(hub, "ana")
    eventually(lambda: "used over 150 MB" in ana.call("go", path="/"), "a call reports the memory limit")
