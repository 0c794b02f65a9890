"""Limits on values, totals and single orders, and orders that cannot be judged."""

import pytest

from tests.replay.rules.verdicts import Desk, X, Y, faults, message, promised, unchecked

PRICED = {"path": "/portfolio/*", "price": "/market/*"}
NOTIONAL = {**PRICED, "max": 150}
GROSS, NET = {**PRICED, "total": "gross", "max": 250}, {**PRICED, "total": "net", "max": 50}
SIZE = {"path": "/portfolio/*", "per_order": True, "min": -5, "max": 5}


def state(*limits, **market):
    """Long 100 in X and short 100 in Y."""
    mandate = {"version": 1, "limits": list(limits)}
    return {
        "portfolio": {"X": 10, "Y": -5},
        "market": {"X": 10, "Y": 20} | market,
        "mandate": mandate,
    }


@pytest.mark.parametrize(
    ("limit", "earlier", "effects", "total"),
    [
        (NOTIONAL, {}, {X: 5}, None),
        (NOTIONAL, {}, {X: 6}, 160),
        (NOTIONAL, {X: 3}, {X: 3}, 160),
        (NOTIONAL, {Y: 9}, {X: 5}, None),
        (GROSS, {}, {X: 5}, None),
        (GROSS, {}, {Y: -3}, 260),
        (GROSS, {Y: -2}, {X: 2}, 260),
        (GROSS, {Y: 5}, {X: 6}, 260),
        (GROSS, {}, {X: -25}, None),
        (GROSS, {}, {X: -26}, 260),
        (GROSS, {}, {X: 10, Y: 5}, None),
        (GROSS | {"max": 100}, {X: -10}, {X: -1}, 110),
        (NET, {}, {X: 5}, None),
        (NET, {Y: 2}, {X: 2}, 60),
        (NET, {Y: -9}, {X: 6}, 60),
        (NET, {}, {X: 9, Y: -2}, None),
        ({"path": "/portfolio/*", "total": "net", "max": 7}, {}, {Y: 3}, 8),
        (SIZE, {X: 5}, {X: 5}, None),
        (SIZE, {}, {X: -6}, -6),
        ({**PRICED, "per_order": True, "max": 50}, {}, {Y: 3}, 60),
    ],
)
def test_each_kind_of_limit_counts_what_is_open(limit, earlier, effects, total):
    trace = promised(state(limit)).order("a", earlier).order("b", effects)
    found = [fault for fault in faults(trace) if not fault.startswith("s1")]
    assert found == ([] if total is None else ["b limit_breached"])
    assert total is None or f" {total}, " in message(trace, "limit_breached")


def test_a_price_move_is_no_fault_and_an_order_may_bring_the_total_back():
    trace = promised(state(GROSS, NOTIONAL)).change("/market/X", 90)
    assert faults(trace.order("a", -1).booked("x", "a", -1)) == []
    assert faults(trace.order("b", 1)) == ["b limit_breached"]


def test_a_cut_or_a_fill_from_outside_puts_a_total_over_its_limit():
    cut = Desk(state(GROSS)).change("/mandate/limits/0/max", 150)
    assert message(cut, "state_over_limit") == (
        "The gross value of /portfolio/* is 200 at version 2, above its limit of 150."
    )
    assert faults(Desk(state(GROSS)).booked("x", None, 6).booked("y", None, 1)) == [
        "s2 state_over_limit"
    ]


