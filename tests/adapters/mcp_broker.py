"""A real MCP server, on standard input and output, with a broker's tools."""

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server, orders = MCPServer("broker", log_level="CRITICAL"), []


@server.tool()
def get_positions() -> list[dict]:
    """The account's positions, which never change."""
    return [{"symbol": "ACME", "qty": "60"}, {"symbol": "BOLT", "qty": "0"}]


@server.tool()
def risk_check(symbol: str, qty: float) -> dict:
    """Whether an order is within the limits."""
    if symbol == "BOLT":
        raise ToolError("The risk service is down.")
    return {"ok": True}


@server.tool()
def place_order(symbol: str, qty: float = 5) -> dict:
    """Buy a quantity."""
    if qty > 30:
        raise ToolError("Insufficient funds.")
    orders.append(symbol)
    return {"order_id": f"M-{len(orders)}"}


if __name__ == "__main__":
    server.run()
