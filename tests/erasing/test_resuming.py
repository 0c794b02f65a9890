"""No erasure lets a recorder that goes on in the new store break a limit, or book a fill twice."""

import pytest

from tests.erasing.tools import all_bytes, verdicts
from tests.recorder.tools import order
from tracestore import CommitRefused, Recorder, Store

ACME = "/portfolio/ACME"
LIMITS = [
    {"path": "/portfolio/*", "min": 0, "max": 1888},
    {"path": "/portfolio/*", "price": "/quotes/*", "total": "gross", "max": 99999},
]


def books(held):
    mandate = {"version": 1, "limits": LIMITS}
    return {"portfolio": {"ACME": held}, "quotes": {"ACME": 2}, "mandate": mandate}


@pytest.fixture(params=[True, False], ids=["orders", "no orders"])
def erased(request, tmp_path):
    """Erases a text from a desk that holds 1,177 and has 200 more open, and starts it again."""
    old, new = tmp_path / "old.db", tmp_path / "new.db"
    settings = {"orders": request.param, "enforce": True}

    def run(text):
        with Recorder(old, "desk", **settings) as rec:
            rec.state(books(1077) | {"notes": {"about": {text: text}}})
            rec.set("/mandate/limits/0/max", 1887)
            rec.set("/mandate/limits", LIMITS)
            rec.fill(order(rec, 300, ACME), {ACME: 100}, fill_id="F-1", status="partial")
            with pytest.raises(CommitRefused):
                order(rec, 800, ACME)
        with Store(old) as store:
            store.erase(new, containing=text, reason="why")
        return Recorder(new, "desk", **settings)

    return run


@pytest.mark.parametrize("text", ["Max", "id", "path", "limit", "mandate", "*", "gross", "trace"])
def test_the_words_of_a_limit_stay_and_it_goes_on_working(erased, tmp_path, text):
    with erased(text) as rec:
        with Store(tmp_path / "old.db") as old, Store(tmp_path / "new.db") as new:
            assert verdicts(old) == verdicts(new)
        assert rec.current["mandate"]["limits"] == LIMITS
        assert text not in rec.current["notes"]["about"].values()
        with pytest.raises(CommitRefused, match="limit_breached"):
            order(rec, 800, ACME)
        assert order(rec, 1, ACME).durable


@pytest.mark.parametrize("text", ["ACME", "portfolio", "1888", "1177"])
def test_the_gate_refuses_until_what_was_erased_is_set_again(erased, tmp_path, text):
    with erased(text) as rec:
        assert text.isdigit() or text.encode() not in all_bytes(tmp_path / "new.db")
        assert rec.fill(effects={ACME: 100}, fill_id="F-1", status="partial") is None
        with pytest.raises(CommitRefused, match="was erased from the store"):
            order(rec, 1, ACME)
        with rec.decision() as d:
            assert d.commit_sync("hold", effects={}).durable
        rec.state(books(1177))
        for one in rec.orders():
            rec.fill(one.id, status="cancelled")
        with pytest.raises(CommitRefused, match="limit_breached"):
            order(rec, 800, ACME)
        assert order(rec, 1, ACME).durable


@pytest.mark.parametrize("erased", [True], indirect=True)
def test_an_open_order_whose_pointer_was_erased_is_not_overlooked(erased):
    with erased("ACME") as rec:
        rec.state(books(1177))
        with pytest.raises(CommitRefused, match=r"open order .* was erased.*rec\.fill"):
            order(rec, 700, ACME)
