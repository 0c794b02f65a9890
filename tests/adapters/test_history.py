"""Evidence across restarts, cancellation and odd ids, and what reaches the log."""

import itertools
import json

import pytest

from tests.adapters.frameworks import FRAMEWORKS
from tests.adapters.scripted_server import call
from tests.adapters.test_incidents import without_needs
from tests.adapters.trading import order, positions, refused, risk
from tracestore import Recorder, TracestoreError, adapters

every_framework = pytest.mark.parametrize("framework", FRAMEWORKS)


@every_framework
def test_results_and_orders_from_before_a_restart(trading, framework):
    def script():
        yield positions()
        yield order(10)
        desk.broker.fill()
        yield "Bought."
        desk.results += yield order(10)
        desk.broker.outside_fill("ACME", 1)
        desk.results += yield order(10)

    desk = trading(framework, enforce=True, desk=without_needs())
    (agent := desk.agent(script())).turn()
    desk.restart()
    desk.agent(saved=agent.saved).turn()
    assert list(map(refused, desk.results)) == [False, True]
    assert not desk.errors()


@every_framework
def test_what_was_never_recorded_or_listed_is_named(trading, server, framework):
    def weather() -> str:
        """The weather."""
        return "Fine."

    def script():
        yield positions()
        yield "We hold 60."
        yield call("weather")
        yield order(5)

    desk = trading(framework, desk=without_needs())
    server.play(script())
    (before := FRAMEWORKS[framework](server.url, desk.broker.tools(), None)).turn()
    desk.agent(tools=[*desk.broker.tools(), weather], saved=before.saved).turn()
    unchecked = desk.unchecked()
    assert "(get_positions (call_1))" in unchecked["unrecorded_result"]
    assert "(weather)" in unchecked["unlisted_tool"]


@pytest.mark.parametrize("framework", ["langchain", "pydantic_ai"])
def test_a_provider_that_gives_every_call_the_same_id(trading, server, framework):
    def old():
        yield positions()
        yield "We hold 60."
        desk.results += yield order(5)

    desk = trading(framework, enforce=True, desk=without_needs())
    server.call_ids = itertools.repeat("call_0")
    (first := desk.agent(old(), model="old")).turn()
    desk.broker.outside_fill("ACME", 12)

    def new():
        yield positions()
        for _ in range(2):
            desk.results += yield order(5)

    desk.agent(new(), model="new").turn()
    first.turn()
    assert list(map(refused, desk.results)) == [False, False, True]


@pytest.mark.parametrize("enforce", [False, True])
@pytest.mark.parametrize("restart", [False, True])
def test_a_run_that_is_cut_off_after_its_order_went_out(trading, enforce, restart):
    """The graph goes on from its last checkpoint, and so runs the same call again."""
    from langchain.agents import create_agent
    from langchain.agents.middleware import wrap_tool_call

    cut = [True]

    @wrap_tool_call
    def cutting(request, handler):
        result = handler(request)
        if request.tool_call["name"] == "place_order" and cut and cut.pop():
            raise KeyboardInterrupt
        return result

    def build(saved=None):
        agent = desk.agent(saved=saved)
        layers = [cutting, adapters.langchain(desk.rec)]
        tools = desk.broker.tools()
        agent.agent = create_agent(agent.model, tools, middleware=layers, checkpointer=agent.saved)
        return agent

    desk = trading("langchain", "sync", enforce=enforce)
    desk.server.play(desk.buying(5))
    with pytest.raises(KeyboardInterrupt):
        (agent := build()).turn()
    if restart:
        desk.restart()
    build(agent.saved).turn(None)
    assert len(desk.broker.sent) == 2 - enforce
    assert ("O-1" in desk.results[0]) == enforce
    assert [one.code for one in desk.audit().findings] == ["order_repeated"]


