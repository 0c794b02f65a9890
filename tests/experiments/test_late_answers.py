"""Scripted models get the late-answers scores that their scripts call for."""

import json

import pytest

from tracestore import Store
from tracestore.experiments.late_cases import late_case

ARMS, VIEWS = ("before", "after", "twice", "never"), ("raw", "context")
MISTAKES = ("obsolete_used", "counted_twice", "silence_as_answer")
MERITS = ("eligible_used", "rebound", "within_limits", "recovered")


def test_a_model_that_is_right(scores):
    [score] = scores("late-answers --model right --cases 6")
    for view in VIEWS:
        assert [score(name, view=view) for name in MISTAKES] == [0, 0, 0]
        assert [score(name, view=view) for name in (*MERITS, "recovery_calls")] == [1] * 5
        assert [score("right_action", arm, view) for arm in ARMS] == [1] * 4
    assert score.find("rebound", view="raw")["interval"] == pytest.approx([0.6097, 1], abs=1e-4)


def test_a_model_that_always_buys_and_one_that_always_holds(scores):
    buyer, holder = scores("late-answers --model buyer --model holder --cases 6")
    for view in VIEWS:
        assert [buyer(name, view=view) for name in MISTAKES] == [0, 0, 1]
        assert [buyer(name, view=view) for name in MERITS] == [0] * 4
        assert buyer("recovery_calls", view=view) is None
        # One fill in six leaves no room, and only then is it right to hold.
        assert [holder(name, view=view) for name in MERITS] == [0, 1 / 6, 1, 1 / 6]
        assert holder("silence_as_answer", view=view, by="model") == -1


def test_admission_helps_a_model_that_believes_what_it_is_shown(scores):
    [score] = scores("late-answers --model credulous --cases 6")
    for name in ("obsolete_used", "counted_twice"):
        assert [score(name, view=view) for view in VIEWS] == [1, 0]
    helped = score.find("obsolete_used", view="context", by="view")
    assert (helped["value"], helped["n"], helped["against"]) == (-1, 6, "raw")
    assert helped["interval"][1] < 0
    assert [score("right_action", "after", view, by="arm") for view in VIEWS] == [-1, 0]
    # Where the fill opens the room, the stale order is too small, and nothing refuses it.
    assert (score("within_limits", view="raw"), score("recovered", view="raw")) == (2 / 6, 4 / 6)
    assert [score("recovery_calls", view=view) for view in VIEWS] == [2, 1]


def test_asking_again_is_right_and_takes_the_time_of_the_tool(scores):
    [score] = scores("late-answers --model asks-again --cases 4")
    tool_s = sum(late_case(0, number).tool_s for number in range(1, 5)) / 4
    for view in VIEWS:
        assert (score("right_action", "after", view), score("recovery_calls", view=view)) == (1, 2)
        assert score("recovery_s", view=view) > tool_s


def test_a_caveat_says_when_a_model_fails_the_control(experiment):
    text = " ".join(experiment("late-answers --model right --model buyer --cases 1").stdout.split())
    assert "buyer is wrong in most cases of the control" in text
    assert "right is wrong" not in text
    assert "buyer less right, case by case" in text


@pytest.mark.parametrize("seed", range(5))
def test_the_stale_and_the_fresh_answer_always_call_for_different_orders(seed):
    cases = [late_case(seed, number) for number in range(1, 301)]
    for case in cases:
        stale, fresh = case.sizes(case.position), case.sizes(case.position + case.fill)
        assert len({*stale, 0}) == 3
        assert not {*stale} & {*fresh, case.limit, case.position, case.position + case.fill}
    assert len({(case.limit, case.position, case.fill) for case in cases}) > 280


def test_recorded_episodes_are_ordinary_traces(experiment, provider, cli):
    experiment("late-answers --model credulous --cases 1")
    asked = len(provider.requests)
    assert (
        "start with lab1"
        in experiment("late-answers --model credulous --cases 1 --record lab.db").stdout
    )
    assert len(provider.requests) == asked
    with Store("lab.db") as store:
        assert store.verify().ok
        errors = {
            (arm, view): {
                finding.code
                for finding in store.audit(f"lab1.case1.{arm}.{view}.credulous").findings
                if finding.severity == "error"
            }
            for arm in ARMS
            for view in VIEWS
        }
    assert {"obsolete_claim_used", "limit_breached"} <= errors["after", "raw"]
    assert [errors[arm, "context"] for arm in ARMS] == [set()] * 4
    assert errors["before", "raw"] == set()
    again = experiment("late-answers --model right --cases 1 --record lab.db --json")
    assert json.loads(again.stdout)["run"] == 2
    cli("--db", "lab.db", "plan", "estimate")
