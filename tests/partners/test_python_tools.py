"""Python tools on the real OpenAI Agents SDK: what they offer, and how the gate applies to them."""

import asyncio
import json
import runpy

import pytest
from conftest import eventually
from mcp import Client, StdioServerParameters
from raw_client import RawClient

pytestmark = pytest.mark.usefixtures("python_hub")

ORDERS = '''
import asyncio, enum
from agents import RunContextWrapper, ToolOutputImage, ToolOutputText, function_tool
from pydantic import BaseModel, Field

class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"

class Line(BaseModel):
    sku: str
    quantity: int = Field(1, ge=1)
    note: str | None = None

@function_tool
def quote(lines: list[Line], size: Size = Size.SMALL, coupon: str | None = None) -> dict:
    """Price an order.

    Args:
        lines: What is ordered.
    """
    return {"units": sum(line.quantity for line in lines), "size": size, "first": lines[0], "coupon": coupon}

@function_tool(name_override="who")
async def describe_call(context: RunContextWrapper) -> str:
    """Name the tool."""
    await asyncio.sleep(0)
    return context.tool_name

@function_tool
def photo():
    """Show the item."""
    return [ToolOutputText(text="A lamp"), ToolOutputImage(image_url="data:image/png;base64,AA==")]

@function_tool
def refund(order: str) -> str:
    """Refund an order."""
    raise ValueError(f"no order {order}")
'''


def tool(body, options="", name="probe", parameters=""):
    return f'from agents import *\nimport os\n@function_tool({options})\ndef {name}({parameters}):\n    "Do it."\n    {body}\n'


def test_a_real_client_gets_the_sdks_schema_and_an_answer(hub):
    hub.write("tools_local/orders.py", ORDERS)
    expected = runpy.run_path(str(hub.root / "tools_local/orders.py"))["quote"]

    async def use():
        command, *args = hub.command
        async with Client(StdioServerParameters(command=command, args=[*args, "mcp"])) as client:
            [listed] = [tool for tool in (await client.list_tools()).tools if tool.name == "quote"]
            assert (listed.description, listed.input_schema) == (expected.description, expected.params_json_schema)
            return await client.call_tool("quote", {"lines": [{"sku": "a", "quantity": 2}, {"sku": "b"}]})

    first = {"sku": "a", "quantity": 2, "note": None}
    assert asyncio.run(use()).structured_content == {"units": 3, "size": "small", "first": first, "coupon": None}


def test_results_and_failures(hub):
    hub.write("tools_local/orders.py", ORDERS)
    client = RawClient(hub, [*hub.command, "mcp"])
    assert client.text("who") == "who"
    assert client.call("photo")["content"] == [
        {"type": "text", "text": "A lamp"},
        {"type": "image", "data": "AA==", "mimeType": "image/png"},
    ]
    line = ORDERS.splitlines().index('    raise ValueError(f"no order {order}")') + 1
    assert client.text("refund", order="A1") == f"ValueError: no order A1\n  --> tools_local/orders.py:{line}"
    assert client.text("quote", lines=[{}]) == "`lines.0.sku`: Field required"
    assert "quantity" in client.text("quote", lines=[{"sku": "a", "quantity": 0}])
    assert [row["outcome"] for row in reversed(hub.json("audit"))] == ["ok", "ok", "error", "invalid", "invalid"]


def test_helpers_are_imported_in_each_usual_way(hub):
    hub.write("tools_local/rates.py", "VAT = 20")
    hub.write("tools_local/_text/__init__.py", "from .case import shout")
    hub.write("tools_local/_text/case.py", "shout = str.upper")
    hub.write("tools_local/unrelated.py", "raise SystemExit")
    imports = "import rates; from ._text import shout; from tools_local.rates import VAT\n"
    hub.write("tools_local/a.py", imports + tool("return shout(f'vat {rates.VAT} {VAT}')"))
    hub.write("agents/buyer/agent.lua", 'agent "buyer" { tools = {} }')
    assert hub.call("probe")["value"] == "VAT 20 20"


def test_a_restricted_file_needs_its_permission_and_alone_gets_its_secrets(hub):
    hub.write(".env", "REGION=north\nAPI_KEY=shared-key-1\nHUBRUN_EMBEDDINGS=off")
    hub.write("restricted/.env", "LEDGER=ledger-secret-1")
    names = "return [os.environ.get(name) for name in ['REGION', 'API_KEY', 'LEDGER', 'HUBRUN_KEY']]"
    hub.write("restricted/finance.py", tool(f"print(os.environ['LEDGER']); {names}", name="ledger"))
    hub.write("tools_local/a.py", tool(names) + tool("return open(path).read()", name="read", parameters="path: str"))
    hub.run("grant", "local", "finance")
    client = RawClient(hub, [*hub.command, "mcp"])
    assert json.loads(client.text("ledger")) == ["north", "[secret]", "[secret]", None]
    assert json.loads(client.text("probe")) == ["north", "[secret]", None, None]
    for path in [".env", "restricted/.env", "restricted/finance.py", ".hubrun/hub.db", "/proc/self/environ"]:
        assert client.text("read", path=path).startswith("PermissionError"), path
    assert hub.json("call", "ledger", "--as", "ana")["outcome"] == "denied"
    assert "[secret]" in (hub.root / ".hubrun/logs/python.log").read_text()
    hub.assert_not_stored_or_logged(["ledger-secret-1", "shared-key-1"])


