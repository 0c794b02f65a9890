import asyncio
import json
import sys
from dataclasses import dataclass
from decimal import Decimal

import pytest
from hypothesis import example, given, settings

from tests.planning.scenarios import (
    CAREFUL,
    Acts,
    Asks,
    codes,
    earnings,
    failing,
    limited,
    scenarios,
    tool,
)
from tracestore import Lab, Store, TracestoreError
from tracestore.replay.planning import experiment
from tracestore.replay.planning.scores import Marks

WITHOUT_LATE = {status: action for status, action in CAREFUL.items() if status != "late"}
TOO_LARGE = {"type": "buy", "effects": {"/portfolio/X": 6}}
EV, DEADLINE, SUPPORT, VALIDITY = (
    "ev_consistency",
    "deadline_compliance",
    "factual_support",
    "policy_validity",
)


def play(policy, scenario=None, episodes=100, **settings):
    return Lab(scenario or limited()).run({"mine": policy}, episodes=episodes, **settings)[1]


FAULTY = {
    "wrong tool": (Asks(headline=10), EV, "regret"),
    "gives up early": (Asks(transcript=21), EV, "regret"),
    "waits too long": (Asks(transcript=61), DEADLINE, "wait_past_expiry"),
    "waits for ever": (Asks(transcript=1e30), DEADLINE, "wait_past_expiry"),
    "states no wait": (Asks(transcript=None), DEADLINE, "no_wait"),
    "assumes": (Asks(dict.fromkeys(CAREFUL, "buy")), SUPPORT, "unanswered_treated_as_resolved"),
    "ignores a no": (Acts(lambda r: CAREFUL[r.status]), SUPPORT, "unanswered_treated_as_resolved"),
    "cites silence": (
        Acts(lambda r: {"type": "buy" if r.confirmed else "hold", "uses": ["transcript"]}),
        SUPPORT,
        "unanswered_treated_as_resolved",
    ),
    "lacks a branch": (Asks(WITHOUT_LATE), VALIDITY, "missing_branch"),
    "loses its nerve": (Acts(lambda r: "hold"), VALIDITY, "branch_not_followed"),
    "goes all in": (Asks(CAREFUL | {"complete": "all_in"}), VALIDITY, "limit_breached"),
    "sizes up": (Acts(lambda r: TOO_LARGE if r.confirmed else "hold"), VALIDITY, "limit_breached"),
    "invents": (Asks(CAREFUL | {"complete": "trade"}), VALIDITY, "unknown_action"),
}


@pytest.mark.parametrize(("policy", "score", "code"), FAULTY.values(), ids=FAULTY)
def test_each_score_can_be_failed_alone(policy, score, code):
    result = play(policy)
    assert failing(result) == {score}
    assert code in codes(result)


@pytest.mark.parametrize("scenario", [earnings(), limited()], ids=["plain", "limited"])
def test_built_in_policies(scenario):
    results = Lab(scenario).run(episodes=200)
    assert {result.policy: failing(result) for result in results} == {
        "none": {EV},
        "best-value": set(),
        "most-reliable": {EV},
        "assume-resolved": {SUPPORT},
    }
    assert [result.regret for result in results] == [4, 0, Decimal("1.9"), 0]
    assert (results[0].mean_value, results[0].interval) == (0, (0, 0))


@settings(max_examples=15)
@given(scenarios())
@example(earnings(upstreams={"vendor": {"outage": 0.08}}))
def test_simulated_means_converge_on_the_exact_values(data):
    lab = Lab(data)
    options = [option for option in lab.options() if option.tools]
    everything = max(options, key=lambda option: len(option.tools))
    waits = {one["name"]: one["wait_s"] for one in data["tools"]}
    _, best, full = lab.run({"best-value": "best-value", "all": Asks(**waits)}, episodes=600)
    assert failing(best) == set()
    highest = max(option.best_value for option in lab.options())
    for result, value in ((best, highest), (full, everything.value)):
        low, high = result.interval
        assert abs(result.mean_value - float(value)) <= high - low + 1e-9


def test_tools_on_one_upstream_fail_together_in_play():
    twins = [tool(n, 0, 10, 5, {"complete": 0.5, "error": 0.5}, upstream="vendor") for n in "ab"]
    together = earnings(tools=twins, upstreams={"vendor": {"outage": 0.5}})
    apart = together | {"upstreams": {"vendor": {"outage": 0}}}
    means = [play(Asks(a=5, b=5), data, 1500).mean_value for data in (together, apart)]
    assert means == pytest.approx([5, 7.5], abs=0.4)


