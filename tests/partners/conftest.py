"""A copy of the ops-desk hub, and the processes that tests start around it. `.ci/run` installs the partners."""

import contextlib
import json
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import models
import pytest
from console import page_opener
from postgres import Postgres

PROJECT = Path(__file__).resolve().parents[2]
HUBRUN = os.environ.get("HUBRUN", str(PROJECT / "target/debug/hubrun"))


def eventually(condition, description):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting until {description}"
        time.sleep(0.05)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Hub:
    def __init__(self, folder):
        self.root = folder / "desk"
        self.log = folder / "log"
        self.command = [HUBRUN, "--hub", str(self.root)]
        self.processes = []
        self.server = None
        self.url = None
        shutil.copytree(PROJECT / "hubs/ops-desk", self.root, ignore=shutil.ignore_patterns(".hubrun", ".env"))

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def remove_scripts(self):
        for folder in ["tools", "restricted", "agents", "teams", "flows", "connectors", "schedule", "evals", "tests"]:
            shutil.rmtree(self.root / folder, ignore_errors=True)
        self.write("hub.lua", 'hub "desk"')

    def write_connectors(self, **servers):
        self.write("connectors/.mcp.json", json.dumps({"mcpServers": servers}))

    def run(self, *args):
        result = subprocess.run([*self.command, *args], capture_output=True, text=True, timeout=600, check=False)
        print(result.stdout[:4000], result.stderr)
        return result

    def json(self, *args):
        return json.loads(self.run(*args, "--json").stdout)

    def call(self, tool, **args):
        return self.json("call", tool, "--args", json.dumps(args))

    def start(self, command, port=None, **options):
        """Starts a process that writes to the log and stops with the test. With `port`, waits until it listens."""
        with self.log.open("a") as log:
            process = subprocess.Popen(command, stderr=log, **options)
        self.processes.append(process)
        if port:
            eventually(lambda: is_listening(port), f"{command} listens")
        return process

    def stop(self):
        for process in reversed(self.processes):
            process.terminate()
            process.send_signal(signal.SIGCONT)
            process.wait()

    def serve(self, *flags):
        """Starts `hubrun serve`, and sets `server` and `url`."""
        port = free_port()
        self.server = self.start([*self.command, "serve", "--port", str(port), *flags], port)
        self.url = f"http://127.0.0.1:{port}"

    def restart(self, while_down=lambda: None):
        """Kills the server, and starts it again at the same address."""
        self.server.kill()
        self.server.wait()
        while_down()
        self.server = self.start(self.server.args, int(self.url.rpartition(":")[2]))

    def sql(self, statement):
        """Runs a statement on the hub's SQLite file, and returns its rows."""
        with contextlib.closing(sqlite3.connect(self.root / ".hubrun/hub.db", isolation_level=None)) as database:
            return database.execute(statement).fetchall()

    def create_token(self, *args):
        return self.json("token", "create", *args)["token"]

    def wait_for_log(self, text):
        eventually(lambda: text in self.log.read_text(), f"the log contains {text!r}")

    def assert_not_stored_or_logged(self, secrets):
        assert secrets, "there is nothing to look for"
        state_files = [file for file in (self.root / ".hubrun").rglob("*") if file.is_file()]
        for file in [*state_files, self.log]:
            content = file.read_bytes()
            for secret in secrets:
                assert secret.encode() not in content, f"{file} contains a secret"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.setenv("HUBRUN_KEY", "a key for this test alone")
    hub = Hub(tmp_path)
    yield hub
    hub.stop()
    if hub.log.exists():
        print(hub.log.read_text())


@pytest.fixture
def new_page(hub):
    yield from page_opener(hub)


@pytest.fixture
def postgres(hub, tmp_path, monkeypatch):
    """Puts the hub on a server of its own, and removes its scripts."""
    server = Postgres(tmp_path, free_port(), fsync="off")
    monkeypatch.setenv("HUBRUN_DATABASE_URL", server.url)
    hub.remove_scripts()
    yield server
    hub.stop()
    server.stop()


@pytest.fixture
def python_hub(hub):
    """A hub with no scripts, whose `.venv` is the environment of these tests, which has the Agents SDK."""
    hub.remove_scripts()
    (hub.root / ".venv").symlink_to(sys.prefix)
    return hub


CODEX_CONFIG = """model_provider = "mock"
[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "OPENAI_API_KEY"
[mcp_servers.own]
command = "mcp-server-everything"
"""


@pytest.fixture
def model(tmp_path, monkeypatch):
    """A mock model, in an environment that points every provider at it."""
    server = models.start()
    home = tmp_path / "home"
    (home / ".codex").mkdir(parents=True)
    (home / ".codex/config.toml").write_text(CODEX_CONFIG.format(url=server.url))
    for name in set(os.environ) - {"PATH", "HUBRUN_KEY", "PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in (server.env | {"HOME": str(home)}).items():
        monkeypatch.setenv(name, value)
    yield server
    server.shutdown()
    assert server.refusals == [], "a test that expects a refusal takes it from the list"
