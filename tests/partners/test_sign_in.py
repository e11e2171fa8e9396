"""From a bare URL to a restricted tool's answer, with real clients, Chromium and a certified provider."""

import asyncio
import contextlib
import http.server
import json
import os
import pty
import re
import shutil
import ssl
import subprocess
import threading
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import httpx2
import pytest
from conftest import free_port
from console import check_page
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from models import Call
from playwright.sync_api import expect, sync_playwright
from replicas import Proxy, Replica

HERE = Path(__file__).parent
ANA = "ana@shop.example"
CLIENT_SECRET = "a secret+with/signs=%"
SETTINGS = """hub "desk" {
  auth = {
    issuer = "${OIDC_ISSUER}", client_id = "hub", client_secret = "${OIDC_CLIENT_SECRET}",
    allow = { "*@shop.example" }, groups = { ["finance-team"] = { "finance" } },
  },
  allow_private = { "localhost" },
}"""
BOOKS = 'tool "books" { description = "d", run = function(_, ctx) return "for " .. ctx.caller.name end }'
EXPIRE_ACCESS_TOKENS = "UPDATE oauth_tokens SET expires = 0 WHERE kind = 'access'"

every_mode = pytest.mark.parametrize("mode", ["legacy", "auto"])
expect.set_options(timeout=30_000)


def configure(hub):
    """Returns the port that the provider must listen on."""
    port = free_port()
    hub.remove_scripts()
    hub.write("hub.lua", SETTINGS)
    hub.write("restricted/finance.lua", BOOKS)
    hub.write(".env", f"OIDC_ISSUER=http://localhost:{port}\nOIDC_CLIENT_SECRET='{CLIENT_SECRET}'")
    return port


def start_provider(hub, port):
    settings = {"port": port, "secret": CLIENT_SECRET, "hub": hub.url, "groups": {"ana": ["finance-team"]}}
    hub.start(["node", HERE / "provider.mjs", json.dumps(settings)], port)


@pytest.fixture
def desk(hub):
    port = configure(hub)
    hub.serve()
    start_provider(hub, port)
    return hub


@contextlib.contextmanager
def browser_page():
    with sync_playwright() as playwright:
        # The provider's pages ask for a web font.
        only_loopback = "--host-resolver-rules=MAP localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[only_loopback]).new_page()


def sign_in(page, name):
    page.get_by_role("link", name="Sign in with your company account").click()
    page.locator("[name=login]").fill(name)
    page.locator("[name=password]").fill("any")
    page.get_by_role("button", name="Sign-in").click()
    page.get_by_role("button", name="Continue").click()


def allow_in_browser(url, name):
    """Returns the consent page's text, and the address to which the hub sent the browser."""
    with browser_page() as page:
        page.goto(url)
        sign_in(page, name)
        text = page.locator("#consent").inner_text()
        check_page(page, "consent")
        with page.expect_response(lambda response: "code=hrc_" in response.url) as callback:
            page.get_by_role("button", name="Allow").click()
        return text, callback.value.url


def use_python_client(hub, name, mode, execute, **options):
    """Returns the tools' names, the restricted tool's answers before and after a refresh, and the consent page."""
    visits = []

    async def open_url(url):
        visits.append(asyncio.create_task(asyncio.to_thread(allow_in_browser, url, name)))

    async def scenario():
        auth = BrowserAuth("Python client", open_url=open_url, **options)
        async with (
            asyncio.timeout(120),
            httpx2.AsyncClient(auth=auth, timeout=60) as http,
            Client(streamable_http_client(f"{hub.url}/mcp", http_client=http), mode=mode, cache=None) as client,
        ):
            tools = [tool.name for tool in (await client.list_tools()).tools]
            answers = []
            for _ in range(2 if "books" in tools else 0):
                answers.append((await client.call_tool("books", {})).content[0].text)
                execute(EXPIRE_ACCESS_TOKENS)
                await asyncio.sleep(0.2)
            [visit] = visits
            return tools, answers, (await visit)[0]

    return asyncio.run(scenario())


def use_typescript_client(hub, name, mode):
    client = hub.start(["node", HERE / "oauth_client.mjs", f"{hub.url}/mcp", mode], stdout=subprocess.PIPE, text=True)
    allow_in_browser(client.stdout.readline(), name)
    return json.loads(client.communicate(timeout=60)[0])


