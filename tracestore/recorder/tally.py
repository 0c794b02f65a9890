"""The audit's tracker of orders, fed with entries, and which of those it can do without."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Self

from tracestore.recorder import early_status, fill_ids
from tracestore.recorder.order_entries import Asked, Entry, Placed, Polled, Replied, Reported
from tracestore.replay.history.fills import Report
from tracestore.replay.history.order import NOTHING, Amounts, Order, added
from tracestore.replay.history.orders import Orders

RECENT = 2000
"""How many of the latest entries are kept, besides those of the orders that are pending."""


class Tally:
    """An order is here with all of its entries, or else not at all."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.orders = Orders()
        self.entries: list[Entry] = []
        self.placed: dict[str, Placed] = {}
        self.fill_keys: Counter[str] = Counter()
        """How many of its outcomes have each key in their ids."""
        self.provisional: dict[str, Amounts] = {}
        """By order, what a bare status has booked, and no fill has yet taken the place of."""
        self._reports: dict[str, Report] = {}
        self._latest: dict[str, str] = {}
        """The id of each decision's last order."""
        self._askers: dict[str, str | None] = {}
        for entry in entries:
            self.add(entry)

    def add(self, entry: Entry) -> None:
        orders = self.orders
        self.entries.append(entry)
        if isinstance(entry, Reported):
            orders.add(report := self._reports.setdefault(entry.id, orders.read(entry.outcome)))
            if (own := report.order) and early_status.is_provisional(entry.id):
                before = self.provisional.get(own.id, NOTHING)
                self.provisional[own.id] = added(before, report.amounts)
            for key in fill_ids.keys_in(entry.id):
                self.fill_keys[key] += 1
        elif isinstance(entry, Placed):
            orders.place(entry.id, entry.decision_id, entry.effects, entry.order_id, entry.settings)
            self.placed[entry.id], self._latest[entry.decision_id] = entry, entry.id
        elif isinstance(entry, Asked):
            orders.asked(entry.decision_id, entry.id, entry.tool)
            self._askers[entry.id] = self._latest.get(entry.decision_id)
        elif isinstance(entry, Replied):
            orders.replied(entry.request_id, answered=entry.answered)
        elif isinstance(entry, Polled):
            note = orders.polls.restore if entry.restored else orders.polls.poll
            for pointer, gap in entry.gaps.items():
                note(entry.id, entry.at, pointer, gap)
        elif order := orders.all.get(entry.commit_id):
            orders.close(order, entry.id)

    def has_outcome(self, id: str) -> bool:
        return id in self._reports

    def has_asked(self, request_id: str) -> bool:
        return request_id in self._askers

    def kept(self, recent: int) -> list[Entry]:
        """Fewer entries, which leave the same pending, and have the latest `recent` among them."""
        cut, owners = len(self.entries) - recent, list(map(self._owner, self.entries))
        wanted = {order.id for order in self.orders.all.values() if _is_pending(order)}
        wanted.update(filter(None, owners[max(cut, 0) :]))
        # An order that handed its remainder to another would seem open without that one.
        for entry, owner in zip(self.entries, owners, strict=True):
            if (
                owner in wanted
                and isinstance(entry, Reported)
                and entry.outcome.status == "replaced"
            ):
                successor = self.orders.with_order_id(entry.outcome.order_id)
                wanted.add(successor.id if successor else owner)
        kept: list[Entry] = [
            entry
            for place, entry in enumerate(self.entries)
            if (owners[place] in wanted or place >= cut) and not isinstance(entry, Polled)
        ]
        return [*kept, *self._gaps()]

    def with_earlier(self, earlier: Iterable[Entry], outcome: Reported) -> Self:
        """A tally for judging one outcome, of `earlier` entries and of those here that matter."""
        fact, known = outcome.outcome, {entry.id: entry for entry in earlier}
        named = self.orders.read(fact).order
        wanted = {fact.commit_id, named and named.id, *map(self._owner, known.values())}
        for report in self.orders.fills.with_id(fact.fill_id):
            wanted |= {report.outcome.id, report.order and report.order.id}
        wanted.discard(None)
        own = [entry for entry in self.entries if not wanted.isdisjoint(self._names(entry))]
        for entry in own:
            if self._owner(entry):
                known.pop(entry.id, None)
        return type(self)([*known.values(), *(entry for entry in own if entry.id not in known)])

    def _names(self, entry: Entry) -> tuple[str | None, ...]:
        commit_id = entry.outcome.commit_id if isinstance(entry, Reported) else None
        return entry.id, self._owner(entry), commit_id

    def _owner(self, entry: Entry) -> str | None:
        """The id of the order here that an entry belongs to."""
        if isinstance(entry, Reported):
            report = self._reports.get(entry.id)
            first = report and (report.target or report.first)
            order = report and (report.order or (first and first.order))
            return order.id if order else None
        if isinstance(entry, Asked | Replied):
            return self._askers.get(entry.id if isinstance(entry, Asked) else entry.request_id)
        if isinstance(entry, Polled):
            return None
        id = entry.id if isinstance(entry, Placed) else entry.commit_id
        return id if id in self.placed else None

    def _gaps(self) -> Iterator[Polled]:
        """Polls that leave the gaps as they stand."""
        for pointer, dispute in self.orders.polls.disputes.items():
            for gap in dict.fromkeys([dispute.lasting, dispute.gap]):
                yield Polled(dispute.state_id, dispute.since, {pointer: gap}, restored=True)


def _is_pending(order: Order) -> bool:
    """Fills that are only assumed to be its own may turn out not to be."""
    may_trade = order.closed_by is None and bool(order.assumed or order.remaining())
    return may_trade and order.settings.orders
