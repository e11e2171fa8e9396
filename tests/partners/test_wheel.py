"""The wheel that `$HUBRUN_WHEEL` names, in an environment with no Rust, no hubrun and no settings."""

import asyncio
import json
import os
import shutil
import subprocess
import sys

import pytest
from conftest import PROJECT
from mcp import Client, StdioServerParameters

GIT_IDENTITY = ["-c", "user.name=Test", "-c", "user.email=test@shop.example"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Installs the wheel with uv. Returns a function that runs a command there."""
    home = tmp_path_factory.mktemp("home")
    environment = {"HOME": str(home), "PATH": f"{home}/.local/bin:/usr/bin:/bin"}

    def run(*command, cwd=home):
        return subprocess.run(command, cwd=cwd, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout

    run(shutil.which("uv"), "tool", "install", "--offline", "--python", sys.executable, os.environ["HUBRUN_WHEEL"])
    return run


def test_a_new_hub_passes_its_tests_and_answers_a_client(run, tmp_path):
    run("hubrun", "init", tmp_path)
    run("hubrun", "test", cwd=tmp_path)
    (server,) = json.loads(run("hubrun", "client", "claude-code", cwd=tmp_path))["mcpServers"].values()

    async def greet():
        async with Client(StdioServerParameters(command=server["command"], args=server["args"])) as client:
            return await client.call_tool("greet", {"name": "Ana"})

    assert "Ana" in asyncio.run(greet()).content[0].text


def test_hubrun_plans_its_own_release(run, tmp_path):
    # A copy of the files, since a checkout for CI may have no history.
    for name in ["Cargo.toml", "Cargo.lock", "pyproject.toml"]:
        shutil.copy(PROJECT / name, tmp_path)
    for words in [["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message", "feat: begin"]]:
        run("git", *GIT_IDENTITY, *words, cwd=tmp_path)
    for key, value in [setting.split("=") for setting in GIT_IDENTITY[1::2]]:
        run("git", "config", key, value, cwd=tmp_path)

    run("hubrun", "flow", "release", "version=99.0.0", "--dry-run", cwd=tmp_path)
    assert run("git", "status", "--porcelain", cwd=tmp_path) == run("git", "tag", cwd=tmp_path) == ""
    waiting = run("sh", "-c", "hubrun flow release version=99.0.0 --json; [ $? = 4 ]", cwd=tmp_path)
    run("hubrun", "approve", json.loads(waiting)["approval"], cwd=tmp_path)
    assert run("git", "show", "--name-only", "--format=", "v99.0.0^{}", cwd=tmp_path).split() == [
        "Cargo.lock",
        "Cargo.toml",
    ]
