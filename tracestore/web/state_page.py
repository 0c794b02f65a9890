"""One version of an agent's state: what changed in it, and its positions against their limits."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from itertools import islice

from tracestore.log.log import Log
from tracestore.reading.resuming import read_part
from tracestore.reading.state_reader import StateReader
from tracestore.replay.errors import CannotRebuild
from tracestore.replay.history.facts import Fact, StateFact
from tracestore.replay.history.links import Links
from tracestore.replay.history.mandate import is_pointer
from tracestore.replay.values.codec import Json
from tracestore.replay.values.comparison import diff
from tracestore.replay.values.pointers import MISSING, moved
from tracestore.replay.values.times import from_micros, to_micros
from tracestore.web.address import Address
from tracestore.web.axes import TimeAxis
from tracestore.web.charts import chart, number
from tracestore.web.pages import render
from tracestore.web.series import ChartPoint, Series, read_series
from tracestore.web.state_changes import change_text, fill_name

_VERSIONS_CHARTED, _VERSIONS_LISTED = 500, 15
_RECORDS_CHARTED_AFTER = 200
_MOST_POSITIONS, _MOST_CHARTS, _MOST_CHANGES = 100, 6, 500
_CHART_HEIGHT = 150


@dataclass(frozen=True)
class _Position:
    name: str
    """A pointer, or the name of a gauge."""
    point: ChartPoint
    """As it stood at the version, with the orders that were open until the next.

    Under a limit on one order, it is the last order up to then.
    """
    urgency: tuple[bool, Decimal, int]


def state_page(log: Log, address: Address) -> bytes:
    """The `version` asked for, or else the last one up to `until`, or else the latest."""
    agent, upto, (since, until) = address.required("agent"), log.head().seq, address.window()
    log.require_agent(agent, upto)
    if (span := log.version_range(agent, upto=upto)) is None:
        return render("state.html", agent=agent, fact=None)
    version = address.number("version")
    if version is None and until:
        version = log.version_at(agent, to_micros(until), upto=upto) or span[0]
    version = span[1] if version is None else version
    with closing(StateReader(log)) as states:
        state, fault = _state(states, agent, version, upto)
        recent = log.states_down(agent, version, limit=_VERSIONS_CHARTED, upto=upto)
        other = address.number("from")
        if other is None and len(recent) > 1:
            other = recent[1].state_version
        before, other_fault = (None, None) if other is None else _state(states, agent, other, upto)
    # With no end to the range, the chart goes on to the last record if this is the last version.
    last = _RECORDS_CHARTED_AFTER if version == span[1] and not until else 0
    ids = [recent[0].id, recent[-1].id]
    start = since or from_micros(recent[-1].ts) if until else since
    links = read_part(log, agent, upto, ids=ids, since=start, until=until, last=last)
    history = links.history
    fact = history.facts[recent[0].id]
    assert isinstance(fact, StateFact)
    chosen = address.parameters.get("pointer")
    pointers = [*dict.fromkeys(_pointers(links, fact, state))]
    if chosen:
        pointers.sort(key=lambda pointer: f" {pointer} " not in f" {chosen} ")
        pointers[:0] = [chosen] if is_pointer(chosen) and chosen not in pointers[:1] else []
    series = read_series(links, pointers[:_MOST_POSITIONS])
    first = history.facts[recent[-1].id]
    facts = _charted(list(history.facts.values()), first, since, until)
    positions = _positions(links, fact, series)
    charted = [chosen] if chosen else [one.name for one in positions[:_MOST_CHARTS]]
    axis = TimeAxis(facts or [fact])
    charts = (
        chart(at, series.get(at, []), axis, fact, (), _CHART_HEIGHT) for at in charted if facts
    )
    changes = [] if before is None or state is None else diff(before, state)
    listed = filter(None, (history.find(one.id, StateFact) for one in recent[:_VERSIONS_LISTED]))
    return render(
        "state.html",
        address=address,
        agent=agent,
        history=history,
        fact=fact,
        span=span,
        state=state,
        fault=fault,
        other=other,
        other_fault=other_fault,
        changes=list(islice(changes, _MOST_CHANGES + 1)),
        most_changes=_MOST_CHANGES,
        missing=MISSING,
        previous=recent[1].state_version if len(recent) > 1 else None,
        following=_following(log, agent, version, span[1], upto),
        positions=positions,
        positions_left_out=len(pointers) - _MOST_POSITIONS,
        number=number,
        charts=list(filter(None, charts)),
        focus_x=axis.x(fact) if facts and facts[0].at <= fact.at <= facts[-1].at else None,
        ticks=axis.ticks(history.inferred),
        versions=[(one, change_text(history, one)) for one in listed],
        fills={id: fill_name(history, id) for id in fact.outcome_ids},
        charted_from=None if since or recent[-1].state_version == span[0] else first,
        earlier=next((one.state_version for one in recent[_VERSIONS_LISTED:]), None),
    )


def _state(states: StateReader, agent: str, version: int, upto: int) -> tuple[Json, str | None]:
    """The state, or else why it cannot be rebuilt. A version that is not in the log is an error."""
    try:
        return states.state(agent, version, upto=upto).state, None
    except CannotRebuild as error:
        return None, str(error)


def _following(log: Log, agent: str, version: int, highest: int, upto: int) -> int | None:
    """The next version. Numbers may be skipped, and the log reads only downwards."""
    if version >= highest:
        return None
    low, high, probe = version, highest, version + 1
    while high - low > 1:
        found = log.states_down(agent, probe, limit=1, above=low, upto=upto)
        low, high = (low, found[0].state_version or 0) if found else (probe, high)
        probe = (low + high) // 2
    return high


def _pointers(links: Links, fact: StateFact, state: Json) -> list[str]:
    """What is traded, then what has a limit or is in the ledger."""
    history = links.history
    effects = (getattr(one, "effects", None) or () for one in reversed(history.facts.values()))
    found = [pointer for some in effects for pointer, _ in some]
    if state is not None:
        limits = history.states.limits(state)
        patterns = [limit.path for limit in (*limits.all, *limits.derived)]
        patterns += [pattern for pattern, _ in fact.settings.ledger]
        found += [at for pattern in patterns for at, _, _ in moved(pattern, MISSING, state)]
    return found


def _charted(
    facts: list[Fact], first: Fact, since: datetime | None, until: datetime | None
) -> list[Fact]:
    if since is None:
        facts = facts[first.position :]
    return [one for one in facts if (since or one.at) <= one.at <= (until or one.at)]


def _positions(links: Links, fact: StateFact, series: dict[str, Series]) -> Sequence[_Position]:
    """Those outside a limit first, then those nearest to one, then those that moved most often."""
    later = (one for one in links.history.states.facts.values() if one.position > fact.position)
    end = min((one.position for one in later), default=len(links.history.facts))
    found = []
    for name, steps in series.items():
        point = next((point for at, point in reversed(steps) if at.position < end), None)
        if point and point.value is not None:
            found.append(_Position(name, point, (point.outside, _used(point), len(steps))))
    return sorted(found, key=lambda position: position.urgency, reverse=True)


def _used(point: ChartPoint) -> Decimal:
    """The greatest share of a limit that the value takes, with its open orders."""
    pairs = (point.up or point.value, point.high), (point.down or point.value, point.low)
    shares = (value / limit for value, limit in pairs if value and limit and limit * value > 0)
    return max(shares, default=Decimal())
