"""The workers of Python tools: they stay warm, reload, and keep calls apart."""

import os
import signal
from pathlib import Path

import pytest
from conftest import eventually
from raw_client import RawClient

TOOLS = """
import ctypes, os, subprocess, sys, time
from pathlib import Path
from agents import function_tool
from _version import VERSION

@function_tool
def version() -> str:
    return VERSION

@function_tool
def pids() -> str:
    return f"{os.getpid()} {os.getppid()}"

@function_tool
def wait(detach: bool) -> str:
    child = subprocess.Popen(["sleep", "600"], start_new_session=detach)
    Path("workspace/waiting").write_text(f"{os.getpid()} {child.pid}")
    while not Path("workspace/go").exists():
        time.sleep(0.01)
    return VERSION

@function_tool
def misbehave(how: str) -> str:
    exec(how)
    return "survived"
"""


@pytest.fixture(autouse=True)
def files(python_hub):
    python_hub.write("tools_local/a.py", TOOLS)
    python_hub.write("tools_local/_version.py", "VERSION = 'one'")


@pytest.fixture
def client(hub):
    return RawClient(hub, [*hub.command, "mcp"])


def start_waiting(hub, client, detach=False):
    """Returns the call, and the ids of its worker and of that one's child."""
    call = client.send("tools/call", name="wait", arguments={"detach": detach})
    marker = hub.root / "workspace/waiting"
    eventually(lambda: marker.exists() and marker.read_text(), "the call has started")
    return call, marker.read_text().split()


def finish(hub, call):
    hub.write("workspace/go", "")
    return call.result(60)["content"][0]["text"]


def have_ended(pids):
    def has_ended(pid):
        try:
            status = Path(f"/proc/{pid}/status").read_text()
        except OSError:
            return True
        # A process is a zombie as soon as its first thread has ended, while the others still hold its files.
        return "Z (zombie)" in status and "Threads:\t1\n" in status

    return all(has_ended(pid) for pid in pids)


def test_calls_in_sequence_share_a_worker(client):
    assert client.text("pids") == client.text("pids")


def test_a_tool_that_prints_exits_or_crashes_harms_no_other_call(hub, client):
    waiting, _ = start_waiting(hub, client)
    for how, expected in [
        ("print('{}' * 500_000); os.write(1, b'\\xff{}\\n'); assert sys.stdin.read() == ''", "survived"),
        ("sys.exit(3)", "SystemExit: 3"),
        ("os._exit(3)", "the Python process ended unexpectedly"),
        ("ctypes.string_at(0)", "the Python process ended unexpectedly"),
        ("os.killpg(os.getpgid(0), 9)", "the Python process ended unexpectedly"),
    ]:
        assert client.text("misbehave", how=how).splitlines()[0] == expected, how
        assert client.text("version") == "one"
    assert finish(hub, waiting) == "one"


def test_a_cancelled_call_ends_its_worker_and_that_ones_children(hub, client):
    call, pids = start_waiting(hub, client, detach=True)
    client.write({"method": "notifications/cancelled", "params": {"requestId": call.id}})
    eventually(lambda: have_ended(pids), "the processes have ended")
    assert client.text("version") == "one"


def test_a_call_that_hangs_times_out(hub):
    hub.write("tools/limit.lua", 'override "misbehave" { timeout = "1s" }')
    assert hub.call("misbehave", how="while True: pass")["outcome"] == "timeout"


@pytest.mark.parametrize("also_saved", ["tools_local/b.py", ".env"])
def test_a_save_applies_to_new_calls_and_drops_none(hub, client, also_saved):
    waiting, _ = start_waiting(hub, client)
    hub.write(also_saved, "OTHER=1")
    hub.write("tools_local/_version.py", "VERSION = 'two'")
    answers = set()
    eventually(lambda: answers.add(client.text("version")) or "two" in answers, "the new version answers")
    assert answers <= {"one", "two"}
    assert finish(hub, waiting) == "one"


def test_the_last_good_version_starts_new_workers_while_a_helper_is_broken(hub, client):
    hub.write("tools_local/_version.py", "VERSION = (")
    hub.wait_for_log("SyntaxError")
    client.call("misbehave", how="os._exit(1)")
    assert client.text("version") == "one"


def test_killed_processes_are_replaced(client):
    pids = client.text("pids").split()
    for pid in pids:
        os.kill(int(pid), signal.SIGKILL)
    eventually(lambda: have_ended(pids), "the processes have ended")
    assert client.text("version") == "one"


def test_a_call_goes_to_a_new_worker_if_its_own_dies_before_reading_it(client):
    worker = int(client.text("pids").split()[0])
    os.kill(worker, signal.SIGSTOP)
    eventually(lambda: "T (stopped)" in Path(f"/proc/{worker}/status").read_text(), "the worker has stopped")
    call = client.send("tools/call", name="version", arguments={})
    other = client.send("tools/call", name="version", arguments={})
    eventually(lambda: call.done() or other.done(), "one call has the stopped worker, and the other has a new one")
    os.kill(worker, signal.SIGKILL)
    assert [each.result(60)["content"][0]["text"] for each in (call, other)] == ["one", "one"]


def test_no_process_outlives_a_killed_hub(hub, client):
    pids = client.text("pids").split() + start_waiting(hub, client)[1]
    client.process.kill()
    eventually(lambda: have_ended(pids), "the processes have ended")
