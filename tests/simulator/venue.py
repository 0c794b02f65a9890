"""A trading venue for one account. It holds the truth, and tells it late, twice or out of turn.

It knows nothing of tracestore. Quantities are signed, so a sale is negative.
"""

import random
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal

PRICES = {
    "ACME": Decimal("52.00"),
    "BOLT": Decimal("18.40"),
    "CRUX": Decimal("131.25"),
    "BTC/USD": Decimal("640.00"),
}
CENT = Decimal("0.01")
FEE_RATE = Decimal("0.001")
FILLS = ("partially_filled", "filled")
AMENDMENTS = ("trade_bust", "trade_correct")
CLOSES = ("filled", "canceled", "expired", "rejected")


def lot(symbol):
    """The smallest quantity that trades."""
    return Decimal("0.1") if "/" in symbol else Decimal(1)


@dataclass(frozen=True)
class Habits:
    """What a venue does unasked. By default it does nothing, and its reports do not lag."""

    pace: float | None = None
    """The mean seconds between two fills of an order."""
    ticks: float | None = None
    """The mean seconds between two price moves."""
    lag: float = 0
    """The most seconds for which a report is on its way. One order's reports keep their order."""
    overtakes: float = 0
    """The chance that the report which closes an order does not wait for its earlier fills."""
    repeats: float = 0
    rejects: float = 0
    busts: float = 0
    """The chance that a fill is later busted, or corrected to a smaller quantity."""
    ids_by_symbol: bool = False
    """Whether each symbol counts its fills from 1, so that two symbols share an id."""


@dataclass(eq=False)
class Order:
    id: str
    """It changes when the order is replaced."""
    client_id: str | None
    symbol: str
    quantity: Decimal
    status: str = "new"
    revision: int = 0
    fills: list = field(default_factory=list)

    @property
    def remaining(self):
        if self.status in CLOSES:
            return Decimal(0)
        return self.quantity - sum(fill.quantity for fill in self.fills)


@dataclass(eq=False)
class Fill:
    id: str
    order: Order
    quantity: Decimal
    """What stands, after any bust or correction."""
    price: Decimal
    fee: Decimal


@dataclass(frozen=True)
class Report:
    """One message of the venue's stream. A repeat is the same message, with the same `number`."""

    number: int
    status: str
    """`new`, `pending_cancel`, `replaced`, or one of FILLS, AMENDMENTS and CLOSES."""
    at: datetime
    order_id: str
    client_id: str | None
    revision: int
    """How often the order has been replaced."""
    symbol: str
    fills: int
    """How many fills the order has had."""
    replaces: str | None = None
    fill_id: str | None = None
    quantity: Decimal | None = None
    """That of the fill. After a bust or a correction, it is what stands."""
    price: Decimal | None = None
    fee: Decimal | None = None
    moved: Decimal = Decimal(0)
    """What this event added to the position."""


