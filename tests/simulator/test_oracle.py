"""The oracle's verdicts, on worked examples and against trying every way to fill the orders."""

import random
from itertools import product

import pytest

from tests.simulator.oracle import Account, Limit, Oracle
from tests.simulator.timeline import Timeline
from tests.simulator.venue import Habits, Venue

PRICES = {"A": 10, "B": 100}


@pytest.mark.parametrize(
    ("limit", "working", "order", "breaks"),
    [
        (Limit("position", max=18), [], ("A", 8), False),
        (Limit("position", max=18), [("A", 5)], ("A", 5), True),
        (Limit("position", max=18), [("A", 5), ("A", -5)], ("A", 5), True),
        (Limit("position", max=18), [("B", 5)], ("A", 5), False),
        (Limit("position", max=8), [], ("A", -1), False),
        (Limit("position", max=8, symbol="B"), [], ("A", 1), False),
        (Limit("position", min=-3), [], ("B", -2), True),
        (Limit("notional", max=150), [], ("A", 5), False),
        (Limit("notional", max=150), [], ("A", 6), True),
        (Limit("gross", max=350), [], ("B", -1), True),
        (Limit("gross", max=350), [("B", 2)], ("A", 6), True),
        (Limit("gross", max=200), [], ("A", -20), False),
        (Limit("gross", max=200), [], ("A", -21), True),
        (Limit("gross", max=200), [("A", 20)], ("A", -21), True),
        (Limit("gross", max=350), [("A", 20)], ("A", -21), False),
        (Limit("net", max=0), [], ("A", 10), False),
        (Limit("net", max=0), [("B", 1)], ("A", 1), True),
        (Limit("order", min=-5, max=5), [("A", 5)], ("A", 5), False),
        (Limit("order", min=-5, max=5), [], ("A", -6), True),
    ],
)
def test_worked_examples(limit, working, order, breaks):
    account = Account({"A": 10, "B": -2}, PRICES, tuple(working))
    assert bool(account.broken_by(*order, [limit])) == breaks


def test_a_total_is_at_its_worst_over_every_way_to_fill_the_orders():
    rng = random.Random(0)
    for _ in range(100):
        held = {name: rng.randint(-5, 5) for name in PRICES}
        working = tuple((rng.choice("AB"), rng.choice([-3, -2, 1, 3])) for _ in range(3))
        gross, net = [], []
        for parts in product(*(range(min(q, 0), max(q, 0) + 1) for _, q in working)):
            ends = dict(held)
            for (name, _), part in zip(working, parts, strict=True):
                ends[name] += part
            gross.append(sum(abs(ends[name]) * PRICES[name] for name in ends))
            net.append(sum(ends[name] * PRICES[name] for name in ends))
        account = Account(held, PRICES, working)
        assert account.span("gross")[1] == max(gross)
        assert account.span("net") == (min(net), max(net))


def watched(**habits):
    venue = Venue(Timeline(), habits=Habits(**habits), positions={"ACME": 10})
    venue.connect(lambda report: None)
    return venue, Oracle(venue, [Limit("position", max=18)])


def test_a_fill_that_is_on_its_way_hides_no_breach():
    venue, oracle = watched()
    venue.fill(venue.submit("ACME", 5))
    second = venue.submit("ACME", 5)
    assert [(breach.order, breach.hidden) for breach in oracle.breaches] == [(second, False)]


@pytest.mark.parametrize("told", [False, True])
def test_a_bust_hides_a_breach_until_it_is_told(told):
    venue, oracle = watched()
    sale = venue.fill(venue.submit("ACME", -5))
    venue.timeline.advance()
    venue.bust(sale)
    if told:
        venue.timeline.advance()
    venue.submit("ACME", 13)
    assert [breach.hidden for breach in oracle.breaches] == [not told]


def test_a_close_that_overtakes_a_fill_hides_a_breach():
    venue, oracle = watched(lag=100)
    order = venue.submit("ACME", 8)
    venue.fill(order, 5)
    venue.habits = Habits(overtakes=1)
    venue.close(order, "canceled")
    venue.timeline.advance()
    venue.submit("ACME", 8)
    assert [breach.hidden for breach in oracle.breaches] == [True]