@every_mode
def test_the_python_client_signs_in_calls_and_refreshes(desk, mode):
    _, answers, consent = use_python_client(desk, "ana", mode, desk.sql)
    assert answers == [f"for {ANA}"] * 2
    assert desk.sql("SELECT generation >= 2 FROM oauth_grants") == [(1,)]
    for part in ["Python client", ANA, "finance", "127.0.0.1"]:
        assert part in consent
    assert desk.json("audit", "--tool", "books")[0]["client"].startswith("Python client (")
    desk.assert_not_stored_or_logged([CLIENT_SECRET, "hra_", "hrr_", "hrc_"])


@every_mode
def test_the_typescript_client_signs_in_calls_and_refreshes(desk, mode):
    assert use_typescript_client(desk, "ana", mode)["answer"] == f"for {ANA}"


def test_someone_outside_the_group_does_not_see_the_tool(desk):
    tools, _, _ = use_python_client(desk, "ben", "auto", desk.sql)
    result = use_typescript_client(desk, "ben", "auto")
    assert "current_time" in tools and "books" not in tools
    assert result == {"tools": tools, "answer": None}


def test_every_step_works_on_another_replica(hub, postgres):
    port = configure(hub)
    proxy = Proxy(hub)
    hub.url = proxy.url
    replicas = [Replica(hub, "--url", proxy.url) for _ in range(2)]
    proxy.start(replicas)
    start_provider(hub, port)
    assert use_python_client(hub, "ana", "legacy", postgres.sql)[1] == [f"for {ANA}"] * 2
    assert use_typescript_client(hub, "ana", "auto")["answer"] == f"for {ANA}"

    token = hub.create_token(ANA)
    assert asyncio.run(call_over_sse(f"{hub.url}/sse", token, "books"))[1] == f"for {ANA}"
    assert [replica.post("/api/tools/books", token).status_code for replica in replicas] == [200, 200]
    assert hub.json("people", "remove", ANA)["clients"] == 2
    assert [replica.post("/api/tools/books", token).status_code for replica in replicas] == [401, 401]


async def call_over_sse(url, token, tool):
    async with Client(sse_client(url, {"Authorization": f"Bearer {token}"}), mode="legacy", cache=None) as client:
        tools = [tool.name for tool in (await client.list_tools()).tools]
        return tools, (await client.call_tool(tool, {})).content[0].text


def test_the_python_client_uses_the_memory_route_over_sse(hub):
    hub.serve()
    tools, stats = asyncio.run(call_over_sse(f"{hub.url}/brain-mcp/sse", hub.create_token("ana"), "get_stats"))
    assert tools == ["browse_recent", "capture_thought", "get_stats", "search_thoughts"]
    assert json.loads(stats)["count"] == 0


def test_a_deep_link_survives_and_a_person_revokes_a_client(desk):
    use_typescript_client(desk, "ana", "auto")
    with browser_page() as page:
        page.goto(f"{desk.url}/people?from=mail")
        sign_in(page, "ana")
        expect(page).to_have_url(f"{desk.url}/people?from=mail")
        expect(page.locator("#permissions li")).to_contain_text(["From the group"])
        page.get_by_role("listitem").filter(has_text="TypeScript client").get_by_role("button", name="Revoke").click()
        page.get_by_role("dialog").get_by_role("button", name="Revoke").click()
        expect(page.get_by_text("The client's access is revoked.")).to_be_visible()
    assert "clients" not in desk.json("people")[0]


@pytest.fixture
def offline_desk(hub):
    """Claude Code and Codex would otherwise name documents on their makers' sites."""
    port = configure(hub)
    hub.serve("--no-client-documents")
    start_provider(hub, port)
    return hub


def log_in_at_terminal(hub, program):
    terminal, device = pty.openpty()
    process = subprocess.Popen([program, "mcp", "login", "desk", "--no-browser"], stdin=device, stdout=device)
    hub.processes.append(process)
    os.close(device)
    output = b""
    while not (url := re.search(rb"(http://\S+?/oauth/authorize\?[!-~]+)[^!-~]", output)):
        output += os.read(terminal, 65536)
    allow_in_browser(url[1].decode(), "ana")
    assert process.wait(60) == 0


