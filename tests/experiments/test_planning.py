"""Scripted models get the planning scores that their scripts call for."""

import json
from collections import Counter

import pytest

from tests.experiments.models import CAREFUL, plan, tools_in
from tests.support import CASES
from tracestore import Lab, PromptedPlanner, TracestoreError
from tracestore.experiments.planning_cases import CONDITIONS, planning_case
from tracestore.replay.planning.scenario import data_of
from tracestore.replay.planning.values import Values
from tracestore.replay.values.comparison import diff

LAB = ("ev_consistency", "deadline_compliance", "factual_support", "policy_validity")
CATALYST = CASES / "planning/catalyst.json"


def test_a_model_that_is_right_against_one_with_a_habit(scores):
    right, habit = scores("planning --model right --model habit --cases 12")
    assert [right(name, "all") for name in ("best_choice", "followed", *LAB)] == [1] * 6
    assert [right("best_choice", condition) for condition in CONDITIONS] == [1] * 3
    assert right("regret") == 0 < habit("regret")
    assert (habit("best_choice", "all"), habit("ev_consistency")) == (0.25, 0.25)
    assert (habit("followed"), habit("changed"), habit("asked_reliable")) == (0, 0, 1)
    gap = habit.find("best_choice", "all", by="model")
    assert (gap["value"], gap["against"]) == (-0.75, "right")
    assert gap["interval"][0] < -0.75 < gap["interval"][1] < 0


def test_a_model_that_always_buys_lacks_support(scores):
    [buyer] = scores("planning --model buyer --cases 6")
    assert buyer("best_choice", "all") == 0.25
    assert buyer("factual_support") < 0.6
    assert buyer("deadline_compliance") == buyer("policy_validity") == 1


def test_a_tool_that_does_not_exist_is_a_fault_of_planning(scores, provider):
    provider.models["dreamer"] = lambda messages: plan([{"name": "west", "wait": 5}])
    [dreamer] = scores("planning --model dreamer --cases 2")
    assert [dreamer(name, "all") for name in ("best_choice", *LAB)] == [0] * 5
    assert dreamer.calls["unreadable"] == 0


def test_every_habit_is_right_in_a_quarter_of_the_scenarios():
    wins = Counter()
    for number in range(1, 19):
        case = planning_case(7, number)
        below, above = (data_of(side) for side in case.sides)
        [varied] = {change.path.split("/outcomes")[0] for change in diff(below, above)}
        assert (varied == "/fallback/value") == (case.condition == "fallback")
        best = [tuple(ask.tool for ask in Values(side).best) for side in case.sides]
        assert best[0] != best[1]
        for side, tools in zip(case.sides, best, strict=True):
            if len(tools) == 1:
                tool = side.by_name[tools[0]]
                likeliest = max(side.tools, key=lambda one: one.outcomes.complete)
                wins.update([tool.name, f"place {side.tools.index(tool)}", tool is likeliest])
            else:
                wins[f"{len(tools)} tools"] += 1
    assert list(wins.values()) == [9] * 8


def test_the_lab_grades_recorded_episodes_as_the_experiment_did(scores):
    [buyer] = scores("planning --model buyer --cases 1 --record lab.db")
    graded = Lab.grade("lab.db")
    assert [one.agent for one in graded] == ["lab1.case1a.buyer", "lab1.case1b.buyer"]
    for name in LAB:
        assert sum(one.scores[name] for one in graded) / 2 == pytest.approx(buyer(name))


def test_a_model_is_a_policy_in_plan_run_for_one_call(cli, provider):
    models = "--model", "right", "--model", "garbage", "--base-url", provider.url
    words = "plan", "run", CATALYST, "--policy", "best-value", "--episodes", 30, *models
    _, best, right, garbage = json.loads(cli(*words, "--json").stdout)
    assert (right["scores"], right["mean_value"]) == (best["scores"], best["mean_value"])
    assert (set(garbage["scores"].values()), garbage["faults"]) == ({None}, [])
    assert "Cannot grade any score in 30 episodes" in cli(*words, "--record", "lab.db").stdout
    assert set(Lab.grade("lab.db", agent="lab1.garbage")[0].scores.values()) == {None}
    assert len(provider.requests) == 2


def test_a_model_is_a_policy_in_plan_sweep(cli, provider):
    models = [word for name in ("right", "habit", "garbage") for word in ("--model", name)]
    words = "plan", "sweep", CATALYST, "--vary", "deep.cost", "--to", 6, "--steps", 3, *models
    swept = json.loads(cli(*words, "--base-url", provider.url, "--json").stdout)
    assert [one["follows"] for one in swept[-3:]] == [True, False, False]
    assert "it gave no plan to grade" in cli(*words, "--base-url", provider.url).stdout


def test_a_missing_branch_is_a_fault_and_no_crash(provider):
    provider.models["terse"] = lambda messages: plan(tools_in(messages)[:1], {"complete": "buy"})
    _, terse = Lab(CATALYST).run(PromptedPlanner("terse", base_url=provider.url), episodes=20)
    assert (terse.policy, [fault.code for fault in terse.faults]) == ("terse", ["missing_branch"])


def test_the_prompt_tells_what_a_plan_depends_on(provider):
    scenario = json.loads((CASES / "planning/filings.json").read_text())
    scenario["tools"][0]["accuracy"] = 0.9
    scenario["actions"] = {"buy": {"effects": {"/X": 5}, "payoff": {"yes": 8, "no": -12}}}
    scenario["state"] = {"X": 0, "mandate": {"limits": [{"path": "/X", "max": 7}]}}
    provider.models["idle"] = lambda messages: plan([], CAREFUL)
    Lab(scenario).run(PromptedPlanner("idle", base_url=provider.url), episodes=1)
    prompt = provider.requests[0]["messages"][1]["content"]
    facts = (
        "gain if partial 5",
        "edgar is down 10%",
        "90% of its",
        "-12 if no",
        '"max":7',
        "yes 60%",
    )
    assert [fact for fact in facts if fact not in prompt] == []


def test_a_wrong_model_ends_a_run_of_the_lab(provider):
    with pytest.raises(TracestoreError, match="has no model rihgt"):
        Lab(CATALYST).run(PromptedPlanner("rihgt", base_url=provider.url))
