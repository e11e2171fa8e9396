"""The `add` tool on FastMCP: on stdio, or over HTTP when given a port."""

import sys

from fastmcp import FastMCP

server = FastMCP("peer")


@server.tool
def add(a: int, b: int) -> str:
    """Add."""
    return str(a + b)


if len(sys.argv) > 1:
    server.run("http", port=int(sys.argv[1]), json_response=True, show_banner=False, log_level="error")
else:
    server.run(show_banner=False)