@pytest.mark.parametrize("client", ["claude-code", "codex"])
def test_a_coding_agent_signs_in_calls_and_refreshes(offline_desk, model, client, tmp_path, monkeypatch):
    hub = offline_desk
    monkeypatch.chdir(tmp_path / "home")
    config = hub.run("client", client, "--url").stdout
    if client == "codex":
        file = Path(".codex/config.toml")
        provider = file.read_text().split("[mcp_servers.own]")[0]
        file.write_text(f'mcp_oauth_credentials_store = "file"\n{provider}{config}')
        ask = ["codex", "exec", "--skip-git-repo-check", "--model", "mock", "hi"]
    else:
        server = json.dumps(json.loads(config)["mcpServers"]["desk"])
        subprocess.run(["claude", "mcp", "add-json", "desk", server], check=True)
        ask = ["claude", "--print", "hi", "--allowedTools", "mcp__desk__books"]
    log_in_at_terminal(hub, ask[0])

    hub.sql(EXPIRE_ACCESS_TOKENS)
    model.replies = lambda request: request.results[-1] if request.results else Call("mcp__desk__books", "{}")
    answer = subprocess.run(ask, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, timeout=120, check=True)
    # Codex puts a server's tools in a namespace, which the mock cannot call.
    assert f"for {ANA}" in answer.stdout if client == "claude-code" else "'books'" in str(model.exchanges[0])
    assert hub.sql("SELECT generation >= 2 FROM oauth_grants") == [(1,)]


@pytest.fixture
def documents(tmp_path, monkeypatch):
    """An HTTPS server that the hub trusts. It serves `pages`, by path, and records `requests`."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    options = ["-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost", "-keyout", key, "-out", certificate]
    extensions = ["-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1", "-addext", "basicConstraints=CA:false"]
    subprocess.run(["openssl", "req", "-x509", *options, *extensions], check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            status, headers, body = server.pages[self.path]
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body.encode())

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.url, server.pages, server.requests = f"https://localhost:{server.server_port}", {}, []
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()


def publish(documents, path, headers=None, status=200, **changes):
    fields = {"client_id": documents.url + path, "client_name": "Notes", "redirect_uris": ["http://127.0.0.1/back"]}
    documents.pages[path] = (status, headers or {}, json.dumps(fields | changes))
    return documents.url + path


def test_the_python_client_is_known_by_its_metadata_document(documents, desk):
    url = publish(documents, "/client.json", redirect_uris=["http://127.0.0.1/cimd/callback"])
    _, answers, consent = use_python_client(desk, "ana", "auto", desk.sql, client_metadata_url=url)
    assert answers == [f"for {ANA}"] * 2
    assert f"Published by localhost:{documents.server_port}" in consent
    assert desk.sql("SELECT * FROM oauth_clients") == []


def test_a_metadata_document_is_checked_and_cached(documents, hub):
    configure(hub)
    hub.serve()
    browser = httpx2.Client(base_url=hub.url)
    browser.post(urlsplit(hub.json("login", "ana")["url"]).path)

    def authorize(client_id):
        query = {"client_id": client_id, "redirect_uri": "http://127.0.0.1:9/back", "response_type": "code"}
        return browser.get(
            "/oauth/authorize?" + urlencode(query | {"code_challenge": "x" * 43, "code_challenge_method": "S256"})
        )

    cached, fresh = publish(documents, "/cached", {"Cache-Control": "max-age=60"}), publish(documents, "/fresh")
    assert [authorize(url).status_code for url in [cached, cached, fresh, fresh]] == [200] * 4
    assert documents.requests == ["/cached", "/fresh", "/fresh"]
    signing = {"token_endpoint_auth_method": "private_key_jwt"}
    or_public = {"token_endpoint_auth_methods_supported": ["none", "private_key_jwt"]}
    assert authorize(publish(documents, "/either", **signing, **or_public)).status_code == 200

    documents.pages["/page"] = (200, {}, "<html>")
    refusals = {
        publish(documents, "/other", client_id=fresh): "is not its own address",
        publish(documents, "/unnamed", client_name=None): "has no `client_name`",
        publish(documents, "/no-uris", redirect_uris=None): "`redirect_uris` takes",
        publish(documents, "/elsewhere", redirect_uris=["https://client.example/back"]): "has registered",
        publish(documents, "/secret", token_endpoint_auth_method="client_secret_post"): "client secret",
        publish(documents, "/signing", **signing): "does not support",
        publish(documents, "/moved", {"Location": fresh}, status=302): "answered 302",
        publish(documents, "/large", logo_uri="x" * 20_000): "is over 16",
        f"{documents.url}/page": "JSON",
        fresh.replace("localhost", "127.0.0.1"): "loopback or private address",
    }
    for client_id, reason in refusals.items():
        page = authorize(client_id)
        assert page.status_code == 400 and reason in page.text, page.text
    assert documents.requests.count("/fresh") == 2
