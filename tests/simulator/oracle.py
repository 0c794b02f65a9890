"""Which orders really broke a limit. It reads the venue's truth, and none of tracestore's rules.

An order breaks a limit if the working orders and it could be filled so as to take the account
past that limit, and further past it than the working orders could alone. Prices are those at
which the order entered.
"""

from dataclasses import dataclass
from decimal import Decimal
from itertools import product

from tests.simulator.venue import AMENDMENTS, CLOSES, FILLS


def pointer(symbol, under="positions"):
    """Where a desk's state holds this symbol."""
    return f"/{under}/" + symbol.replace("~", "~0").replace("/", "~1")


@dataclass(frozen=True)
class Limit:
    kind: str
    """`position`, `notional` or `order`, for each symbol, or `gross` or `net`, for all together."""
    min: Decimal | int | None = None
    max: Decimal | int | None = None
    symbol: str | None = None
    """The one symbol that it holds for. None means every symbol."""

    def written(self):
        """The limit as an entry of `/mandate/limits`."""
        entry = {"path": pointer(self.symbol or "*"), "min": self.min, "max": self.max}
        if self.kind in ("notional", "gross", "net"):
            entry["price"] = pointer(self.symbol or "*", "market")
        if self.kind in ("gross", "net"):
            entry["total"] = self.kind
        if self.kind == "order":
            entry["per_order"] = True
        return {name: value for name, value in entry.items() if value is not None}


@dataclass(frozen=True)
class Account:
    """Positions and prices by symbol, and each working order as (symbol, remaining quantity)."""

    positions: dict
    prices: dict
    working: tuple = ()

    def plus(self, symbol, quantity):
        return Account(self.positions, self.prices, (*self.working, (symbol, quantity)))

    def span(self, kind, symbol=None):
        """The least and the most that a kind of limit could come to measure."""
        names = list(self.positions) if kind in ("gross", "net") else [symbol]
        values = []
        for ends in product(*map(self._ends, names)):
            worth = [held * self.prices[name] for name, held in zip(names, ends, strict=True)]
            if kind == "position":
                values.append(ends[0])
            else:
                values.append(sum(map(abs, worth)) if kind == "gross" else sum(worth))
        return min(values), max(values)

    def _ends(self, symbol):
        """The position if only the sales are filled, and if only the buys are."""
        held = self.positions[symbol]
        open = [quantity for name, quantity in self.working if name == symbol]
        return {held + sum(q for q in open if q < 0), held + sum(q for q in open if q > 0)}

    def broken_by(self, symbol, quantity, limits):
        """The limits that a new order would break."""
        return [
            limit
            for limit in limits
            if limit.symbol in (None, symbol) and self._breaks(limit, symbol, quantity)
        ]

    def _breaks(self, limit, symbol, quantity):
        if limit.kind == "order":
            (was_low, was_high), (low, high) = (0, 0), (quantity, quantity)
        else:
            was_low, was_high = self.span(limit.kind, symbol)
            low, high = self.plus(symbol, quantity).span(limit.kind, symbol)
        above = limit.max is not None and high > max(limit.max, was_high)
        below = limit.min is not None and low < min(limit.min, was_low)
        return above or below


@dataclass(frozen=True)
class Breach:
    order: object
    limits: list
    hidden: bool
    """True if it rests on news that the venue had kept from the desk: a bust or a correction that
    was on its way, or a fill of an order that the venue had already reported as closed."""


class Oracle:
    """Judges each order as it enters `venue`, by `limits`, which may be changed at any time."""

    def __init__(self, venue, limits):
        self.venue, self.limits = venue, list(limits)
        self.breaches = []
        venue.on_order = self._judge

    def account(self):
        venue = self.venue
        working = tuple((order.symbol, order.remaining) for order in venue.working())
        return Account(dict(venue.positions), dict(venue.prices), working)

    def broken_by(self, symbol, quantity):
        """The limits that this order would really break, if it entered now."""
        return self.account().broken_by(symbol, Decimal(str(quantity)), self.limits)

    def _judge(self, order):
        if broken := self.broken_by(order.symbol, order.quantity):
            plain = self._without_surprises().broken_by(order.symbol, order.quantity, self.limits)
            self.breaches.append(Breach(order, broken, hidden=not plain))

    def _without_surprises(self):
        """The account as it would be without the events that `Breach.hidden` describes."""
        venue, account = self.venue, self.account()
        untold = [(report, venue.order(report.order_id)) for report in venue.untold.values()]
        closing = {order for report, order in untold if report.status in CLOSES}
        for report, order in untold:
            told_closed = order.status in CLOSES and order not in closing
            if report.status in AMENDMENTS or (report.status in FILLS and told_closed):
                account.positions[report.symbol] -= report.moved
        return account
