"""A framework's conversation stores each message once, and still gives its whole prompts back."""

import pytest

from tests.adapters.frameworks import FRAMEWORKS
from tests.adapters.scripted_server import call
from tests.adapters.trading import AGENT, order, positions, risk
from tracestore import Store

pytestmark = pytest.mark.parametrize("framework", FRAMEWORKS)


def test_a_call_stores_what_is_new_and_another_conversation_starts_afresh(trading, framework):
    def script():
        for _ in range(4):
            yield call("research", symbol="BOLT")
            yield "Nothing to do."

    desk = trading(framework)
    for name in ("first", "second"):  # LangChain's thread has the model's name.
        agent = desk.agent(script(), model=name)
        for _ in range(4):
            agent.turn()
    calls = [one for one in desk.records("request") if one.get("type") == "model"]
    assert ["shares" in one for one in calls] == 2 * [False, *[True] * 7]
    assert {len(one["input"]["messages"]) for one in calls if "shares" in one} == {2}
    with Store(desk.path) as store:
        whole = store.show(AGENT, calls[-1]["id"]).record.input
    sent = desk.server.requests[-1]["messages"]
    assert [one["role"] for one in whole["messages"]] == [one["role"] for one in sent]
    assert whole["tools"] == calls[0]["input"]["tools"]


def test_a_restart_finds_evidence_that_an_earlier_call_stored(trading, framework):
    def script():
        yield [positions(), risk(5)]
        yield call("research", symbol="BOLT")
        yield order(5)

    desk = trading(framework)
    agent = desk.agent(script(), approve=["place_order"])
    agent.turn()
    desk.broker.outside_fill("ACME", 1)
    desk.restart()
    desk.agent(approve=["place_order"], saved=agent.saved).turn(None)
    assert {one.code for one in desk.errors()} == {"obsolete_claim_used"}