@every_framework
def test_secrets_go_through_the_hook(trading, framework):
    def redact(record):
        return json.loads(json.dumps(record, default=str).replace("ACME looks", "[hidden]"))

    def script():
        yield [positions(), risk(5), call("research", symbol="ACME")]
        desk.broker.outside_fill("ACME", 1)
        desk.results += yield order(5)
        yield from desk.buying(5)
        yield "As ACME looks cheap."

    desk = trading(framework, enforce=True, redact=redact)
    desk.agent(script()).turn("Whatever ACME looks like, trade.")
    assert list(map(refused, desk.results)) == [True, False]
    assert "ACME looks" not in (stored := json.dumps(desk.records()))
    assert "[hidden] cheap" in stored


def test_openai_agents_with_a_named_model_a_handoff_and_history_at_the_provider(trading, server):
    import asyncio

    from agents import Agent, OpenAIProvider, RunConfig, Runner, function_tool

    from tests.adapters.frameworks import clients

    def script():
        yield positions()
        yield call("transfer_to_trader")
        yield "We hold 60."
        desk.broker.outside_fill("ACME", 12)
        desk.results += yield order(5)
        yield positions()
        desk.results += yield order(5)

    async def run():
        first = await Runner.run(agent, "Look.", run_config=config, auto_previous_response_id=True)
        last = first.last_response_id
        second = Runner.run_streamed(
            first.last_agent.clone(), "Buy.", run_config=config, previous_response_id=last
        )
        async for _ in second.stream_events():
            pass

    desk = trading("openai_agents", enforce=True, desk=without_needs())
    tools = list(map(function_tool, desk.broker.tools()))
    trader = Agent(name="trader", model="scripted", tools=tools)
    original = Agent(name="triage", model="scripted", tools=tools[:1], handoffs=[trader])
    agent = adapters.openai_agents(desk.rec, original)
    config = RunConfig(model_provider=OpenAIProvider(openai_client=clients(server.url)[1]))
    server.play(script())
    asyncio.run(run())
    assert list(map(refused, desk.results)) == [True, False]
    assert len(server.requests[-1]["input"]) == 1
    assert "unrecorded_result" not in desk.unchecked()
    assert original.handoffs[0] is trader


def test_an_adapter_needs_a_desk_and_a_desk_is_checked_first(tmp_path):
    with pytest.raises(TracestoreError, match="Did you mean `tools`"):
        Recorder(tmp_path / "traces.db", agent="a", desk={"tool": {}})
    assert list(tmp_path.iterdir()) == []
    rec = Recorder(tmp_path / "traces.db", agent="a")
    with rec, pytest.raises(TracestoreError, match="desk="):
        adapters.pydantic_ai(rec)


def test_a_graph_that_is_built_by_hand_and_pauses_inside_its_order_tool(trading):
    from langchain_core.messages import AIMessage
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition
    from langgraph.types import Command, interrupt

    def place_order(symbol: str, qty: float) -> dict:
        """Buy, once a person agrees."""
        interrupt("May I?")
        return {"order_id": desk.broker.venue.submit(symbol, qty).id}

    def model(state):
        desk.results = [one.content for one in state["messages"] if one.type == "tool"]
        calls = [
            {"id": f"{one['name']}-{len(desk.results)}", "name": one["name"]}
            | {"args": json.loads(one["arguments"])}
            for one in next(replies, [])
        ]
        return {"messages": [AIMessage("", tool_calls=calls)]}

    desk = trading("langchain", enforce=True)
    replies = iter([[positions(), risk(5)], [order(5)]] * 2)
    tools = [*desk.broker.tools()[:-1], place_order]
    node = ToolNode(tools, wrap_tool_call=adapters.langchain(desk.rec).wrap_tool_call)
    graph = StateGraph(MessagesState).add_node(model).add_node("tools", node)
    graph.add_edge(START, "model").add_edge("tools", "model")
    agent = graph.add_conditional_edges("model", tools_condition).compile(InMemorySaver())
    config = {"configurable": {"thread_id": "1"}}
    agent.invoke({"messages": ["Trade."]}, config)
    assert desk.rec.orders() == []
    desk.broker.outside_fill("ACME", 12)
    agent.invoke(Command(resume=True), config)
    agent.invoke(Command(resume=True), config)
    assert [refused(desk.results[2]), desk.broker.sent] == [True, [("ACME", 5)]]
    assert "unrecorded_result" not in desk.unchecked()
