"""`mcp`: the MCP server."""

from contextlib import suppress
from importlib.util import find_spec

from prebrief import mcp_server
from prebrief.cli.opening import loaded_settings, opened
from prebrief.cli.options import LogLevel, Tenant
from prebrief.schemas.errors import SettingsError


def mcp(tenant: Tenant = "default", log_level: LogLevel = "warning") -> None:
    """Run the MCP server on standard input and output."""
    if find_spec("mcp") is None:
        raise SettingsError('The MCP server needs the extra "mcp". Run: pip install "prebrief[mcp]"')
    with opened(tenant, loaded_settings(log_level)) as client, suppress(KeyboardInterrupt):
        mcp_server.serve(client)
