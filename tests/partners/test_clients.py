"""The official Python and TypeScript MCP clients, on both transports and in both protocol versions."""

import asyncio
import contextlib
import json
import subprocess
from pathlib import Path

import httpx2
import openapi_spec_validator
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

NEW_TOOL = 'tool "fresh" { description = "New.", run = function() return "here" end }'
# The protocol version that each of the clients' negotiation modes must arrive at.
PROTOCOL_VERSIONS = {"legacy": "2025-11-25", "auto": "2026-07-28"}

every_transport = pytest.mark.parametrize("transport", ["stdio", "http"])
every_mode = pytest.mark.parametrize("mode", PROTOCOL_VERSIONS)


@contextlib.asynccontextmanager
async def python_client(hub, transport, mode, on_message=None):
    async with contextlib.AsyncExitStack() as stack:
        if transport == "stdio":
            program = StdioServerParameters(command=hub.command[0], args=[*hub.command[1:], "mcp"])
            log = stack.enter_context(hub.log.open("a"))
            connection = stdio_client(program, errlog=log)
        else:
            hub.serve()
            headers = {"Authorization": f"Bearer {hub.create_token('ana')}"}
            http = await stack.enter_async_context(httpx2.AsyncClient(headers=headers, timeout=60))
            connection = streamable_http_client(f"{hub.url}/mcp", http_client=http)
        async with Client(connection, mode=mode, message_handler=on_message, cache=None) as client:
            assert client.protocol_version == PROTOCOL_VERSIONS[mode]
            yield client


async def tool_names(client):
    listing = await client.list_tools()
    return [tool.name for tool in listing.tools]


@every_transport
@every_mode
def test_the_python_client_lists_and_calls_tools(hub, transport, mode):
    async def scenario():
        async with python_client(hub, transport, mode) as client:
            assert {"stock_level", "order_quote", "flow__reorder"} <= set(await tool_names(client))
            stock = await client.call_tool("stock_level", {"sku": "LMP-2041", "location": "north"})
            assert stock.structured_content["stock"] == {"north": 14}
            invalid = await client.call_tool("stock_level", {})
            assert invalid.is_error
            assert "`sku`" in invalid.content[0].text

    asyncio.run(scenario())


@every_transport
@every_mode
def test_the_python_client_is_told_of_a_new_tool_and_keeps_it_after_a_broken_edit(hub, transport, mode):
    async def scenario():
        list_changed = asyncio.Event()

        async def on_message(message):
            if getattr(message, "method", None) == "notifications/tools/list_changed":
                list_changed.set()

        async with python_client(hub, transport, mode, on_message) as client, contextlib.AsyncExitStack() as stack:
            assert "fresh" not in await tool_names(client)
            if mode == "auto":
                # From 2026-07-28 on, a client must subscribe to notifications.
                events = await stack.enter_async_context(client.listen(tools_list_changed=True))
                notification = anext(aiter(events))
            else:
                notification = list_changed.wait()
            hub.write("tools/fresh.lua", NEW_TOOL)
            await asyncio.wait_for(notification, 60)
            names_before = await tool_names(client)
            assert "fresh" in names_before

            hub.write("tools/fresh.lua", "tool {{")
            await asyncio.to_thread(hub.wait_for_log, "fresh.lua does not load")
            assert await tool_names(client) == names_before
            result = await client.call_tool("fresh", {})
            assert result.content[0].text == "here"

    asyncio.run(scenario())


@every_transport
@every_mode
def test_the_typescript_client_calls_tools_and_follows_reloads(hub, transport, mode):
    settings = {
        "command": hub.command,
        "root": str(hub.root),
        "log": str(hub.log),
        "mode": mode,
        "protocolVersion": PROTOCOL_VERSIONS[mode],
        "newTool": NEW_TOOL,
    }
    if transport == "http":
        hub.serve()
        settings["url"] = hub.url
        settings["token"] = hub.create_token("ana")
    script = Path(__file__).with_name("client.mjs")
    subprocess.run(["node", script, json.dumps(settings)], check=True, timeout=120)


@pytest.fixture
def openapi_document(hub):
    hub.serve()
    headers = {"Authorization": f"Bearer {hub.create_token('ana')}"}
    return httpx2.get(f"{hub.url}/api/openapi.json", headers=headers).json()


def test_the_openapi_document_is_valid(openapi_document):
    openapi_spec_validator.validate(openapi_document)


def test_the_openapi_document_lists_only_what_the_caller_may_call(openapi_document):
    assert {"/api/tools/stock_level", "/api/flows/reorder"} <= set(openapi_document["paths"])
    assert "/api/tools/refund" not in openapi_document["paths"]
