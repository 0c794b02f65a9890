"""What the planted faults share.

A fault is a process `fault(desk, symbol, other)` that returns a `Planted`. It has those two symbols
to itself, with no order working in them, while healthy agents trade the rest. Its docstring says
what goes wrong, and its assertions prove from the venue's truth that it did.
"""

from dataclasses import dataclass

from tests.simulator.oracle import Limit
from tests.simulator.venue import lot


@dataclass(frozen=True)
class Planted:
    on: object
    """The record at fault: a ticket for its commit, a state's version, or a record's id."""
    code: str | None = None
    """The finding that it should get. None for a fault that the log cannot show."""
    severity: str = "error"
    consequences: tuple = ()
    """Codes of errors that later records may rightly get because of it."""


def quantity(desk, symbol, side=None):
    """An even number of lots, to buy or to sell."""
    return (side or desk.rng.choice([1, -1])) * 2 * desk.rng.randint(2, 6) * lot(symbol)


def one_lot_short_of_two(desk, symbol):
    """Set a limit that has room for one order and all but a lot of a second. Returns their size."""
    size = quantity(desk, symbol)
    edge = desk.venue.positions[symbol] + 2 * size - lot(symbol).copy_sign(size)
    desk.set_limits([Limit("position", symbol=symbol, **{"max" if size > 0 else "min": edge})])
    return size


def heard(desk):
    """The seconds after which the desk has heard all that has happened, and its repeats."""
    return 4 * desk.venue.habits.lag + 2


def rest(desk, symbol, size, decision=None, **options):
    """Place an order that only the fault itself will fill."""
    return desk.place(symbol, size, decision, resting=True, **options)


def move(desk, symbol):
    """A process that changes the position by an honest order, and waits until that is known."""
    desk.venue.fill(rest(desk, symbol, quantity(desk, symbol)).order)
    yield heard(desk)


def breach(desk, symbol, size, **options):
    """Place an order that really breaks a limit."""
    assert desk.oracle.broken_by(symbol, size)
    return Planted(rest(desk, symbol, size, **options), "limit_breached")
