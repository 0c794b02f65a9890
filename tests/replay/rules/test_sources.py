"""Evidence that is superseded, cached, too old, dropped or needed. X starts at 10."""

import pytest

from tests.replay.rules.verdicts import Desk, X, faults, message, promised, unchecked
from tests.support import at

STALE, DROPPED = ["c obsolete_claim_used"], ["c evidence_dropped?"]
R1, R2 = {"response_id": "r1"}, {"response_id": "r2"}
ASIDE = {**R1, "role": "excluded"}


def claim(type="conclusion", **fields):
    return {"id": type, "type": type, "depends_on": [X], **fields}


def ask(trace, number, *claims, input="X", tool="risk", **response):
    trace.ask(f"q{number}", tool=tool, input=input, depends_on=[X])
    return trace.answer(f"r{number}", f"q{number}", claims=claims or [claim()], **response)


def buy(trace, *uses, t=None, **action):
    action = {"type": "buy", "effects": {X: 1}, **action}
    return trace.commit("c", action=action, uses=list(uses), snapshot_version=trace.version, t=t)


def overtaken(trace=None, *claims):
    return ask(trace or Desk(), 1, *claims).booked("x", None, 2)


def test_asking_again_supersedes_a_stale_answer_or_an_error():
    assert faults(buy(ask(overtaken(), 2), R1, R2)) == []
    assert faults(buy(ask(ask(Desk(), 1, status="error"), 2), R1, R2)) == []
    assert faults(buy(ask(overtaken(), 2), R1)) == STALE
    assert faults(buy(ask(overtaken(), 2, input="Y"), R1, R2)) == STALE
    assert faults(buy(ask(overtaken(), 2, tool="news"), R1, R2)) == STALE


@pytest.mark.parametrize(
    ("said", "echo", "stale"),
    [
        (claim(source_at=at(5)), {}, True),
        (claim(), {"snapshot_version": 1}, True),
        (claim("observation", source_at=at(5), value=10), {}, True),
        (claim("observation", source_at=at(5), value="12"), {}, False),
        (claim(source_at=at(12)), {}, False),
        (claim(source_at=at(-5)), {}, False),
        (claim(), {"snapshot_version": 0}, False),
        (claim(source_at=at(5), depends_on=None), {}, False),
    ],
)
def test_a_source_older_than_a_change_is_a_cache(said, echo, stale):
    trace = ask(Desk().booked("x", None, 2, t=10), 1, said, **echo)
    assert faults(buy(trace, R1)) == STALE * stale


def test_a_source_from_the_future_or_an_answer_to_another_is_an_error():
    assert faults(buy(ask(Desk(), 1, claim(source_at=at(60))), R1)) == []
    assert faults(buy(ask(Desk(), 1, claim(source_at=at(70))), R1)) == ["c future_claim_used"]
    assert "c crossed_answer_used" in faults(buy(ask(Desk(), 1, decision_id="other"), R1))


@pytest.mark.parametrize("path", [X, "/portfolio/*"])
@pytest.mark.parametrize("depends_on", [[X], ["/portfolio"], [""]])
def test_a_claim_holds_inside_its_ranges(path, depends_on):
    def within(most):
        return overtaken(
            None, claim(depends_on=depends_on, holds_while=[{"path": path, "max": most}])
        )

    assert faults(buy(within(12), R1)) == []
    assert "and /portfolio/X is 12" in message(buy(within(11), R1), "obsolete_claim_used")
    assert faults(buy(within(12).change("/mandate/version", 2), R1)) == STALE


def test_each_type_of_claim_has_its_greatest_age():
    def aged(type, seconds, **run):
        return buy(ask(Desk(**run), 1, claim(type, source_at=at(-seconds))), R1, t=10)

    ages = {"observation": 60, "rule": 9e6}
    assert faults(aged("observation", 50, max_age=ages)) == []
    assert "61 s old" in message(aged("observation", 51, max_age=ages), "obsolete_claim_used")
    assert faults(aged("rule", 8e6, max_age=ages)) == []
    assert "`max_age`" in unchecked(aged("observation", 8e6))["no_max_age"]


def test_validity_goes_by_the_clock_and_not_by_the_order_of_the_log():
    trace = buy(ask(Desk(), 1, claim(valid_until=at(20))), R1, t=9000)
    assert faults(trace) == STALE
    trace.data[-1]["clock_at"] = at(15)
    assert faults(trace) == STALE, "Within one run, a step back gives no longer life."
    trace = buy(ask(Desk(), 1, claim(valid_until=at(20))).add("run", "again"), R1, t=9000)
    trace.data[-1]["clock_at"] = at(15)
    assert "c obsolete_claim_used" not in faults(trace)


def test_acting_after_dropping_an_answer_is_a_warning_unless_something_replaces_it():
    assert faults(buy(overtaken(), ASIDE)) == DROPPED
    assert faults(buy(overtaken())) == DROPPED
    assert faults(buy(ask(Desk(), 1, status="timeout"), ASIDE)) == DROPPED
    assert faults(buy(ask(overtaken(), 2), ASIDE, R2)) == []
    assert faults(buy(ask(overtaken(), 2, tool="backup"), ASIDE, R2)) == []
    assert faults(buy(ask(Desk(), 1), ASIDE)) == []
    assert faults(overtaken().commit("c", uses=[ASIDE])) == []


def test_with_orders_dropping_any_stale_claim_counts():
    claims = claim(), claim("rule", depends_on=[])
    uses = {**ASIDE, "claim_id": "conclusion"}, {**R1, "claim_id": "rule"}
    assert faults(buy(overtaken(Desk(), *claims), *uses)) == []
    assert faults(buy(overtaken(promised(), *claims), *uses)) == DROPPED


def test_an_order_that_needs_a_tool_must_have_a_current_answer_from_it():
    missing = ["c needed_answer_missing"]
    assert faults(buy(ask(Desk(), 1), R1, needs=["risk"])) == []
    assert faults(buy(Desk(), needs=["risk"])) == missing
    assert faults(buy(overtaken(), ASIDE, needs=["risk"])) == missing
    assert faults(buy(ask(overtaken(), 2, tool="backup"), ASIDE, R2, needs=["risk"])) == missing
    assert faults(buy(overtaken(), R1, needs=["risk"])) == STALE