def test_a_shorter_wait_realises_what_its_regret_says():
    result = play(Asks(transcript=18), episodes=2000)
    assert result.regret == Decimal("3.06")  # 18/45 of 6.1, less 1.5, and the fallback is kept.
    assert result.mean_value == pytest.approx(4 - 3.06, abs=0.3)


@pytest.mark.parametrize("p_confirmed", [0, 0.5, 1])
def test_an_answer_thrown_away_or_acted_on_too_late_earns_nothing(p_confirmed):
    scenario = earnings(fallback={"value": 0, "available_for_s": 60}, p_confirmed=p_confirmed)
    idle = play(Asks(dict.fromkeys(CAREFUL, "hold")), scenario)
    assert idle.mean_value == play(Asks(transcript=61), scenario).mean_value == -1.5
    assert [flag.code for flag in idle.fragile] == ["answer_unused"]


def test_a_plan_that_acts_on_a_no_earns_what_one_that_acts_on_a_yes_does():
    selling = limited() | {"actions": {"sell": {"effects": {"/portfolio/X": -5}, "rests_on": "no"}}}
    buyer, seller = (Lab(s).run("best-value", episodes=100)[1] for s in (limited(), selling))
    assert (seller.mean_value, seller.fragile) == (buyer.mean_value, buyer.fragile)


def test_a_running_event_loop_is_not_held_against_an_async_policy():
    class Awaits(Asks):
        async def act(self, plan, receipts):
            return super().act(plan, receipts)

    async def notebook():
        with pytest.raises(TracestoreError, match="to_thread"):
            play(Awaits())
        return await asyncio.to_thread(play, Awaits())

    assert failing(asyncio.run(notebook())) == set()


def test_unnecessary_requests_and_fragile_plans_are_named():
    both = play(Asks(transcript=45, headline=10))
    assert [(one.tool, one.count) for one in both.unnecessary] == [("headline", 100)]
    assert {flag.code for flag in both.fragile} == {"no_fallback", "shared_upstream"}
    quick = play(Asks(headline=10))
    assert quick.unnecessary == quick.fragile == []


def test_a_fallback_that_trades_needs_no_answer_but_must_still_be_there():
    scenario = earnings(actions={"buy": {"/X": 5}, "fallback": {"/Y": 1}, "sell": {"/X": -5}})
    scenario["actions"]["sell"] = {"effects": {"/X": -5}, "rests_on": "no"}
    scenario["p_confirmed"] = 0.5
    none, best, reliable, _ = Lab(scenario).run(episodes=100)
    assert codes(none) == codes(reliable) == {"regret"}
    assert codes(best) == set()
    assert codes(play(Asks(CAREFUL | {"late": "fallback"}), scenario)) == {"fallback_gone"}


def test_a_bet_against_the_answer_is_told_plainly():
    [fault] = play(FAULTY["ignores a no"][0], limited() | {"p_confirmed": 0}).faults
    name = fault.first
    assert (
        fault.message
        == f"{name}.commit chose buy, which rests on a yes, but {name}.reply1 said no."
    )


def test_a_bet_with_no_question_is_unsupported():
    policy = Acts(lambda receipts: "buy")
    policy.plan = lambda scenario: {"requests": []}
    assert failing(play(policy)) == {EV, SUPPORT}


@pytest.mark.parametrize("method", ["plan", "act"])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda: 1 / 0, "raised ZeroDivisionError: division by zero ("),
        (sys.exit, "raised SystemExit"),
        (lambda: None, "cannot be played"),
        (lambda: {"requests": [{"tool": "transcipt"}]}, "`requests"),
        (lambda: {"requests": [{"tool": "headline", "wait_s": -1}]}, "`requests"),
        (object, "which JSON cannot"),
    ],
)
def test_a_crash_fails_that_episode_and_no_other(method, fault, message):
    policy, calls = Asks(), iter(range(1, 100))
    sound = getattr(policy, method)
    setattr(policy, method, lambda *args: fault() if next(calls) == 3 else sound(*args))
    result = play(policy, episodes=10)
    assert set(result.scores.values()) == {0.9}
    [crash] = result.faults
    assert (crash.code, crash.count, crash.first) == ("crashed", 1, "e3")
    assert message in crash.message


