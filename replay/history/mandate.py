"""The one part of a state that has a meaning: the mandate's version and limits."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from tracestore.replay.records.limit_kinds import LIMITS, NEW_MEMBERS
from tracestore.replay.values.amounts import amount
from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import (
    MISSING,
    child,
    matches,
    member,
    moved,
    tokens,
    value_at,
)

MEMBERS = ("path", "min", "max", *NEW_MEMBERS)


def mandate_version(state: Json) -> int | None:
    """The `/mandate/version` of `state`, if that is an integer."""
    mandate = state.get("mandate") if type(state) is dict else None
    value = mandate.get("version") if type(mandate) is dict else None
    if type(value) is int:
        return value
    number = amount(value) if type(value) is Decimal else None
    return int(number) if number is not None and number == int(number) else None


def stated_limits(state: Json) -> Json:
    return value_at(state, LIMITS)


@dataclass(frozen=True, slots=True)
class Limit:
    path: str
    min: Decimal | None
    max: Decimal | None
    price: str | None = None
    total: Literal["gross", "net"] | None = None
    per_order: bool = False

    @property
    def is_plain(self) -> bool:
        """Whether it bounds the very amounts at its path."""
        return self.price is None and self.total is None and not self.per_order

    def price_pointer(self, pointer: str) -> str | None:
        """Where the price of the position at `pointer` is, if this limit has one."""
        if self.price is None:
            return None
        steps = zip(tokens(self.path), tokens(pointer), strict=True)
        names, found = (name for wanted, name in steps if wanted == "*"), ""
        for step in tokens(self.price):
            found = child(found, next(names) if step == "*" else step)
        return found

    def subject(self, pointer: str) -> str:
        """What it bounds, for a position at `pointer`, as in "the gross value of /positions/*"."""
        if self.total is not None:
            return f"the {self.total} {'value' if self.price else 'sum'} of {self.path}"
        return f"the value of {pointer}" if self.price else pointer

    def broken_by(self, value: Decimal) -> str | None:
        """How `value` lies outside this limit, as in "above its limit of 18"; None if inside."""
        return self.above(value) or self.below(value)

    def above(self, value: Decimal) -> str | None:
        if self.max is None or value <= self.max:
            return None
        return f"above its limit of {self.max:f}"

    def below(self, value: Decimal) -> str | None:
        if self.min is None or value >= self.min:
            return None
        return f"below its limit of {self.min:f}"


class Limits:
    """The limits that a mandate states, and the entries that are of another shape."""

    def __init__(self, stated: Json) -> None:
        self.stated = stated
        self.all: list[Limit] = []
        """The plain limits."""
        self.derived: list[Limit] = []
        """Those with a price, on a total or on the size of one order."""
        self.passed_over: list[Json] = []
        self.unread: list[tuple[Limit, str]] = []
        """The members of limits that have no meaning here."""
        self.roots = frozenset(["mandate"])
        """The members of a state on which its plain limits depend. `*` stands for all."""
        self._by_path: dict[str, list[Limit]] = {}
        self._patterns: list[Limit] = []
        self._by_root: dict[str, list[Limit]] = {}
        self._since: Json = MISSING
        self._state: Json = MISSING
        self._moved: dict[str, list[tuple[str, Json, Json]]] = {}
        if type(stated) is not list:
            self.passed_over = [] if stated is MISSING or stated is None else [stated]
            return
        for entry in stated:
            limit = _limit(entry)
            if limit is None:
                self.passed_over.append(entry)
                continue
            self.unread += [(limit, name) for name in entry if name not in MEMBERS]
            if not limit.is_plain:
                self.derived.append(limit)
                continue
            steps = tokens(limit.path)
            self.all.append(limit)
            self._by_root.setdefault(steps[0] if steps else "*", []).append(limit)
            if "*" in steps:
                self._patterns.append(limit)
            else:
                self._by_path.setdefault(limit.path, []).append(limit)
        self.roots = self.roots.union(self._by_root)

    def at(self, pointer: str, state: Json) -> list[Limit]:
        """The plain limits that match `pointer`."""
        wide = [limit for limit in self._patterns if matches(limit.path, pointer, state)]
        return self._by_path.get(pointer, []) + wide

    def covering(self, pointer: str, state: Json) -> list[Limit]:
        """The limits of every kind that match `pointer`."""
        plain = self.at(pointer, state)
        if not self.derived:
            return plain
        return plain + [limit for limit in self.derived if matches(limit.path, pointer, state)]

    def under(self, root: str) -> list[Limit]:
        """The limits of every kind whose paths begin with the step `root`."""
        derived = [limit for limit in self.derived if tokens(limit.path)[:1] == (root,)]
        return self._by_root.get(root, []) + derived

    def astray(self, state: Json) -> list[str]:
        """The paths of the limits whose first step `state` lacks."""
        roots = [
            *self._by_root.items(),
            *((tokens(one.path or "/")[0], [one]) for one in self.derived),
        ]
        lacking = (some for root, some in roots if root != "*" and root not in state)
        return [limit.path for some in lacking for limit in some if limit.path]

    def guarded(self, state: Json, since: Json = MISSING) -> list[tuple[Limit, str, Json]]:
        """Each limit with each pointer and value under it, less what `since` shares."""
        found = []
        for root, limits in self._by_root.items():
            if root == "*" or member(since, root) is not member(state, root):
                for limit in limits:
                    for pointer, _, value in self.moved(limit.path, since, state):
                        found.append((limit, pointer, value))
        return found

    def moved(self, pattern: str, since: Json, state: Json) -> list[tuple[str, Json, Json]]:
        """`pointers.moved`, kept for the last two states, as a ledger mostly has a limit's path."""
        if state is not self._state or since is not self._since:
            self._state, self._since, self._moved = state, since, {}
        if (found := self._moved.get(pattern)) is None:
            found = self._moved[pattern] = moved(pattern, since, state)
        return found

    def breaches(self, state: Json, since: Json = MISSING) -> Iterator[tuple[str, Decimal, str]]:
        """(pointer, amount, how) for each amount of `guarded` that is outside its limit."""
        for limit, pointer, value in self.guarded(state, since):
            number = amount(value)
            if number is not None and (how := limit.broken_by(number)):
                yield pointer, number, how


def is_pointer(value: Json) -> bool:
    try:
        return type(value) is str and tokens(value) is not None
    except ValueError:
        return False


def _limit(entry: Json) -> Limit | None:
    path = member(entry, "path")
    if not is_pointer(path):
        return None
    stated = [entry[side] for side in ("min", "max") if entry.get(side) is not None]
    if not stated or any(amount(bound) is None for bound in stated):
        return None
    price, kind, per_order = map(entry.get, NEW_MEMBERS)
    total: Json = kind.lower() if type(kind) is str else kind
    if total not in (None, "gross", "net") or not (per_order is None or type(per_order) is bool):
        return None
    if price is not None and not (is_pointer(price) and _stars(price) <= _stars(path)):
        return None
    bounds = amount(entry.get("min")), amount(entry.get("max"))
    return Limit(path, *bounds, price, total, bool(per_order))


def _stars(pattern: Json) -> int:
    return tokens(pattern).count("*")
