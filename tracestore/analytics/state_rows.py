"""The rows of `state_changes` and `limit_usage`. Both follow the versions from the lowest up."""

from collections.abc import Iterable, Iterator
from decimal import Context, Decimal
from itertools import chain

from tracestore.analytics.columns import JsonText, LimitUsageRow, StateChangeRow, json_text
from tracestore.analytics.decision_rows import decision_of
from tracestore.analytics.replayed import Replayed, rounded
from tracestore.replay.explain.gauges import Gauge, Meter, order_sizes
from tracestore.replay.history.facts import CommitFact, Fact, StateFact
from tracestore.replay.history.mandate import Limit, Limits
from tracestore.replay.values.amounts import EXACT, ZERO, amount
from tracestore.replay.values.codec import Json
from tracestore.replay.values.comparison import Change, diff, equal
from tracestore.replay.values.pointers import MISSING, member, moved, tokens

_RATIO = Context(prec=30)


def state_changes(agent: Replayed) -> Iterator[StateChangeRow]:
    """Each version against the last one below it that can be rebuilt."""
    states = agent.history.states
    before: Json = {}
    previous = None
    for version in states.versions():
        fact, after = states.facts[version], states.get(version)
        fills = agent.links.booked(fact) if fact.outcome_ids else []
        decision_ids = dict.fromkeys(filter(None, (decision_of(agent, fill) for fill in fills)))
        for change in [None] if after is None else _leaves(diff(before, after)):
            yield StateChangeRow(
                *agent.place(fact),
                state_id=fact.id,
                state_version=version,
                previous_version=previous,
                pointer=change.path if change else None,
                old_value=_stated(change.before) if change else None,
                new_value=_stated(change.after) if change else None,
                delta=_delta(change) if change and previous is not None else None,
                outcome_ids=[fill.id for fill in fills],
                decision_ids=list(decision_ids),
                fault=None if change else states.fault(version),
            )
        if after is not None:
            before, previous = after, version


def _leaves(changes: Iterable[Change]) -> Iterator[Change]:
    """An object that comes or goes is given member by member, so that a pointer finds its own."""
    for change in changes:
        sides = change.before, change.after
        if not any(type(side) is dict and side for side in sides):
            yield change
            continue
        plain = [MISSING if type(side) is dict else side for side in sides]
        if any(side is not MISSING for side in plain):
            yield Change(change.path, *plain)
        before, after = (side if type(side) is dict else {} for side in sides)
        yield from _leaves(diff(before, after, change.path))


def _stated(value: Json) -> JsonText | None:
    return None if value is MISSING else json_text(value)


def _delta(change: Change) -> float | None:
    old, new = (ZERO if side is MISSING else amount(side) for side in (change.before, change.after))
    return None if old is None or new is None else rounded(EXACT.subtract(new, old))


def limit_usage(agent: Replayed) -> Iterator[LimitUsageRow]:
    yield from _stretches(agent)
    for commit in agent.each(CommitFact):
        for gauge, size, breached in order_sizes(agent.history, commit):
            row = _usage(agent, commit, commit.current or 0, gauge, size)
            row.breached, row.commit_id = breached, commit.id
            row.until_version, row.until_ts = row.state_version, commit.at
            yield row


def _stretches(agent: Replayed) -> Iterator[LimitUsageRow]:
    """A row for each stretch of versions over which one amount stood under one limit."""
    states, meter = agent.history.states, Meter()
    standing: dict[Gauge, LimitUsageRow] = {}
    before: Json = MISSING
    limits = Limits(None)
    by_root: dict[str, list[Limit]] = {}
    for version in states.versions():
        fact, after = states.facts[version], states.get(version)
        old_limits, limits = limits, states.limits(after)
        added: set[Limit] = set()
        if not equal(old_limits.stated, limits.stated):
            stays = set(limits.all)
            added, by_root = stays.difference(old_limits.all), _by_root(limits)
            for key in [key for key in standing if key.limit.is_plain and key.limit not in stays]:
                yield _ended(standing.pop(key), fact)
        moves = _moves(by_root, added, before, after)
        for gauge, value in chain(moves, meter.read(limits.derived, after)):
            if row := standing.pop(gauge, None):
                yield _ended(row, fact)
            if value is not None:
                standing[gauge] = _usage(agent, fact, version, gauge, value)
        before = after
    yield from standing.values()


def _by_root(limits: Limits) -> dict[str, list[Limit]]:
    """By the member of the state that they lie in, so that a market tick looks at none."""
    by_root: dict[str, list[Limit]] = {}
    for limit in dict.fromkeys(limits.all):
        by_root.setdefault((*tokens(limit.path), "*")[0], []).append(limit)
    return by_root


def _moves(
    by_root: dict[str, list[Limit]], added: set[Limit], before: Json, after: Json
) -> Iterator[tuple[Gauge, Decimal | None]]:
    """Each amount that is new under a plain limit, or None where one has gone."""
    for root, limits in by_root.items():
        if added or root == "*" or member(before, root) is not member(after, root):
            for limit in limits:
                since = MISSING if added and limit in added else before
                for pointer, old, new in moved(limit.path, since, after):
                    if (value := amount(new)) != amount(old):
                        yield Gauge(limit, pointer), value


def _ended(row: LimitUsageRow, by: StateFact) -> LimitUsageRow:
    row.until_version, row.until_ts = by.version, by.at
    return row


def _usage(
    agent: Replayed, fact: Fact, version: int, gauge: Gauge, value: Decimal
) -> LimitUsageRow:
    limit = gauge.limit
    # A short position uses up a negative `min` as a long one does a positive `max`.
    bound = limit.min if value < 0 else limit.max
    used = None
    if bound and (bound < 0) == (value < 0):
        used = rounded(_RATIO.divide(value, bound))
    return LimitUsageRow(
        *agent.place(fact),
        state_version=version,
        pointer=gauge.name,
        limit_path=limit.path,
        amount=rounded(value),
        amount_text=f"{value:f}",
        min_amount=None if limit.min is None else rounded(limit.min),
        max_amount=None if limit.max is None else rounded(limit.max),
        used=used,
        breached=limit.broken_by(value) is not None,
        until_version=None,
        until_ts=None,
        position_pointer=None if limit.total else gauge.pointer,
        limit_price=limit.price,
        limit_total=limit.total,
        commit_id=None,
    )
