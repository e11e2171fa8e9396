"""Each scenario that the official conformance suite requires of a server and of a client, in both eras."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from conftest import HUBRUN, PROJECT, eventually, free_port, is_listening

SUITE = Path(os.environ["NODE_PATH"], "@modelcontextprotocol/conformance")
# The checks that need sampling or roots, which are deprecated and which hubrun does not offer.
NOT_OFFERED = {
    "tools-call-sampling",
    "sep-2322-sampling-incomplete",
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2322-list-roots-incomplete",
    "sep-2322-multiple-inputs-incomplete",
    "sep-2322-respect-client-capabilities",
}


def required(side):
    for revision in ("2025-11-25", "2026-07-28"):
        for scenario in yaml.safe_load((SUITE / f"requirements/{revision}.yaml").read_text())[side]:
            yield revision, scenario


def failed_checks(folder, revision, scenario, *args):
    command = ["conformance", *args, "--spec-version", revision, "--scenario", scenario, "--output-dir", folder]
    subprocess.run(command, check=False, timeout=300)
    [results] = folder.rglob("checks.json")
    return {check["id"] for check in json.loads(results.read_text()) if check["status"] == "FAILURE"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    hub, port = shutil.copytree(PROJECT / "tests/conformance/hub", tmp_path_factory.mktemp("hub") / "hub"), free_port()
    with subprocess.Popen([HUBRUN, "--hub", hub, "serve", "--anonymous", "--port", str(port)]) as process:
        eventually(lambda: is_listening(port), "the hub listens")
        yield f"http://127.0.0.1:{port}/mcp"
        process.terminate()


@pytest.mark.parametrize(("revision", "scenario"), list(required("server")))
def test_as_server(server, tmp_path, revision, scenario):
    assert failed_checks(tmp_path, revision, scenario, "server", "--url", server) <= NOT_OFFERED


@pytest.mark.parametrize(("revision", "scenario"), list(required("client")))
def test_as_client(tmp_path, revision, scenario):
    client = f"env HUBRUN={HUBRUN} {sys.executable} {PROJECT}/tests/conformance/client.py"
    assert not failed_checks(tmp_path, revision, scenario, "client", "--command", client, "--timeout", "120000")
