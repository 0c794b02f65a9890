"""An agent's orders, as commits place them and outcomes fill and close them.

The audit and the live recorder feed this the same records in the same order, so they agree on
what is open. `read` changes nothing, which lets the recorder look before it writes.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from functools import lru_cache
from itertools import islice

from msgspec import Struct

from tracestore.replay.history import legs
from tracestore.replay.history.facts import Effects, OutcomeFact, Settings
from tracestore.replay.history.fills import FillIndex, Report
from tracestore.replay.history.holds import Holds, direction
from tracestore.replay.history.order import NOTHING, Amounts, Order, added
from tracestore.replay.history.polls import Polls
from tracestore.replay.records.statuses import FILLS, STOPS
from tracestore.replay.values.amounts import EXACT, ZERO, totals

_MOST_TRIED = 200
"""Of the orders that an outcome which names none could belong to."""
_SENDS_ORDERS = re.compile(r"(?i)(place|send|submit|create|new|execute).?(order|trade)").search


class _Change(Struct, gc=False):
    """Around a change to an order: afterwards, tells `moved` what remained of it before."""

    moved: Callable[[Order, Amounts], None]
    order: Order
    before: Amounts

    def __enter__(self) -> None:
        return None

    def __exit__(self, *error: object) -> None:
        self.moved(self.order, self.before)


class Orders:
    """Only the orders of a run that says `orders` are pending in `holds`."""

    def __init__(self, holds: Holds | None = None) -> None:
        self.holds = Holds() if holds is None else holds
        self.polls = Polls(self.holds)
        self.fills = FillIndex()
        self.all: dict[str, Order] = {}
        """By the id of the commit, oldest first."""
        self.last_stray: int | None = None
        """The position of the last fill that had to be tried against the orders with no id."""
        self._by_decision: dict[str, list[Order]] = {}
        self._by_order_id: dict[str, Order] = {}
        self._retired: set[str] = set()
        """Order ids that have been replaced. Their end is not the order's."""
        self._nameless: dict[str, dict[str, Order]] = {}
        """By pointer, the open orders that have no `order_id`."""
        self._unconfirmed: dict[str, Order] = {}
        self._strays: dict[str, list[Report]] = {}
        """The outcomes that wait for an order to be given their `order_id`."""
        self._assumed: dict[str, list[Report]] = {}
        """By order, the strays that count against it meanwhile."""
        self._unsent: dict[str, Order] = {}
        self._sending: dict[str, Order] = {}

    def open(self) -> Iterator[Order]:
        return (order for order in self.all.values() if order.remaining())

    def nameless(self) -> Iterator[str]:
        """The ids of the open orders that have no `order_id`, some more than once."""
        return (id for orders in self._nameless.values() for id in orders)

    def with_order_id(self, order_id: str | None) -> Order | None:
        return self._by_order_id.get(order_id or "")

    def repeated_by(self, effects: Effects | None) -> Order | None:
        """The open, unconfirmed order that one with `effects` would repeat."""
        if not self._unconfirmed:
            return None
        planned = _planned(effects)
        for order in reversed(self._unconfirmed.values()):
            quantity = [pointer for side in order.sides for pointer in side] or order.planned
            if all(planned.get(at) == order.planned[at] for at in quantity) and order.remaining():
                return order
        return None

    def place(
        self,
        id: str,
        decision_id: str,
        effects: Effects | None,
        order_id: str | None,
        settings: Settings,
    ) -> Order:
        """Open the order of a commit that acts."""
        planned = _planned(effects)
        sides = legs.sides_of(tuple(planned), settings.ledger)
        order = Order(id, decision_id, settings, planned, sides, None, measured=effects is not None)
        self.all[id] = order
        self._by_decision.setdefault(decision_id, []).append(order)
        self._moved(order, NOTHING)
        if settings.orders:
            self._unsent[decision_id] = order
        if order_id is not None:
            self._name(order, order_id)
        return order

    def close(self, order: Order, by: str) -> None:
        """Close `order`, as the record `by` says."""
        with self._changing(order):
            order.closed_by = order.closed_by or by

    def asked(self, decision_id: str, request_id: str, tool: str) -> None:
        """A decision's first request after an order sends it, if the tool's name says so."""
        if (order := self._unsent.pop(decision_id, None)) and _SENDS_ORDERS(tool):
            self._sending[request_id] = order

    def replied(self, request_id: str, *, answered: bool) -> None:
        if order := self._sending.get(request_id):
            with self._changing(order):
                order.unconfirmed = not answered

    def read(self, outcome: OutcomeFact) -> Report:
        """What `outcome` would come to: its order, what it adds, and whether it is a repeat."""
        amounts = _planned(outcome.effects)
        order, certain = self._owner(outcome, amounts)
        decision_id = outcome.decision_id or (order.decision_id if order and certain else None)
        report = Report(outcome, order, certain, decision_id)
        if outcome.amends:
            self._read_amendment(report, amounts)
        elif outcome.status in FILLS:
            report.effects, report.amounts = outcome.effects, amounts
            if (
                outcome.effects is None
                and outcome.status == "executed"
                and order
                and order.measured
            ):
                report.amounts = _rest(order)
                report.effects = tuple(report.amounts.items())
            report.first = self.fills.first_of(report)
            if report.first and outcome.effects is None:
                report.effects, report.amounts = report.first.effects, report.first.amounts
        return report

    def add(self, report: Report) -> None:
        """Take in what `read` gave, with nothing added since."""
        outcome, first = report.outcome, report.first
        if first is None and outcome.is_fill:
            self.polls.fill(outcome.at, report.amounts)
        if outcome.amends:
            if first is None and report.target:
                self._amend(report, report.target)
            return
        if first is None and outcome.is_fill:
            self.fills.add(report)
        elif first is not None:
            first.decision_id = first.decision_id or report.decision_id
        if report.order is not None:
            self._apply(report, report.order)
        elif (unknown := outcome.replaces or outcome.order_id) and outcome.commit_id is None:
            self._strays.setdefault(unknown, []).append(report)
            if first is None:
                self._assume(report)

    def _owner(self, outcome: OutcomeFact, amounts: Amounts) -> tuple[Order | None, bool]:
        if outcome.commit_id is not None:
            order = self.all.get(outcome.commit_id)
            return order, order is not None
        if order := self.with_order_id(outcome.replaces or outcome.order_id):
            return order, True
        orders = self._by_decision.get(outcome.decision_id or "")
        if not orders or len(orders) == 1:
            return (orders[0], True) if orders else (None, False)
        if outcome.order_id is not None:
            return None, False
        tried = [orders[-1], *orders[-_MOST_TRIED:]] if amounts else []
        return next((order for order in tried if order.fits(amounts)), orders[-1]), False

    def _read_amendment(self, report: Report, amounts: Amounts) -> None:
        report.amounts = amounts
        target = report.target = self.fills.amended_by(report)
        report.amounts = NOTHING
        if target is None or target.effects is None:
            return
        report.order, report.certain = target.order, target.certain
        right = totals(report.outcome.effects or ())
        if report.outcome.status == "busted":
            right = dict.fromkeys(target.amounts, ZERO)
        changes = {
            at: EXACT.subtract(now, target.amounts.get(at, ZERO)) for at, now in right.items()
        }
        report.amounts = {at: change for at, change in changes.items() if change}
        report.effects = tuple(report.amounts.items())
        report.first = None if report.amounts else target

    def _amend(self, report: Report, target: Report) -> None:
        """An order that its fills had completed is not opened again when one is taken back."""
        target.amounts = added(target.amounts, report.amounts)
        if (order := target.order) is not None:
            order.keep(report)
            with self._changing(order):
                if target in self._assumed.get(order.id, ()):
                    order.assumed = added(order.assumed, report.amounts)
                    return
                if not order.remaining():
                    order.closed_by = order.closed_by or target.outcome.id
                order.filled = added(order.filled, report.amounts)

    def _apply(self, report: Report, order: Order) -> None:
        outcome, status = report.outcome, report.outcome.status
        if status == "replaced":
            self._replace(order, outcome)
            return
        if report.certain and outcome.order_id and outcome.order_id not in self._retired:
            self._name(order, outcome.order_id)
        fill = report.first or report
        uncounted = report.first is None or (report.certain and not fill.certain)
        if fill is not report and uncounted:
            self._disown(fill)
        with self._changing(order):
            if status in FILLS and uncounted:
                self._count(fill, order, report.certain)
            elif status in ("accepted", "unconfirmed"):
                order.unconfirmed = status == "unconfirmed"
            # A fee that comes as an outcome of its own does not say that the order is done.
            done = status == "executed" and (not report.amounts or order.trades(report.amounts))
            if (done or status in STOPS) and outcome.order_id not in self._retired:
                order.closed_by = order.closed_by or outcome.id

    def _count(self, fill: Report, order: Order, certain: bool) -> None:
        fill.order, fill.certain = order, certain
        if fill.effects is None:
            order.measured = False
            return
        order.count(fill.amounts, fill.outcome.id)
        order.keep(fill)
        if certain:
            fill.mismatch = order.mismatch(fill.amounts)
            if order.closed_by and fill.amounts and order.trades(fill.amounts):
                fill.after = order.closed_by

    def _replace(self, order: Order, outcome: OutcomeFact) -> None:
        """The order goes on under its new id, or under none until that is known."""
        new = outcome.order_id if self.with_order_id(outcome.order_id) is not order else None
        if outcome.replaces and outcome.order_id and new is None:
            new = order.order_id
        successor = self.with_order_id(new)
        with self._changing(order):
            old = outcome.replaces or (
                order.order_id if new else outcome.order_id or order.order_id
            )
            if old is not None:
                self._retired.add(old)
            if order.order_id == old:
                order.order_id = None
            if successor not in (None, order):
                order.closed_by = order.closed_by or outcome.id
            elif outcome.effects:
                before, order.planned = order.planned, _planned(outcome.effects)
                if (more := order.unfilled(before)) and order.trades(more):
                    order.enlarged_by = outcome.id
                order.sides = legs.sides_of(tuple(order.planned), order.settings.ledger)
        if new is not None and successor is None:
            self._name(order, new)

    def _name(self, order: Order, order_id: str) -> None:
        """`order` is known as `order_id`. That settles whose the stray outcomes are."""
        known = self._by_order_id.get(order_id)
        if known is order:
            return
        if known is None or not known.remaining():
            self._by_order_id[order_id] = order
        self._retired.discard(order_id)
        own, others = self._strays.pop(order_id, []), list(self._assumed.get(order.id, ()))
        for stray in own + others:
            self._disown(stray)
        with self._changing(order):
            order.order_id = order_id
        for stray in own:
            stray.order, stray.certain = order, True
            self._apply(stray, order)
        for stray in others:
            if stray.order is None:
                self._assume(stray)

    def _assume(self, stray: Report) -> None:
        """Count a fill against the oldest open order with no id that it fits."""
        for pointer in stray.amounts:
            self.last_stray = max(self.last_stray or 0, stray.outcome.position)
            for order in islice(self._nameless.get(pointer, {}).values(), _MOST_TRIED):
                if order.fits(stray.amounts):
                    stray.order = order
                    order.keep(stray)
                    self._assumed.setdefault(order.id, []).append(stray)
                    with self._changing(order):
                        order.assumed = added(order.assumed, stray.amounts)
                    return

    def _disown(self, fill: Report) -> None:
        """Take `fill` off the order that it was only thought to belong to."""
        if (order := fill.order) is None:
            return
        undone = {pointer: number.copy_negate() for pointer, number in fill.amounts.items()}
        with self._changing(order):
            if fill in (assumed := self._assumed.get(order.id, [])):
                assumed.remove(fill)
                order.assumed = added(order.assumed, undone) if assumed else NOTHING
            else:
                order.filled = added(order.filled, undone)
        fill.order, fill.certain = None, False

    def _changing(self, order: Order) -> "_Change":
        return _Change(self._moved, order, order.remaining() if order.settings.orders else NOTHING)

    def _moved(self, order: Order, before: Amounts) -> None:
        """Bring the holds and the indexes up to date with `order`, of which `before` remained."""
        after = order.remaining()
        if order.settings.orders:
            for pointer, rest in before.items():
                if after.get(pointer) != rest:
                    self.holds.add(direction(pointer, rest), order.id, rest.copy_negate())
            for pointer, rest in after.items():
                if before.get(pointer) != rest:
                    self.holds.add(direction(pointer, rest), order.id, rest)
            _keep(self._unconfirmed, order, order.unconfirmed and bool(after))
        for pointer in order.planned:
            waits = order.order_id is None and bool(after or order.assumed) and not order.closed_by
            _keep(self._nameless.setdefault(pointer, {}), order, waits)


def _keep(index: dict[str, Order], order: Order, wanted: bool) -> None:
    if wanted:
        index[order.id] = order
    else:
        index.pop(order.id, None)


def _rest(order: Order) -> Amounts:
    """What an outcome adds that says only that the order has been executed."""
    done = added(order.filled, order.assumed)
    if not done:
        return order.planned
    rest = order.unfilled(done)
    return rest if not order.sides or order.trades(rest) or order.remaining() else NOTHING


def _planned(effects: Effects | None) -> Amounts:
    return _amounts(tuple([(at, str(number)) for at, number in effects])) if effects else NOTHING


@lru_cache(maxsize=4096)
def _amounts(effects: Iterable[tuple[str, str]]) -> Amounts:
    """Equal effects share one mapping. They are given as text, since 5 and 5.0 read differently."""
    return {pointer: number for pointer, text in effects if (number := Decimal(text))}