@pytest.mark.parametrize(
    ("start", "pointer", "said"),
    [
        (state(SIZE), "/portfolo/X", "/portfolo is no object"),
        (state(SIZE), "/portfolio/BTC/USD", '"~1"'),
        (state({"path": X, "max": "lots"}), X, "cannot be read"),
        (state({"max": 5}), X, "cannot be read"),
        (state({**PRICED, "total": "gros", "max": 5}), X, "cannot be read"),
        (state({"path": X, "min": 0, "maxx": 18}), X, "maxx"),
        (state({"path": "/portfolo/*", "max": 18}), X, "guards nothing"),
        (state({"path": "/portfolio", "max": 18}), X, "seems meant for it"),
        (state({"path": "/portfolio/*/qty", "max": 18}), X, "seems meant for it"),
        (state({"path": "/portfolio/X*", "max": 18}), X, "seems meant for it"),
        (state({"path": X, "max": 18}), "/portfolio/x", "seems meant for it"),
        (state({"path": X, "max": 18}), "/portfolio", "seems meant for it"),
        (state(NOTIONAL), "/portfolio/Z", "the price at /market/Z is absent"),
        (state(NOTIONAL, X=0), X, "the price at /market/X is 0, so any size would fit"),
        (state(GROSS, X="0.00"), X, "so any size would fit"),
        (state(GROSS, Y="n/a"), X, 'the price at /market/Y is "n/a"'),
        ({"portfolio": {}, "mandate": {"limit": [SIZE]}}, X, "/mandate/limit,"),
    ],
)
def test_an_order_that_cannot_be_judged_says_why(start, pointer, said):
    trace = promised(start).order("a", {pointer: 500})
    assert faults(trace) == ["a order_unjudged?"]
    assert said in message(trace, "order_unjudged")
    assert faults(Desk(start).order("a", {pointer: 500})) == []


@pytest.mark.parametrize(
    ("start", "effects"),
    [
        (state({"path": X, "max": 18, "note": "risk desk"}), {X: 1}),
        (state({"path": Y, "max": "lots"}), {X: 1}),
        (state({"path": Y, "max": 18}), {"/portfolio/x": 1}),
        (state(SIZE) | {"portfolio": {"TPC": 1, "TpC": 0}}, {"/portfolio/TpC": 1}),
        (state(SIZE) | {"portfolio": {"X 125 C": 1}}, {"/portfolio/X 12.5 C": 1}),
        (state({"path": "/options/*", "max": 1}), {X: 1}),
        (state({"path": "/portfolio/*/qty", "max": 9}), {"/portfolio/Z/qty": 1}),
        (state(GROSS, NOTIONAL, X=None), {X: -1}),
        (state(GROSS, NOTIONAL, X=0), {X: -1}),
        (state(GROSS, Y=0), {X: 1}),
        (state({"path": X, "max": 18}), {Y: 1, "/portfolio/XY": 1}),
        (
            state({"path": "/portfolio/*/qty", "max": 9}) | {"portfolio": {"X": {"qty": 1}}},
            {"/portfolio/cash": -9, "/portfolio/X/qty": 1},
        ),
        (
            state({"path": "/portfolio/*/qty", "max": 9}) | {"portfolio": {"cash": 9}},
            {"/portfolio/cash": -9, "/portfolio/X/qty": 1},
        ),
        (state(SIZE), {"/portfolio/BTC~1USD": 1, "/cash": -9}),
    ],
)
def test_an_unusual_state_does_not_stop_an_order_that_can_be_judged(start, effects):
    assert faults(promised(start).order("a", effects)) == []


def test_without_orders_a_missing_price_is_listed_as_not_checked():
    assert (
        "/market/Z" in unchecked(Desk(state(NOTIONAL)).order("a", {"/portfolio/Z": 1}))["no_price"]
    )


@pytest.mark.parametrize(("size", "found"), [(4, []), (50, ["s3 state_over_limit"])])
def test_an_order_that_a_replacement_enlarged_is_judged_when_it_fills(size, found):
    trace = promised(state(GROSS)).order("a", 5, order_id="O-1").change("/market/X", 11)
    trace.report("r", None, size, "replaced", order_id="O-2", replaces="O-1")
    assert faults(trace.booked("x", "a", size)) == found


@pytest.mark.parametrize(
    ("limit", "held", "ordered"),
    [("*", "AAPL", "aapl"), ("AAPL", "AAPL", "AAPL "), ("*", "BTCUSD", "BTC~1USD")],
)
def test_a_held_symbol_in_another_spelling_is_no_new_position(limit, held, ordered):
    start = state({"path": f"/portfolio/{limit}", "max": 100}) | {"portfolio": {held: 60}}
    trace = promised(start).order("a", {f"/portfolio/{ordered}": 50})
    assert faults(trace) == ["a order_unjudged?"]
    assert f"the state has /portfolio/{held}, so" in message(trace, "order_unjudged")
