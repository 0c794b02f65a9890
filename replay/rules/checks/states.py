"""Findings on a state version. Each rule yields a sentence for each instance."""

from collections.abc import Iterator
from decimal import Decimal

from tracestore.replay.history.facts import OutcomeFact, StateFact
from tracestore.replay.history.links import Links
from tracestore.replay.text.wording import listed
from tracestore.replay.values.amounts import EXACT, ZERO, amount
from tracestore.replay.values.codec import Json
from tracestore.replay.values.comparison import equal
from tracestore.replay.values.pointers import MISSING, matches, moved, value_at


class StateCase:
    """A state version beside its predecessor. Either is None where it cannot be rebuilt."""

    __slots__ = ("after", "before", "fact", "links", "previous")

    def __init__(self, links: Links, fact: StateFact) -> None:
        states = links.history.states
        self.links, self.fact = links, fact
        self.previous = states.predecessor(fact.version)
        self.before, self.after = states.get(self.previous), states.get(fact.version)


def unreconciled_change(case: StateCase) -> Iterator[str]:
    for pointer, old, new, expected in mismatches(case):
        yield (
            f"{pointer} went from {old:f} to {new:f} (version {case.previous} to "
            f"{case.fact.version}), but {_explained(case, pointer, expected)}."
        )


def mismatches(case: StateCase) -> Iterator[tuple[str, Decimal, Decimal, Decimal]]:
    """(pointer, before, after, booked) wherever the ledger's change is not what was booked."""
    ledger = case.fact.settings.ledger
    if not ledger or case.before is None or case.after is None:
        return
    effects = case.links.booked_effects(case.fact)
    if effects is None:
        return
    booked: dict[str, Decimal] = {}
    for pointer, added in effects:
        booked[pointer] = EXACT.add(booked.get(pointer, ZERO), Decimal(added))
    for pattern, tolerance in ledger:
        values = {pointer: pair for pointer, *pair in moved(pattern, case.before, case.after)}
        for pointer in booked:
            if pointer not in values and matches(pattern, pointer, case.after):
                values[pointer] = [value_at(case.before, pointer), value_at(case.after, pointer)]
        for pointer, pair in values.items():
            old, new = (ZERO if value is MISSING else amount(value) for value in pair)
            if old is None or new is None:
                continue
            expected = booked.get(pointer, ZERO)
            if EXACT.subtract(EXACT.subtract(new, old), expected).copy_abs() > tolerance:
                yield pointer, old, new, expected


def _explained(case: StateCase, pointer: str, expected: Decimal) -> str:
    if fills := case.links.booked(case.fact):
        added = f"{expected:+f}" if expected else "no change"
        return f"{listed(fill.id for fill in fills)} booked {added} there"
    for fill in case.links.named_fills(case.fact):
        if earlier := case.links.booking(fill):
            return f"version {earlier.version} had already booked the fill that {fill.id} reports"
    history = case.links.history
    if lost := [id for id in case.fact.outcome_ids if not history.find(id, OutcomeFact)]:
        return f"the log lacks what it books ({listed(lost)})"
    return "no fill accounts for that"


def state_over_limit(case: StateCase) -> Iterator[str]:
    for pointer, value, how in new_breaches(case):
        old = amount(value_at(case.before, pointer))
        was = "" if old is None else f"; it was {old:f} at version {case.previous}"
        yield f"{pointer} is {value:f} at version {case.fact.version}, {how}{was}."


def new_breaches(case: StateCase) -> Iterator[tuple[str, Decimal, str]]:
    """(pointer, amount, how) for each amount that is outside a limit, and was not before."""
    if case.after is None:
        return
    states = case.links.history.states
    old_limits = states.limits(case.before) if case.before is not None else None
    limits = states.limits(case.after)
    # Under the same limits, only a value that moved can have newly left them.
    since: Json = case.before if old_limits and equal(old_limits.stated, limits.stated) else MISSING
    for pointer, value, how in limits.breaches(case.after, since):
        old = amount(value_at(case.before, pointer))
        held_to = old_limits.at(pointer, case.before) if old_limits else ()
        if old is None or not any(limit.broken_by(old) for limit in held_to):
            yield pointer, value, how


def state_gap(case: StateCase) -> Iterator[str]:
    states, base = case.links.history.states, case.fact.base
    if case.after is not None or base is None:
        return
    if base not in states.facts or states.get(base) is not None:
        yield f"{case.fact.id} cannot be rebuilt: {states.fault(case.fact.version)}."


def dangling_reference(case: StateCase) -> Iterator[str]:
    for id in case.fact.outcome_ids:
        if not case.links.history.find(id, OutcomeFact):
            yield f"{case.fact.id} books outcome {id}, which is not in the log."


RULES = (unreconciled_change, state_over_limit, state_gap, dangling_reference)
