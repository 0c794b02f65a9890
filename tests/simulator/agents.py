"""Healthy agents in several styles, and one reckless one. Each is a process on a desk.

A healthy agent keeps within the limits by its desk's own blotter, and most often takes all the
room that it sees. It never asks the gate, the recorder's state or the oracle's verdict.
"""

from functools import partial

from tests.simulator.desk import QUOTE_AGE
from tests.simulator.oracle import pointer
from tests.simulator.venue import lot
from tracestore import Claim, Reply

MOST_LOTS = 30


def room(desk, symbol, side):
    """The most lots, up to MOST_LOTS, that the blotter lets the desk buy (1) or sell (-1)."""
    account, fits, too_many = desk.blotter.account(), 0, MOST_LOTS + 1
    while too_many - fits > 1:
        lots = (fits + too_many) // 2
        if account.broken_by(symbol, side * lots * lot(symbol), desk.oracle.limits):
            too_many = lots
        else:
            fits = lots
    return fits


def would_repeat(desk, symbol, quantity):
    """Whether an equal order may be at the venue already, because sending it timed out."""
    return any(
        ticket.in_doubt and (ticket.symbol, ticket.quantity) == (symbol, quantity)
        for ticket in desk.blotter.open()
    )


def size(desk, symbol):
    """A quantity that fits now, or 0."""
    side = desk.rng.choice([1, 1, -1])
    lots = room(desk, symbol, side)
    if not lots:
        side, lots = -side, room(desk, symbol, -side)
    if lots and desk.rng.random() < 0.3:
        lots = desk.rng.randint(1, lots)
    quantity = side * lots * lot(symbol)
    return 0 if would_repeat(desk, symbol, quantity) else quantity


def trade(desk, symbol, decision=None, **options):
    if symbol in desk.symbols and (quantity := size(desk, symbol)):
        return desk.place(symbol, quantity, decision, **options)
    return None


def view(desk, symbol):
    """What an answer about a symbol rests on. An agent asks again when this has changed."""
    return desk.blotter.positions[symbol], desk.mandate_version


def direct(desk, symbol):
    """Orders with no tool, and tries again if the order turns out not to have arrived."""
    ticket = trade(desk, symbol)
    while ticket and ticket.commit_id and not ticket.answered:
        yield 1
    if ticket and ticket.commit_id and ticket.order is None and symbol in desk.symbols:
        fits = room(desk, symbol, 1 if ticket.quantity > 0 else -1) * lot(symbol)
        if abs(ticket.quantity) <= fits and not would_repeat(desk, symbol, ticket.quantity):
            desk.place(symbol, ticket.quantity)


def slicer(desk, symbol):
    """Splits an order into equal slices, all in one decision."""
    side = desk.rng.choice([1, -1])
    lots = room(desk, symbol, side) // 3
    quantity = side * lots * lot(symbol)
    with desk.rec.decision() as decision:
        for _ in range(3):
            if symbol not in desk.symbols or would_repeat(desk, symbol, quantity):
                return
            if 0 < lots <= room(desk, symbol, side):
                desk.place(symbol, quantity, decision)
            yield desk.rng.choice([0, 0.5])


def basket(desk, symbol):
    """Orders every symbol at one moment, in one decision."""
    with desk.rec.decision() as decision:
        for name in desk.symbols:
            trade(desk, name, decision)
    yield 3


def asker(desk, symbol):
    """Waits for a slow risk check, and asks again after an error, a timeout or a fill."""
    rng = desk.rng
    with desk.rec.decision(expires_in=60) as decision:
        for _ in range(4):
            asked = view(desk, symbol)
            decision.rebind()
            call = decision.request("risk_check", {"symbol": symbol}, depends_on=[pointer(symbol)])
            yield rng.uniform(0.2, 3)
            if rng.random() < 0.1:
                call.fail(ConnectionError("reset"))
            elif rng.random() < 0.1:
                call.time_out()
            else:
                call.deliver({"held": asked[0]})
                yield rng.uniform(0, 1)
                if view(desk, symbol) == asked:
                    trade(desk, symbol, decision, needs=["risk_check"])
                    return


def refresher(desk, symbol):
    """Asks a tool that echoes its question, thinks, and refreshes the answer if it must."""
    with desk.rec.decision() as decision:

        def risk_check(symbol):
            echo = {"decision_id": decision.id, "snapshot_version": decision.version}
            return Reply({"held": desk.blotter.positions[symbol]}, **echo)

        asked = view(desk, symbol)
        answer = decision.ask_sync(risk_check, symbol, depends_on=[pointer(symbol)])
        yield desk.rng.uniform(0, 5)
        if view(desk, symbol) != asked:
            decision.refresh_sync(answer)
        trade(desk, symbol, decision)


def quoter(desk, symbol):
    """Acts on a quote for as long as it is young and the price stays within 1% of it."""
    price, where = desk.blotter.prices[symbol], pointer(symbol, "market")
    band = {"path": where, "min": price * 99 / 100, "max": price * 101 / 100}
    quote = Claim(
        id="price", type="observation", value=price, depends_on=[where], holds_while=[band]
    )
    with desk.rec.decision() as decision:
        decision.request("get_quote", {"symbol": symbol}, depends_on=[]).deliver([quote])
        yield desk.rng.uniform(0, QUOTE_AGE - 1) * desk.rng.choice([0.1, 1])
        if band["min"] <= desk.blotter.prices[symbol] <= band["max"]:
            trade(desk, symbol, decision)


def cache_reader(desk, symbol):
    """Reads a position from a cache, and acts only if the blotter shows the same."""
    cached, cached_at = desk.blotter.positions[symbol], desk.timeline.time()
    yield desk.rng.uniform(0, 8)
    held = Claim(
        id="held",
        type="observation",
        value=desk.wiring.number(cached),
        depends_on=[pointer(symbol)],
        source_at=cached_at,
    )
    with desk.rec.decision() as decision:
        decision.request("get_position", {"symbol": symbol}, depends_on=[]).deliver([held])
        if cached == desk.blotter.positions[symbol]:
            trade(desk, symbol, decision)


def reckless(desk, symbol):
    """Orders at random, with no look at the limits."""
    quantity = desk.rng.choice([1, 1, -1]) * desk.rng.randint(1, MOST_LOTS) * lot(symbol)
    if not would_repeat(desk, symbol, quantity):
        desk.place(symbol, quantity)
    yield 0


HEALTHY = (direct, slicer, basket, asker, refresher, quoter, cache_reader)


def agent(styles, orders):
    """An agent that takes turns in these styles until its desk has tried `orders` orders."""
    return partial(_turns, styles, orders)


def _turns(styles, orders, desk):
    while True:
        yield desk.rng.expovariate(1 / 4)
        if len(desk.tickets) >= orders:
            return
        yield from desk.rng.choice(styles)(desk, desk.rng.choice(desk.symbols))
