"""Findings on a state version."""

from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal

from tracestore.replay.history.facts import OutcomeFact, StateFact
from tracestore.replay.history.mandate import Limit, Limits
from tracestore.replay.rules.cases import StateCase
from tracestore.replay.rules.checks.declared import finding, unless_lost
from tracestore.replay.rules.exposure import Exposure, Unreadable
from tracestore.replay.text.wording import duration, listed
from tracestore.replay.values.amounts import EXACT, ZERO, amount, held, totals
from tracestore.replay.values.codec import Json
from tracestore.replay.values.comparison import equal
from tracestore.replay.values.pointers import MISSING, matches, value_at


@finding("error", on=StateFact, given="may_matter")
def unreconciled_change(case: StateCase) -> Iterator[str]:
    for pointer, old, new, expected in mismatches(case):
        yield unless_lost(
            f"{pointer} went from {old:f} to {new:f} (version {case.previous} to "
            f"{case.fact.version}), but {_explained(case, pointer, expected)}.",
            case.lost_since(case.history.states.facts.get(case.previous or 0)) or _books_lost(case),
        )


def _books_lost(case: StateCase) -> bool:
    return any(id not in case.history.facts for id in case.fact.outcome_ids) and case.lost_since(
        None
    )


def mismatches(case: StateCase) -> Iterator[tuple[str, Decimal, Decimal, Decimal]]:
    """The `differences` that no fill explains which the state shows before or after its report."""
    for pointer, old, new, expected in differences(case):
        rest = case.links.lag.unexplained(case.fact, pointer)
        if rest is None or rest.copy_abs() > case.fact.settings.slack(pointer):
            yield pointer, old, new, expected


def differences(case: StateCase) -> Iterator[tuple[str, Decimal, Decimal, Decimal]]:
    """(pointer, before, after, booked) wherever the ledger's change is not what was booked."""
    ledger = case.fact.settings.ledger
    if not ledger or case.before is None or case.after is None:
        return
    effects = case.links.booked_effects(case.fact)
    if effects is None:
        return
    booked = totals(effects) if effects else {}
    moved = case.history.states.limits(case.after).moved
    for pattern, tolerance in ledger:
        values = {found[0]: found for found in moved(pattern, case.before, case.after)}
        for at in booked:
            if at not in values and matches(pattern, at, case.after):
                values[at] = at, value_at(case.before, at), value_at(case.after, at)
        for pointer, was, now in values.values():
            old, new = held(was), held(now)
            if old is None or new is None:
                continue
            expected = booked.get(pointer, ZERO)
            if EXACT.subtract(EXACT.subtract(new, old), expected).copy_abs() > tolerance:
                yield pointer, old, new, expected


def booked_at(case: StateCase, pointer: str) -> list[OutcomeFact]:
    """The fills that the state books, and that move `pointer`."""
    fills = case.links.booked(case.fact)
    return [fill for fill in fills if pointer in dict(case.links.effects_of(fill) or ())]


def _explained(case: StateCase, pointer: str, expected: Decimal) -> str:
    links = case.links
    if fills := booked_at(case, pointer):
        added = f"{expected:+f}" if expected else "no change"
        return f"{listed(fill.id for fill in fills)} booked {added} there"
    for fill in links.named_fills(case.fact):
        earlier = links.booking(fill)
        if earlier and earlier is not case.fact and pointer in dict(links.effects_of(fill) or ()):
            return f"version {earlier.version} had already booked the fill that {fill.id} reports"
    if lost := [id for id in case.fact.outcome_ids if not case.history.find(id, OutcomeFact)]:
        return f"the log lacks what it books ({listed(lost)})"
    return "no fill accounts for that"


@finding("error", on=StateFact, given="may_matter")
def state_over_limit(case: StateCase) -> Iterator[str]:
    if case.after is None:
        return
    version = case.fact.version
    for pointer, value, how in new_breaches(case):
        yield f"{pointer} is {value:f} at version {version}, {how}{_before(case, pointer, value)}."
    if (limits := case.history.states.limits(case.after)).derived:
        for subject, value, how in _new_derived_breaches(case, limits):
            yield f"{subject[0].upper()}{subject[1:]} is {value:f} at version {version}, {how}."


