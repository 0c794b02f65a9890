"""What a rule needs of all of a portfolio's members, kept up to date from one state to the next.

Each order would otherwise cost the portfolio's width. No answer depends on the states before.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from decimal import Decimal

from tracestore.replay.history.mandate import Limit
from tracestore.replay.values.amounts import EXACT, ZERO, amount
from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import MISSING, moved, unshared_names

_MOST_KEPT = 16


class Surveys:
    """Those of one history."""

    def __init__(self) -> None:
        self._totals: dict[tuple[str, str | None, str | None], _Total] = {}
        self._spellings: dict[str, tuple[Json, Counter[str]]] = {}

    def total(self, limit: Limit, state: Json, without: Collection[str]) -> Decimal | None:
        """The total under `limit`, less some positions. None if any value is no plain amount."""
        if (key := (limit.path, limit.price, limit.total)) not in self._totals:
            if len(self._totals) >= _MOST_KEPT:
                self._totals.clear()
            self._totals[key] = _Total(limit)
        return self._totals[key].of(state, without)

    def spellings(self, path: str, members: Json, plain: Callable[[str], str]) -> Counter[str]:
        """What `plain`, which never changes, makes of the names in the object at `path`."""
        if path not in self._spellings and len(self._spellings) >= _MOST_KEPT:
            self._spellings.clear()
        last, counts = self._spellings.get(path) or ({}, Counter())
        for name in unshared_names(last, members):
            if change := (name in members) - (name in last):
                counts[plain(name)] += change
        self._spellings[path] = members, counts
        return counts


class _Total:
    def __init__(self, limit: Limit) -> None:
        self._limit = limit
        self._state: Json = MISSING
        self._quantities: dict[str, Json] = {}
        self._prices: dict[str | None, Json] = {}
        self._priced_by: defaultdict[str | None, set[str]] = defaultdict(set)
        self._shares: dict[str, Decimal] = {}
        """What each position adds, where that can be told."""
        self._sum = ZERO
        self._places: Counter[int] = Counter()
        """How many shares have each number of decimal places. A new sum would have the most."""

    def of(self, state: Json, without: Collection[str]) -> Decimal | None:
        self._move_to(state)
        if len(self._shares) < len(self._quantities):
            return None
        total, places = self._sum, self._places.copy()
        for pointer in without:
            if (share := self._shares.get(pointer)) is not None:
                total = EXACT.subtract(total, share)
                places[_places(share)] -= 1
        return EXACT.quantize(total, Decimal((0, (1,), -max(+places, default=0))))

    def _move_to(self, state: Json) -> None:
        limit, last, changed = self._limit, self._state, set()
        for pointer, _, quantity in moved(limit.path, last, state):
            changed.add(pointer)
            if quantity is MISSING:
                del self._quantities[pointer]
            else:
                self._quantities[pointer] = quantity
                self._priced_by[limit.price_pointer(pointer)].add(pointer)
        for pointer, _, price in () if limit.price is None else moved(limit.price, last, state):
            self._prices[pointer] = price
            changed.update(self._priced_by.get(pointer, ()))
        for pointer in changed:
            if (share := self._shares.pop(pointer, None)) is not None:
                self._sum = EXACT.subtract(self._sum, share)
                self._places[_places(share)] -= 1
            if (share := self._share(pointer)) is not None:
                self._sum, self._shares[pointer] = EXACT.add(self._sum, share), share
                self._places[_places(share)] += 1
        self._state = state

    def _share(self, pointer: str) -> Decimal | None:
        limit, share = self._limit, amount(self._quantities.get(pointer))
        if share and limit.price is not None:
            price = amount(self._prices.get(limit.price_pointer(pointer)))
            share = None if price is None else EXACT.multiply(share, price)
        return share.copy_abs() if share is not None and limit.total == "gross" else share


def _places(number: Decimal) -> int:
    return max(-int(number.as_tuple().exponent), 0)
