"""The venue keeps true books, and its stream misbehaves in each way that it promises."""

import random
import subprocess
import sys
from collections import Counter
from decimal import Decimal

from tests.simulator.timeline import Timeline
from tests.simulator.venue import CLOSES, FILLS, PRICES, Habits, Venue, lot
from tests.support import ROOT

BUSY = Habits(pace=3, ticks=2, lag=8, overtakes=0.3, repeats=0.1, rejects=0.05, busts=0.1)


def traded(seed, habits=BUSY):
    """A venue after 300 random orders, and the reports in the order in which they came."""
    timeline, rng, heard = Timeline(), random.Random(seed), []
    venue = Venue(timeline, seed, habits)
    venue.connect(heard.append)
    for _ in range(300):
        symbol = rng.choice(list(PRICES))
        order = venue.submit(symbol, rng.choice([-1, 1]) * rng.randint(1, 30) * lot(symbol))
        timeline.advance(rng.random())
        if rng.random() < 0.2:
            venue.cancel(order, takes=2)
        elif rng.random() < 0.2:
            venue.replace(order)
    timeline.advance(300)
    return venue, heard


def test_the_reports_add_up_to_the_account():
    venue, heard = traded(1)
    standing = {
        report.fill_id: report for report in sorted(heard, key=lambda r: r.number) if report.fill_id
    }.values()
    for symbol, held in venue.positions.items():
        assert held == sum(report.quantity for report in standing if report.symbol == symbol)
    assert venue.cash == 1_000_000 - sum(r.quantity * r.price + r.fee for r in standing)
    assert not venue.working() and not venue.untold
    for order in venue.orders:
        assert 0 <= sum(fill.quantity for fill in order.fills) / order.quantity <= 1


def test_a_seed_fixes_the_run():
    assert traded(1)[1] == traded(1)[1] != traded(2)[1]


def overtaken(venue, heard):
    """How many fills were first heard of after their order's close."""
    closed, late = set(), 0
    for report in dict.fromkeys(heard):
        order = venue.order(report.order_id)
        late += report.status in FILLS and order in closed
        if report.status in CLOSES:
            closed.add(order)
    return late


def test_the_stream_has_every_kind_of_trouble():
    venue, heard = traded(1)
    assert len(Counter(report.status for report in heard)) == 10
    assert len(heard) > len(set(heard)) == len(venue.reports)
    assert overtaken(venue, heard) > 0
    assert overtaken(*traded(1, Habits(pace=3, lag=8, repeats=0.1))) == 0
    assert venue.prices != PRICES


def test_an_order_can_be_filled_while_its_cancel_is_on_the_way():
    timeline, heard = Timeline(), []
    venue = Venue(timeline, positions={"ACME": 60})
    venue.connect(heard.append)
    order = venue.submit("ACME", -10)
    venue.cancel(order, takes=2)
    timeline.advance(1)
    venue.fill(order, -4)
    timeline.advance(1)
    assert [r.status for r in heard] == ["new", "pending_cancel", "partially_filled", "canceled"]
    assert (venue.positions["ACME"], order.remaining) == (56, 0)


def test_a_bust_reopens_only_an_order_that_still_works():
    venue = Venue(Timeline())
    working, done = venue.submit("BTC/USD", 0.5), venue.submit("ACME", 5)
    venue.bust(venue.fill(working, 0.2))
    venue.bust(venue.fill(done))
    assert (working.remaining, done.remaining) == (Decimal("0.5"), 0)
    assert (set(venue.positions.values()), venue.cash, venue.fees) == ({0}, 1_000_000, 0)


def test_reports_wait_for_a_listener_and_some_come_again():
    timeline, first, second = Timeline(), [], []
    venue = Venue(timeline)
    venue.connect(first.append)
    order = venue.submit("ACME", 5)
    venue.fill(order, 2)
    timeline.advance()
    venue.disconnect()
    venue.fill(order)
    timeline.advance(60)
    assert list(venue.untold) == [2]
    venue.connect(second.append, again=1)
    assert [[r.number for r in heard] for heard in (first, second)] == [[0, 1], [1, 2]]


def test_the_venue_and_the_oracle_import_nothing_of_tracestore():
    code = "import sys, tests.simulator.oracle, tests.simulator.timeline; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert "tests.simulator.venue" in loaded
    assert not {"tracestore", "replay"} & {name.partition(".")[0] for name in loaded}
