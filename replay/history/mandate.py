"""The one part of a state that has a meaning: the mandate's version and limits."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from tracestore.replay.values.amounts import amount
from tracestore.replay.values.codec import Json
from tracestore.replay.values.pointers import MISSING, matches, member, moved, tokens, value_at


def mandate_version(state: Json) -> int | None:
    """The `/mandate/version` of `state`, if that is an integer."""
    value = value_at(state, "/mandate/version")
    if type(value) is int:
        return value
    number = amount(value) if type(value) is Decimal else None
    return int(number) if number is not None and number == int(number) else None


def stated_limits(state: Json) -> Json:
    return value_at(state, "/mandate/limits")


@dataclass(frozen=True, slots=True)
class Limit:
    path: str
    min: Decimal | None
    max: Decimal | None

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
        self.passed_over: list[Json] = []
        self.unread: list[str] = []
        """The members of limits that have no meaning here."""
        self._by_path: dict[str, list[Limit]] = {}
        self._patterns: list[Limit] = []
        self._by_root: dict[str, list[Limit]] = {}
        if type(stated) is not list:
            self.passed_over = [] if stated is MISSING or stated is None else [stated]
            return
        for entry in stated:
            limit = _limit(entry)
            if limit is None:
                self.passed_over.append(entry)
                continue
            steps = tokens(limit.path)
            self.all.append(limit)
            self.unread += [name for name in entry if name not in ("path", "min", "max")]
            self._by_root.setdefault(steps[0] if steps else "*", []).append(limit)
            if "*" in steps:
                self._patterns.append(limit)
            else:
                self._by_path.setdefault(limit.path, []).append(limit)

    def at(self, pointer: str, state: Json) -> list[Limit]:
        """The limits that match `pointer`."""
        wide = [limit for limit in self._patterns if matches(limit.path, pointer, state)]
        return self._by_path.get(pointer, []) + wide

    def guarded(self, state: Json, since: Json = MISSING) -> Iterator[tuple[Limit, str, Json]]:
        """Each limit with each pointer and value under it, less what `since` shares."""
        for root, limits in self._by_root.items():
            if root == "*" or member(since, root) is not member(state, root):
                for limit in limits:
                    for pointer, _, value in moved(limit.path, since, state):
                        yield limit, pointer, value

    def breaches(self, state: Json, since: Json = MISSING) -> Iterator[tuple[str, Decimal, str]]:
        """(pointer, amount, how) for each amount of `guarded` that is outside its limit."""
        for limit, pointer, value in self.guarded(state, since):
            number = amount(value)
            if number is not None and (how := limit.broken_by(number)):
                yield pointer, number, how


def _limit(entry: Json) -> Limit | None:
    if type(entry) is not dict or type(entry.get("path")) is not str:
        return None
    try:
        tokens(entry["path"])
    except ValueError:
        return None
    stated = [entry[side] for side in ("min", "max") if entry.get(side) is not None]
    if not stated or any(amount(bound) is None for bound in stated):
        return None
    return Limit(entry["path"], amount(entry.get("min")), amount(entry.get("max")))
