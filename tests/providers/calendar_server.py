"""An MCP server for the client's tests. It notes every call in the file that its first argument names."""

import os
import sys
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError


def calendar(notes):
    server = MCPServer("calendar", log_level=None)

    def note(tool):
        with Path(notes).open("a") as file:
            print(tool, file=file)

    @server.tool()
    def find_events(owner: str, search: str) -> str:
        note("find_events")
        if search == "crash":
            os._exit(1)
        return f"Dentist at nine for {owner} ({search})"

    @server.tool()
    def forecast() -> str:
        note("forecast")
        raise ToolError("no forecast today")

    @server.tool()
    def delete_events() -> str:
        note("delete_events")
        return "Deleted"

    return server


if __name__ == "__main__":
    calendar(sys.argv[1]).run("stdio")
