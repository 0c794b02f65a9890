"""Successive copies of a wide object or array, with the writes that lie between them.

A version copies each container that its patch writes to, and a comparison scans it. Both would
cost its width. With the writes at hand, a comparison looks only at those, and an old copy that
nothing holds any more is brought up to date in place of making a new one.

Only a reference count can tell that nothing holds a plain dict or list. A count that is too high
costs a copy, and one that is too low would change a state, so `_holders` must never give that.
"""

import sys
from collections import deque
from collections.abc import Callable, Iterable
from itertools import chain, islice
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

from tracestore.replay.values.codec import Json

WIDE = 256
"""With fewer members than this, copying and scanning cost less than keeping track."""
_MOST_COPIES, _MOST_LINEAGES = 48, 16

Write: TypeAlias = tuple[Callable[..., object], tuple[Any, ...]]
"""A function, and the arguments that follow the container. The first is the name or the index."""


def _holders(copies: deque[Json], index: int) -> int:
    """The copy goes from the deque to the count within C, and never onto the interpreter's stack.

    Since Python 3.14 a reference on that stack may go uncounted, as the optimiser sees fit. It is
    then borrowed from a variable that does count, so each true holder still adds at least one.
    """
    return next(map(sys.getrefcount, islice(copies, index, None)))


def _count_when_unheld() -> int | None:
    """None where this Python's counts do not show a holder. No copy is then used again."""
    if not hasattr(sys, "getrefcount"):
        return None
    copies: deque[Json] = deque([[]])
    alone, held = _holders(copies, 0), copies[0]
    return alone if _holders(copies, 0) > alone and held is copies[0] else None


_UNHELD = _count_when_unheld()


class _Lineage:
    def __init__(self, first: Json) -> None:
        self.copies: deque[Json] = deque()
        self.writes: deque[list[Write]] = deque()
        """For each copy, what was done to it after it was made from the one before."""
        self.add(first)

    def add(self, copy: Json) -> None:
        self.copies.append(copy)
        self.writes.append([])
        _BY_COPY[id(copy)] = self

    def is_spare(self, index: int) -> bool:
        is_old = _UNHELD is not None and index < len(self.copies) - 1
        return is_old and _holders(self.copies, index) == _UNHELD

    def take_oldest(self) -> Json:
        self.writes.popleft()
        if _BY_COPY.get(id(self.copies[0])) is self:
            del _BY_COPY[id(self.copies[0])]
        return self.copies.popleft()

    def extend(self) -> None:
        # One that is kept for good, as a checkpoint is, must not stand before those that are spare.
        while len(self.copies) >= _MOST_COPIES or self.is_spare(1):
            self.take_oldest()
        if not self.is_spare(0):
            self.add(self.copies[-1].copy())
            return
        spare = self.take_oldest()
        for write, arguments in chain.from_iterable(self.writes):
            write(spare, *arguments)
        self.add(spare)


_BY_COPY: WeakValueDictionary[int, _Lineage] = WeakValueDictionary()
"""A lineage holds its copies, so their ids are theirs for as long as they stand here."""


class Lineages:
    """Those of one history. They last as long as this does."""

    def __init__(self) -> None:
        self._recent: list[_Lineage] = []

    def copy(self, container: Json) -> tuple[Json, list[Write]]:
        """A copy of `container`, and the list to which each write to it must be added."""
        lineage = next((one for one in self._recent if one.copies[-1] is container), None)
        if lineage is None:
            for other in self._recent:
                while other.is_spare(0):
                    other.take_oldest()
            lineage = _Lineage(container)
        else:
            self._recent.remove(lineage)
        self._recent = [lineage, *self._recent[: _MOST_LINEAGES - 1]]
        lineage.extend()
        return lineage.copies[-1], lineage.writes[-1]


def written_between(old: Json, new: Json) -> Iterable[str] | None:
    """The only names at which two objects can differ, or None if that is not known."""
    if (lineage := _BY_COPY.get(id(new))) is None:
        return None
    ages = (age for age, one in enumerate(reversed(lineage.copies)) if one is old or one is new)
    if len(both := list(islice(ages, 2))) < 2:
        return None
    between = islice(reversed(lineage.writes), *both)
    return {arguments[0] for writes in between for _, arguments in writes}
