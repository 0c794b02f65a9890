"""A schedule that an earlier release saved opens whole, and replays to the same results."""

from pathlib import Path

import pytest

from tests.support import read_lines
from tracestore import Lab
from tracestore.replay.planning.schedule import FORMAT

every_format = pytest.mark.parametrize("version", range(1, FORMAT + 1))


def saved(version):
    """The file, its header and its episodes."""
    path = Path(__file__).with_name(f"schedule-{version}.jsonl")
    header, *episodes = read_lines(path)
    assert header["tracestore_schedule"] == version
    return path, header, episodes


@every_format
def test_a_policy_is_shown_every_saved_receipt(version):
    path, header, episodes = saved(version)
    shown = []

    class Listener:
        def plan(self, scenario):
            return {"requests": [{"tool": t.name, "wait_s": t.wait_s} for t in scenario.tools]}

        def act(self, plan, receipts):
            shown.append({one.tool: (one.status, one.after_s) for one in receipts})
            return "hold"

    Lab(header["scenario"]).run(Listener, schedule=path)
    assert shown == [
        {
            tool: (receipt["status"], float(receipt["after_s"]))
            for tool, receipt in episode["tools"].items()
            if receipt["status"] != "late"
        }
        for episode in episodes
    ]


def test_format_1_replays_to_known_results():
    path, header, _ = saved(1)
    results = Lab(header["scenario"]).run(schedule=path)
    assert {one.policy: (one.mean_value, one.scores["factual_support"]) for one in results} == {
        "none": (0.0, 1.0),
        "best-value": (3.1, 1.0),
        "most-reliable": (2.1, 1.0),
        "assume-resolved": (3.1, 0.7),
    }


def test_format_2_replays_to_known_payoffs():
    path, header, _ = saved(2)
    results = Lab(header["scenario"]).run(schedule=path)
    assert {one.policy: (one.mean_value, one.mean_payoff) for one in results} == {
        "none": (0.0, 0.0),
        "best-value": (2.5, -2.0),
        "most-reliable": (2.3, 2.9),
        "assume-resolved": (2.5, -1.0),
    }


@every_format
def test_its_seed_still_draws_it(version, tmp_path):
    _, header, episodes = saved(version)
    again = tmp_path / "again.jsonl"
    Lab(header["scenario"]).save_schedule(again, episodes=len(episodes), seed=header["seed"])
    assert read_lines(again)[1:] == episodes
