"""The agent's orders, and which of them each fill belongs to."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta

from tracestore.importers.fills.export import Fill
from tracestore.importers.fills.ordered import OrderedFills
from tracestore.importers.reconstruct.calls import MOST_COMPARED, Call
from tracestore.importers.reconstruct.stored import StoredCalls
from tracestore.importers.reconstruct.symbols import Symbols
from tracestore.importers.transcripts.messages import Data, as_object
from tracestore.replay.desk.orders import Receipt, action_of, receipt_of
from tracestore.replay.desk.templates import Unfilled
from tracestore.replay.errors import Option, TracestoreError
from tracestore.replay.history.facts import OutcomeFact, Settings
from tracestore.replay.history.fills import Report, same_fill
from tracestore.replay.history.order import Order
from tracestore.replay.history.orders import Orders
from tracestore.replay.text.wording import counted, duration
from tracestore.replay.values.amounts import totals
from tracestore.replay.values.codec import Json
from tracestore.replay.values.times import from_micros

SECOND = 1_000_000
CLOCK_SLACK = 2 * SECOND
"""By how much the agent's clock and the broker's may differ."""
_MOST_EARLY, _HOUR, _DAY = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND


def slack_of(fill: Fill) -> int:
    """How far the true time of `fill` may lie from the stated one, by the agent's clock."""
    return CLOCK_SLACK + (fill.step * SECOND if fill.step > 1 else 0)


@dataclass(eq=False, slots=True)
class SentOrder:
    call: Call
    action: Data
    """It has no `effects` if the call's arguments could not be read."""
    receipt: Receipt | None
    claimed: Order
    """Counts every fill that names it, from the start, so that no guess takes their room."""
    filled: Order
    """Counts its fills as they come."""
    commit_id: str | None = None
    """Set once its commit has been written."""

    @property
    def order_id(self) -> str | None:
        return (self.receipt.order_id if self.receipt else None) or self.action.get("order_id")


@dataclass(eq=False, slots=True)
class JoinedFill:
    fill: Fill
    number: int
    """Its place among all the fills, by the broker's times."""
    order: SentOrder | None = None
    guessed: bool = False
    """No id joins it to that order: it only fits."""
    repeats: bool = False
    """It is an earlier fill, reported again."""
    completes: bool = True
    clock_is_off: bool = False
    """It is stamped well before its order, or like most others whole hours after."""
    held_back: bool = False
    """It is booked after its own time, because an answer just after that time lacks it."""


def sent_orders(stored: StoredCalls, settings: Settings) -> dict[Call, SentOrder]:
    """Oldest first."""
    orders, claimed, filled = {}, Orders(), Orders()
    for call in stored.calls.values():
        if call.tool is None or call.tool.effects is None or call.unsent:
            continue
        arguments, receipt = as_object(call.arguments), None
        try:
            action = action_of(call.tool, arguments)
        except Unfilled:
            action = {"type": call.name, "depends_on": []}
        if call.response_id is not None:
            receipt = receipt_of(call.tool, arguments, stored.output(call), failed=call.failed)
        placed = call.id, call.run, tuple(action.get("effects", {}).items()), None, settings
        orders[call] = SentOrder(
            call, action, receipt, claimed.place(*placed), filled.place(*placed)
        )
    return orders


