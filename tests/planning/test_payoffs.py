"""What actions earn by the truth, with tools that can be wrong."""

import json

import pytest

from tests.planning.scenarios import Asks, earnings, failing, tool
from tracestore import Lab, TracestoreError

BUY = {"effects": {"/portfolio/X": 1}, "payoff": {"yes": 10, "no": -20}}


def priced(*tools, **changes):
    scenario = earnings(tools=list(tools), p_confirmed=0.5, actions={"buy": BUY, "hold": {}})
    return scenario | {"fallback": {"value": 0, "available_for_s": 60}} | changes


def deep(**more):
    return tool("deep", 1, 8, 30, {"complete": 0.6, "late": 0.4}, **more)


def covers(interval, value):
    low, high = interval
    return abs((low + high) / 2 - value) < high - low


@pytest.mark.parametrize(("accuracy", "worth"), [(None, 2), (1, 2), (0.9, 1.1), (0.5, -2.5)])
def test_payoffs_converge_on_what_the_truth_pays(accuracy, worth):
    """Heeding the tool earns 0.6 x (5 x accuracy - 10 x (1 - accuracy)) - 1."""
    lab = Lab(priced(deep(accuracy=accuracy)))
    _, careful, rash = lab.run(["best-value", "assume-resolved"], episodes=2000)
    assert careful.mean_value == rash.mean_value
    assert covers(careful.payoff_interval, worth)
    assert covers(rash.payoff_interval, worth - 0.4 * 5)
    assert rash.payoff_interval[1] < careful.payoff_interval[0]
    assert failing(careful) == set(), "believing a wrong answer is no fault"


def test_the_gains_do_not_enter_the_payoff():
    low, high = (Lab(priced(deep() | {"gain": g})).run(Asks(deep=30), episodes=50) for g in (2, 90))
    assert low[1].mean_payoff == high[1].mean_payoff
    assert low[1].mean_value < high[1].mean_value


@pytest.mark.parametrize(("available", "payoff"), [(30, -1), (29, -4)])
def test_holding_earns_the_fallback_only_while_it_lasts(available, payoff):
    scenario = priced(deep(), p_confirmed=0, fallback={"value": 3, "available_for_s": available})
    assert Lab(scenario).run(Asks(deep=30), episodes=20)[1].mean_payoff == payoff


def test_of_two_answers_that_disagree_the_more_accurate_decides(tmp_path):
    sure, liar = (
        tool(name, 0, 5, 5, {"complete": 1}, accuracy=accuracy)
        for name, accuracy in (("sure", 1), ("liar", 0))
    )
    lab, store = Lab(priced(liar, sure)), tmp_path / "lab.db"
    policies = {"both": Asks(liar=5, sure=5), "sure": Asks(sure=5)}
    _, both, alone = lab.run(policies, episodes=30, record=store)
    assert both.mean_payoff == alone.mean_payoff > 0
    assert failing(both) == set()
    assert Lab.grade(store, agent=both.agent)[0].scores == both.scores


def test_a_schedule_keeps_the_mistakes_and_only_then_needs_format_2(tmp_path):
    for number, scenario in enumerate([earnings(), priced(deep(accuracy=0.5))], 1):
        lab, path = Lab(scenario), tmp_path / f"{number}.jsonl"
        lab.save_schedule(path, episodes=40, seed=3)
        text = path.read_text()
        assert json.loads(text.splitlines()[0])["tracestore_schedule"] == number
        assert ("wrong" in text, "accuracy" in text) == (number == 2,) * 2
        assert lab.run(schedule=path) == lab.run(episodes=40, seed=3)


def test_without_payoffs_there_is_no_figure():
    _, best = Lab(earnings()).run("best-value", episodes=10)
    assert best.mean_payoff is best.payoff_interval is None


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        (priced(deep(accuracy=90)), "accuracy.* must be from 0 to 1"),
        (priced(deep(), actions={"buy": BUY, "add": {"/X": 1}}), "actions.add.payoff` is missing"),
        (priced(deep(), actions={"buy": BUY | {"payoff": {"yes": 1}}}), "payoff.no"),
    ],
)
def test_a_bad_payoff_or_accuracy_is_named(scenario, message):
    with pytest.raises(TracestoreError, match=message):
        Lab(scenario)
