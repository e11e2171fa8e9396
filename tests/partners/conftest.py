"""A copy of the ops desk, and the processes around it. `.ci/run` installs the partners."""

import json
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[2]
HUBRUN = os.environ.get("HUBRUN", str(PROJECT / "target/debug/hubrun"))


def eventually(holds, what):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline, f"it never came about that {what}"
        time.sleep(0.05)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Desk:
    def __init__(self, folder):
        self.root, self.log, self.processes = folder / "desk", folder / "log", []
        shutil.copytree(PROJECT / "hubs/ops-desk", self.root, ignore=shutil.ignore_patterns(".hubrun", ".env"))
        self.command = [HUBRUN, "--hub", str(self.root)]

    def json(self, *args):
        ran = subprocess.run([*self.command, *args, "--json"], capture_output=True, text=True, timeout=600, check=False)
        print(ran.stderr)
        return json.loads(ran.stdout)

    def call(self, tool, **args):
        return self.json("call", tool, "--args", json.dumps(args))

    def start(self, command, port=None, **options):
        with self.log.open("a") as log:
            self.processes.append(subprocess.Popen(command, stderr=log, **options))
        if port:
            eventually(lambda: is_listening(port), f"{command} listens")
        return self.processes[-1]

    def serve(self):
        """Gives the server's URL and a token."""
        port = free_port()
        self.start([*self.command, "serve", "--port", str(port)], port)
        return f"http://127.0.0.1:{port}", self.json("token", "create", "ana")["token"]

    def connectors(self, **servers):
        (self.root / "connectors/.mcp.json").write_text(json.dumps({"mcpServers": servers}))


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.setenv("HUBRUN_KEY", "a key for this test alone")
    desk = Desk(tmp_path)
    yield desk
    for process in reversed(desk.processes):
        process.terminate()
        process.wait()
    print(desk.log.read_text() if desk.log.exists() else "")
