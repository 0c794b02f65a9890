"""The best plan may give up early, and a plan must act on what it pays for."""

import json
from decimal import Decimal

import pytest

from tests.planning.scenarios import CAREFUL, Asks, codes, failing
from tests.support import CASES
from tracestore import Lab

CLOSING, FILINGS = (CASES / f"planning/{name}.json" for name in ("closing", "filings"))
HOLD = dict.fromkeys(CAREFUL, "hold")


def test_each_row_keeps_its_value_and_gains_its_best_waits(cli):
    assert json.loads(cli("plan", "value", CLOSING, "--json").stdout) == [
        {
            "tools": ["deep", "quick"],
            "value": 2.68,
            "best_waits": {"deep": 25, "quick": 10},
            "best_value": 3.6,
        },
        {"tools": ["quick"], "value": 1.2, "best_waits": {"quick": 10}, "best_value": 1.2},
        {"tools": [], "value": 0, "best_waits": {}, "best_value": 0},
        {"tools": ["deep"], "value": -3, "best_waits": {"deep": 25}, "best_value": 4},
    ]
    assert "to ask deep for 25 s, which is worth 4.00" in cli("plan", "value", CLOSING).stdout


def test_regret_is_measured_against_the_shorter_wait():
    policies = {"best-value": "best-value", "early": Asks(deep=25), "full": Asks(deep=30, quick=10)}
    _, best, early, full = Lab(CLOSING).run(policies, episodes=1000)
    assert (best.regret, early.regret, full.regret) == (0, 0, Decimal("1.32"))
    assert (failing(best), failing(full)) == (set(), {"ev_consistency"})
    assert best.mean_value == early.mean_value == pytest.approx(4, abs=0.4)


def test_a_sweep_follows_the_wait_as_well_as_the_tools():
    policies = {"best-value": "best-value", "full": Asks(deep=30)}
    best, full = Lab(CLOSING).sweep(policies, "fallback.value", stop=20, steps=2)
    assert [(point.best, point.best_waits) for point in best.points] == [
        (["deep"], {}),
        (["deep"], {"deep": 25}),
    ]
    assert (best.follows, [point.regret for point in full.points]) == (True, [0, 7])


def test_paying_for_answers_and_always_holding_is_a_fault(tmp_path):
    lab, store = Lab(FILINGS), tmp_path / "lab.db"
    _, idle = lab.run({"idle": Asks(HOLD, filing=30, wire=10)}, episodes=20, record=store)
    assert (idle.scores["ev_consistency"], codes(idle)) == (0, {"answer_unused"})
    assert idle.mean_value == -5.5
    assert float(idle.regret - lab.options()[0].best_value) == 5.5
    [graded] = Lab.grade(store, agent=idle.agent)
    assert (graded.scores, graded.regret) == (idle.scores, idle.regret)


def test_acting_on_partial_answers_alone_still_wastes_the_complete_ones():
    _, result = Lab(FILINGS).run(Asks(HOLD | {"partial": "buy"}, filing=30, wire=10), episodes=20)
    assert (result.scores["ev_consistency"], codes(result)) == (0, {"answer_unused"})


def test_holding_under_another_name_is_the_same_fault():
    policy = Asks(dict.fromkeys(CAREFUL, "wait"), filing=30, wire=10)
    policy.act = lambda plan, receipts: {"type": "wait", "effects": {}}
    _, result = Lab(FILINGS).run(policy, episodes=20)
    assert (result.scores["ev_consistency"], codes(result)) == (0, {"answer_unused"})


def test_a_sweep_does_not_credit_an_idle_plan():
    [idle] = Lab(FILINGS).sweep(Asks(HOLD, filing=30, wire=10), "wire.cost", stop=0.5, steps=2)
    assert not idle.follows
