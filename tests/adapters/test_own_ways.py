"""What is peculiar to one framework, and agents that run at the same moment."""

import asyncio
import gc

import pytest
from pydantic import BaseModel

from tests.adapters.frameworks import FRAMEWORKS, clients
from tests.adapters.scripted_server import call
from tests.adapters.test_incidents import without_needs
from tests.adapters.trading import order, positions, refused
from tracestore import adapters


class Ticket(BaseModel):
    symbol: str
    qty: int = 50


def phases(desk):
    steps = (one.get("phase", "committed") for one in desk.records("decision"))
    return [phase for phase in steps if phase != "proposed"]


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_agents_at_the_same_moment_share_one_limit(trading, framework):
    async def run():
        agents = [desk.agent(desk.buying(15), model=f"m{number}") for number in range(5)]
        await asyncio.gather(*(agent.run("Trade.") for agent in agents))

    desk = trading(framework, enforce=True)
    asyncio.run(run())
    assert (len(desk.broker.sent), desk.broker.oracle.breaches) == (2, [])
    assert sorted(phases(desk)) == ["committed"] * 5 + ["ended"] * 2 + ["opened"] * 5


def test_openai_agents_own_timeout_and_a_model_from_the_run(trading, server):
    from agents import Agent, OpenAIChatCompletionsModel, RunConfig, Runner, function_tool

    @function_tool(timeout=2, needs_approval=True)
    async def place_order(symbol: str, qty: float) -> dict:
        """Buy."""
        await asyncio.sleep(60)

    def script():
        for _ in range(2):
            desk.results += yield order(5)

    async def run():
        result = await Runner.run(agent, "Trade.", run_config=config)
        while result.interruptions:
            (state := result.to_state()).approve(result.interruptions[0])
            result = await Runner.run(agent, state, run_config=config)

    desk = trading("openai_agents", enforce=True, desk=without_needs())
    agent = adapters.openai_agents(desk.rec, Agent(name="trader", tools=[place_order]))
    config = RunConfig(model=OpenAIChatCompletionsModel("scripted", clients(server.url)[1]))
    server.play(script())
    asyncio.run(run())
    assert "timed out" in desk.results[0]
    assert refused(desk.results[1])
    assert [one.code for one in desk.audit().findings if one.incident] == ["order_repeated"]
    assert desk.unchecked().keys() <= {"unclosed_run"}


def test_pydantic_ai_with_a_model_as_its_argument(trading):
    def place_order(ticket: Ticket) -> dict:
        """Buy."""
        return {"order_id": "O-1"}

    def script():
        desk.results += yield call("place_order", symbol="ACME")
        desk.results += yield order(5)

    desk = trading("pydantic_ai", enforce=True, desk=without_needs())
    desk.agent(script(), tools=[place_order]).turn()
    assert "to 110" in desk.results[0]
    assert [one.remaining for one in desk.rec.orders()] == [{"/positions/ACME": 5}]


def test_langchain_with_a_structured_response_and_after_a_pause(trading):
    from langchain.agents import create_agent
    from langchain.agents.structured_output import ToolStrategy

    def script():
        yield order(5)
        yield positions()
        yield call("Ticket", symbol="ACME")

    desk = trading("langchain", "sync", desk=without_needs())
    (paused := desk.agent(script(), approve=["place_order"])).turn()
    gc.collect()
    layers, wanted = [adapters.langchain(desk.rec)], ToolStrategy(Ticket)
    agent = create_agent(
        paused.model, desk.broker.tools(), middleware=layers, response_format=wanted
    )
    assert agent.invoke({"messages": ["Look."]})["structured_response"] == Ticket(symbol="ACME")
    assert phases(desk) == ["opened", "abandoned", "opened", "committed"]