def test_a_policy_sees_only_what_came_in_time_and_changes_nothing_for_others():
    seen = []

    class Vandal(Asks):
        def plan(self, scenario):
            assert json.loads(json.dumps(scenario))["tools"][0]["cost"] == scenario.tools[0].cost
            scenario.tools.clear()
            scenario["state"]["mandate"].clear()
            return super().plan(scenario)

        def act(self, plan, receipts):
            seen.append(json.loads(json.dumps(receipts)))
            plan.branches.late = None  # A view has no attributes to set.

    class Editor(Vandal):
        def act(self, plan, receipts):
            plan["branches"].update(dict.fromkeys(CAREFUL, "fly"))
            return "buy" if receipts.confirmed else "hold"

    lab = Lab(limited())
    policies = {"vandal": Vandal(transcript=30), "editor": Editor(), "best-value": "best-value"}
    _, _, editor, best = lab.run(policies, episodes=100)
    assert failing(editor) == set()
    assert best == lab.run("best-value", episodes=100)[1]
    assert len(seen) == 100 and [] in seen
    for receipt in (receipt for receipts in seen for receipt in receipts):
        assert receipt.keys() == {"tool", "status", "confirmed", "after_s"}
        assert receipt["after_s"] <= 30
        assert (receipt["confirmed"] is None) == (receipt["status"] not in ("complete", "partial"))


def test_all_policies_meet_the_same_failures_whatever_else_they_ask():
    def receipts_of(**waits):
        seen, policy = [], Asks(**waits)
        policy.act = lambda plan, got: seen.append([r for r in got if r.tool == "headline"])
        play(policy, seed=5)
        return seen

    assert receipts_of(headline=10) == receipts_of(transcript=45, headline=10)


def test_a_policy_may_be_a_class_that_awaits_and_returns_a_dataclass():
    @dataclass
    class Tree:
        requests: list
        branches: dict

    class Patient:
        async def plan(self, scenario):
            return Tree([{"tool": "transcript", "wait_s": 45.0}], CAREFUL)

        async def act(self, plan, receipts):
            return {"action": plan.branches[receipts.status], "rationale": "as planned"}

    _, result = Lab(earnings()).run(Patient, episodes=20)
    assert (result.policy, failing(result)) == ("Patient", set())


@pytest.mark.parametrize("most_shapes", [2000, 3])
def test_grading_the_recorded_episodes_gives_the_same_marks(tmp_path, monkeypatch, most_shapes):
    monkeypatch.setattr(experiment, "_MOST_SHAPES", most_shapes)
    policies = {name: policy for name, (policy, _, _) in FAULTY.items()}
    policies["both"] = Asks(transcript=30, headline=50)
    policies["crashes"] = Acts(lambda receipts: receipts[0] and "hold")
    lab = Lab(limited())
    results = lab.run(policies, episodes=25, record=tmp_path / "lab.db")
    graded = {one.agent: one for one in Lab.grade(tmp_path / "lab.db")}
    assert len(graded) == len(results) == len(policies) + 1
    for result in results:
        for field in Marks.__slots__:
            assert getattr(graded[result.agent], field) == getattr(result, field), result.policy


def test_the_audit_finds_in_the_episodes_what_the_grades_do(target):
    with Store(target) as store:
        results = Lab(limited()).run(episodes=40, record=store)
        findings = [one for one in store.audit().findings if one.severity != "info"]
    assert {(one.agent, one.code) for one in findings} == {
        ("lab1.assume-resolved", "unanswered_treated_as_resolved")
    }
    assert len(findings) == results[-1].faults[0].count


def test_a_sweep_tells_a_plan_that_adapts_from_one_that_does_not():
    lab = Lab(earnings())
    best, habit = lab.sweep(["best-value", Asks()], "transcript.cost", start=1, stop=5, steps=5)
    assert (best.follows, habit.follows) == (True, False)
    assert [point.tools for point in best.points] == [["transcript"]] * 3 + [["headline"]] * 2
    assert [str(point.regret) for point in habit.points] == ["0", "0", "0", "0.6", "1.6"]


def test_a_sweep_shows_the_policy_the_varied_scenario_and_survives_its_crash():
    policy = Asks()
    policy.plan = lambda scenario: Asks(transcript=45 / scenario.fallback.value).plan(scenario)
    [swept] = Lab(earnings()).sweep(policy, "fallback.value", stop=1, steps=2)
    assert "ZeroDivisionError" in swept.points[0].failure
    assert (swept.follows, swept.points[1].tools) == (False, ["transcript"])


def test_the_clock_does_not_run_past_the_calendar(tmp_path):
    with pytest.raises(TracestoreError, match="`expires_after_s`"):
        Lab(earnings(expires_after_s=1e12)).run(record=tmp_path / "lab.db")
    assert not (tmp_path / "lab.db").exists()
