"""Without `enforce` the agent cannot tell that it is recorded. With it, stale is marked."""

import asyncio
import logging
from unittest import mock

import pytest

from tests.adapters.broker import Broker
from tests.adapters.frameworks import EVERY_WAY, FRAMEWORKS
from tests.adapters.scripted_server import Failure, call, results_in
from tests.adapters.trading import order, positions, refused, risk

every_framework = pytest.mark.parametrize("framework", FRAMEWORKS)


def raising(error):
    def fail():
        raise error

    return fail


def eventful(broker):
    """A stale answer, an error, invalid arguments and an order past the limit."""
    broker.before["get_quote"].append(raising(TimeoutError("No quote.")))
    yield [positions(), call("get_quote", symbol="ACME")]
    broker.outside_fill("ACME", 30)
    yield order(40)
    yield "Bought."


@pytest.mark.parametrize("way", EVERY_WAY, ids="-".join)
def test_the_model_is_sent_the_same_requests(trading, server, way):
    framework, mode = way
    server.play(eventful(bare := Broker()))
    assert FRAMEWORKS[framework](server.url, bare.tools(), None, mode=mode).turn() == "Bought."
    expected = server.requests
    server.reset()
    desk = trading(*way)
    assert desk.agent(eventful(desk.broker)).turn() == "Bought."
    assert server.requests == expected
    assert desk.errors()
    phases = [one.get("phase", "committed") for one in desk.records("decision")]
    assert phases == ["opened", "proposed", "committed", "ended"]
    assert "late_response" not in {one.code for one in desk.audit().findings}


@every_framework
def test_exceptions_pass_through(trading, server, framework):
    def failure(rec, broker, script):
        broker.before["place_order"].append(raising(KeyError("lost")))
        server.play(iter_of(script))
        with pytest.raises(Exception) as raised:
            FRAMEWORKS[framework](server.url, broker.tools(), rec).turn()
        return type(raised.value), str(raised.value)

    def iter_of(reply):
        yield reply

    desk = trading(framework)
    for reply in (order(5), Failure()):
        assert failure(desk.rec, desk.broker, reply) == failure(None, Broker(), reply)
    desk.rec.close()
    assert [one["status"] for one in desk.records("outcome")] == ["unconfirmed"]
    phases = [one.get("phase") for one in desk.records("decision")]
    assert (phases.count("ended"), phases.count("abandoned")) == (1, 1)


@every_framework
def test_a_cancelled_order_tool_is_cancelled(trading, framework):
    seen, started = [], asyncio.Event()

    async def place_order(symbol: str, qty: float) -> dict:
        """Buy."""
        started.set()
        try:
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            seen.append("cancelled")
            raise

    async def run():
        tools = [*desk.broker.tools()[:-1], place_order]
        task = asyncio.create_task(desk.agent(desk.buying(5), tools=tools).run("Trade."))
        await started.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    desk = trading(framework)
    asyncio.run(run())
    assert seen == ["cancelled"]
    assert [one.unconfirmed for one in desk.rec.orders()] == [True]


@every_framework
@pytest.mark.parametrize("enforce", [False, True])
def test_a_fault_of_ours_is_logged_and_an_enforcing_gate_fails_closed(
    trading, caplog, framework, enforce
):
    desk = trading(framework, enforce=enforce)
    broken = mock.patch("tracestore.recorder.journal.Journal.make", side_effect=OSError("ours"))
    agent = desk.agent(desk.buying(5))
    with broken, caplog.at_level(logging.ERROR, "tracestore"):
        assert agent.turn() == "Done."
    assert "could not judge an order (OSError)" in caplog.text
    assert (len(desk.broker.sent), refused(desk.results[0])) == (not enforce, enforce)
    caplog.clear()


@every_framework
def test_an_order_with_invalid_arguments_is_not_left_open(trading, framework):
    def script():
        yield [positions(), risk(5)]
        yield call("place_order", symbol="ACME", qty=5, venue=[])
        yield call("place_order", symbol="ACME", qty=5, venue="X")

    def place_order(symbol: str, qty: float, venue: str) -> dict:
        """Buy."""
        return {"order_id": "O-1"}

    desk = trading(framework, enforce=True)
    agent = desk.agent(script(), tools=[*desk.broker.tools()[:-1], place_order])
    if framework == "openai_agents":
        agent.agent.tools[-1]._use_default_failure_error_function = True
    agent.turn()
    assert [one.order_id for one in desk.rec.orders()] == ["O-1"]
    assert desk.audit().incidents == []


@every_framework
@pytest.mark.parametrize("marking", [True, False])
def test_a_stale_result_is_marked_in_the_prompt_alone(trading, server, framework, marking):
    def script():
        yield [positions(), risk(5), risk(5, "BOLT")]
        desk.broker.outside_fill("ACME", 12)
        yield call("research", symbol="ACME")
        desk.results += yield order(5)
        yield positions()

    desk = trading(framework, "stream", enforce=True)
    agent = desk.agent(script(), mark_stale=marking)
    agent.turn()
    fresh, stale, _, last = map(results_in, server.requests[1:])
    assert "STALE" not in str(fresh) + agent.history()
    assert refused(desk.results[0])
    marked = [id for id, text in stale.items() if text.startswith("[STALE")]
    assert marked == (["call_1", "call_2"] if marking else [])
    if marking:
        assert stale["call_1"].endswith(fresh["call_1"])
        assert "72. Call get_positions() again" in stale["call_1"]
        assert "a later result" in last["call_1"]
        assert "STALE" not in last["call_6"]
