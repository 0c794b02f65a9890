"""Where a verdict hangs on the order of a fill and a call, which two clocks cannot settle."""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from tracestore.importers.reconstruct.orders import (
    CLOCK_SLACK,
    SECOND,
    JoinedFill,
    SentOrder,
    slack_of,
)

_WIDEST = CLOCK_SLACK + 60 * SECOND


@dataclass(slots=True)
class _Booked:
    at: int
    slack: int
    order: SentOrder | None
    held_back: bool
    seen: int | None = None
    """When an answer first showed a holding that includes it."""


class Reliance(NamedTuple):
    """Something that an order rests on at `pointer`, and when that was asked for."""

    pointer: str
    asked: int | None
    """None for the order's own limit."""
    is_conclusion: bool = False


class _Judged(NamedTuple):
    order: SentOrder
    reliances: list[Reliance]
    standing: Collection[SentOrder]


class CloseCalls:
    """A doubt is raised at the later of the two records, so that no record rests on a later one."""

    def __init__(self) -> None:
        self._booked: defaultdict[str, list[_Booked]] = defaultdict(list)
        self._recent: deque[_Judged] = deque()

    def fill(self, at: int, joined: JoinedFill) -> list[str]:
        """Take a fill. Returns the commits just before it that it may really have come ahead of."""
        slack, pointers, order = slack_of(joined.fill), joined.fill.effects, joined.order
        booked = _Booked(at, slack, order, joined.held_back)
        for pointer in pointers:
            self._booked[pointer].append(booked)
        while self._recent and at - self._recent[0].order.call.start > _WIDEST:
            self._recent.popleft()
        doubted = [
            judged
            for judged in self._recent
            if at - judged.order.call.start < slack
            and (order is None or order.call.start < judged.order.call.start)
            and any(
                _matters(booked, one, judged.standing)
                and any(_within(pointer, one.pointer) for pointer in pointers)
                for one in judged.reliances
            )
        ]
        if doubted:
            self._recent = deque(one for one in self._recent if one not in doubted)
        return [judged.order.commit_id or "" for judged in doubted]

    def shown(self, pointer: str, at: int) -> None:
        """An answer shows what the fills so far add up to, so they had happened by then."""
        for booked in reversed(self._booked.get(pointer, ())):
            if booked.seen is not None:
                break
            booked.seen = at

    def commit(
        self, order: SentOrder, reliances: list[Reliance], standing: Collection[SentOrder]
    ) -> bool:
        """Take a commit. Returns whether its verdict hangs on a fill that has been booked."""
        now, doubted = order.call.start, False
        for reliance in reliances:
            asked = now if reliance.asked is None else reliance.asked
            for booked in self._since(reliance.pointer, asked - _WIDEST):
                # Had it come at its stated time, the answer that lacks it would be from a cache.
                doubted |= booked.held_back and booked.at == reliance.asked
                if not _matters(booked, reliance, standing):
                    continue
                near_commit = now - booked.at < booked.slack and booked.seen is None
                surely_after = booked.order is not None and booked.order.call.start >= asked
                surely_before = booked.seen is not None and booked.seen <= asked
                near_question = (
                    reliance.is_conclusion
                    and abs(booked.at - asked) < booked.slack
                    and not (surely_after or surely_before)
                )
                if near_commit or near_question:
                    doubted = True
                elif booked.at > asked:
                    return False  # This fill alone makes the evidence stale.
        if not doubted:
            self._recent.append(_Judged(order, reliances, standing))
        return doubted

    def _since(self, within: str, at: int) -> Iterator[_Booked]:
        for pointer in [within] if within in self._booked else list(self._booked):
            if _within(pointer, within):
                fills = self._booked[pointer]
                first = bisect_left(fills, at, key=attrgetter("at"))
                yield from map(fills.__getitem__, range(first, len(fills)))


def _matters(booked: _Booked, reliance: Reliance, standing: Collection[SentOrder]) -> bool:
    """A limit counts the agent's own order whether or not it has been filled."""
    return booked.order is None or (reliance.asked is not None and booked.order not in standing)


def _within(pointer: str, outer: str) -> bool:
    return pointer == outer or pointer.startswith(f"{outer}/")
