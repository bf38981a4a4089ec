"""An MCP server that guards its own tools, and a client that calls them."""

import asyncio
from pathlib import Path

from mcp import Client
from mcp.server import MCPServer

from agent_control_specification import AgentControl, guard_mcp_server

TABLES = {"tickets": "1: sam@example.com cannot log in", "salaries": "1: 90000"}

control = AgentControl.from_path(Path(__file__).with_name("manifest.yaml"))
server = guard_mcp_server(control, MCPServer("database", log_level=None))


@server.tool()
def read_table(table: str) -> str:
    """Returns a table's rows."""
    return TABLES[table]


async def main():
    # A real server would call server.run(), and its clients would be other processes.
    async with Client(server) as client:
        for table in TABLES:
            result = await client.call_tool("read_table", {"table": table})
            print(f"{table} ({'error' if result.is_error else 'ok'}): {result.content[0].text}")


asyncio.run(main())
