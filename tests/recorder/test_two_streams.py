"""A fill is booked once, though its order's status or an import has told of it first."""

from decimal import Decimal

import pytest

from tests.recorder.tools import (
    X,
    audited,
    codes,
    order,
    position,
    records,
    remaining,
    state,
    trader,
)
from tests.support import Trace, desk
from tracestore import Recorder, Store
from tracestore.recorder import tally


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("parts", [[5], [2, 3], [-2, -3], [0.01, 4.99], [-0.01, -4.99]])
def test_fills_take_the_place_of_a_status_that_came_first(path, parts, restarts):
    size = round(sum(parts))
    rec = trader(path)
    order(rec, size, order_id="O-1")
    rec.fill(order_id="O-1", status="filled")
    for number, part in enumerate(parts):
        if restarts:
            rec.close()
            rec = trader(path)
        report = {"order_id": "O-1", "fill_id": number, "status": "partial"}
        assert rec.fill(effects={X: part}, **report) is not None
        assert rec.fill(effects={X: part}, **report) is None
        assert position(rec) == 10 + size and not rec.orders()
    rec.close()
    assert state(path)["portfolio"]["X"] == 10 + size
    assert set(codes(audited(path))) == {"fill_after_close"} and not audited(path, "error")


def test_only_the_share_of_the_status_is_replaced(path):
    with trader(path, limit=100) as rec:
        commit = order(rec)
        rec.fill(commit, {X: 2}, fill_id="a", status="partial")
        rec.fill(commit, status="filled")
        rec.fill(commit, {X: 3}, fill_id="b")
        assert position(rec) == 15
        rec.fill(commit, {X: 1}, fill_id="c")
        assert position(rec) == 16
        rec.fill(fill_id="b", status="busted")
        assert position(rec) == 13


@pytest.mark.parametrize("cost", [497, 503])
def test_the_fills_have_the_last_word_on_the_cash(path, cost):
    with trader(path) as rec:
        rec.set("/cash", 1000)
        with rec.decision() as d:
            commit = d.commit_sync("buy", effects={X: 5, "/cash": -500})
        rec.fill(commit, status="filled")
        rec.fill(commit, {"/cash": -1}, fill_id="fee")
        rec.fill(commit, {X: 2, "/cash": -200}, fill_id="a", status="partial")
        rec.fill(commit, {X: 3, "/cash": 200 - cost}, fill_id="b")
        assert (position(rec), rec.current["cash"]) == (15, 999 - cost)
    assert not audited(path, "error")


def test_amounts_on_a_cancel_that_nothing_explains_are_logged(path, caplog):
    with trader(path, limit=100) as rec:
        for stated in (2, 3, 5, 4):
            assert not caplog.records
            commit = order(rec)
            rec.fill(commit, {X: 2}, status="partial")
            rec.fill(commit, {X: stated}, status="cancelled")
        assert position(rec) == 18 and "report it as a fill" in caplog.text


@pytest.mark.parametrize("orders", [False, True])
def test_an_imported_fill_is_known_however_old_it_is(target, orders, monkeypatch):
    monkeypatch.setattr(tally, "RECENT", 1)
    ids = ["o1", "fill-1", "transaction-9", f"fill-{'a' * 24}", "0x8fad5b00c-d9cb", "Ünï"]
    trace = Trace().snapshot(1, desk(10, 100)).data
    fill = {"kind": "outcome", "agent": "desk-1", "at": trace[0]["at"], "status": "executed"}
    trace += [fill | {"id": id, "fill_id": f"F{id}", "effects": {X: 1}} for id in [*ids, "last"]]
    with Store(target) as store:
        store.append(trace)
    with Recorder(target, "desk-1", orders=orders) as rec:
        for id in ids:
            assert rec.fill(effects={X: 1}, fill_id=f"F{id}", durable=True) is None
        assert position(rec) == 10
        rec.fill(effects={X: Decimal(3)}, fill_id="Fo1", status="corrected")
        rec.fill(effects={X: 1}, fill_id="new")
        assert position(rec) == 13
    assert len(records(target, "outcome")) == len(ids) + 3


@pytest.mark.parametrize("id", ["fee", "fee.back", "tx1.back", "tx1.rest"])
def test_an_imported_id_that_ends_like_the_recorders_means_nothing(path, id):
    with trader(path) as rec:
        commit = order(rec)
    fee = {"kind": "outcome", "agent": "desk-1", "id": id, "at": records(path)[-1].at}
    fee |= {"status": "partial", "commit_id": commit.id, "effects": {X: Decimal("-0.01")}}
    with Store(path) as store:
        store.append([fee, fee | {"id": f"a{id}", "effects": {X: 2}}])
    with trader(path) as rec:
        assert remaining(rec) == [(None, 3)]
        rec.fill(commit, {X: 3}, fill_id="a")
        assert position(rec) == 13


def test_a_fill_long_after_its_status_is_an_error_in_the_audit(path, monkeypatch):
    monkeypatch.setattr(tally, "RECENT", 2)
    with trader(path, limit=100) as rec:
        commits = [order(rec) for _ in range(8)]
        for commit in commits:
            rec.fill(commit, status="filled")
        rec.fill(commits[0], {X: 5}, fill_id="late")
    assert codes(audited(path, "error")) == ["fill_mismatch"]
