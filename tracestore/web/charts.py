"""One value against its limits over time, as the numbers that the template draws."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, groupby
from operator import itemgetter
from typing import NamedTuple, TypeAlias

from tracestore.replay.explain.open_amounts import OpenStep, open_steps
from tracestore.replay.history.facts import Fact, StateFact
from tracestore.replay.history.fold import History
from tracestore.replay.history.links import Links
from tracestore.replay.values.amounts import EXACT, ZERO, amount
from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import MISSING, matches, value_at
from tracestore.web.axes import Axis, Label, arrange
from tracestore.web.beliefs import Ghost

_TOP, _BOTTOM = 24, 20
_FLAT_HEIGHT = 100
_COLUMNS_PER_PERCENT = 4
_MOST_LABELS = 6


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


Series: TypeAlias = list[tuple[Fact, ChartPoint]]
_Steps: TypeAlias = list[tuple[float, ChartPoint]]


@dataclass(frozen=True)
class Chart:
    """Paths have x in percent and y in pixels."""

    pointer: str
    height: int
    limits: str
    description: str
    value: str
    outside: str
    limit: str
    open: str
    gaps: str
    ghosts: list[tuple[float, float, float, str]]
    """The two ends, the height and the tone of each."""
    labels: list[Label]


def read_series(links: Links, pointers: Iterable[str]) -> dict[str, Series]:
    """For each pointer, the records at which its value, its limits or its open orders changed."""
    history = links.history
    found: dict[str, Series] = {pointer: [] for pointer in pointers}
    steps: dict[Fact, list[OpenStep]] = {}
    for step in open_steps(links, found):
        steps.setdefault(step.fact, []).append(step)
    opened = {(pointer, up): ZERO for pointer in found for up in (True, False)}
    readings: dict[str, ChartPoint] = {}
    # A part of a history opens on a state that is not among its records.
    opening = [state for state in history.states.facts.values() if state.position < 0]
    for fact in chain(opening[-1:], history.facts.values()) if found else ():
        if isinstance(fact, StateFact) and (
            fact.position < 0 or fact.current is None or fact.version > fact.current
        ):
            state = history.states.get(fact.version)
            readings = {pointer: _read(history, fact, state, pointer) for pointer in found}
        elif fact not in steps:
            continue
        for _, pointer, planned, change in steps.get(fact, ()):
            opened[pointer, planned > 0] = EXACT.add(opened[pointer, planned > 0], change)
        for pointer, reading in readings.items():
            point = _reaching(reading, opened[pointer, True], opened[pointer, False])
            if not found[pointer] or found[pointer][-1][1] != point:
                found[pointer].append((fact, point))
    return found


def _reaching(point: ChartPoint, up: Decimal, down: Decimal) -> ChartPoint:
    if point.value is None or not (up or down):
        return point
    ends = [EXACT.add(point.value, amount) if amount else None for amount in (up, down)]
    return point._replace(up=ends[0], down=ends[1])


def _read(history: History, fact: StateFact, state: Json, pointer: str) -> ChartPoint:
    if state is None:
        return ChartPoint(lost=True)
    limits, stated = history.states.limits(state).at(pointer, state), value_at(state, pointer)
    value = amount(stated)
    if stated is MISSING:
        booked = any(matches(pattern, pointer, state) for pattern, _ in fact.settings.ledger)
        value = ZERO if limits or booked else None
    return ChartPoint(
        value,
        max((limit.min for limit in limits if limit.min is not None), default=None),
        min((limit.max for limit in limits if limit.max is not None), default=None),
        value is not None and any(limit.broken_by(value) for limit in limits),
        limited=bool(history.states.limits(state).covering(pointer, state)),
    )


def chart(
    pointer: str, series: Series, axis: Axis, focus: Fact, ghosts: Sequence[Ghost], height: int
) -> Chart | None:
    """The part of `series` that `axis` spans, or None if it holds no amount there."""
    first, last = axis.facts[0].position, axis.facts[-1].position
    before = [item for item in series if item[0].position < first][-1:]
    within = [item for item in series if first <= item[0].position <= last]
    steps = [(0.0, one) for _, one in before] + [(axis.x(fact), one) for fact, one in within]
    values = [reading.value for _, reading in steps if reading.value is not None]
    if not values:
        return None
    readings = [reading for fact, reading in before + within if fact.position <= focus.position]
    in_force = next((one for one in reversed(readings) if not one.lost), steps[-1][1])
    reaches = [end for _, one in steps for end in (one.up, one.down) if end is not None]
    heights = [*values, *reaches, *(ghost.value for ghost in ghosts)]
    sides = _sides_in_view(steps, min(heights), max(heights))
    heights += [limit for side in sides for _, one in steps if (limit := side(one)) is not None]
    if len({*values, *reaches, *(ghost.value for ghost in ghosts)}) == 1:
        height = _FLAT_HEIGHT
    y = _scale(min(heights), max(heights), height)
    ends = [x for x, _ in steps[1:]] + [100]
    lost = [(x, end) for (x, reading), end in zip(steps, ends, strict=True) if reading.lost]
    limits = _limits(in_force)
    return Chart(
        pointer,
        height,
        limits,
        f"{pointer}, {limits}: from {number(values[0])} to {number(values[-1])}, "
        f"lowest {number(min(values))}, highest {number(max(values))}",
        _path(steps, lambda one: one.value, y),
        _path(steps, lambda one: one.value if one.outside else None, y),
        "".join(_path(steps, side, y) for side in sides),
        _path(steps, lambda one: one.up, y) + _path(steps, lambda one: one.down, y),
        "".join(f"M{start} 0H{end}V{height}H{start}Z" for start, end in _merged(lost)),
        [(axis.x(one.start), axis.x(one.end), y(one.value), one.tone) for one in ghosts],
        arrange(_labels(steps, sides, ghosts, axis, y)),
    )


_Side: TypeAlias = Callable[[ChartPoint], Decimal | None]


def _sides_in_view(steps: _Steps, least: Decimal, most: Decimal) -> list[_Side]:
    """The nearer limit, and the other unless it is so far off that it would flatten the line.

    Most holdings have a floor of 0, which is seldom the limit in question if there is a ceiling.
    """
    distances: dict[_Side, Decimal] = {}
    lows = [reading.low for _, reading in steps if reading.low is not None]
    highs = [reading.high for _, reading in steps if reading.high is not None]
    if lows and (any(lows) or not highs or least <= 0):
        distances[lambda one: one.low] = least - max(lows)
    if highs:
        distances[lambda one: one.high] = min(highs) - most
    reach = max(min(distances.values(), default=ZERO), (most - least) / 2)
    return [side for side, distance in distances.items() if distance <= reach]


def _scale(least: Decimal, most: Decimal, height: int) -> Callable[[Decimal], float]:
    """Amounts may be past the range of a float, so only their ratio becomes one."""

    def y(value: Decimal) -> float:
        share = float((most - value) / (most - least)) if most > least else 0.5
        return round(_TOP + share * (height - _TOP - _BOTTOM), 1)

    return y


def _path(steps: _Steps, part: _Side, y: Callable[[Decimal], float]) -> str:
    """A stepped line. Steps within one column keep their extremes, so no spike is lost."""
    path, level = [], None
    for _, column in groupby(steps, key=lambda step: int(step[0] * _COLUMNS_PER_PERCENT)):
        (x, *_), readings = zip(*column, strict=True)
        values = [part(reading) for reading in readings]
        known = [value for value in values if value is not None]
        stops = [y(value) for value in (min(known), max(known), known[-1])] if known else []
        if level is not None and set(stops) == {level} and values[-1] is not None:
            continue
        if level is not None:
            path.append(f"H{x}")
        elif stops:
            path.append(f"M{x} {stops[0]}")
        path += [f"V{stop}" for stop, _ in groupby(stops)]
        level = None if values[-1] is None else stops[-1]
    return "".join(path) + ("" if level is None else "H100")


def _merged(spans: list[tuple[float, float]]) -> Iterator[tuple[float, float]]:
    """At most one span for each column, and none too thin to see."""
    for _, column in groupby(spans, key=lambda span: int(span[0] * _COLUMNS_PER_PERCENT)):
        starts, ends = zip(*column, strict=True)
        yield starts[0], max(ends[-1], starts[0] + 1 / _COLUMNS_PER_PERCENT)


def _labels(
    steps: _Steps,
    sides: list[_Side],
    ghosts: Sequence[Ghost],
    axis: Axis,
    y: Callable[[Decimal], float],
) -> Iterator[Label]:
    valued = [(x, one.value, one.outside) for x, one in steps if one.value is not None]
    moves = [next(run) for _, run in groupby(valued, key=itemgetter(1, 2))]
    lowest = None
    if len(moves) > _MOST_LABELS:
        lowest = min(moves, key=itemgetter(1))
        moves = [lowest, (axis.x(axis.facts[-1]), *moves[-1][1:]), max(moves, key=itemgetter(1))]
    for move in sorted(moves, key=lambda move: (not move[2], -move[0])):
        x, value, outside = move
        height = y(value) + (16 if move is lowest else -7)
        yield Label(number(value), x + 0.6, height, "error" if outside else "value", "start")
    for ghost in ghosts:
        text = f"{ghost.label} {number(ghost.value)}"
        if ghost.start is ghost.end:
            yield Label(text, axis.x(ghost.end) + 1, y(ghost.value) - 9, ghost.tone, "start")
        else:
            yield Label(text, axis.x(ghost.end) - 1, y(ghost.value) + 16, ghost.tone, "end")
    yield from _open_labels(steps, y)
    for side in sides:
        stated = [(x, limit) for x, reading in steps if (limit := side(reading)) is not None]
        for x, limit in [next(run) for _, run in groupby(stated, key=itemgetter(1))][
            -_MOST_LABELS:
        ]:
            yield Label(f"limit {number(limit)}", x + 0.6, y(limit) - 6, "limit", "start")
    for x in [x for x, reading in steps if reading.lost][:_MOST_LABELS]:
        yield Label("state unknown", x + 0.6, 14, "warning", "start")


def _open_labels(steps: _Steps, y: Callable[[Decimal], float]) -> Iterator[Label]:
    """The furthest that open orders would have taken the value, each way."""
    ups = [(x, one.up) for x, one in steps if one.up is not None]
    downs = [(x, one.down) for x, one in steps if one.down is not None]
    for ends, furthest, drop in ((ups, max, -6), (downs, min, 14)):
        if ends:
            x, end = furthest(ends, key=itemgetter(1))
            yield Label(f"with open orders {number(end)}", x - 0.6, y(end) + drop, "open", "end")


def _limits(reading: ChartPoint) -> str:
    if reading.low is not None and reading.high is not None:
        return f"limits {number(reading.low)} to {number(reading.high)}"
    if reading.low is not None:
        return f"at least {number(reading.low)}"
    if reading.high is not None:
        return f"at most {number(reading.high)}"
    return "limits not drawn" if reading.limited else "no limit"


def number(value: Decimal, sign: str = "-") -> str:
    """An amount for a label. One that had to be rounded says so."""
    if len(text := f"{value:{sign}f}") <= 14:
        return text
    short = f"{value:{sign}.6g}"
    return short if Decimal(short) == value else f"≈{short}"
