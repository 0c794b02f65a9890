import json
import threading
import time
from decimal import Decimal

import pytest

from tests.recorder.tools import BUY, X, audited, codes, fits, records, state
from tests.support import Trace, desk
from tracestore import Recorder, Store, TracestoreError
from tracestore.recorder import tally


def test_a_run_comes_first_with_its_settings(target):
    ledger = ["/cash", {"path": "/portfolio/*", "tolerance": 0.01}]
    with Recorder(target, agent="desk-1", volatile="/market", ledger=ledger, build="b7") as rec:
        rec.state(desk())
    run, first = records(target)
    assert (run.volatile, run.build) == (["/market"], "b7")
    assert [entry.tolerance for entry in run.ledger] == [0, Decimal("0.01")]
    assert first.snapshot == desk()


def test_bad_settings_make_no_store(path):
    with pytest.raises(TracestoreError, match=r"volatile.*Start it with"):
        Recorder(path, "desk-1", volatile=["market"])
    assert not path.exists()


def test_changes_are_patches_with_a_snapshot_now_and_then(rec, logged, path):
    for number in range(250):
        rec.set("/market/X", number)
    states = logged("state")
    assert [one.version for one in states if one.snapshot] == [1, 101, 201]
    assert states[1].patch == [{"op": "replace", "path": "/market/X", "value": 0}]
    assert state(path) == desk(market={"X": 249})


def test_the_same_value_makes_no_version(rec):
    assert rec.set(X, 10.0) == rec.state(desk(market={"X": Decimal("101.20")})) == 1
    assert rec.set(X, "10") == 2
    assert (rec.set("/halted", 1), rec.set("/halted", True), rec.set("/none", None)) == (3, 4, 5)


def test_set_makes_parents_and_state_removes_members(rec, logged, path):
    rec.set("/orders/a~1b/lots", [1])
    rec.set("/orders/a~1b/lots/-", 2)
    rec.set("/orders/a~1b/lots/0", 3)
    assert rec.current["orders"] == {"a/b": {"lots": [3, 2]}}
    rec.state({"orders": rec.current["orders"]})
    assert logged("state")[-1].snapshot is None
    assert state(path) == {"orders": {"a/b": {"lots": [3, 2]}}}


@pytest.mark.parametrize("pointer", ["portfolio", f"{X}/lots", "/mandate/limits/7", "", None])
def test_a_set_that_cannot_apply_changes_nothing(rec, pointer):
    with pytest.raises(TracestoreError):
        rec.set(pointer, 1)
    assert (rec.version, rec.current) == (1, desk(market={"X": 101.2}))


def test_what_the_caller_changes_later_is_not_rewritten(rec, logged, path):
    order, question, result = {"lots": [1]}, {"asset": "X"}, {"fits": True}
    rec.set("/order", order)
    with rec.decision() as d:
        answer = d.ask_sync(lambda _: result, question)
        d.state["portfolio"]["X"] = 99
        order["lots"].append(2)
        question["asset"] = result["fits"] = "changed"
        assert answer.output is result
        assert (d.state["portfolio"], d.state["order"]) == ({"X": 10}, {"lots": [1]})
        assert d.context(answer).endswith('{"fits":true}')
    assert logged("request")[0].input == {"asset": "X"}
    assert logged("response")[0].output == {"fits": True}
    assert rec.set("/order", order) == 3
    assert state(path, version=2)["order"] == {"lots": [1]}


