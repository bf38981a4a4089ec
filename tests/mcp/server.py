"""An MCP server that knows nothing of the proxy."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("bank")
payments = []


@server.tool()
def pay(amount: int) -> str:
    payments.append(amount)
    return f"paid {amount}"


@server.tool()
def statement() -> str:
    return f"card 4000000000000002 paid {payments}"


@server.tool()
def close_account() -> str:
    return "closed"


@server.resource("bank://hours")
def hours() -> str:
    return "9 to 5"


server.run()
