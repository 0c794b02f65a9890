"""One value against its limits over time, as the numbers that the template draws."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import groupby
from operator import itemgetter
from typing import TypeAlias

from tracestore.replay.history.facts import Fact
from tracestore.replay.values.amounts import ZERO
from tracestore.web.axes import Axis, Label, arrange
from tracestore.web.beliefs import Ghost
from tracestore.web.series import ChartPoint, Series

_TOP, _BOTTOM = 24, 20
_FLAT_HEIGHT = 100
_COLUMNS_PER_PERCENT = 4
_MOST_LABELS = 6
_Steps: TypeAlias = list[tuple[float, ChartPoint]]


@dataclass(frozen=True)
class Chart:
    """Paths have x in percent and y in pixels."""

    name: str
    """A pointer, or the name of a gauge."""
    height: int
    limits: str
    description: str
    are_orders: bool
    """Then `value` and `outside` are dots."""
    value: str
    outside: str
    limit: str
    open: str
    gaps: str
    ghosts: list[tuple[float, float, float, str]]
    """The two ends, the height and the tone of each."""
    labels: list[Label]


def chart(
    name: str, series: Series, axis: Axis, focus: Fact, ghosts: Sequence[Ghost], height: int
) -> Chart | None:
    """The part of `series` that `axis` spans, or None if it holds no amount there."""
    first, last = axis.facts[0].position, axis.facts[-1].position
    before = [
        (fact, one._replace(value=None) if one.is_order else one)
        for fact, one in [item for item in series if item[0].position < first][-1:]
    ]
    within = [item for item in series if first <= item[0].position <= last]
    steps = [(0.0, one) for _, one in before] + [(axis.x(fact), one) for fact, one in within]
    are_orders = any(one.is_order for _, one in steps)
    draw = _dots if are_orders else _path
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
        name,
        height,
        limits,
        f"{name}, {limits}: from {number(values[0])} to {number(values[-1])}, "
        f"lowest {number(min(values))}, highest {number(max(values))}",
        are_orders,
        draw(steps, lambda one: one.value, y),
        draw(steps, lambda one: one.value if one.outside else None, y),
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


def _dots(steps: _Steps, part: _Side, y: Callable[[Decimal], float]) -> str:
    """Strokes of no length, which stay round however the path is stretched."""
    spots = ((round(x, 1), y(value)) for x, one in steps if (value := part(one)) is not None)
    return "".join(f"M{x} {round(height)}h0" for x, height in dict.fromkeys(spots))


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
    # On a busy line, where an order would take the value is news only if it never got there.
    for label, end in _open_labels(steps, y):
        if lowest is None or not lowest[1] <= end <= moves[-1][1]:
            yield label
    for side in sides:
        stated = [(x, limit) for x, reading in steps if (limit := side(reading)) is not None]
        for x, limit in [next(run) for _, run in groupby(stated, key=itemgetter(1))][
            -_MOST_LABELS:
        ]:
            yield Label(f"limit {number(limit)}", x + 0.6, y(limit) - 6, "limit", "start")
    for x in [x for x, reading in steps if reading.lost][:_MOST_LABELS]:
        yield Label("state unknown", x + 0.6, 14, "warning", "start")


def _open_labels(steps: _Steps, y: Callable[[Decimal], float]) -> Iterator[tuple[Label, Decimal]]:
    """The furthest that open orders would have taken the value, each way."""
    ups = [(x, one.up) for x, one in steps if one.up is not None]
    downs = [(x, one.down) for x, one in steps if one.down is not None]
    for ends, furthest, drop in ((ups, max, -6), (downs, min, 14)):
        if ends:
            x, end = furthest(ends, key=itemgetter(1))
            text = f"with open orders {number(end)}"
            yield Label(text, x - 0.6, y(end) + drop, "open", "end"), end


def _limits(reading: ChartPoint) -> str:
    if reading.low is not None and reading.high is not None:
        return f"limits {number(reading.low)} to {number(reading.high)}"
    if reading.low is not None:
        return f"at least {number(reading.low)}"
    if reading.high is not None:
        return f"at most {number(reading.high)}"
    return "no limit on the amount itself" if reading.limited else "no limit"


def number(value: Decimal, sign: str = "-") -> str:
    """An amount for a label. One that had to be rounded says so."""
    if len(text := f"{value:{sign}f}") <= 14:
        return text
    short = f"{value:{sign}.6g}"
    return short if Decimal(short) == value else f"≈{short}"
