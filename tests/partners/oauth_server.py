"""FastMCP behind its own OAuth provider, whose refresh tokens rotate. Usage: oauth_server.py PORT"""

import os
import sys

os.environ.update(FASTMCP_CHECK_FOR_UPDATES="off", FASTMCP_TELEMETRY_MODE="off")

from fastmcp import FastMCP
from fastmcp.server.auth.providers.in_memory import InMemoryOAuthProvider
from fastmcp.server.dependencies import get_access_token
from mcp.server.auth.settings import ClientRegistrationOptions
from starlette.responses import JSONResponse


class Counting(InMemoryOAuthProvider):
    refreshes = 0

    async def exchange_refresh_token(self, *args, **named):
        self.refreshes += 1
        return await super().exchange_refresh_token(*args, **named)


port = int(sys.argv[1])
registration = ClientRegistrationOptions(enabled=True)
provider = Counting(base_url=f"http://127.0.0.1:{port}", client_registration_options=registration)
server = FastMCP("guarded", auth=provider)


@server.tool(output_schema=None)
def refreshes() -> str:
    """How often a token has been refreshed."""
    return str(provider.refreshes)


@server.tool(output_schema=None)
def whoami() -> str:
    """The provider has no users, so each sign-in counts as an account of its own."""
    return f"account {list(provider.clients).index(get_access_token().client_id) + 1}"


@server.custom_route("/revoke", methods=["POST"])
async def revoke(_):
    provider.access_tokens.clear()
    provider.refresh_tokens.clear()
    return JSONResponse([])


@server.custom_route("/expire", methods=["POST"])
async def expire(_):
    tokens = [*provider.access_tokens, *provider.refresh_tokens]
    provider.access_tokens.clear()
    return JSONResponse(tokens)


server.run(transport="http", host="127.0.0.1", port=port, show_banner=False, log_level="warning")
