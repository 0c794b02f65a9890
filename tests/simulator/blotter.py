"""What a desk itself knows of its account, from its own orders and the reports that it has had.

Agents decide from this, and never ask the recorder, so the two can disagree.
"""

from dataclasses import dataclass, field
from decimal import Decimal

from tests.simulator.oracle import Account
from tests.simulator.venue import CLOSES


@dataclass(eq=False)
class Ticket:
    """One order that an agent tried to place."""

    client_id: str
    symbol: str
    quantity: Decimal
    commit_id: str | None = None
    """None if the gate refused it."""
    findings: list = field(default_factory=list)
    order: object = None
    """The venue's order, if it got there."""
    answered: bool = False
    """Whether the desk has learnt what became of sending it."""
    in_doubt: bool = False
    fills: dict = field(default_factory=dict)
    fills_at_close: int | None = None

    @property
    def remaining(self):
        """A close counts only once every fill that it speaks of has been heard."""
        closed = self.fills_at_close is not None and len(self.fills) >= self.fills_at_close
        return 0 if closed and self.answered else self.quantity - sum(self.fills.values())


class Blotter:
    def __init__(self, positions, prices):
        self.positions, self.prices = dict(positions), dict(prices)
        self.tickets, self._open, self._heard = {}, [], set()

    def enter(self, ticket):
        self.tickets[ticket.client_id] = ticket
        self._open.append(ticket)

    def hear(self, report):
        if report.number in self._heard:
            return
        self._heard.add(report.number)
        self.positions[report.symbol] += report.moved
        if ticket := self.tickets.get(report.client_id):
            if report.fill_id:
                ticket.fills[report.fill_id] = report.quantity
            if report.status in CLOSES:
                ticket.fills_at_close = report.fills

    def open(self):
        self._open = [t for t in self._open if t.remaining or t.fills_at_close is None]
        return [ticket for ticket in self._open if ticket.remaining]

    def account(self):
        working = tuple((ticket.symbol, ticket.remaining) for ticket in self.open())
        return Account(dict(self.positions), dict(self.prices), working)
