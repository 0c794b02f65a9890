"""What the limits with a price, on a total or on one order measure, as a history goes on."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

from tracestore.replay.history.facts import CommitFact
from tracestore.replay.history.fold import History
from tracestore.replay.history.mandate import Limit
from tracestore.replay.rules.exposure import Exposure, Unreadable
from tracestore.replay.values.amounts import EXACT, ZERO, totals
from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import MISSING, moved


class Gauge(NamedTuple):
    """One thing that a limit bounds."""

    limit: Limit
    pointer: str
    """The position, or for a total the limit's pattern."""

    @classmethod
    def at(cls, limit: Limit, pointer: str) -> "Gauge":
        return cls(limit, limit.path if limit.total else pointer)

    @property
    def name(self) -> str:
        """As in "the value of /positions/ACME at /market/ACME". Two limits may share it."""
        limit, subject = self.limit, self.limit.subject(self.pointer)
        if limit.price is not None:
            subject += f" at {limit.price if limit.total else limit.price_pointer(self.pointer)}"
        return f"one order's change to {subject}" if limit.per_order else subject


class Meter:
    """Follows the values and the totals from state to state, in time that follows what moved."""

    def __init__(self) -> None:
        self._state: Json = MISSING
        self._books: dict[Limit, _Book] = {}

    def read(self, limits: Iterable[Limit], state: Json) -> Iterator[tuple[Gauge, Decimal | None]]:
        """Each gauge that differs from the last state's, with None if it can be read no more."""
        before, self._state = self._state, state
        old, self._books = self._books, {}
        for limit in dict.fromkeys(limits):
            if not limit.per_order:
                since = before if limit in old else MISSING
                book = self._books[limit] = old.pop(limit) if limit in old else _Book(limit)
                yield from book.update(since, state)
        for book in old.values():
            yield from ((Gauge(book.limit, pointer), None) for pointer in book.readings)


class _Book:
    """The positions under one limit."""

    def __init__(self, limit: Limit) -> None:
        self.limit = limit
        self.readings: dict[str, Decimal] = {}
        self._shares: dict[str, Decimal] = {}
        self._unreadable: set[str] = set()
        self._sum = ZERO
        self._priced_by: dict[str | None, dict[str, None]] = {}

    def update(self, before: Json, state: Json) -> Iterator[tuple[Gauge, Decimal | None]]:
        limit, exposure = self.limit, Exposure(state)
        touched = self._touched(before, state)
        for pointer, is_there in touched.items():
            self._sum = EXACT.subtract(self._sum, self._shares.pop(pointer, ZERO))
            self._unreadable.discard(pointer)
            try:
                if is_there:
                    self._shares[pointer] = exposure.share(limit, pointer)
                    self._sum = EXACT.add(self._sum, self._shares[pointer])
            except Unreadable:
                self._unreadable.add(pointer)
        now = {pointer: self._shares.get(pointer) for pointer in touched}
        if limit.total:
            now = {limit.path: None if self._unreadable else self._sum}
        for pointer, value in now.items():
            if value != self.readings.pop(pointer, None):
                yield Gauge(limit, pointer), value
            if value is not None:
                self.readings[pointer] = value

    def _touched(self, before: Json, state: Json) -> dict[str, bool]:
        """The positions that moved or whose price did, and whether `state` has each."""
        limit, touched = self.limit, {}
        for price, _, _ in moved(limit.price, before, state) if limit.price is not None else ():
            touched.update(dict.fromkeys(self._priced_by.get(price, ()), True))
        for pointer, _, value in moved(limit.path, before, state):
            touched[pointer] = value is not MISSING
            priced = self._priced_by.setdefault(limit.price_pointer(pointer), {})
            priced[pointer] = None
            if value is MISSING:
                del priced[pointer]
        return touched


def order_sizes(history: History, commit: CommitFact) -> Iterator[tuple[Gauge, Decimal, bool]]:
    """Its size under each limit on one order that could stop it, and whether it is too large."""
    state = history.states.get(commit.current) if commit.effects else None
    if state is None or not any(one.per_order for one in history.states.limits(state).derived):
        return
    exposure = Exposure(state)
    for limit, own in exposure.pressed(history.states.limits(state), totals(commit.effects or ())):
        if limit.per_order:
            with suppress(Unreadable):
                yield Gauge.at(limit, next(iter(own))), *exposure.order_size(limit, own)
