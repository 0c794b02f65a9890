"""From a real framework's spans and a CSV, `reconstruct` finds what the live adapter finds."""

import re

import pytest

from tests.adapters.conftest import running_server, server, trading  # noqa: F401
from tests.adapters.frameworks import FRAMEWORKS
from tests.adapters.trading import order, positions, risk
from tests.importers.reconstruct.instrumented import Traced
from tests.importers.reconstruct.spans import REBUILT, written

pytestmark = pytest.mark.parametrize("framework", FRAMEWORKS)

RECORD_ID = re.compile(r"(?:\w+-)?\b[dq]\d+\.[\w.]*\w")


def fill_during_a_tool(desk):
    def script():
        yield risk(20)
        yield order(20)

    desk.broker.after["risk_check"].append(lambda: desk.broker.outside_fill("ACME", 30))
    desk.agent(script()).turn()


def old_result_in_the_prompt(desk):
    def script():
        yield positions()
        yield "We hold 60."
        yield "Nothing new."
        yield order(20)

    agent = desk.agent(script())
    agent.turn()
    desk.broker.outside_fill("ACME", 30)
    agent.turn()
    agent.turn()


def old_check_and_a_fresh_position(desk):
    def script():
        yield risk(50)
        yield "There is no room for 50."
        yield positions()
        yield order(20)

    agent = desk.agent(script())
    agent.turn()
    desk.broker.outside_fill("ACME", 30)
    agent.turn()


def two_open_orders(desk):
    def script():
        for _ in range(2):
            yield [positions(), risk(30)]
            yield order(30)

    desk.agent(script()).turn()


def verdict(report):
    """The one incident's codes, and its cause without the names that each writer chooses."""
    [incident] = report.incidents
    codes = {one.code for one in report.findings if one.record_id == incident.record_id}
    cause = incident.cause.replace(incident.agent, "AGENT")
    return codes, incident.execution, re.sub(r"version \d+ to \d+", "", RECORD_ID.sub("ID", cause))


@pytest.mark.parametrize(
    "story",
    [fill_during_a_tool, old_result_in_the_prompt, old_check_and_a_fresh_position, two_open_orders],
)
def test_an_incident_has_the_same_cause_as_live(server, trading, framework, story):  # noqa: F811
    with Traced(server, framework) as traced:
        story(traced)
    traced.broker.fill()
    found = traced.rebuilt(written(needs=False))
    assert len(traced.broker.oracle.breaches) == 1
    assert not {"missing_prompt", "unrecorded_result", "guessed_join"} & found.unchecked.keys()

    server.reset()
    live = trading(framework, desk=written(needs=False))
    story(live)
    live.broker.fill()
    assert verdict(found.report) == verdict(live.audit())


def test_a_hundred_healthy_orders_give_no_error(server, framework):  # noqa: F811
    """Conversations of five orders in two symbols, some still open as the next is sent."""

    def script(number):
        symbol, qty = ["ACME", "BOLT"][number % 2], 7 if number % 4 < 2 else -7
        yield [positions(), risk(qty, symbol)]
        yield [order(qty, symbol)] * 2
        traced.broker.fill(qty // 3)
        yield [positions(), risk(qty, symbol)]
        yield [order(qty, symbol)] * 3

    with Traced(server, framework) as traced:
        for number in range(20):
            traced.broker.fill()
            traced.agent(script(number)).turn()
    traced.broker.fill()
    assert not traced.broker.oracle.breaches
    for clock in ({}, {"ahead": 1.5}, {"ahead": -1.5}, {"whole_seconds": True}):
        found = traced.rebuilt(written(), **clock)
        assert found.result.orders == 100
        assert [one for one in found.report.findings if one.severity == "error"] == [], clock
        assert not {"missing_prompt", "unjoined_fill", "unjoined_order"} & found.unchecked.keys()
        held = found.store.state(REBUILT).state["positions"]
        assert held == {name: traced.broker.venue.positions[name] for name in held}


def test_an_order_that_waited_for_approval_is_judged_when_it_went_out(server, framework):  # noqa: F811
    def script():
        yield risk(20)
        yield order(20)

    with Traced(server, framework) as traced:
        agent = traced.agent(script(), approve=["place_order"])
        agent.turn()
        traced.broker.outside_fill("ACME", 30)
        agent.turn(None)
    traced.broker.fill()
    found = traced.rebuilt(written())
    if framework == "openai_agents":  # OpenInference does not trace the resumed run.
        assert (found.result.orders, "paused_order" in found.unchecked) == (0, True)
    else:
        assert [code for _, code in found.errors] == ["limit_breached", "obsolete_claim_used"]