def _before(case: StateCase, pointer: str, value: Decimal) -> str:
    """What it was that moved: the amount, or the limit."""
    old = amount(value_at(case.before, pointer))
    if old is None:
        return ""
    if old != value:
        return f"; it was {old:f} at version {case.previous}"
    now = case.history.states.limits(case.after).at(pointer, case.after)
    then = case.history.states.limits(case.before).at(pointer, case.before)
    if any(limit.above(value) for limit in now):
        bound = min((limit.max for limit in then if limit.max is not None), default=None)
    else:
        bound = max((limit.min for limit in then if limit.min is not None), default=None)
    change = "that limit is new" if bound is None else f"that limit had been {bound:f}"
    return f"; the amount did not move, but {change}"


def new_breaches(case: StateCase) -> Iterator[tuple[str, Decimal, str]]:
    """(pointer, amount, how) for each amount that is outside a limit, and was not before."""
    if case.after is None:
        return
    states = case.history.states
    old_limits = states.limits(case.before) if case.before is not None else None
    limits = states.limits(case.after)
    # Under the same limits, only a value that moved can have newly left them.
    same = old_limits is limits or (old_limits and equal(old_limits.stated, limits.stated))
    since: Json = case.before if same else MISSING
    for pointer, value, how in limits.breaches(case.after, since):
        old = amount(value_at(case.before, pointer))
        held_to = old_limits.at(pointer, case.before) if old_limits else ()
        if old is None or not any(limit.broken_by(old) for limit in held_to):
            yield pointer, value, how


def _new_derived_breaches(case: StateCase, limits: Limits) -> Iterator[tuple[str, Decimal, str]]:
    """Values and totals that are outside a new limit, or that an unjudged fill put outside.

    A price move is nobody's fault, and an order is judged at the prices of its commit.
    """
    old = case.history.states.limits(case.before).derived if case.before is not None else []
    fills = case.links.booked(case.fact) if case.fact.outcome_ids else []
    outside = bool(fills) and all(_is_unjudged(case, fill) for fill in fills)
    now, then = Exposure(case.after, None, case.history.states.surveys), Exposure(case.before)
    for limit in limits.derived:
        if limit.per_order or (limit in old and not outside):
            continue
        earlier = [one for one in old if _measures_alike(one, limit)]
        for pointer in [limit.path] if limit.total else now.members(limit):
            with suppress(Unreadable):
                if how := limit.broken_by(value := now.measure(limit, pointer)):
                    was = then.measure(limit, pointer, case.after)
                    if not any(one.broken_by(was) for one in earlier):
                        yield limit.subject(pointer), value, how


def _is_unjudged(case: StateCase, fill: OutcomeFact) -> bool:
    """Whether no commit stands for it: it is from outside, or its order has grown since."""
    order = case.links.report(fill).order
    return fill.order_id is None if order is None else order.enlarged_by is not None


def _measures_alike(one: Limit, other: Limit) -> bool:
    return not one.per_order and (one.path, one.price, one.total) == (
        other.path,
        other.price,
        other.total,
    )


@finding("error", on=StateFact, given="history.polls")
def poll_disagrees(case: StateCase) -> Iterator[str]:
    fact, history = case.fact, case.history
    if fact.id not in history.polls:
        return
    for pointer, dispute in case.links.executions.disputes.get(fact.id, ()):
        polled, value = dict(history.polls[fact.id])[pointer], held(value_at(case.after, pointer))
        yield unless_lost(
            f"The venue holds {Decimal(polled):f} at {pointer}, and the state {value:f} (version "
            f"{fact.version}). They have differed for {duration(fact.at - dispute.since)}, since "
            f"{dispute.state_id}, so a fill may have been missed or counted twice.",
            case.lost_since(history.facts[dispute.state_id]),
        )


@finding("warning", on=StateFact, given="is_broken")
def state_gap(case: StateCase) -> Iterator[str]:
    states, base = case.history.states, case.fact.base
    if base is None:
        return
    if base not in states.facts or states.get(base) is not None:
        yield f"{case.fact.id} cannot be rebuilt: {states.fault(case.fact.version)}."
