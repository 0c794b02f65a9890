"""How much open orders would still add at a pointer, over the whole of a history."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import NamedTuple

from tracestore.replay.history.facts import CommitFact, Fact
from tracestore.replay.history.links import Links
from tracestore.replay.history.order import Order
from tracestore.replay.values.amounts import EXACT, ZERO, overlap, totals


class OpenStep(NamedTuple):
    """At `fact`, what is open in the direction of `planned` changes by `change`."""

    fact: Fact
    pointer: str
    planned: Decimal
    change: Decimal


def open_steps(links: Links, pointers: Iterable[str]) -> list[OpenStep]:
    """In order. A fill ends its share of an order at the state that books it, if one does."""
    wanted = set(pointers)
    steps = [
        step
        for order in (links.executions.orders.all.values() if wanted else ())
        for pointer in wanted & order.planned.keys()
        for step in _steps(links, order, pointer)
    ]
    return sorted(steps, key=lambda step: step.fact.position)


def _steps(links: Links, order: Order, pointer: str) -> Iterator[OpenStep]:
    commit, planned = links.history.find(order.id, CommitFact), order.planned[pointer]
    assert commit is not None
    # Without the promise of `orders`, only what was filled later is known to have been open.
    rest = planned
    if not order.settings.orders:
        rest = overlap(planned, links.filled(commit).get(pointer, ZERO))
    yield OpenStep(commit, pointer, planned, rest)
    end = links.history.facts.get(order.closed_by or "")
    for fill in links.fills_of(commit):
        share = overlap(rest, totals(links.effects_of(fill) or ()).get(pointer, ZERO))
        rest, end = EXACT.subtract(rest, share), end if order.closed_by else fill
        shown = max(fill, links.booking(fill) or fill, commit, key=lambda fact: fact.position)
        yield OpenStep(shown, pointer, planned, share.copy_negate())
    if rest and end is not None and pointer not in order.remaining():
        yield OpenStep(end, pointer, planned, rest.copy_negate())
