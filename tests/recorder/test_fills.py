"""Each fill is booked once, whether it is recent, forgotten, or from before a restart."""

from datetime import UTC, datetime
from decimal import Decimal
from hashlib import sha256

import pytest

from tests.recorder.tools import X, audited, codes, order, position, records, state, trader
from tests.support import Trace, desk
from tracestore import Store, TracestoreError
from tracestore.recorder import bookmarks, tally

Y = "/portfolio/Y"


@pytest.fixture(params=["at once", "forgotten", "restarted", "forgotten and restarted"])
def later(request, path, monkeypatch):
    """Gives the recorder, after what the parameter says has happened to it."""
    if "forgotten" in request.param:
        monkeypatch.setattr(tally, "RECENT", 1)
        monkeypatch.setattr(bookmarks, "SPACING", 1)
    recorders = [trader(path, limit=100)]

    def later():
        for _ in range(30 if "forgotten" in request.param else 0):
            recorders[-1].fill(effects={"/cash": 1})
        if "restarted" in request.param:
            recorders[-1].close()
            recorders.append(trader(path))
        return recorders[-1]

    yield later
    recorders[-1].close()


def settled(later, path):
    """The position, once it is known that the log agrees and the audit has nothing to say."""
    with later() as rec:
        held = position(rec)
    assert state(path)["portfolio"]["X"] == held and audited(path, "error") == []
    return held


@pytest.mark.parametrize("by_id", [False, True])
@pytest.mark.parametrize("closed", [False, True])
def test_a_fill_with_no_effects_books_what_remains(later, path, by_id, closed):
    rec = later()
    commit = order(rec, 30)
    rec.fill(commit, {X: 12}, fill_id="F1", status="partial")
    if closed:
        rec.fill(commit, status="cancelled")
    named = commit.id if by_id else commit
    assert later().fill(named, fill_id="F2")
    assert later().fill(named, fill_id="F2") is None
    later().fill(named)
    assert settled(later, path) == 40


def test_one_id_with_and_without_its_commit_is_one_fill(later, path):
    rec = later()
    first, second = order(rec, 3), order(rec, 4)
    assert rec.fill(first, fill_id="F1") and rec.fill(effects={X: 4}, fill_id="F2")
    assert later().fill(effects={X: 3}, fill_id="F1") is None
    assert later().fill(second, {X: 4}, fill_id="F2") is None
    assert later().orders() == [] and settled(later, path) == 17


def test_one_id_may_be_several_fills(later, path):
    rec = later()
    buy, sale = order(rec, 3), order(rec, -2)
    assert rec.fill(buy, fill_id="T") and rec.fill(effects={Y: 1}, fill_id=7)
    assert later().fill(sale, fill_id="T") and later().fill(effects={X: 1}, fill_id=7)
    for empty in ("", "", " "):
        assert later().fill(effects={X: 1}, fill_id=empty)
    assert later().fill(effects={Y: 1}, fill_id=7) is None
    assert settled(later, path) == 15


def test_a_repeat_with_other_amounts_is_not_booked_and_is_warned_of(later, path, caplog):
    later().fill(effects={X: 3}, fill_id="F1")
    assert later().fill(effects={X: 4}, fill_id="F1") is None
    assert settled(later, path) == 13 and "with other amounts" in caplog.text
    assert codes(audited(path)) == ["duplicate_fill"]


def test_a_fill_can_be_corrected_and_busted_once_each(later, path):
    rec = later()
    order(rec, 5, order_id="O-1")
    rec.fill(order_id="O-1", effects={X: 5}, fill_id="F1")
    for status, effects, held in [("corrected", {X: 4}, 14), ("trade_bust", None, 10)]:
        assert later().fill(order_id="O-1", effects=effects, fill_id="F1", status=status)
        assert later().fill(order_id="O-1", effects=effects, fill_id="F1", status=status) is None
        assert position(later()) == held
    assert later().fill(order_id="O-1", effects={X: 5}, fill_id="F1") is None
    assert settled(later, path) == 10


@pytest.mark.parametrize("recent", [1, 2000])
def test_fills_with_ids_of_the_older_form_are_recognised(path, monkeypatch, recent):
    monkeypatch.setattr(tally, "RECENT", recent)
    trace = Trace().snapshot(1).add("decision", "c1", action={"type": "buy", "effects": {X: 5}})
    for decision, fill, text in [("c1", "F1", b'["c1","F1"]'), (None, "F2", b'[null,"F2"]')]:
        id = f"fill-{sha256(text).hexdigest()[:24]}"
        links = {"decision_id": decision, "commit_id": decision, "fill_id": fill}
        trace.add("outcome", id, status="partial", effects={X: 1}, **links)
    with Store(path) as store:
        store.append(trace.snapshot(2, desk(12)).data)
    with trader(path, orders=False) as rec:
        assert rec.fill("c1", {X: 1}, fill_id="F1", status="partial") is None
        assert rec.fill(effects={X: 1}, fill_id="F1") is None
        assert rec.fill(effects={X: 1}, fill_id="F1", order_id="O-1") is None
        assert rec.fill(effects={X: 1}, fill_id="F2") is None
        assert rec.fill("c1", fill_id="F3") and position(rec) == 16


def test_what_remains_keeps_the_agents_number_types(path):
    with trader(path) as rec, rec.decision() as d:
        commit = d.commit_sync("buy", effects={X: 0.5, Y: Decimal("0.5")})
        rec.fill(commit, {Y: Decimal("0.2")}, status="partial")
        rec.fill(commit, filled_at=datetime(2026, 5, 4, tzinfo=UTC))
        assert [*map(repr, rec.current["portfolio"].values())] == ["10.5", "Decimal('0.5')"]
    assert records(path, "outcome")[-1].filled_at == datetime(2026, 5, 4, tzinfo=UTC)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"order_id": "O-9"}, "knows no order 'O-9'"),
        ({"fill_id": "F9", "status": "busted"}, "has no fill 'F9'"),
        ({"status": "busted"}, "Say which fill"),
        ({"fill_id": "F1", "status": "corrected"}, "Say what this fill added"),
        ({"order_id": "O-1", "status": "partially_filled"}, "Say what this fill added"),
        ({"order_id": "O-1", "status": "gone"}, "status"),
        ({"effects": {X: 1}, "filled_at": datetime(2026, 5, 4)}, "filled_at"),
    ],
)
def test_an_outcome_that_cannot_be_booked_is_refused(path, arguments, message):
    with trader(path) as rec, pytest.raises(TracestoreError, match=message):
        rec.fill(**arguments)
    assert records(path, "outcome") == []