def test_threads_lose_no_change(rec, logged, path):
    def feed(name):
        for number in range(100):
            rec.set(f"/market/{name}", number)
            rec.fill(effects={"/cash": 1}, fill_id=number)

    threads = [threading.Thread(target=feed, args=[name]) for name in "ABCD"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [one.version for one in logged("state")] == list(range(1, 502))
    assert state(path) == desk(
        market={"X": Decimal("101.2"), **dict.fromkeys("ABCD", 99)}, cash=100
    )


def test_a_restart_goes_on_from_the_last_version(target):
    with Recorder(target, "desk-1") as rec:
        rec.state({"cash": 10.5, "X": 1})
        rec.set("/X", 2)
    with Recorder(target, "desk-1") as rec:
        cash = rec.current["cash"]
        assert (cash * 2.0, cash + Decimal("0.1")) == (21.0, Decimal("10.6"))
        assert json.dumps(rec.current) == '{"cash": 10.5, "X": 2}'
        assert (rec.state({"cash": 10.5, "X": 2}), rec.set("/X", 3)) == (2, 3)
    assert state(target) == {"cash": Decimal("10.5"), "X": 3}
    assert len(records(target, "run")) == 2


def test_a_last_state_that_cannot_be_rebuilt_is_not_guessed(path):
    with Store(path) as store:
        store.append(Trace().set(7, X, 1).data)
    with Recorder(path, "desk-1") as rec:
        with pytest.raises(TracestoreError, match="Give the whole state"):
            rec.set(X, 2)
        with rec.decision() as d:
            assert codes(d.commit_sync("buy", effects=BUY).findings) == ["unverifiable"]
        assert rec.state(desk()) == 8
    assert state(path) == desk()


def test_a_second_live_recorder_is_refused_by_name(target):
    refusal = pytest.raises(TracestoreError, match="'desk-1' is already being recorded")
    with Recorder(target, "desk-1"), Recorder(target, "desk-2"), refusal:
        Recorder(target, "desk-1")
    Recorder(target, "desk-1").close()
    assert len(records(target, "run")) == 3


def test_times_never_go_back_and_deadlines_still_pass(path, monkeypatch):
    real = time.time_ns
    with Recorder(path, "desk-1") as rec, rec.decision(expires_in=0.005) as d:
        call = d.request("risk")
        monkeypatch.setattr(time, "time_ns", lambda: real() - 3600 * 10**9)
        time.sleep(0.01)
        call.deliver(True)
        assert codes(d.commit_sync("buy", effects=BUY).findings) == ["deadline_missed"]
    with Recorder(path, "desk-1") as rec, rec.decision() as d:
        d.ask_sync(fits)
    times = [record.at for record in records(path)]
    assert len(times) == 10 and times == sorted(times)


def buy(rec):
    with rec.decision() as d:
        return d.commit_sync("buy", effects={X: 5, "/cash": -0.1})


def test_a_fill_is_recorded_and_booked_in_one_step(rec, logged, path):
    rec.fill(effects={"/cash": 0.3})
    commit = buy(rec)
    id = rec.fill(commit_id=commit.id, fill_id="F1", details={"venue": "V"})
    outcome = logged("outcome")[-1]
    assert (outcome.id, outcome.commit_id) == (id, commit.id)
    assert (outcome.decision_id, outcome.fill_id) == (commit.decision_id, "F1")
    assert logged("state")[-1].outcome_ids == [id]
    assert state(path)["cash"] == Decimal("0.2")
    assert (rec.current["cash"], rec.current["portfolio"]) == (0.2, {"X": 15})
    assert audited(path) == []


def test_a_fill_keeps_the_type_and_every_digit_of_an_amount(rec):
    rec.state({"text": "5000.00", "wei": Decimal("1" * 30 + ".000000000000000001"), "whole": 1})
    rec.fill(effects={"/text": -0.5, "/wei": "1e-18", "/whole": 2.0, "/new/Y": Decimal("1.5")})
    assert rec.current == {
        "text": "4999.50",
        "wei": Decimal("1" * 30 + ".000000000000000002"),
        "whole": 3,
        "new": {"Y": Decimal("1.5")},
    }


def test_a_fill_sent_again_is_booked_once(target, monkeypatch):
    monkeypatch.setattr(tally, "RECENT", 1)
    with Recorder(target, "desk-1", ledger=["/portfolio/*"]) as rec:
        rec.state(desk())
        commit, unfilled = buy(rec), buy(rec)
        parts = [rec.fill(commit, {X: 1}, fill_id=n, status="partial") for n in (1, 1, 2, "1")]
        assert [part is not None for part in parts] == [True, False, True, False]
    with Recorder(target, "desk-1", ledger=["/portfolio/*"]) as rec:
        assert rec.fill(commit.id, {X: 1}, fill_id=2, status="partial") is None
        assert rec.fill(unfilled.id, fill_id=2) is not None
    assert state(target)["portfolio"] == {"X": 17}
    assert len(records(target, "outcome")) == 3
    assert audited(target) == []


def test_an_outcome_that_is_no_fill_books_nothing(rec, logged):
    commit = buy(rec)
    rec.fill(commit, status="rejected", fill_id="F1")
    assert (logged("outcome")[0].status, rec.version) == ("rejected", 1)
    assert rec.fill(commit, fill_id="F1") is not None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Say what this fill added"),
        ({"commit_id": "c9"}, "has no commit c9"),
        ({"commit_id": BUY}, "effects="),
        ({"effects": {X: 1, "/mandate": 1}}, "no amount"),
        ({"effects": {X: "five"}}, "must be a number"),
    ],
)
def test_a_bad_fill_leaves_nothing_behind(rec, logged, arguments, message):
    with pytest.raises(TracestoreError, match=message):
        rec.fill(**arguments, fill_id="F1")
    assert (logged("outcome"), rec.version) == ([], 1)
    assert rec.fill(effects=BUY, fill_id="F1")
