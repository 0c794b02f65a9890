"""The course of each value that a chart shows, with its limits and its open orders."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import chain
from typing import NamedTuple, TypeAlias

from tracestore.replay.explain.gauges import Gauge, Meter, order_sizes
from tracestore.replay.explain.open_amounts import OpenStep, open_steps
from tracestore.replay.history.facts import CommitFact, Fact, StateFact
from tracestore.replay.history.fold import History
from tracestore.replay.history.holds import Holds, direction
from tracestore.replay.history.links import Links
from tracestore.replay.history.mandate import Limit
from tracestore.replay.rules.exposure import ONE, Exposure, Unreadable
from tracestore.replay.values.amounts import EXACT, ZERO, amount
from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import MISSING, matches, value_at


class ChartPoint(NamedTuple):
    """A value with its tightest limits."""

    value: Decimal | None = None
    low: Decimal | None = None
    high: Decimal | None = None
    outside: bool = False
    lost: bool = False
    """Whether the state cannot be rebuilt."""
    up: Decimal | None = None
    down: Decimal | None = None
    """Where open orders would take the value, each way, if any are open."""
    limited: bool = False
    """Whether any limit covers it, be that on its worth, on a total or on one order."""
    is_order: bool = False
    """Whether it is the size of one order, which holds for that record alone."""


Series: TypeAlias = list[tuple[Fact, ChartPoint]]
_Points: TypeAlias = Iterator[tuple[str, ChartPoint]]


def read_series(links: Links, pointers: Iterable[str]) -> dict[str, Series]:
    """For each pointer, the records at which its value, its limits or its open orders changed.

    After the pointers come the gauges on them, and those on totals, each under its name.
    """
    history = links.history
    found: dict[str, Series] = {pointer: [] for pointer in pointers}
    traded = (at for order in links.executions.orders.all.values() for at in order.planned)
    steps: dict[Fact, list[OpenStep]] = {}
    for step in open_steps(links, traded):
        steps.setdefault(step.fact, []).append(step)
    holds = Holds()
    amounts, gauges = _Amounts(history, list(found), holds), _Gauges(history, set(found), holds)
    # A part of a history opens on a state that is not among its records.
    opening = [state for state in history.states.facts.values() if state.position < 0]
    for fact in chain(opening[-1:], history.facts.values()):
        moved = dict.fromkeys(step.pointer for step in steps.get(fact, ()))
        for _, pointer, planned, change in steps.get(fact, ()):
            holds.add(direction(pointer, planned), "", change)
        points: Iterable[tuple[str, ChartPoint]]
        if isinstance(fact, StateFact) and (
            fact.position < 0 or fact.current is None or fact.version > fact.current
        ):
            state = history.states.get(fact.version)
            points = chain(amounts.at(fact, state, moved), gauges.at(state))
        elif moved or isinstance(fact, CommitFact):
            points = chain(amounts.points(moved), gauges.points(moved), gauges.orders(fact))
        else:
            continue
        for name, point in points:
            series = found.setdefault(name, [])
            if point.is_order or not series or series[-1][1] != point:
                series.append((fact, point))
    return found


def _against(limits: Collection[Limit], value: Decimal | None) -> ChartPoint:
    return ChartPoint(
        value,
        max((limit.min for limit in limits if limit.min is not None), default=None),
        min((limit.max for limit in limits if limit.max is not None), default=None),
        value is not None and any(limit.broken_by(value) for limit in limits),
    )


class _Amounts:
    """The values at some pointers, against their plain limits."""

    def __init__(self, history: History, pointers: list[str], holds: Holds) -> None:
        self._states, self._pointers, self._holds = history.states, pointers, holds
        self._stated: dict[str, Json] = {}
        self._readings: dict[str, ChartPoint] = {}
        self._terms: object = None

    def at(self, fact: StateFact, state: Json, moved: Iterable[str]) -> _Points:
        """The points that a new state, and the orders that it ends at `moved`, can have changed."""
        terms = state is None, self._states.limits(state), fact.settings.ledger
        stated = {pointer: value_at(state, pointer) for pointer in self._pointers}
        alike = terms == self._terms
        changed = [at for at in stated if not alike or stated[at] is not self._stated[at]]
        self._terms, self._stated = terms, stated
        self._readings.update((at, self._read(fact, state, at)) for at in changed)
        return self.points(chain(changed, moved))

    def points(self, pointers: Iterable[str]) -> _Points:
        for pointer in filter(self._readings.__contains__, pointers):
            point = self._readings[pointer]
            if (value := point.value) is not None:
                holds = (self._holds.hold(direction(pointer, way)) for way in (ONE, -ONE))
                up, down = (EXACT.add(value, hold.total) if hold else None for hold in holds)
                point = point._replace(up=up, down=down)
            yield pointer, point

    def _read(self, fact: StateFact, state: Json, pointer: str) -> ChartPoint:
        if state is None:
            return ChartPoint(lost=True)
        limits, value = self._states.limits(state), amount(self._stated[pointer])
        limited = bool(limits.covering(pointer, state))
        if self._stated[pointer] is MISSING:
            booked = any(matches(pattern, pointer, state) for pattern, _ in fact.settings.ledger)
            value = ZERO if limited or booked else None
        return _against(limits.at(pointer, state), value)._replace(limited=limited)


class _Gauges:
    """The values of some positions, the totals and the sizes of orders, against their limits."""

    def __init__(self, history: History, pointers: set[str], holds: Holds) -> None:
        self._history, self._pointers, self._holds = history, pointers, holds
        self._meter = Meter()
        self._state: Json = None
        self._readings: dict[str, dict[Gauge, Decimal]] = {}
        """By name, which the gauges of a floor and of a ceiling share."""

    def at(self, state: Json) -> _Points:
        self._state, limits = state, self._history.states.limits(state).derived
        if not limits and not self._readings:
            return iter(())
        for gauge, value in self._meter.read(limits, state):
            if self._is_wanted(gauge):
                readings = self._readings.setdefault(gauge.name, {})
                readings.pop(gauge, None)
                if value is not None:
                    readings[gauge] = value
        return ((name, self._point(name)) for name in self._readings)

    def points(self, moved: Collection[str]) -> _Points:
        return ((name, self._point(name)) for name in (self._readings if moved else ()))

    def orders(self, fact: Fact) -> _Points:
        sizes: dict[str, list[tuple[Gauge, Decimal, bool]]] = {}
        for size in order_sizes(self._history, fact) if isinstance(fact, CommitFact) else ():
            if self._is_wanted(size[0]):
                sizes.setdefault(size[0].name, []).append(size)
        for name, some in sizes.items():
            gauges, values, breaches = zip(*some, strict=True)
            point = _against([gauge.limit for gauge in gauges], values[0])
            yield name, point._replace(outside=any(breaches), is_order=True)

    def _is_wanted(self, gauge: Gauge) -> bool:
        return gauge.limit.total is not None or gauge.pointer in self._pointers

    def _point(self, name: str) -> ChartPoint:
        if not (readings := self._readings[name]):
            return ChartPoint(lost=self._state is None)
        (limit, pointer), value = next(iter(readings.items()))
        point = _against([gauge.limit for gauge in readings], value)
        if self._holds.now(None if limit.total else [pointer]):
            exposure = Exposure(self._state, self._holds.now)
            with suppress(Unreadable):
                up, down = (exposure.reach(limit, pointer, way) for way in (ONE, -ONE))
                return point._replace(
                    up=up if up > value else None, down=down if down < value else None
                )
        return point
