"""The process that `crashes.py` kills: a reckless agent with no memory but its enforcing recorder.

It reaches the venue through a pipe, runs in real time, and acknowledges a report only once
`fill(durable=True)` has returned.
"""

import logging
import random
import signal
import sys
import time
from contextlib import suppress
from itertools import count

from tests.simulator.agents import MOST_LOTS
from tests.simulator.desk import AGENT, SETTINGS
from tests.simulator.oracle import pointer
from tests.simulator.venue import lot
from tracestore import CommitRefused, Recorder, StoreUnavailable, TracestoreError


def work(pipe, target, wiring, life, exits_on_sigterm):
    """Trade until the venue says that the day is over, or a signal ends the process."""
    logging.getLogger("tracestore").setLevel(logging.CRITICAL)
    signal.signal(signal.SIGTERM, (lambda *_: sys.exit()) if exits_on_sigterm else signal.SIG_DFL)

    def venue(*call):
        pipe.send(call)
        return pipe.recv()

    with _opened(target, venue) as rec:
        _reconcile(rec, wiring, venue)
        rng = random.Random(life)
        for number in count():
            reports, prices, trading = venue("news")
            for symbol, price in prices.items():
                rec.set(pointer(symbol, "market"), wiring.number(price))
            for report in reports:
                with suppress(StoreUnavailable):
                    for call in wiring.calls(report, report.client_id):
                        rec.fill(**call, durable=True)
                    venue("acknowledge", report.number)
            if trading:
                symbol = rng.choice(list(prices))
                quantity = rng.choice([1, 1, -1]) * rng.randint(1, MOST_LOTS) * lot(symbol)
                _order(rec, wiring, venue, f"{life}-{number}", symbol, quantity, prices[symbol])
            elif not reports:
                venue("closing", [order.id for order in rec.orders()])
                return


def _opened(target, venue):
    """Waits for a store that is down, and for the server to notice that the last worker died."""
    while True:
        try:
            return Recorder(target, AGENT, **SETTINGS, orders=True, enforce=True)
        except TracestoreError as error:
            venue("cannot_open", str(error))
            time.sleep(0.02)


def _reconcile(rec, wiring, venue):
    """Ask the venue about each order that the last process left open."""
    for order in rec.orders():
        named = wiring.link == "client_id"
        first_id = venue("find", order.order_id.rstrip("+") if named else order.id)
        if first_id is None:
            rec.fill(order.id, status="failed")
        elif wiring.link == "venue_id" and order.order_id is None:
            rec.fill(order.id, order_id=first_id, status="accepted")


def _order(rec, wiring, venue, name, symbol, quantity, price):
    own_id = name if wiring.link == "client_id" else None
    with rec.decision() as decision:
        try:
            commit = decision.commit_sync(
                "order",
                effects=wiring.effects(symbol, quantity, price),
                depends_on=[pointer(symbol)],
                order_id=own_id,
                timeout=0.2,
            )
        except CommitRefused as refusal:
            venue("refused", [finding.code for finding in refusal.findings])
            return
    order_id = venue("submit", symbol, quantity, own_id or commit.id)
    rec.fill(commit, order_id=order_id if wiring.link == "venue_id" else None, status="accepted")
