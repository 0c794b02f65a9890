"""Where a stand-in answers, as under a fixture, no tool runs and no model is called."""

import json

import pytest

from tests.adapters.frameworks import EVERY_WAY
from tests.adapters.trading import order, positions, risk
from tracestore.recorder.live_tools import LiveTools
from tracestore.recorder.recorder import core_of


class Scripted(LiveTools):
    def __init__(self, replies, outputs):
        self.replies, self.outputs = iter(replies), outputs

    def stands_in(self, call):
        output = self.outputs[call.tool] if call.tool in self.outputs else next(self.replies)
        call.fail(output) if isinstance(output, Exception) else call.deliver(output)
        return True


def asking(*calls):
    named = [one | {"id": one["name"], "arguments": json.loads(one["arguments"])} for one in calls]
    return {"role": "assistant", "content": None, "tool_calls": named}


@pytest.mark.parametrize("way", EVERY_WAY, ids="-".join)
def test_a_stand_in_answers_every_call(trading, server, way):
    desk = trading(*way)
    replies = [asking(positions(), risk(5)), asking(order(5)), {"content": "Bought."}]
    outputs = {"get_positions": {"positions": {"ACME": 50}}, "place_order": {"order_id": "S-1"}}
    core_of(desk.rec).tools = Scripted(replies, outputs | {"risk_check": OSError("Down.")})
    agent = desk.agent()
    assert agent.turn() == "Bought."
    assert (server.requests, desk.broker.calls) == ([], [])
    assert "S-1" in agent.history()
    assert "Down." in agent.history()
    assert [one.order_id for one in desk.rec.orders()] == ["S-1"]
    assert {one.code for one in desk.errors()} == {"obsolete_claim_used", "needed_answer_missing"}
