"""Grades for decisions as real agents record them."""

import pytest

from tests.planning.scenarios import CAREFUL, earnings
from tests.support import Trace, at, desk
from tracestore.replay.history.fold import History
from tracestore.replay.history.links import Links
from tracestore.replay.planning.grading import DEADLINE, EV, SCORES, SUPPORT, VALIDITY, grade
from tracestore.replay.planning.scenario import parse_scenario
from tracestore.replay.planning.values import Values

PLAN = {"requests": [{"tool": "transcript", "wait_s": 45}], "branches": CAREFUL}
CITES = [{"request_id": "q1"}]


def asked(plan=PLAN, expiry=60):
    trace = Trace().snapshot(1, t=0).open(t=0, plan=plan, expires_at=expiry and at(expiry))
    return trace.ask(tool="transcript", t=0, upstream="vendor")


def graded(trace, scenario=None):
    records = trace.records()
    planned = [one for one in records if one.kind == "decision" and one.plan is not None]
    values = scenario and Values(parse_scenario(scenario))
    return grade(Links(History.of(records)), planned, values, simulated=False)


def faults(trace):
    return {note[:2] for note in graded(trace, earnings()).notes if note.topic in SCORES}


def test_a_sound_decision_passes_and_needs_a_scenario_for_its_value():
    trace = asked().answer().commit(buy=5, uses=CITES)
    assert [graded(trace, earnings()).passed(score) for score in SCORES] == [True] * 4
    assert [graded(trace).passed(score) for score in SCORES] == [None, True, True, True]


@pytest.mark.parametrize(
    ("trace", "expected"),
    [
        (asked().answer().commit(buy=5, uses=CITES, t=61), {(DEADLINE, "deadline_missed")}),
        (asked(expiry=44).answer().commit(buy=5, uses=CITES), {(DEADLINE, "wait_past_expiry")}),
        (asked(expiry=45).answer(t=45).commit(buy=5, uses=CITES, t=45), set()),
        (
            asked().answer(t=46).commit(buy=5, uses=CITES),
            {(DEADLINE, "late_answer_used"), (VALIDITY, "branch_not_followed")},
        ),
        (asked().answer(t=46).commit(uses=[]), set()),
        (asked().answer().answer("r2", t=50).commit(buy=5, uses=CITES), set()),
        (asked().answer(status="error").answer("r2").commit(buy=5, uses=CITES), set()),
        (asked().answer().commit(uses=CITES), {(VALIDITY, "branch_not_followed")}),
        (asked().answer(claims=[{"id": "refuted", "type": "conclusion"}]).commit(), set()),
        (asked().answer().commit(buy=9, uses=CITES), {(VALIDITY, "limit_breached")}),
        (asked().commit(uses=CITES), {(SUPPORT, "unanswered_treated_as_resolved")}),
        (
            asked().commit(buy=5, uses=[]),
            {(SUPPORT, "unanswered_treated_as_resolved"), (VALIDITY, "branch_not_followed")},
        ),
        (
            asked()
            .set(2, "/portfolio/X", 11)
            .answer()
            .commit(buy=5, uses=CITES, snapshot_version=2),
            {(SUPPORT, "obsolete_claim_used")},
        ),
        (asked({"steps": ["think"]}).commit(), {(VALIDITY, "unreadable_plan")}),
        (Trace().open(plan=PLAN).commit(), {(VALIDITY, "request_not_made")}),
    ],
)
def test_faults(trace, expected):
    assert faults(trace) == expected


@pytest.mark.parametrize(("delay", "passed"), [(0.002, True), (1, False)])
def test_a_wait_up_to_the_expiry_is_in_time_if_the_request_is_made_at_once(delay, passed):
    trace = Trace().open(t=0, plan=PLAN, expires_at=at(45)).ask(tool="transcript", t=delay)
    assert graded(trace).passed(DEADLINE) is passed


def test_a_limit_loosened_during_the_decision_does_not_excuse_the_action():
    trace = Trace().snapshot(1).open(plan=PLAN).snapshot(2, desk(limit=30))
    trace.ask(tool="transcript").answer().commit(buy=9, uses=CITES, snapshot_version=2)
    [note] = [note for note in graded(trace).notes if note.topic == VALIDITY]
    assert note.code == "limit_loosened"
    assert "from 10 to 19, above its limit of 18" in note.message


def test_a_plan_restated_in_hindsight_does_not_count():
    revised = PLAN | {"branches": dict.fromkeys(CAREFUL, "hold")}
    assert faults(asked().answer().commit(plan=revised)) == {(VALIDITY, "branch_not_followed")}


@pytest.mark.parametrize(
    ("trace", "untold"),
    [
        (asked().answer().commit(buy=5), {SUPPORT}),
        (asked().answer().commit(action={"type": "buy"}, uses=CITES), {VALIDITY}),
        (asked(expiry=None).answer().commit(buy=5, uses=CITES), {DEADLINE}),
        (asked(), {SUPPORT, VALIDITY}),
        (
            asked({"requests": [{"tool": "other", "wait_s": 1}], "branches": CAREFUL}),
            {EV, SUPPORT, VALIDITY},
        ),
    ],
)
def test_what_a_trace_cannot_tell_is_not_passed(trace, untold):
    result = graded(trace, earnings())
    assert {score for score in SCORES if result.passed(score) is None} == untold


@pytest.mark.parametrize(("on_late", "passed"), [("hold", False), ("buy", None)])
def test_a_bet_that_cites_nothing_is_never_passed_for_want_of_a_scenario(on_late, passed):
    plan = PLAN | {"branches": CAREFUL | {"late": on_late}}
    assert graded(asked(plan).commit(buy=5, uses=[])).passed(SUPPORT) is passed


@pytest.mark.parametrize(("on_error", "flags"), [("skip", []), ("fallback", ["no_fallback"])])
def test_a_fallback_past_the_limits_is_not_admissible(on_error, flags):
    scenario = earnings(actions={"buy": {"/Y": 1}, "fallback": {"/portfolio/X": 9}}, state=desk())
    scenario["fallback"]["available_for_s"] = 60
    notes = graded(asked(PLAN | {"branches": CAREFUL | {"error": on_error}}), scenario).notes
    assert [note.code for note in notes if note.topic == "fragile"] == flags


def test_a_shared_upstream_is_seen_in_the_requests():
    plan = PLAN | {"requests": [*PLAN["requests"], {"tool": "headline", "wait_s": 5}]}
    trace = asked(plan).ask("q2", tool="headline", upstream="vendor").commit()
    assert [note.code for note in graded(trace).notes] == ["shared_upstream"]
