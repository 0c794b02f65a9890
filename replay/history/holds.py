"""Running sums of what is pending at each pointer, and of who it is pending for."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import islice
from operator import itemgetter
from typing import Literal, NamedTuple, Self, TypeAlias

from tracestore.replay.values.amounts import EXACT, ZERO

Lane: TypeAlias = Literal["up", "down", "unbooked", "polled"]
"""Open orders that would add or take away, fills that no state shows, and a poll's gap."""
LANES: tuple[Lane, ...] = ("up", "down", "unbooked", "polled")
Key: TypeAlias = tuple[str, Lane]

_NAMED = 5
_FEW_KEYS = 32


class Hold(NamedTuple):
    """The sum in one lane of one pointer, with the first few of the `sources` that make it up."""

    total: Decimal
    sources: int
    first: tuple[tuple[str, Decimal], ...]


Pending: TypeAlias = dict[Key, Hold]
Span: TypeAlias = tuple[int, int, Key, str, Decimal]
"""From one position to another, a source held an amount."""


def direction(pointer: str, amount: Decimal) -> Key:
    return pointer, "up" if amount > 0 else "down"


class Holds:
    """What is pending now."""

    def __init__(self) -> None:
        self._amounts: dict[Key, dict[str, Decimal]] = {}
        self._totals: dict[Key, Decimal] = {}

    def add(self, key: Key, source: str, amount: Decimal) -> None:
        amounts = self._amounts.setdefault(key, {})
        self._totals[key] = EXACT.add(self._totals.get(key, ZERO), amount)
        amounts[source] = EXACT.add(amounts.get(source, ZERO), amount)
        if not amounts[source]:
            del amounts[source]
        if not amounts:
            del self._amounts[key], self._totals[key]

    def hold(self, key: Key) -> Hold | None:
        if (amounts := self._amounts.get(key)) is None:
            return None
        return Hold(self._totals[key], len(amounts), tuple(islice(amounts.items(), _NAMED)))

    def now(self, pointers: Iterable[str] | None) -> Pending:
        """At these pointers, or else at all."""
        keys = self._amounts if pointers is None else _keys(pointers)
        return {key: hold for key in keys if (hold := self.hold(key))}


class PastHolds(Holds):
    """Also remembers what was pending at each position that was marked."""

    def __init__(self) -> None:
        super().__init__()
        self._changed: set[Key] = set()
        self._past: dict[Key, list[tuple[int, Hold | None]]] = {}
        self._keys: list[tuple[int, tuple[Key, ...] | None]] = [(-1, ())]
        """From each position on, the keys at which anything was pending, if they were few."""
        self._turns: list[int] = []

    @classmethod
    def of(cls, spans: Iterable[Span], positions: Sequence[int]) -> Self:
        """The holds that `spans` make, marked at `positions`, which ascend."""
        holds, steps = cls(), []
        for start, end, key, source, amount in spans:
            steps += [(start, key, source, amount), (end, key, source, amount.copy_negate())]
        steps.sort(key=itemgetter(0), reverse=True)
        for position in positions if steps else ():
            while steps and steps[-1][0] < position:
                holds.add(*steps.pop()[1:])
            holds.mark(position)
        return holds

    def add(self, key: Key, source: str, amount: Decimal) -> None:
        super().add(key, source, amount)
        self._changed.add(key)

    def mark(self, position: int) -> None:
        if not self._changed:
            return
        keys = tuple(sorted(self._amounts)) if len(self._amounts) <= _FEW_KEYS else None
        if keys != self._keys[-1][1]:
            self._keys.append((position, keys))
        while self._changed:
            key = self._changed.pop()
            hold, past = self.hold(key), self._past.get(key)
            if hold != (past[-1][1] if past else None):
                self._past.setdefault(key, []).append((position, hold))

    def note(self, position: int) -> None:
        """Say that the changes since the last call were made by the record at `position`."""
        if bool(self._amounts) != len(self._turns) % 2:
            self._turns.append(position)

    def busy(self, end: int) -> Iterable[tuple[int, int]]:
        """Each span of noted positions over which anything was pending. The last may have `end`."""
        return zip(self._turns[::2], [*self._turns[1::2], end], strict=False)

    def at(self, position: int, pointers: Iterable[str] | None) -> Pending:
        """What was pending at a marked position: at these pointers, or else at all."""
        pending: Pending = {}
        if self._past:
            for key in self._keys_at(position) if pointers is None else _keys(pointers):
                past = self._past.get(key, [])
                index = bisect_right(past, position, key=itemgetter(0))
                if index and (hold := past[index - 1][1]):
                    pending[key] = hold
        return pending

    def _keys_at(self, position: int) -> Iterable[Key]:
        _, keys = self._keys[bisect_right(self._keys, position, lo=1, key=itemgetter(0)) - 1]
        return sorted(self._past) if keys is None else keys


def _keys(pointers: Iterable[str]) -> list[Key]:
    return [(pointer, lane) for pointer in pointers for lane in LANES]
