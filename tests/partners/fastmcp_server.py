"""A FastMCP server, which speaks both protocol versions."""

from fastmcp import Context, FastMCP
from fastmcp.exceptions import ToolError
from fastmcp.tools import ToolResult
from pydantic import BaseModel

server = FastMCP("shop", instructions="Prices are in cents.")


class Line(BaseModel):
    sku: str
    quantity: int = 1


@server.tool(title="Quote", tags={"sales"}, annotations={"readOnlyHint": True}, meta={"team": "sales"})
async def quote(line: Line, context: Context, note: str | None = "none given") -> dict:
    """Price a line."""
    await context.warning("the prices are a day old")
    await context.report_progress(1, 2, "looking up")
    if line.sku != "lamp":
        raise ToolError(f"unknown item {line.sku}")
    return {"cents": 2450 * line.quantity, "note": note}


@server.tool
def traced(context: Context) -> ToolResult:
    """Return the request's `_meta`."""
    return ToolResult(content="seen", meta={"example/echo": context.request_context.meta["example/trace"]})


@server.prompt
def complaint(item: str) -> str:
    """Answer a complaint."""
    return f"Apologize for the {item}."


@server.resource("shop://items/{sku}")
def item(sku: str) -> str:
    return f"All about {sku}."


server.run(show_banner=False)
