import json
import sys
from pathlib import Path

import pytest

from tests.planning.scenarios import CAREFUL, earnings, limited
from tests.support import CASES, SAMPLES
from tracestore import Recorder, Store

POLICY = """
class Chatty:
    def plan(self, scenario):
        print("thinking")
        tool = max(scenario["tools"], key=lambda tool: tool["gain"] * tool["outcomes"]["complete"])
        branches = dict.fromkeys(["partial", "inconclusive", "error", "late"], "hold")
        requests = [{"tool": tool["name"], "wait_s": tool["wait_s"]}]
        return {"requests": requests, "branches": {"complete": "buy", **branches}}

    def act(self, plan, receipts):
        return plan["branches"][receipts[0]["status"] if receipts else "late"]

class Needy(Chatty):
    def __init__(self, key): ...
"""


@pytest.fixture
def plan(cli, monkeypatch):
    """`tracestore plan ...`, beside a scenario s.json and a module of policies."""
    Path("s.json").write_text(json.dumps(earnings(), indent=1))
    Path("my_policies.py").write_text(POLICY)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return lambda words, **more: cli("plan", *words.split(), **more)


@pytest.mark.parametrize("name", ["catalyst", "fallback_expires", "shared_upstream"])
def test_the_worked_scenarios_give_their_values(cli, name):
    cases = CASES / "planning"
    printed = cli("plan", "value", cases / f"{name}.json", "--json").stdout
    rows = [{"tools": row["tools"], "value": row["value"]} for row in json.loads(printed)]
    assert rows == json.loads((cases / "expected.json").read_text())[name]


def test_the_built_in_policies_on_the_worked_scenario(cli):
    printed = cli("plan", "run", CASES / "planning/catalyst.json", "--json").stdout
    results = {one["policy"]: one for one in json.loads(printed)}
    lost = {name: [s for s, n in one["scores"].items() if n < 1] for name, one in results.items()}
    assert lost == {
        "none": ["ev_consistency"],
        "best-value": [],
        "most-reliable": ["ev_consistency"],
        "assume-resolved": ["factual_support"],
    }
    assert results["most-reliable"]["regret"] == 1.3
    assert results["best-value"]["mean_value"] == pytest.approx(3.8, abs=0.4)


def test_explain_adds_the_terms_and_the_tipping_points(plan):
    best, *others = json.loads(plan("value s.json --json --explain").stdout)
    assert (best["expected_gain"], best["fallback_loss"], len(others)) == (6.1, 0.6, 3)
    assert {"transcript.cost", "headline.reliability"} & {
        point["condition"] for point in best["tipping_points"]
    }


@pytest.mark.parametrize(
    "saved", [lambda text: "\ufeff" + text, lambda text: "\n" + text.replace("\n", "\r\n\r\n")]
)
def test_files_as_windows_saves_them(plan, saved):
    plan("schedule s.json --out luck.jsonl --episodes 20")
    clean = plan("run s.json --schedule luck.jsonl --json").stdout
    for path in map(Path, ["s.json", "luck.jsonl"]):
        path.write_bytes(saved(path.read_text()).encode())
    assert plan("run s.json --schedule luck.jsonl --json").stdout == clean


def test_the_arithmetic_shows_what_a_shared_upstream_costs(plan):
    assert "P(no gain) is 0.0632, against 0.03 if" in plan("value s.json").stdout
    Path("s.json").write_text(json.dumps(earnings(upstreams={"vendor": {"outage": 0}})))
    assert "Shared upstream" not in plan("value s.json").stdout


def test_a_saved_schedule_plays_as_its_seed_does(plan):
    plan("schedule s.json --out luck.jsonl --episodes 60 --seed 7")
    plan("schedule s.json --out luck.jsonl --episodes 60 --seed 7")
    saved = plan("run s.json --schedule luck.jsonl --episodes 40 --json").stdout
    assert saved == plan("run s.json --seed 7 --episodes 40 --json").stdout
    assert saved != plan("run s.json --seed 8 --episodes 40 --json").stdout


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text.replace('"earnings"', '"merger"'), '`scenario.name` is "merger"'),
        (lambda text: text.replace('"gain":10', '"gain":11'), "`scenario.tools[0].gain` is 11"),
        (lambda text: text.replace('/X":1', '/X":2'), "buy.effects./portfolio/X` is 2"),
        (lambda text: text.replace('schedule":1', 'schedule":3'), "Upgrade tracestore"),
        (lambda text: text.replace('"episode":9', '"episode":8'), "luck.jsonl:10: `episode` is 8"),
        (lambda text: text.replace('"status":"complete"', '"status":"late"'), "after_s` is"),
        (lambda text: text.replace('"headline":', '"other":'), "`tools` must hold exactly"),
        (lambda text: text[: text.rindex('{"episode"')], "`episodes` is 20, but the file holds 19"),
        (lambda text: text[:-9], "cut off"),
        (lambda text: "", "this is no schedule"),
    ],
)
def test_a_bad_schedule_is_refused_before_anything_is_played(plan, edit, message):
    plan("schedule s.json --out luck.jsonl --episodes 20")
    Path("luck.jsonl").write_text(edit(Path("luck.jsonl").read_text()))
    assert message in plan("run s.json --schedule luck.jsonl --record lab.db", exits=2).stderr
    assert not Path("lab.db").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("value absent.json", "absent.json: No such file"),
        ("value my_policies.py", "my_policies.py:2: "),
        ("value luck.jsonl", "holds more than one"),
        ("schedule s.json --out s.json", "s.json is already there"),
        ("schedule s.json --out no/luck.jsonl", "a folder that exists"),
        ("run s.json --episodes 0", "`episodes` must be from 1"),
        ("run s.json --schedule luck.jsonl --episodes 6", "holds 5 `episodes`, not 6"),
        ("run s.json --schedule luck.jsonl --seed 3", "`seed` 0, not 3"),
        ("run s.json --policy best", "Built in are none, best-value"),
        ("run s.json --policy json:loads", "json:loads is no policy"),
        ("run s.json --policy my_policies:Needy", "with no arguments"),
        ("sweep s.json --vary headline.price", "Nearest: headline."),
        ("sweep s.json --vary headline.reliability --to 1", "at most 0.95"),
        ("sweep s.json --vary headline.cost --from cheap", "must be a number"),
        ("grade", "no store at traces.db"),
        ("estimate --wait 5 --wait a=3", "one wait for all"),
    ],
)
def test_bad_use(plan, words, message):
    plan("schedule s.json --out luck.jsonl --episodes 5")
    assert message in plan(words, exits=2).stderr
    assert json.loads(Path("s.json").read_text()) == earnings()