class Venue:
    """Reports and unasked events come only while `timeline.advance` runs. It takes no lock."""

    def __init__(self, timeline, seed=0, habits=None, *, prices=PRICES, positions=None):
        self.timeline, self.habits = timeline, habits or Habits()
        self.prices = {symbol: Decimal(str(price)) for symbol, price in prices.items()}
        self.positions = {s: Decimal(str((positions or {}).get(s, 0))) for s in self.prices}
        self.cash, self.fees = Decimal(1_000_000), Decimal(0)
        self.orders, self.reports = [], []
        self.untold = {}
        """The reports that no listener has had yet, by number."""
        self.on_order = self.on_tick = None
        """`on_order(order)` is called before an order enters, and `on_tick(symbol, price)`
        as a price moves."""
        self._rng, self._listener, self._waiting = random.Random(f"venue {seed}"), None, []
        self._by_id, self._working, self._last_due, self._fill_counts = {}, [], {}, Counter()
        self._told, self._renamed = [], {}
        if self.habits.ticks:
            timeline.start(self._ticking())

    def connect(self, listener, again=0):
        """Send `listener` the last `again` reports once more, then those that waited, then all."""
        self._listener, waiting, self._waiting = listener, self._waiting, []
        for report in self._told[max(0, len(self._told) - again) :] + waiting:
            self._deliver(report)

    def disconnect(self):
        self._listener = None

    def submit(self, symbol, quantity, client_id=None, *, resting=False):
        """Enter an order. One that is `resting` is filled only by a call to `fill`."""
        order = Order(f"O-{len(self._by_id) + 1}", client_id, symbol, Decimal(str(quantity)))
        if self.on_order:
            self.on_order(order)
        self.orders.append(order)
        self._working.append(order)
        self._by_id[order.id] = order
        if not resting and self._chance(self.habits.rejects):
            self.close(order, "rejected")
            return order
        self._report(order, "new")
        if self.habits.pace and not resting:
            self.timeline.start(self._filling(order))
        return order

    def order(self, id):
        """The order that has or had this id."""
        return self._by_id[id]

    def find(self, client_id):
        """The last order with this client's id, or None if none arrived."""
        return next((o for o in reversed(self.orders) if o.client_id == client_id), None)

    def working(self):
        """The orders that can still be filled."""
        self._working = [order for order in self._working if order.remaining]
        return list(self._working)

    def cancel(self, order, takes=0):
        """Ask to cancel. The order can still be filled for `takes` seconds."""
        if order.remaining:
            self._report(order, "pending_cancel")
            self.timeline.after(takes, self.close, order, "canceled")

    def close(self, order, status):
        if order.remaining:
            order.status = status
            self._report(order, status)

    def replace(self, order):
        """Hand what remains of an order to a new id."""
        if order.remaining:
            old, order.id = order.id, f"O-{len(self._by_id) + 1}"
            order.revision += 1
            self._by_id[order.id] = order
            self._report(order, "replaced", replaces=old)

    def fill(self, order, quantity=None):
        """Fill `quantity` of an order, or all that remains, near the current price."""
        quantity = order.remaining if quantity is None else Decimal(str(quantity))
        assert order.remaining and 0 < quantity / order.remaining <= 1, (order, quantity)
        series = order.symbol if self.habits.ids_by_symbol else ""
        self._fill_counts[series] += 1
        price = self.prices[order.symbol] + self._rng.randint(-3, 3) * CENT
        fee = max(CENT, (abs(quantity) * price * FEE_RATE).quantize(CENT))
        fill = Fill(f"F-{self._fill_counts[series]}", order, quantity, price, fee)
        order.fills.append(fill)
        order.status = "partially_filled" if order.remaining else "filled"
        self._book(fill, order.status, quantity, fee)
        return fill

    def bust(self, fill):
        """Undo a fill and its fee. An order that is still working gets that quantity back."""
        moved, refund, fill.quantity, fill.fee = -fill.quantity, -fill.fee, Decimal(0), Decimal(0)
        self._book(fill, "trade_bust", moved, refund)

    def correct(self, fill, quantity):
        quantity = Decimal(str(quantity))
        moved, fill.quantity = quantity - fill.quantity, quantity
        self._book(fill, "trade_correct", moved, 0)

    def tick(self, symbol, price):
        self.prices[symbol] = Decimal(str(price))
        if self.on_tick:
            self.on_tick(symbol, self.prices[symbol])

    def _book(self, fill, status, moved, fee):
        self.positions[fill.order.symbol] += moved
        self.cash -= moved * fill.price + fee
        self.fees += fee
        amounts = {"quantity": fill.quantity, "price": fill.price, "fee": fill.fee, "moved": moved}
        self._report(fill.order, status, fill_id=fill.id, **amounts)

    def _report(self, order, status, **more):
        names = order.id, order.client_id, order.revision, order.symbol
        number, timeline, lag = len(self.reports), self.timeline, self.habits.lag
        report = Report(number, status, timeline.time(), *names, len(order.fills), **more)
        self.reports.append(report)
        self.untold[number] = report
        due, last = timeline.now + lag * self._rng.random() ** 3, self._last_due.get(order, 0)
        if not (status in CLOSES and self._chance(self.habits.overtakes)):
            due = max(due, last)
        due = max(due, self._renamed.get(order, 0))
        if status == "replaced":
            self._renamed[order] = due
        self._last_due[order] = max(due, last)
        timeline.at(due, self._deliver, report)
        if self._chance(self.habits.repeats):
            timeline.at(due + 3 * lag * self._rng.random(), self._deliver, report)

    def _deliver(self, report):
        if self._listener is None:
            self._waiting.append(report)
            return
        if self.untold.pop(report.number, None):
            self._told.append(report)
        self._listener(report)

    def _chance(self, chance):
        return self._rng.random() < chance

    def _filling(self, order):
        rng, unit = self._rng, lot(order.symbol).copy_sign(order.quantity)
        if self._chance(0.7):
            yield rng.expovariate(1 / self.habits.pace)
        while order.remaining:
            if self._chance(0.05):
                self.close(order, "expired")
                return
            part = unit * rng.randint(1, max(1, int(order.remaining / unit)))
            fill = self.fill(order, part if self._chance(0.55) else None)
            if self._chance(self.habits.busts):
                self.timeline.after(rng.uniform(0, 30), self._amend, fill, unit)
            yield rng.expovariate(1 / self.habits.pace)

    def _amend(self, fill, unit):
        lots = self._rng.randrange(max(1, int(fill.quantity / unit)))
        if lots and self._chance(0.5):
            self.correct(fill, lots * unit)
        else:
            self.bust(fill)

    def _ticking(self):
        while True:
            yield self._rng.expovariate(1 / (self.habits.ticks or 60))
            if self.habits.ticks:
                symbol = self._rng.choice(list(self.prices))
                step = 1 + Decimal(self._rng.randint(-100, 100)) / 10_000
                self.tick(symbol, (self.prices[symbol] * step).quantize(CENT))
