"""Each scenario that the official conformance suite requires of a server and of a client, in both protocol versions."""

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


def required_scenarios(role):
    for protocol_version in ("2025-11-25", "2026-07-28"):
        requirements = yaml.safe_load((SUITE / f"requirements/{protocol_version}.yaml").read_text())
        for scenario in requirements[role]:
            yield protocol_version, scenario


def failed_checks(folder, protocol_version, scenario, *args):
    options = ["--spec-version", protocol_version, "--scenario", scenario, "--output-dir", folder]
    subprocess.run(["conformance", *args, *options], check=False, timeout=300)
    [results] = folder.rglob("checks.json")
    return {check["id"] for check in json.loads(results.read_text()) if check["status"] == "FAILURE"}


@pytest.fixture(scope="module")
def server_url(tmp_path_factory):
    root = shutil.copytree(PROJECT / "tests/conformance/hub", tmp_path_factory.mktemp("hub") / "hub")
    port = free_port()
    with subprocess.Popen([HUBRUN, "--hub", root, "serve", "--anonymous", "--port", str(port)]) as process:
        eventually(lambda: is_listening(port), "the hub listens")
        yield f"http://127.0.0.1:{port}/mcp"
        process.terminate()


@pytest.mark.parametrize(("protocol_version", "scenario"), list(required_scenarios("server")))
def test_hubrun_conforms_as_a_server(server_url, tmp_path, protocol_version, scenario):
    assert failed_checks(tmp_path, protocol_version, scenario, "server", "--url", server_url) <= NOT_OFFERED


@pytest.mark.parametrize(("protocol_version", "scenario"), list(required_scenarios("client")))
def test_hubrun_conforms_as_a_client(tmp_path, protocol_version, scenario):
    client = f"env HUBRUN={HUBRUN} {sys.executable} {PROJECT}/tests/conformance/client.py"
    failed = failed_checks(tmp_path, protocol_version, scenario, "client", "--command", client, "--timeout", "120000")
    assert failed == set()
