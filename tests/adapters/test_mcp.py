"""Tools from a real MCP server, through each framework's own client."""

import asyncio
import sys
import warnings
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from tests.adapters.frameworks import FRAMEWORKS
from tests.adapters.scripted_server import call
from tests.adapters.trading import order, positions, refused, risk
from tests.replay.desk.example import written

COMMAND = {"command": sys.executable, "args": [str(Path(__file__).with_name("mcp_broker.py"))]}


@asynccontextmanager
async def served_tools(framework):
    from fastmcp import Client
    from fastmcp.client.transports import StdioTransport

    if framework == "openai_agents":
        from agents.mcp import MCPServerStdio

        async with MCPServerStdio(COMMAND, client_session_timeout_seconds=120) as server:
            yield [server]
        return
    client = Client(StdioTransport(**COMMAND, keep_alive=False), init_timeout=120)
    if framework == "pydantic_ai":
        from pydantic_ai.mcp import MCPToolset

        yield [MCPToolset(client)]
        return
    with warnings.catch_warnings(action="ignore"):
        from langchain.mcp import MCPAdapter
    async with MCPAdapter(client) as adapter:
        yield await adapter.list_tools()


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_results_errors_and_orders(trading, framework):
    def script():
        yield [positions(), risk(35), risk(5, "BOLT")]
        assert "Insufficient funds" in (yield order(35))[0]
        [told] = yield order(5, "BOLT")
        assert refused(told)
        assert 'risk_check(symbol="BOLT")' in told
        assert "M-1" in (yield call("place_order", symbol="ACME"))[0]
        desk.broker.outside_fill("ACME", 12)
        yield [positions(), risk(5)]
        [told] = yield order(5)
        assert refused(told)
        assert "get_positions()" in told

    async def run():
        async with served_tools(framework) as tools:
            return await desk.agent(script(), tools=tools).run("Trade.")

    lots = {"shows": {"/*/qty": "/positions/{symbol}"}}
    desk = trading(framework, enforce=True, desk=written(get_positions=lots))
    assert asyncio.run(run()) == "Done."
    own = [one["status"] for one in desk.records("outcome") if "commit_id" in one]
    assert own == ["rejected", "accepted"]
    [left] = desk.rec.orders()
    assert (left.order_id, left.remaining) == ("M-1", {"/positions/ACME": 5})
    assert "unread_result" not in desk.unchecked()
