"""FastMCP behind its own OAuth provider, whose refresh tokens rotate. Usage: oauth_server.py PORT"""

import os
import sys

os.environ.update(FASTMCP_CHECK_FOR_UPDATES="off", FASTMCP_TELEMETRY_MODE="off")

from fastmcp import FastMCP
from fastmcp.server.auth.providers.in_memory import InMemoryOAuthProvider
from fastmcp.server.dependencies import get_access_token
from mcp.server.auth.settings import ClientRegistrationOptions
from starlette.responses import JSONResponse


class CountingProvider(InMemoryOAuthProvider):
    refreshes = 0

    async def exchange_refresh_token(self, *args, **kwargs):
        self.refreshes += 1
        return await super().exchange_refresh_token(*args, **kwargs)


port = int(sys.argv[1])
registration = ClientRegistrationOptions(enabled=True)
provider = CountingProvider(base_url=f"http://127.0.0.1:{port}", client_registration_options=registration)
server = FastMCP("guarded", auth=provider)


@server.tool(output_schema=None)
def refreshes() -> str:
    """How often a token has been refreshed."""
    return str(provider.refreshes)


@server.tool(output_schema=None)
def whoami() -> str:
    """The provider has no users, so each sign-in counts as an account of its own."""
    position = list(provider.clients).index(get_access_token().client_id)
    return f"account {position + 1}"


@server.custom_route("/revoke", methods=["POST"])
async def revoke(_request):
    """Revokes every token, so that none can be refreshed."""
    provider.access_tokens.clear()
    provider.refresh_tokens.clear()
    return JSONResponse([])


@server.custom_route("/expire", methods=["POST"])
async def expire(_request):
    """Expires the access tokens. Returns every token that was valid."""
    tokens = [*provider.access_tokens, *provider.refresh_tokens]
    provider.access_tokens.clear()
    return JSONResponse(tokens)


server.run(transport="http", host="127.0.0.1", port=port, show_banner=False, log_level="warning")
