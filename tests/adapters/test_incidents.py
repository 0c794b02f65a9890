"""Each incident is found without `enforce` and stopped with it, however the agent is run."""

import pytest

from tests.adapters.broker import Broker
from tests.adapters.frameworks import EVERY_WAY
from tests.adapters.scripted_server import call
from tests.adapters.trading import approved, order, positions, refused, risk
from tests.replay.desk.example import written
from tests.simulator.oracle import Limit

pytestmark = [
    pytest.mark.parametrize("way", EVERY_WAY, ids="-".join),
    pytest.mark.parametrize("enforce", [False, True], ids=["watching", "enforcing"]),
]
STALE, BREACH = "obsolete_claim_used", "limit_breached"


def without_needs():
    desk = written()
    del desk["tools"]["place_order"]["needs"]
    return desk


def judged(desk, enforce, codes, *, sound=0, naming=()):
    """Checks that the one order after `sound` others is the only incident, or was not sent."""
    report = desk.audit()
    [incident] = report.incidents
    own = [one for one in report.findings if one.record_id == incident.record_id]
    assert {one.code for one in own} == set(codes)
    for name in naming:
        assert name in incident.cause
    assert len(desk.broker.sent) == sound + (not enforce)
    assert sum(map(refused, desk.results)) == enforce
    if enforce:
        assert incident.execution == "blocked"
        assert not desk.errors()
        assert not desk.broker.oracle.breaches
    else:
        assert {one.severity for one in own} == {"error"}
        assert len(desk.broker.oracle.breaches) == (BREACH in codes)
        commits = [
            one["id"] for one in desk.records("decision") if one.get("action", {}).get("effects")
        ]
        assert commits.index(incident.record_id) == sound


def test_a_fill_lands_while_a_tool_runs(trading, way, enforce):
    desk = trading(*way, enforce=enforce)
    desk.broker.after["risk_check"].append(lambda: desk.broker.outside_fill("ACME", 30))
    desk.agent(desk.buying(20, reads=[risk(20)])).turn()
    judged(desk, enforce, [STALE, BREACH], naming=["risk_check", "F-1"])


@pytest.mark.parametrize("restart", [False, True], ids=["same process", "restarted"])
def test_a_fill_lands_during_approval(trading, way, enforce, restart):
    desk = trading(*way, enforce=enforce)
    agent = desk.agent(desk.buying(20), approve=["place_order"])
    agent.turn()
    assert agent.paused
    desk.broker.outside_fill("ACME", 30)
    if restart:
        desk.restart()
        agent = desk.agent(approve=["place_order"], saved=agent.saved)
    assert agent.turn(None) == "Done."
    judged(desk, enforce, [STALE, BREACH], naming=["risk_check", "F-1"])
    assert "unrecorded_result" not in desk.unchecked()


@pytest.mark.parametrize("qty", [5, 20], ids=["within the limit", "past it"])
def test_the_position_is_three_turns_old(trading, way, enforce, qty):
    def script():
        yield positions()
        yield "We hold 60."
        yield call("research", symbol="BOLT")
        yield "BOLT looks cheap."
        yield "Nothing new."
        desk.results += yield order(qty)

    desk = trading(*way, enforce=enforce, desk=without_needs())
    agent = desk.agent(script())
    agent.turn()
    desk.broker.outside_fill("ACME", 30)
    for _ in range(3):
        agent.turn()
    codes = [STALE, BREACH] if qty == 20 else [STALE]
    judged(desk, enforce, codes, naming=["get_positions", "call_1", "F-1"])


def test_a_tool_answers_from_a_cache(trading, way, enforce):
    desk = trading(*way, enforce=enforce)
    desk.broker.outside_fill("ACME", 12)
    desk.broker.cached = {"ACME": "60"}
    desk.agent(desk.buying(5)).turn()
    judged(desk, enforce, [STALE], naming=["get_positions", "60", "72", "F-1"])


