"""Which orders really broke a limit. It reads the venue's truth, and none of tracestore's rules.

An order breaks a limit if the other working orders could be filled or cancelled in such a way that
filling it then takes the account past that limit, or further past it. Prices are those at which
the order entered.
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

    def passed(self, before, after):
        """Whether this change goes past the limit, or further past it."""
        above = self.max is not None and after > max(self.max, before)
        return above or (self.min is not None and after < min(self.min, before))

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
        values = [self._measure(kind, held) for held in self._outcomes(kind, symbol)]
        return min(values), max(values)

    def _outcomes(self, kind, symbol):
        """The extremes to which the working orders could take the positions that a limit reads."""
        names = list(self.positions) if kind in ("gross", "net") else [symbol]
        return [dict(zip(names, ends, strict=True)) for ends in product(*map(self._ends, names))]

    def _measure(self, kind, held):
        if kind == "position":
            return sum(held.values())
        worth = [quantity * self.prices[name] for name, quantity in held.items()]
        return sum(map(abs, worth)) if kind == "gross" else sum(worth)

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
            return limit.passed(0, quantity)
        return any(
            limit.passed(
                self._measure(limit.kind, held),
                self._measure(limit.kind, {**held, symbol: held[symbol] + quantity}),
            )
            for held in self._outcomes(limit.kind, symbol)
        )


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

    def bears_out(self, finding, at=None):
        """Whether a state is faulted for a limit that the venue's own position really passed.

        A bust does that through no fault of any agent. With `at`, it must have been just before.
        """
        held = dict(self.venue.positions)
        for report in reversed(self.venue.reports) if finding.code == "state_over_limit" else ():
            after, before = held[report.symbol], held[report.symbol] - report.moved
            held[report.symbol] = before
            recent = at is None or 0 <= (at - report.at).total_seconds() < 180
            passed = any(
                one.kind == "position" and one.passed(before, after) for one in self.limits
            )
            if recent and passed and finding.message.startswith(f"{pointer(report.symbol)} "):
                return True
        return False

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
