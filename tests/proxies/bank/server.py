"""An MCP server that knows nothing of the proxy."""

import socket
import sys

import uvicorn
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


@server.resource("bank://card")
def card() -> str:
    return "4000000000000002"


if sys.argv[1:] == ["http"]:
    port = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{port.getsockname()[1]}/mcp", flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([port])
else:
    server.run()
