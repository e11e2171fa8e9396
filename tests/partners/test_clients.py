"""The official Python and TypeScript clients use the ops desk, on both transports and in both eras."""

import asyncio
import contextlib
import json
import subprocess
from pathlib import Path

import httpx2
import openapi_spec_validator
import pytest
from conftest import eventually
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

NEW_TOOL = 'tool "fresh" { description = "New.", run = function() return "here" end }'
EVERY_WAY = pytest.mark.parametrize("transport, era", [(t, e) for t in ("stdio", "http") for e in ("legacy", "auto")])
REVISIONS = {"legacy": "2025-11-25", "auto": "2026-07-28"}


async def use_desk(desk, transport, era):
    changed = asyncio.Event()

    async def on_message(message):
        if getattr(message, "method", None) == "notifications/tools/list_changed":
            changed.set()

    async with contextlib.AsyncExitStack() as stack:
        if transport == "stdio":
            program = StdioServerParameters(command=desk.command[0], args=[*desk.command[1:], "mcp"])
            wire = stdio_client(program, errlog=stack.enter_context(desk.log.open("a")))
        else:
            url, token = desk.serve()
            http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=60)
            wire = streamable_http_client(f"{url}/mcp", http_client=await stack.enter_async_context(http))
        client = await stack.enter_async_context(Client(wire, mode=era, message_handler=on_message, cache=None))
        assert client.protocol_version == REVISIONS[era]
        events = await stack.enter_async_context(client.listen(tools_list_changed=True)) if era == "auto" else None

        async def names():
            return [tool.name for tool in (await client.list_tools()).tools]

        assert {"stock_level", "order_quote", "flow__reorder"} <= set(await names())
        stock = await client.call_tool("stock_level", {"sku": "LMP-2041", "location": "north"})
        assert stock.structured_content["stock"] == {"north": 14}
        assert (await client.call_tool("stock_level", {})).is_error

        (desk.root / "tools/fresh.lua").write_text(NEW_TOOL)
        await asyncio.wait_for(anext(aiter(events)) if events else changed.wait(), 60)
        before = await names()
        assert "fresh" in before

        (desk.root / "tools/fresh.lua").write_text("tool {{")
        await asyncio.to_thread(eventually, lambda: "fresh.lua does not load" in desk.log.read_text(), "it is logged")
        assert await names() == before
        assert (await client.call_tool("fresh", {})).content[0].text == "here"


@EVERY_WAY
def test_the_python_client(desk, transport, era):
    asyncio.run(use_desk(desk, transport, era))


@EVERY_WAY
def test_the_typescript_client(desk, transport, era):
    url, token = desk.serve() if transport == "http" else (None, None)
    given = {"command": desk.command, "url": url, "token": token, "era": era, "log": str(desk.log), "tool": NEW_TOOL}
    script = Path(__file__).with_name("client.mjs")
    subprocess.run(["node", script, json.dumps(given | {"revision": REVISIONS[era]})], check=True, timeout=120)


def test_the_openapi_document_is_valid(desk):
    url, token = desk.serve()
    document = httpx2.get(f"{url}/api/openapi.json", headers={"Authorization": f"Bearer {token}"}).json()
    openapi_spec_validator.validate(document)
    assert {"/api/tools/stock_level", "/api/flows/reorder"} <= set(document["paths"])
    assert "/api/tools/refund" not in document["paths"]
