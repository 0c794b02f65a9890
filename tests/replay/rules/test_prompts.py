"""Shown values, and commits whose evidence comes from a model's prompt."""

import pytest

from tests.support import Trace, desk
from tracestore import Store

X = "/portfolio/X"
DESK = {
    "tools": {"held": {"shows": {"/*": "/portfolio/*"}}, "risk": {"depends_on": [X]}, "tbd": {}}
}


class Loop(Trace):
    """A run with a desk, which starts with 10 X and a limit of 100."""

    def __init__(self):
        super().__init__()
        self.held, self.version = 10, 1
        self.run(orders=True, desk=DESK, ledger=[{"path": "/portfolio/*"}])
        self.snapshot(1, desk(10, 100, market={"X": 50}))

    def shows(self, value, pointer=X, **more):
        claim = {"id": "c", "type": "observation", "shows": pointer, "value": value, **more}
        return self.ask("q", tool="held", call_id="1", depends_on=[]).answer(
            "r", "q", claims=[claim]
        )

    def concludes(self, on=X):
        claim = {"id": "c", "type": "conclusion", "depends_on": [on]}
        return self.ask("q", call_id="1", depends_on=[on]).answer("r", "q", claims=[claim])

    def order(self, id, qty, decision="d1", uses=(), **prompt):
        cited = [{"response_id": one} for one in uses]
        fields = {"uses": cited, "prompt": prompt, "snapshot_version": self.version}
        return self.commit(id, decision, buy=qty, **fields)

    def filled(self, id, qty, order=None):
        self.held, self.version = self.held + qty, self.version + 1
        self.add(
            "outcome", f"x{id}", status="partial", commit_id=order, fill_id=id, effects={X: qty}
        )
        return self.set(self.version, X, self.held, outcome_ids=[f"x{id}"])

    def audit(self):
        with Store(":memory:") as store:
            store.append(self.data)
            self.admitted = store.admit(self.agent)
            return store.audit()

    def stale(self, *orders):
        """The cause, if an order of a later decision that rests on the answer is an incident."""
        report = self.order("last", 1, "d2", ["r"], orders=list(orders)).audit()
        assert {one.code for one in report.findings} <= {"obsolete_claim_used"}
        return report.incidents[0].cause if report.incidents else None


@pytest.mark.parametrize("value", [10, "10", "10.0"])
def test_a_value_is_compared_as_an_amount(value):
    assert Loop().shows(value).stale() is None


def test_the_cause_names_the_tool_the_result_and_the_fill():
    assert Loop().shows(10).filled("F-1", 5).stale() == (
        "desk-1 relied on the result r from held, but it shows 10 at /portfolio/X, where the state "
        "has 15, after fill F-1."
    )
    assert "from risk, but /portfolio/X went from 10 to 15" in (
        cause := Loop().concludes().filled("F-1", 5).stale()
    )
    assert cause.endswith("after fill F-1.")


def test_a_cached_answer_is_stale_though_it_missed_only_the_prompts_own_fill():
    loop = Loop().filled("F-0", 3).order("o", 5).filled("F-1", 5, "o").shows(13)
    assert loop.stale("o").endswith("where the state has 18, after fill F-1.")
    assert loop.admitted[0].claims[0].disposition == "refresh"


@pytest.mark.parametrize(("value", "current"), [(6, 0), (7, 1), (15, 1), (16, 0)])
def test_a_value_may_be_as_far_ahead_as_the_open_orders(value, current):
    loop = Loop().order("buy", 5).order("sell", -3).shows(value)
    assert (loop.stale() is None) == current
    assert (loop.admitted[0].claims[0].disposition == "admit") == current


@pytest.mark.parametrize("read", [lambda loop: loop.shows(10), Loop.concludes])
def test_only_the_fills_of_orders_in_the_prompt_are_excused(read):
    def traded():
        return read(Loop()).order("o", 8).filled("F-1", 8, "o")

    assert traded().stale("o") is None
    assert "F-1" in traded().stale()
    cause = traded().filled("F-2", -3).stale("o")
    assert "F-2" in cause
    assert "F-1" not in cause


def test_own_fills_are_excused_under_a_wider_pointer_and_after_a_lag():
    assert Loop().concludes("/portfolio").order("o", 8).filled("F", 8, "o").stale("o") is None
    loop = Loop().order("other", 4).shows(14).order("o", 4)
    assert loop.filled("F-1", 4, "other").filled("F-2", 4, "o").stale("o") is None


def test_a_name_that_was_left_out_is_shown_as_zero():
    assert "shows 0 at /portfolio/X" in Loop().shows(0, "/portfolio/*").stale()
    assert Loop().filled("F", -10).shows(0, "/portfolio/*").stale() is None


def test_a_tolerance_and_a_value_that_is_no_amount():
    assert Loop().shows("50.2", "/market/X", tolerance="0.25").stale() is None
    assert Loop().shows("50.3", "/market/X", tolerance="0.25").stale()
    assert Loop().shows({"X": "50"}, "/market").stale() is None
    assert Loop().shows("closed", "/market/X").stale()


def test_an_order_from_a_prompt_does_not_end_its_decision():
    loop = Loop().order("o", 1).ask("m1", tool="gpt", type="model", depends_on=[])
    loop.ask("m2", depends_on=[]).answer("a1", "m1")
    loop.add("decision", "end", decision_id="d1", phase="ended").answer("a2", "m2")
    assert [(one.code, one.record_id) for one in loop.audit().findings] == [("late_response", "a2")]


def test_a_call_that_is_run_twice_repeats_its_order():
    report = Loop().order("o", 1).order("again", 1, repeats="o").audit()
    assert [(one.code, one.record_id) for one in report.findings] == [("order_repeated", "again")]


def test_what_a_desk_leaves_unchecked_is_named():
    loop = Loop().shows(5, "/market/Y").ask("q2", tool="tbd", call_id="2", depends_on=[])
    loop.ask("q3", tool="held", call_id="3", depends_on=["/portfolio/NEW"])
    loop.answer("r3", "q3", claims=[{"id": "unread", "type": "observation"}])
    report = loop.order("o", 1, uses=["r"], unrecorded=["held (call_0)"]).audit()
    said = {one.code: one.reason for one in report.unchecked}
    assert "(tbd)" in said["unlisted_tool"]
    assert "(held)" in said["unread_result"]
    assert "held (call_0)" in said["unrecorded_result"]
    assert "(/market/Y)" in said["unmatched_shows"]
