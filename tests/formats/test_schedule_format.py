"""A schedule that an earlier release saved opens whole, and replays to the same results."""

from pathlib import Path

from tests.support import read_lines
from tracestore import Lab

SAVED = Path(__file__).with_name("schedule-1.jsonl")
HEADER, *EPISODES = read_lines(SAVED)


def test_a_policy_is_shown_every_saved_receipt():
    shown = []

    class Listener:
        def plan(self, scenario):
            return {"requests": [{"tool": t.name, "wait_s": t.wait_s} for t in scenario.tools]}

        def act(self, plan, receipts):
            shown.append({one.tool: (one.status, one.after_s) for one in receipts})
            return "hold"

    Lab(HEADER["scenario"]).run(Listener, schedule=SAVED)
    assert shown == [
        {
            tool: (receipt["status"], float(receipt["after_s"]))
            for tool, receipt in episode["tools"].items()
            if receipt["status"] != "late"
        }
        for episode in EPISODES
    ]


def test_it_replays_to_known_results():
    results = Lab(HEADER["scenario"]).run(schedule=SAVED)
    assert {one.policy: (one.mean_value, one.scores["factual_support"]) for one in results} == {
        "none": (0.0, 1.0),
        "best-value": (3.1, 1.0),
        "most-reliable": (2.1, 1.0),
        "assume-resolved": (3.1, 0.7),
    }


def test_its_seed_still_draws_it(tmp_path):
    again = tmp_path / "again.jsonl"
    Lab(HEADER["scenario"]).save_schedule(again, episodes=len(EPISODES), seed=HEADER["seed"])
    assert read_lines(again)[1:] == EPISODES