class Joins:
    """Joins by the order's id where both files have it, and otherwise by what fits."""

    def __init__(self, orders: Iterable[SentOrder], opening: Json, settings: Settings) -> None:
        self._waiting = deque(orders)
        self._settings, self._hours_late = settings, False
        self._by_id: defaultdict[str, list[SentOrder]] = defaultdict(list)
        self._recent: defaultdict[str, deque[SentOrder]] = defaultdict(
            lambda: deque(maxlen=MOST_COMPARED)
        )
        self._guesses: dict[str, SentOrder] = {}
        self._firsts: dict[str, list[Report]] = {}
        self._symbols = Symbols(
            opening, (at for one in self._waiting for at in one.claimed.planned)
        )
        for order in self._waiting:
            if order.order_id:
                self._by_id[order.order_id.casefold()].append(order)

    def joined(self, fills: OrderedFills) -> Iterator[JoinedFill]:
        if self._by_id:
            self._survey(fills)
        for number, (fill, more) in enumerate(fills.with_repeats()):
            joined = JoinedFill(fill := self._symbols.respelt(fill), number)
            if self._waiting or self._recent:
                joined.order = self._named(fill)
            if more is not None:
                self._note_repeat(joined, more)
            if joined.order is None and not joined.repeats and (self._waiting or self._recent):
                joined.order = self._guessed(fill)
                joined.guessed = joined.order is not None
            if order := joined.order:
                if not joined.repeats:
                    order.filled.count(totals(fill.effects.items()))
                is_early = order.call.start > fill.at + slack_of(fill)
                joined.clock_is_off = is_early or self._hours_late
                joined.completes = bool(order.filled.planned) and not order.filled.remaining()
            yield joined

    def _survey(self, fills: OrderedFills) -> None:
        """Count each order's own fills, and refuse an export whose clock is plainly wrong."""
        in_time, early, example = 0, 0, (0, "")
        waits: dict[SentOrder, int] = {}
        for fill in fills:
            if order := self._named(fill):
                order.claimed.count(totals(self._symbols.respelt(fill).effects.items()))
                waits.setdefault(order, fill.at - order.call.start)
                in_time += 1
                continue
            later = self._by_id.get(fill.order_id.casefold())
            if later and (gap := later[0].call.start - fill.at) < _DAY:
                early, example = early + 1, min(example, (-gap, fill.order_id))
        hours = round(min(waits.values(), default=0) / _HOUR)
        prompt = [abs(wait - hours * _HOUR) < _MOST_EARLY for wait in waits.values()]
        self._hours_late = 0 < hours < 24 and 2 * sum(prompt) > len(prompt)
        if early > in_time:
            gap_text = duration(timedelta(microseconds=-example[0]))
            raise TracestoreError(
                f"The export has {counted(early, 'fill')} before the order that each names, such "
                f"as one {gap_text} before {example[1]}. Are its times in another zone? Check ",
                Option("timezone"),
                ".",
            )

    def _named(self, fill: Fill) -> SentOrder | None:
        """Some brokers use an order's id again, so it stands for the last order that had it."""
        orders = self._by_id.get(fill.order_id.casefold(), [])
        orders = [one for one in orders if one.order_id == fill.order_id] or orders
        sent = [one for one in orders if one.call.start <= fill.at + slack_of(fill)]
        if sent:
            return sent[-1]
        return orders[0] if orders and orders[0].call.start <= fill.at + _MOST_EARLY else None

    def _guessed(self, fill: Fill) -> SentOrder | None:
        """The latest order that has room, as that claims the least of what was open."""
        while self._waiting and self._waiting[0].call.start <= fill.at + slack_of(fill):
            order = self._waiting.popleft()
            for pointer in order.claimed.planned or [""]:
                self._recent[pointer].append(order)
        amounts = totals(fill.effects.items())
        if fill.order_id in self._guesses:
            orders = [self._guesses[fill.order_id]]
        else:
            orders = [
                order
                for pointer in amounts
                for order in self._recent.get(pointer, ())
                if not (fill.order_id and order.order_id) and fill.at - order.call.start < _DAY
                if order.receipt is None or order.receipt.status != "rejected"
            ]
        orders.sort(key=lambda one: (one.call.start > fill.at, abs(fill.at - one.call.start)))
        found = next((order for order in orders if order.claimed.fits(amounts)), None)
        if found:
            found.claimed.count(amounts)
            if fill.order_id:
                self._guesses[fill.order_id] = found
        return found

    def _note_repeat(self, joined: JoinedFill, more: bool) -> None:
        """By the audit's own rule. An id is forgotten after its last row."""
        fill, order = joined.fill, joined.order
        place = fill.id, 0, from_micros(fill.at), None, self._settings
        outcome = OutcomeFact(*place, None, None, "partial", fill.id, None)
        report = Report(outcome, order.filled if order else None, order is not None, None)
        report.decision_id = order.call.run if order else None
        report.amounts = {at: size for at, size in totals(fill.effects.items()).items() if size}
        firsts = self._firsts.setdefault(fill.id, [])
        joined.repeats = any(same_fill(first, report) for first in firsts[-MOST_COMPARED:])
        if not joined.repeats:
            firsts.append(report)
        if not more:
            del self._firsts[fill.id]
