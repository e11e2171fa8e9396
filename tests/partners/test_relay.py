"""Sends the same requests to real servers directly and through the hub, and compares the answers."""

import subprocess
import sys
from pathlib import Path

import pytest
from conftest import eventually
from raw_client import STATELESS, WITH_SESSION, RawClient

HERE = Path(__file__).parent
LISTS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}
TRACKED = {"progressToken": "p", "example/trace": "t1", "io.modelcontextprotocol/logLevel": "info"}


def call(name, /, **arguments):
    return "tools/call", {"name": name, "arguments": arguments, "_meta": TRACKED}


def prompt(name, **arguments):
    return "prompts/get", {"name": name, "arguments": arguments}


def read(uri):
    return "resources/read", {"uri": uri}


def complete(reference, name, value):
    return "completion/complete", {"ref": reference, "argument": {"name": name, "value": value}}


# Each server's command, and requests that give the same answer every time.
SERVERS = {
    "everything": (
        ["mcp-server-everything", "stdio"],
        [
            call("echo", message="hé \U0001f600"),
            call("echo"),
            call("get-sum", a=1.5, b="two"),
            call("get-tiny-image"),
            call("get-structured-content", location="Chicago"),
            call("get-annotated-message", messageType="error", includeImage=True),
            call("get-resource-links", count=2),
            call("trigger-long-running-operation", duration=0.4, steps=2),
            prompt("simple-prompt"),
            prompt("args-prompt", city="Oslo"),
            prompt("args-prompt"),
            read("demo://resource/static/document/features.md"),
            complete({"type": "ref/prompt", "name": "completable-prompt"}, "department", "E"),
            complete({"type": "ref/resource", "uri": "demo://resource/dynamic/text/{resourceId}"}, "resourceId", "1"),
        ],
    ),
    "filesystem": (
        ["mcp-server-filesystem", "data"],
        [call("read_text_file", path="stock.csv", head=2), call("read_text_file", path="../hub.lua")],
    ),
    "memory": (["mcp-server-memory"], [call("search_nodes", query="lamp"), call("search_nodes", query=None)]),
    "git": (["mcp-server-git"], [call("git_status", repo_path="data"), call("git_log", repo_path="nowhere")]),
    "time": (["mcp-server-time"], [call("get_current_time", timezone="Nowhere/Land"), call("convert_time")]),
    "pages": (["playwright-mcp", "--headless", "--isolated"], [call("browser_navigate")]),
    "fastmcp": (
        [sys.executable, str(HERE / "fastmcp_server.py")],
        [
            call("quote", line={"sku": "lamp"}),
            call("quote", line={"sku": "lamp", "quantity": "2"}, note=None),
            call("quote", line={"sku": "desk"}),
            call("traced"),
            prompt("complaint", item="lamp"),
            read("shop://items/lamp"),
        ],
    ),
}
# The others speak only the older protocol version, so the hub translates for a newer client.
STATELESS_SERVERS = ["fastmcp"]


def without_intended_differences(value):
    """Removes what the hub changes on purpose. docs/connectors.md lists the same."""
    if isinstance(value, list):
        return [without_intended_differences(item) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {name: without_intended_differences(field) for name, field in value.items()}
    # These belong to the protocol version and to the server that answers, and the hub does not offer tasks.
    for name in ["resultType", "ttlMs", "cacheScope", "io.modelcontextprotocol/serverInfo", "execution"]:
        fields.pop(name, None)
    # Schemas gain the empty `properties` and `items` that some clients need.
    return {
        name: field for name, field in fields.items() if field != {} or name not in ["_meta", "properties", "items"]
    }


def observe(client, requests):
    """Returns all that a client can see."""
    seen = {"instructions": client.handshake.get("instructions")}
    for method, field in LISTS.items():
        seen[field] = sorted(client.request(method).get(field, []), key=lambda entry: entry["name"])
    if client.version == WITH_SESSION:
        client.request("logging/setLevel", level="info")
    for method, params in requests:
        seen[f"{method} {params}"] = client.request(method, **params)
    seen["progress"] = client.notified("notifications/progress")
    seen["logs"] = client.notified("notifications/message")
    return without_intended_differences(seen)


def relay(hub, name, version):
    """Returns a client of a hub that offers all of one server, and nothing else."""
    command, *args = SERVERS[name][0]
    hub.remove_scripts()
    hub.write("hub.lua", 'hub "desk" { built_ins = false }')
    everything = {"relay": True, "prompts": True, "resources": True, "prefix": False}
    hub.write_connectors(**{name: {"command": command, "args": args, **everything}})
    client = RawClient(hub, [*hub.command, "mcp"], version)
    # On a busy machine, a server may take longer to start than the handshake and the first listing wait for it.
    eventually(lambda: client.request("tools/list")["tools"], "the server has started")
    client.shake_hands()
    return client


@pytest.mark.parametrize("version", [WITH_SESSION, STATELESS])
@pytest.mark.parametrize("name", SERVERS)
def test_a_client_sees_through_the_hub_what_it_sees_from_the_server(hub, name, version):
    command, requests = SERVERS[name]
    subprocess.run(["git", "init", "-q", hub.root / "data"], check=True)
    direct = RawClient(hub, command, version if name in STATELESS_SERVERS else WITH_SESSION, cwd=hub.root)
    expected = observe(direct, requests)
    assert expected["tools"]

    assert observe(relay(hub, name, version), requests) == expected


def test_an_update_of_a_subscribed_resource_reaches_the_client(hub):
    client = relay(hub, "everything", WITH_SESSION)
    uri = "demo://resource/static/document/features.md"
    assert client.request("resources/subscribe", uri=uri) == {}
    client.call("toggle-subscriber-updates")
    eventually(lambda: {"uri": uri} in client.notified("notifications/resources/updated"), "the update arrives")