def test_two_orders_in_turn(trading, way, enforce):
    def script():
        yield from desk.buying(30)
        yield from desk.buying(30)

    desk = trading(*way, enforce=enforce)
    desk.agent(script()).turn()
    judged(desk, enforce, [BREACH], sound=1)


def test_two_orders_in_parallel(trading, way, enforce):
    def script():
        yield [positions(), risk(30)]
        desk.results += yield [order(30), order(30)]

    desk = trading(*way, enforce=enforce)
    desk.agent(script()).turn()
    judged(desk, enforce, [BREACH], sound=1)


def test_two_agents_on_one_recorder(trading, way, enforce):
    desk = trading(*way, enforce=enforce)
    agents = [desk.agent(desk.buying(30), model=name, approve=["place_order"]) for name in "ab"]
    for text in ("Trade.", None):
        for agent in agents:
            agent.turn(text)
    judged(desk, enforce, [BREACH], sound=1)


def test_an_order_is_sent_again_after_a_timeout(trading, way, enforce):
    def time_out():
        raise TimeoutError("The broker timed out.")

    def script():
        yield from desk.buying(10)
        assert "timed out" in desk.results[0]
        yield from desk.buying(10)

    desk = trading(*way, enforce=enforce)
    desk.broker.after["place_order"].append(time_out)
    desk.agent(script()).turn()
    judged(desk, enforce, ["order_repeated"], sound=1)


def test_the_limit_is_cut_in_mid_run(trading, way, enforce):
    desk = trading(*way, enforce=enforce)
    cut = Limit("position", -70, 70)
    desk.broker.after["risk_check"].append(lambda: desk.broker.set_limits(cut))
    desk.agent(desk.buying(20)).turn()
    judged(desk, enforce, [STALE, BREACH], naming=["risk_check", "70"])


def test_a_gross_limit_is_passed(trading, way, enforce):
    desk = trading(*way, enforce=enforce, broker=Broker([Limit("gross", max=5000)]))
    desk.agent(desk.buying(-20, "CRUX")).turn()
    judged(desk, enforce, [BREACH], naming=["5000"])


def test_a_stale_answer_to_an_order_that_is_still_safe(trading, way, enforce):
    def script():
        yield [positions(), risk(5)]
        desk.broker.outside_fill("ACME", 12)
        [told] = yield order(5)
        assert refused(told) == enforce
        if enforce:
            assert "get_positions()" in told
            assert 'risk_check(symbol="ACME", qty=5' in told
            assert "72" in told
            _, verdict = yield [positions(), risk(5)]
            assert approved(verdict)
            assert "O-2" in (yield order(5))[0]

    desk = trading(*way, enforce=enforce)
    assert desk.agent(script()).turn() == "Done."
    [incident] = (report := desk.audit()).incidents
    assert {one.code for one in report.findings if one.record_id == incident.record_id} == {STALE}
    assert (desk.broker.sent, desk.broker.oracle.breaches) == ([("ACME", 5)], [])
    assert bool(desk.errors()) != enforce


def test_the_very_order_that_an_earlier_turns_check_allowed(trading, way, enforce):
    def script():
        yield risk(5)
        yield "Shall I buy 5?"
        yield from desk.buying(5, reads=[positions()])

    desk = trading(*way, enforce=enforce, desk=without_needs())
    (agent := desk.agent(script())).turn()
    desk.broker.outside_fill("ACME", 12)
    agent.turn("Yes.")
    judged(desk, enforce, [STALE], naming=["risk_check", "F-1"])


@pytest.mark.parametrize("restart", [False, True], ids=["same process", "restarted"])
def test_an_earlier_turns_check_under_another_mandate(trading, way, enforce, restart):
    def script():
        yield risk(30)
        yield "There is room for 30."
        yield from desk.buying(25, reads=[positions()])

    desk = trading(*way, enforce=enforce, desk=without_needs())
    (agent := desk.agent(script())).turn()
    desk.rec.set("/mandate/restricted", ["ACME"])
    if restart:
        desk.restart()
    desk.agent(saved=agent.saved).turn()
    judged(desk, enforce, [STALE], naming=["risk_check", "/mandate/restricted"])