def test_a_tool_imported_from_another_file_is_not_declared_twice(hub):
    hub.write("tools_local/a.py", tool("return 1"))
    hub.write("tools_local/b.py", "from a import probe\n" + tool("return 2", name="other"))
    assert hub.json("check") == {"ok": True, "errors": [], "warnings": []}


def test_scopes_overrides_and_allowlists_apply(hub):
    hub.write("tools_local/a.py", tool("return 'global'"))
    hub.write("agents/buyer/tools_local/a.py", tool("return 'own'"))
    hub.write("agents/buyer/agent.lua", 'agent "buyer" { tools = { "probe" } }')
    wrapper = 'override "probe" { run = function(args, _, base) return base(args) .. "!" end }'
    hub.write("agents/clerk.lua", f'agent "clerk" {{ tools = {{ "probe" }} }}\n{wrapper}')
    hub.write("agents/guest.lua", 'agent "guest" { tools = {} }')
    assert hub.json("call", "probe", "--agent", "buyer")["value"] == "own"
    assert hub.json("call", "probe", "--agent", "clerk")["value"] == "global!"
    assert hub.json("call", "probe", "--agent", "guest")["outcome"] == "denied"


def test_a_hubs_test_must_fake_it(hub):
    hub.write("tools_local/a.py", tool("return 'real'"))
    hub.write(
        "tests/a_test.lua",
        """test("faked", function(hub) hub.fake.tool("probe", "fake") expect(hub.call("probe").value).equals "fake" end)
        test("not faked", function(hub) expect(hub.call("probe").outcome).equals "denied" end)""",
    )
    assert hub.run("test").returncode == 0


def test_the_sdks_own_guards_apply(hub):
    prelude = """from agents import *
async def is_large(context, arguments, call_id): return arguments["amount"] > 100
@tool_input_guardrail
def never(data): return ToolGuardrailFunctionOutput.reject_content("not today")
"""
    tools = [
        tool("return 'paid'", "needs_approval=is_large", "pay", "amount: int"),
        tool("return 1", "needs_approval=True", "always"),
        tool("return 1", "is_enabled=False", "off"),
        tool("return 1", "is_enabled=lambda *_: False", "hidden"),
        tool("return 1", "tool_input_guardrails=[never]", "guarded"),
    ]
    hub.write("tools_local/a.py", prelude + "".join(tools))
    assert hub.call("pay", amount=5)["value"] == "paid"
    assert hub.call("pay", amount=500)["outcome"] == "held"
    outcomes = {name: hub.call(name)["outcome"] for name in ["always", "off", "hidden", "guarded"]}
    assert outcomes == {"always": "held", "off": "denied", "hidden": "denied", "guarded": "denied"}


def test_the_sandbox_follows_the_settings_and_its_errors_name_them(hub):
    hub.write("raw_data/in.txt", "in")
    tools = [
        tool("open('workspace/out.txt', 'w').write('out'); return open('raw_data/in.txt').read()", name="usual"),
        tool("return open('data/stock.csv').read(3)", name="stock"),
        tool("import socket; socket.socket(); return 'open'", name="network"),
    ]
    hub.write("tools_local/a.py", "".join(tools))
    client = RawClient(hub, [*hub.command, "mcp"])
    assert (client.text("usual"), client.text("network")) == ("in", "open")
    assert 'add "data" to `python.read`' in client.text("stock")

    hub.write("hub.lua", 'hub "desk" { python = { read = { "data" }, network = false } }')
    eventually(lambda: not client.call("stock")["isError"], "the new settings apply")
    assert "set `python.network` to true" in client.text("network")


@pytest.mark.parametrize(
    ("files", "place", "message", "hint"),
    [
        ({"a.py": tool("return (")}, ("a.py", 6), "SyntaxError: '(' was never closed", None),
        ({"a.py": "import _b\n" + tool("pass"), "_b.py": "\n1 / 0"}, ("_b.py", 2), "ZeroDivisionError", "a.py imports"),
        ({"a.py": "\nimport bs4\n" + tool("pass")}, ("a.py", 2), "No module named 'bs4'", "install beautifulsoup4`"),
        ({"a.py": tool("pass") + "os._exit(1)"}, ("a.py", None), "ended unexpectedly", "python.log"),
    ],
)
def test_check_reports_an_import_error_with_its_place(hub, files, place, message, hint):
    for name, text in files.items():
        hub.write(f"tools_local/{name}", text)
    [error] = hub.json("check")["errors"]
    assert (error["file"], error["line"]) == (f"tools_local/{place[0]}", place[1])
    assert message in error["message"]
    assert hint in error["hints"][0] if hint else error["hints"] == []