def test_a_users_policy_may_print(plan):
    result = plan("run s.json --policy my_policies:Chatty --episodes 20 --json")
    baseline, mine = json.loads(result.stdout)
    assert (baseline["policy"], set(mine["scores"].values())) == ("none", {1})
    assert "thinking" in result.stderr


def test_episodes_never_reach_a_production_log(plan, cli, monkeypatch):
    cli("--db", "real.db", "ingest", SAMPLES / "clean_run.jsonl")
    head = cli("--db", "real.db", "head").stdout
    assert "holds real records" in plan("run s.json --record real.db", exits=2).stderr
    assert "working store" in plan("run s.json --record ./traces.db", exits=2).stderr
    monkeypatch.setenv("TRACESTORE_DB", "new.db")
    assert "working store" in plan("run s.json --record new.db", exits=2).stderr
    monkeypatch.setenv("TRACESTORE_DB", "real.db")
    plan("run s.json --episodes 5")
    assert cli("head").stdout == head
    assert [path.name for path in Path().glob("*.db")] == ["real.db"]
    cli("--db", "twice.db", "plan", "run", "s.json", "--episodes", 2, "--record", "twice.db")


def test_a_second_run_gets_agents_of_its_own(plan, monkeypatch):
    plan("run s.json --policy best-value --episodes 5 --record lab.db")
    monkeypatch.setenv("TRACESTORE_DB", "lab.db")
    Path("s.json").write_text(json.dumps(limited()))
    plan("run s.json --policy best-value --episodes 7 --record lab.db")
    graded = json.loads(plan("grade --json").stdout)
    assert {one["agent"]: one["decisions"] for one in graded} == {
        "lab1.none": 5,
        "lab1.best-value": 5,
        "lab2.none": 7,
        "lab2.best-value": 7,
    }
    with Store("lab.db") as store, store._log.lock_agent("planning lab"):
        assert "Another run" in plan("run s.json --record lab.db", exits=2).stderr


def test_audit_query_and_report_work_on_episodes(plan, cli, monkeypatch):
    results = json.loads(plan("run s.json --episodes 30 --record lab.db --json").stdout)
    monkeypatch.setenv("TRACESTORE_DB", "lab.db")
    cli("audit", "--agent", "lab1.best-value")
    sql = "SELECT count(*) AS n FROM findings WHERE code = 'unanswered_treated_as_resolved'"
    [fault] = results[-1]["faults"]
    assert json.loads(cli("query", sql, "--json").stdout) == [{"n": fault["count"]}]
    cli("report", "lab1.assume-resolved", "--out", "report.html")
    assert f"{fault['first']}.commit" in Path("report.html").read_text("utf-8")


def test_a_recorded_agent_is_graded(plan):
    tree = {"requests": [{"tool": "headline", "wait_s": 10}], "branches": CAREFUL}
    with Recorder("traces.db", "desk-1") as rec:
        for status in ("complete", "error"):
            with rec.decision(plan=tree, expires_in=60) as decision:
                answer = decision.request("headline").deliver("beat", status=status)
                decision.admit(answer)
                decision.commit_sync("hold", effects={})
    [graded] = json.loads(plan("grade --scenario s.json --json").stdout)
    assert (graded["regret"], graded["scores"]["policy_validity"]) == (1.9, 0.5)
    assert "Cannot grade EV consistency in 2 decisions" in plan("grade").stdout


def test_a_store_with_little_in_it_gets_no_figure(plan, cli):
    cli("ingest", SAMPLES / "clean_run.jsonl")
    assert "No decision carries a `plan`" in plan("grade").stdout
    assert "Too few receipts" in plan("estimate --wait 5 --out draft.json").stdout
    assert not Path("draft.json").exists()
    assert "Nearest: risk" in plan("estimate --wait rsk=5", exits=2).stderr
